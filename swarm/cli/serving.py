"""`swarm serve` and `swarm web`."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from swarm.cli.options import Db, Fast, Model, Routing, Team, open_store
from swarm.support.errors import UsageError
from swarm.support.install import extra_command
from swarm.terminal.output import output

if TYPE_CHECKING:
    from socket import socket

    from swarm.runtime.runtime import Runtime
    from swarm.server.access import Access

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
    team: Team = None,
    model: Model = None,
    db: Db = None,
    routing: Routing = None,
    fast_routing: Fast = None,
) -> None:
    """Serve the team as an OpenAI-compatible model, with a console for browsers."""
    if not math.isfinite(grace):
        raise UsageError("--grace is a number of seconds.")
    if not all(map(find_spec, ("starlette", "uvicorn", "ag_ui", "prometheus_client"))):
        raise UsageError(f"The server needs the server extra. Install it with: {extra_command('server')}")
    from swarm.server.listening import api_url, listen

    hosts, origins = allow_host or [], allow_origin or []
    options = _Options(host, hosts, origins, max_turns, grace, team, model, db, routing, fast_routing)
    with options.loaded() as (runtime, access):
        if workers > 1 and runtime.store.database.label == ":memory:":
            raise UsageError("Workers cannot share a :memory: database. Give --db a file or a postgresql:// URL.")
        runtime.prepare_models()
        with listen(host, port) as listener:
            announce = partial(_announce, runtime.team.name, api_url(host, listener), context.info_name == "web")
            if workers == 1:
                options.serve(runtime, access, listener, announce)
                return
            from swarm.server.workers import Workers

            runtime.close()
            Workers(options.work, listener, grace).run(workers, announce)


@dataclass(frozen=True)
class _Options:
    """What the command line said. Each worker loads the team from it for itself."""

    host: str
    hosts: list[str]
    origins: list[str]
    max_turns: int
    grace: float
    team: str | None
    model: str | None
    db: str | None
    routing: str | None
    fast_routing: bool | None

    @contextmanager
    def loaded(self) -> Iterator[tuple["Runtime", "Access"]]:
        from swarm.runtime.runtime import Runtime
        from swarm.server.access import Access

        with open_store(self.db) as store:
            access = Access.from_settings(self.host, self.hosts, self.origins)
            chosen = partial(Runtime, model=self.model, routing=self.routing, fast_routing=self.fast_routing)
            with chosen(self.team, db=store) as runtime:
                yield runtime, access

    def serve(self, runtime: "Runtime", access: "Access", listener: "socket", ready: Callable[[], None]) -> None:
        from swarm.server import main
        from swarm.server.service import Service
        from swarm.server.turns import RunningTurns

        runtime.compile()
        main.serve(Service(runtime, access, RunningTurns(self.max_turns)), listener, self.grace, ready)

    def work(self, listener: "socket", ready: Callable[[], None]) -> None:
        output()  # From here on, what a tool prints is made harmless, as in the parent.
        with self.loaded() as (runtime, access):
            self.serve(runtime, access, listener, ready)


def _announce(team: str, api: str, browse: bool) -> None:
    console = api.removesuffix("v1").replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    output().note(f'Serving the model "{team}" at {api} and its console at {console}')
    if browse:  # some browsers return only when they are closed
        threading.Thread(target=_browse, args=(console,), daemon=True).start()


def _browse(url: str) -> None:
    import webbrowser

    if not webbrowser.open(url):
        output().note(f"No browser could be started. Open {url} in one.")
