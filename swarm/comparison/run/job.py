"""Running every case under every variant, in databases that exist only in memory."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property

from swarm.comparison.cases.schema import Case
from swarm.comparison.replay.recorded_team import settings_of
from swarm.comparison.replay.recording import Recording
from swarm.comparison.replay.tape import Tape
from swarm.comparison.run.cache import ResultCache, cache_path
from swarm.comparison.run.case_run import CaseRun, Result
from swarm.comparison.run.judging import checks_of
from swarm.models.base import Model
from swarm.runtime.runtime import Runtime
from swarm.support.errors import UsageError
from swarm.team.spec import Team

Runs = dict[tuple[str, str, int], list[Result]]  # by variant, case and repeat


@dataclass
class Job:
    """`recording` is read if `replaying`, else written. `judges` and `users` are each a model and its fallbacks."""

    variants: dict[str, Runtime]
    cases: Sequence[Case]
    repeat: int
    route_only: bool
    concurrency: int
    recording: Recording | None = None
    replaying: bool = False
    judges: list[Model] = field(default_factory=list)
    users: list[Model] = field(default_factory=list)

    @property
    def team(self) -> Team:
        return next(iter(self.variants.values())).team

    @property
    def size(self) -> int:
        return len(self.variants) * len(self.cases) * self.repeat

    @property
    def has_checks(self) -> bool:
        """Whether any check applies to any turn."""
        routings = {runtime.routing for runtime in self.variants.values()}
        parts = (checks for case in self.cases for _, checks in case.judged)
        return any(any(checks_of(checks, name, self.route_only).values()) for checks in parts for name in routings)

    def open_cache(self, fresh: bool) -> ResultCache:
        """A recording must make every request itself, and a replay costs nothing, so neither is cached."""
        about = [model.name for model in (*self.judges, *self.users)], self.route_only, self.cases[0]
        return ResultCache(None if self.recording else cache_path(self.team, self.variants, about), fresh)

    def model_of(self, variant: str) -> tuple[str, bool]:
        """Its name, and whether it is the embedded one."""
        if self.recording and (recorded := self.recording.variants.get(variant)):
            return recorded.model, recorded.embedded
        runtime = self.variants[variant]
        return ", ".join(choice.name for choice in runtime.choices()), runtime.only_embedded

    async def run(self, cache: ResultCache, advance: Callable[[], None]) -> Runs:
        runs: Runs = {}
        names = list(self.variants)
        # The variants take turns to go first, so that neither drift nor a warm cache favours one.
        waiting = (
            (names[(place + shift) % len(names)], case, repeat)
            for repeat in range(self.repeat)
            for shift, case in enumerate(self.cases)
            for place in range(len(names))
        )

        async def work() -> None:
            for name, case, repeat in waiting:
                results = cache.get(name, case, repeat)
                if results is None:
                    results = await self._run_case(name, case, repeat)
                    cache.put(name, case, repeat, results)
                runs[name, str(case.id), repeat] = results
                advance()

        for runtime in self.variants.values() if self.replaying else ():
            try:
                await runtime.compile().roster.dependencies.get()
            except UsageError:  # A replay must work without keys, which the team's dependencies may need.
                runtime.dependencies = object()
        workers = [asyncio.create_task(work()) for _ in range(min(self.concurrency, self.size))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
        return runs

    async def _run_case(self, variant: str, case: Case, repeat: int) -> list[Result]:
        tape = self._tape(variant, case, repeat)
        async with self.variants[variant].scratch() as scratch:
            scratch.items_in = scratch.store.database  # A scratch copy would share tools' items with other cases.
            run = CaseRun(scratch, case, self.route_only, tape, self.judges, self.users)
            run.thread_id = tape.thread_id if tape else run.thread_id
            with tape.running() if tape else nullcontext():
                return await run.results()

    def _tape(self, variant: str, case: Case, repeat: int) -> Tape | None:
        if not self.recording:
            return None
        make = self.recording.player if self.replaying else self.recording.recorder
        return make(variant, case, repeat, self._settings[variant])

    @cached_property
    def _settings(self) -> dict[str, dict[str, list[str]]]:
        return {name: settings_of(runtime.compile().roster) for name, runtime in self.variants.items()}
