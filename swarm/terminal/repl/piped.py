"""The REPL on piped input: each line is a turn or a command."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial

from swarm.support.background import in_thread
from swarm.support.errors import SwarmError, UsageError
from swarm.terminal import mailbox
from swarm.terminal.input import read_lines
from swarm.terminal.loop import event_loop, run_on_loop
from swarm.terminal.repl.commands import handle
from swarm.terminal.session import Session
from swarm.terminal.turns import EXIT_CODES

WATCH_SECONDS = 0.5


def run_piped(session: Session) -> int:
    """The exit code is that of the first failure, or else of the last turn."""
    session.runtime.compile()
    session.warn_without_user()
    failure = 0
    for step in _steps(session):
        try:
            step()
        except SwarmError as error:
            session.output.error(str(error))
            failure = failure or (2 if isinstance(error, UsageError) else 1)
        failure = failure or int(session.turns[-1:] == ["failed"])
        if session.turns[-1:] == ["cancelled"]:
            mailbox.stop_background_calls(session)
            return EXIT_CODES["cancelled"]
    if session.attached:
        session.output.error(
            f"No message took {', '.join(file.name for file in session.attached)}, so it was not sent."
        )
        failure = failure or 2
    return failure or (EXIT_CODES[session.turns[-1]] if session.turns else 0)


def _steps(session: Session) -> Iterator[Callable[[], object]]:
    """What to do next: a line, or the thread's mail while no line comes."""
    lines = read_lines()
    while not session.ended:
        reading, waited = event_loop().create_task(in_thread(lambda: next(lines, None))), False
        while not run_on_loop(asyncio.wait([reading], timeout=WATCH_SECONDS))[0]:
            waited = True
            if mailbox.has_news(session):
                yield partial(mailbox.catch_up, session)
        if waited:
            yield session.show_news
        if (line := reading.result()) is None:
            break
        if line.strip():
            yield partial(handle, session, line)
    yield partial(mailbox.serve_the_rest, session)
