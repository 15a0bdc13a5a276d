"""`swarm serve` and `swarm web`."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from swarm.cli.options import Db, Fast, Model, Routing, Team, open_store
from swarm.support.errors import UsageError
from swarm.terminal.output import output

if TYPE_CHECKING:
    from swarm.server.access import Access
    from swarm.server.service import Service

WEB_HELP = "Serve the team, and open its console in a browser."


def serve(
    context: Context,
    host: Annotated[str, Option(metavar="ADDRESS", help="Anything but loopback needs SWARM_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    workers: Annotated[int, Option(min=1, max=64, metavar="N", help="Processes, one for each core.")] = 1,
    max_turns: Annotated[int, Option(min=1, metavar="N", help="A worker's turns at once; more get 429.")] = 128,
    grace: Annotated[float, Option(min=0, metavar="SECONDS", help="How long turns may go on after SIGTERM.")] = 8,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A name that clients use for it.")] = None,
    allow_origin: Annotated[list[str] | None, Option(metavar="URL", help="A site whose pages may call it.")] = None,
    public: Annotated[bool, Option("--public", help="Give anyone a visitor's token, within limits.")] = False,
    team: Team = None,
    model: Model = None,
    db: Db = None,
    routing: Routing = None,
    fast_routing: Fast = None,
) -> None:
    """Serve the team as an OpenAI-compatible model, with a console for browsers."""
    if not math.isfinite(grace):
        raise UsageError("--grace is a number of seconds.")
    from swarm.server import main
    from swarm.server.access import Access
    from swarm.server.workers import run_workers

    access = partial(
        Access.from_settings, host, allow_host or [], allow_origin or [], public, context.info_name == "web"
    )
    load = partial(_load, team, db, access, max_turns, model=model, routing=routing, fast_routing=fast_routing)
    with load() as service:
        if workers > 1 and service.store.database.label == ":memory:":
            raise UsageError("Workers cannot share a :memory: database. Give --db a file or a postgresql:// URL.")
        service.runtime.prepare_models()
        service.runtime.prepare_knowledge()  # here, so that workers find the index made
        with main.listen(host, port) as listener:
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/v1"
            announce = partial(_announce, service.runtime.team.name, url, context.info_name == "web")
            if workers == 1:
                main.serve(service, listener, grace, announce)
            else:
                service.runtime.close()
                run_workers(load, workers, listener, grace, announce)


@contextmanager
def _load(
    team: str | None, db: str | None, read_access: Callable[[], "Access"], max_turns: int, **options: Any
) -> Iterator["Service"]:
    from swarm.runtime.runtime import Runtime
    from swarm.server.service import Service

    output()  # From here on, what a tool prints is made harmless. A worker needs this as its parent does.
    with open_store(db) as store:
        access = read_access()  # The tokens may be in .env, which `open_store` reads.
        with Runtime(team, db=store, **options) as runtime:
            yield Service(runtime, access, max_turns)


def _announce(team: str, api: str, browse: bool) -> None:
    console = api.removesuffix("v1").replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    output().note(f'Serving the model "{team}" at {api} and its console at {console}')
    if browse:  # In a thread, because some browsers return only when they are closed.
        threading.Thread(target=_browse, args=(console,), daemon=True).start()


def _browse(url: str) -> None:
    import webbrowser

    if not webbrowser.open(url):
        output().note(f"No browser could be started. Open {url} in one.")
