"""The finished part of a comparison, kept until all of it has finished."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from swarm.comparison.cases.schema import Case
from swarm.comparison.run.running import Job
from swarm.storage.local_copies import comparisons_folder
from swarm.team.spec import Team, members


class ResultCache:
    """A result is reused only for the same team files, models, options and case."""

    def __init__(self, job: Job, fresh: bool) -> None:
        self._path = _path_for(job)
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
            with suppress(OSError):  # the comparison itself is worth more than being able to resume it
                self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.parent.mkdir(mode=0o700, exist_ok=True)
                with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "w") as file:
                    # A saved thread's case has the thread's id, by which deleting the thread finds this line.
                    file.write("\n" + json.dumps([_key(variant, case, repeat), results, case.id]))

    def discard(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()


def _key(variant: str, case: Case, repeat: int) -> str:
    return hashlib.sha256(f"{variant} {repeat} {case!r}".encode(errors="replace")).hexdigest()


def _path_for(job: Job) -> Path | None:
    """None for a team or a model made in Python, where a change cannot be told from no change.

    Also None for a recording, which must hear every request, and for a replay, which costs nothing.
    """
    if job.recording:
        return None
    choices = [(name, runtime.choices()) for name, runtime in job.variants.items()]
    if job.team.source is None or any(choice.chat_model for _, chosen in choices for choice in chosen):
        return None
    referees = [model.name for model in (*job.judges, *job.users)]
    digest = hashlib.sha256(repr((choices, referees, job.route_only, job.cases[0])).encode(errors="replace"))
    for path in _files(job.team):
        with suppress(OSError):
            digest.update(path.read_bytes())
    return comparisons_folder() / f"{digest.hexdigest()[:24]}.jsonl"


def _files(team: Team) -> Iterator[Path]:
    if team.source:
        yield from (team.source, *sorted(team.source.parent.glob("*.py")))
    for member in members(team).values():
        if member.team:
            yield from _files(member.team)
