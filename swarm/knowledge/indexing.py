"""Indexing a team's folders ahead of its first turn."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from swarm.team.spec import Team, folders_of

if TYPE_CHECKING:
    from swarm.knowledge.folder import Folder

QUIET_SECONDS = 1
LINE_SECONDS = 10  # between lines of progress in a log


def index_folders(team: Team, quietly: bool = False, retry: bool = False) -> list["Folder"]:
    """Progress goes to standard error. With `retry`, files that could not be read before are tried again."""
    folders = []
    for root in folders_of(team):
        from swarm.knowledge.folder import folder_at

        folders.append(folder := folder_at(root, team.embedding_model))
        with _progress() as show:
            folder.refresh((lambda done, total: None) if quietly else show, retry)
    return folders


def never_indexed(team: Team) -> bool:
    """This loads no encoder, so a prompt may wait for it."""
    from swarm.knowledge.cache import index_path

    return not all(index_path(root, team.embedding_model).exists() for root in folders_of(team))


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A quick run shows nothing."""
    in_place, due, shown = sys.stderr.isatty(), 0.0, False

    def show(done: int, total: int) -> None:
        nonlocal due, shown
        if not done:
            due = time.monotonic() + QUIET_SECONDS
        elif time.monotonic() >= due:
            due, shown = time.monotonic() + (0.1 if in_place else LINE_SECONDS), True
            line = f"Indexing the knowledge: {done:,} of {total:,} files"
            print(line, end="\r" if in_place else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown and in_place:
            print(" " * 50, end="\r", file=sys.stderr, flush=True)
