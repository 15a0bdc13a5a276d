"""The results so far, on disk, so that an interrupted comparison can be resumed."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from swarm.comparison.cases.schema import Case
from swarm.knowledge.files import digest_of
from swarm.runtime.runtime import Runtime
from swarm.storage.local_copies import comparisons_folder
from swarm.team.spec import Team, folders_of, members


class ResultCache:
    """A result is reused only for the same team files, models, options and case."""

    def __init__(self, path: Path | None, fresh: bool) -> None:
        self._path = path
        self._done: dict[str, Any] = {}
        self.reused = 0
        if fresh:
            self.discard()
        with suppress(OSError):
            for line in self._path.read_bytes().splitlines() if self._path else ():
                with suppress(ValueError, TypeError, KeyError):  # a kill may have cut the last line
                    self._done.update([json.loads(line)[:2]])

    def get(self, variant: str, case: Case, repeat: int) -> Any:
        found = self._done.get(_key(variant, case, repeat))
        self.reused += found is not None
        return found

    def put(self, variant: str, case: Case, repeat: int, results: Any) -> None:
        if self._path:
            with suppress(OSError):  # If the cache cannot be written, the comparison still goes on.
                self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.parent.mkdir(mode=0o700, exist_ok=True)
                with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "w") as file:
                    # For a saved thread, `case.id` is the thread's id. Deleting the thread uses it to find this line.
                    file.write("\n" + json.dumps([_key(variant, case, repeat), results, case.id]))

    def discard(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()


def _key(variant: str, case: Case, repeat: int) -> str:
    return hashlib.sha256(f"{variant} {repeat} {case!r}".encode(errors="replace")).hexdigest()


def cache_path(team: Team, variants: dict[str, Runtime], options: object) -> Path | None:
    """None if the team or a model was made in Python, because a change to it could not be detected."""
    choices = [(name, runtime.choices()) for name, runtime in variants.items()]
    if team.source is None or any(choice.chat_model for _, chosen in choices for choice in chosen):
        return None
    digest = hashlib.sha256(repr((choices, options, [*map(digest_of, folders_of(team))])).encode(errors="replace"))
    for path in _files(team):
        with suppress(OSError):
            digest.update(path.read_bytes())
    return comparisons_folder() / f"{digest.hexdigest()[:24]}.jsonl"


def _files(team: Team) -> Iterator[Path]:
    if team.source:
        yield from (team.source, *sorted(team.source.parent.glob("*.py")))
    for member in members(team).values():
        if member.team:
            yield from _files(member.team)
