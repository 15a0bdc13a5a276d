"""`swarm serve` and `swarm web`."""

import math
import threading
from importlib.util import find_spec
from typing import Annotated

from typer import Context, Option

from swarm.cli.options import Db, Fast, Model, Routing, Team, open_store
from swarm.errors import UsageError
from swarm.install import extra_command
from swarm.terminal.output import output

WEB_HELP = "Serve the team, and open its console in a browser."


def serve(
    context: Context,
    host: Annotated[str, Option(metavar="ADDRESS", help="Anything but loopback needs SWARM_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    max_turns: Annotated[int, Option(min=1, metavar="N", help="Turns at once; more get HTTP 429.")] = 128,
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
    if not all(map(find_spec, ("starlette", "uvicorn", "ag_ui"))):
        raise UsageError(f"The server needs the server extra. Install it with: {extra_command('server')}")
    from swarm.runtime import Runtime
    from swarm.server import main
    from swarm.server.access import Access
    from swarm.server.app import Service
    from swarm.server.turns import RunningTurns

    with open_store(db) as store:
        access = Access.from_settings(host, allow_host or [], allow_origin or [])
        with Runtime(team, model=model, db=store, routing=routing, fast_routing=fast_routing) as runtime:
            runtime.prepare_models()
            runtime.compile()
            service = Service(runtime, access, RunningTurns(max_turns))
            main.serve(service, port, grace, lambda url: _announce(runtime.team.name, url, context.info_name == "web"))


def _announce(team: str, api: str, browse: bool) -> None:
    console = api.removesuffix("v1").replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    output().note(f'Serving the model "{team}" at {api} and its console at {console}')
    if browse:  # some browsers return only when they are closed
        threading.Thread(target=_browse, args=(console,), daemon=True).start()


def _browse(url: str) -> None:
    import webbrowser

    if not webbrowser.open(url):
        output().note(f"No browser could be started. Open {url} in one.")
