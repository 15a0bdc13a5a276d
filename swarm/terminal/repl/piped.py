"""The REPL on piped input: each line is a turn or a command."""

import sys
from collections.abc import Iterator
from functools import cache
from typing import TextIO

from swarm.graph.requests import MAX_MESSAGE_CHARACTERS
from swarm.support.errors import SwarmError, UsageError
from swarm.support.files import open_text
from swarm.terminal.repl.commands import handle
from swarm.terminal.session import Session
from swarm.terminal.turns import EXIT_CODES


def run_piped(session: Session) -> int:
    """The exit code is that of the first failure, or else of the last turn."""
    session.runtime.compile()
    session.warn_without_user()
    failure = 0
    for line in _lines():
        try:
            if line.strip():
                handle(session, line)
        except SwarmError as error:
            session.output.error(str(error))
            failure = failure or (2 if isinstance(error, UsageError) else 1)
        failure = failure or int(session.turns[-1:] == ["failed"])
        if session.turns[-1:] == ["cancelled"]:
            return EXIT_CODES["cancelled"]
        if session.ended:
            break
    if session.attached:
        session.output.error(
            f"No message took {', '.join(file.name for file in session.attached)}, so it was not sent."
        )
        failure = failure or 2
    return failure or (EXIT_CODES[session.turns[-1]] if session.turns else 0)


def read_message() -> str:
    return _input().read(MAX_MESSAGE_CHARACTERS + 2).removesuffix("\n")


@cache
def _input() -> TextIO:
    """Kept for good, since a wrapper that is collected closes standard input."""
    return open_text(sys.stdin.buffer)


def _lines() -> Iterator[str]:
    """Of a line that is too long to be a message, only enough is kept for it to be refused."""
    stream = _input()
    while line := stream.readline(MAX_MESSAGE_CHARACTERS + 2):
        yield line.removesuffix("\n")
        while line and not line.endswith("\n"):
            line = stream.readline(MAX_MESSAGE_CHARACTERS)
