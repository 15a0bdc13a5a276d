"""The `swarm` command: arguments and exit codes. Each command imports what it needs, so that all start quickly."""

import atexit
import gc
import os
import sys
import threading
from contextlib import suppress

try:
    import typer

    from swarm.cli import (
        backups,
        chatting,
        comparing,
        knowledge,
        learning,
        owners,
        serving,
        staff,
        stats,
        teams,
        threads,
        users,
    )
    from swarm.cli.options import ANY_TEXT
    from swarm.support.errors import SwarmError, UsageError
    from swarm.terminal import WARMING
    from swarm.terminal.output import output
except KeyboardInterrupt:
    raise SystemExit(130) from None

EXIT_WAIT_SECONDS = 5
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.callback(invoke_without_command=True)(chatting.repl)
app.command()(chatting.resume)
app.command(context_settings=ANY_TEXT)(chatting.ask)
app.command()(chatting.finish)
app.command(context_settings=ANY_TEXT)(chatting.notify)
app.command()(staff.inbox)
app.command()(staff.claim)
app.command()(staff.close)
app.command(context_settings=ANY_TEXT)(staff.reply)
app.command()(staff.takeover)
app.command()(teams.init)
app.command()(teams.check)
app.command()(teams.graph)
app.command(context_settings=ANY_TEXT)(knowledge.knowledge)
app.command()(comparing.compare)
app.command()(learning.learn)
threads.app.command()(learning.label)
app.command()(serving.serve)
app.command("web", help=serving.WEB_HELP)(serving.serve)
app.command()(stats.stats)
app.command()(users.erase)
app.command()(backups.backup)
app.command()(backups.restore)
app.add_typer(owners.app, name="owners")
app.add_typer(threads.app, name="threads")
app.add_typer(users.app, name="memory")


def main() -> None:
    code: object = 0
    # Imports create a million long-lived objects. At the default threshold, collecting takes a fifth of the start-up.
    gc.set_threshold(50_000, 20, 10)
    try:
        _open_closed_streams()
        app(prog_name="swarm")
    except (SwarmError, OSError) as error:
        code = 2 if isinstance(error, UsageError) else 1
        with suppress(OSError):
            output().error(str(error))
    except KeyboardInterrupt:
        code = 130
    except SystemExit as leaving:
        code = leaving.code
    # A normal exit would wait for a tool's threads, or tear down modules that the warm-up thread is still importing.
    if code == 130 or any(thread.name == WARMING for thread in threading.enumerate()):
        _exit_now(code)
    deadline = threading.Timer(EXIT_WAIT_SECONDS, _exit_now, [code])
    deadline.daemon = True
    deadline.start()
    raise SystemExit(code)


def _open_closed_streams() -> None:
    """Point a closed standard stream at the null device, so that the database cannot take its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, encoding="utf-8", errors="replace", closefd=False))


def _exit_now(code: object) -> None:
    try:
        atexit._run_exitfuncs()
        sys.stderr.flush()
    finally:
        os._exit(code if isinstance(code, int) else 0)
