"""The `swarm` command: arguments and exit codes. Each command imports what it needs, so that all start quickly."""

import atexit
import os
import sys
import threading
from contextlib import suppress

import typer

from swarm.cli import chatting, comparing, serving, teams, threads
from swarm.errors import SwarmError, UsageError
from swarm.terminal.output import output

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
# A message or a search may start with a dash.
_ANY_TEXT = {"ignore_unknown_options": True}
app.callback(invoke_without_command=True)(chatting.repl)
app.command()(chatting.resume)
app.command(context_settings=_ANY_TEXT)(chatting.ask)
app.command()(chatting.finish)
app.command()(teams.init)
app.command()(teams.check)
app.command()(teams.graph)
app.command()(comparing.compare)
app.command()(serving.serve)
app.add_typer(threads.app, name="threads")


def main() -> None:
    code: object = 0
    try:
        app(prog_name="swarm")
    except SwarmError as error:
        output().error(str(error))
        code = 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        code = 130
    except SystemExit as leaving:
        code = leaving.code
    if code == 130 or any(thread.name == "swarm-warming" for thread in threading.enumerate()):
        # Python would wait for a tool's worker threads, or tear down modules under one that is importing them.
        atexit._run_exitfuncs()
        with suppress(OSError):
            sys.stderr.flush()
        os._exit(code if isinstance(code, int) else 0)
    raise SystemExit(code)
