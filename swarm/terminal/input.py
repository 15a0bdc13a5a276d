"""Reading messages from standard input."""

import sys
from collections.abc import Iterator
from functools import cache
from typing import TextIO

from swarm.graph.requests import MAX_MESSAGE_CHARACTERS
from swarm.support.files import open_text


def read_message() -> str:
    return _input().read(MAX_MESSAGE_CHARACTERS + 2).removesuffix("\n")


@cache
def _input() -> TextIO:
    """Cached, because the wrapper closes standard input when it is garbage-collected."""
    return open_text(sys.stdin.buffer)


def read_lines() -> Iterator[str]:
    """A line that is too long for a message is cut just past the limit, so it is still refused."""
    stream = _input()
    while line := stream.readline(MAX_MESSAGE_CHARACTERS + 2):
        yield line.removesuffix("\n")
        while line and not line.endswith("\n"):
            line = stream.readline(MAX_MESSAGE_CHARACTERS)
