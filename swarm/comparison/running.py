"""Running cases through Chat, in databases that exist only in memory."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Protocol

from swarm import events
from swarm.chat import Chat, rehearse
from swarm.comparison.cases import Case, Expected
from swarm.comparison.judging import checks_of, judge
from swarm.graph.journal import Rehearsal
from swarm.requests import Send
from swarm.runtime import Runtime
from swarm.team.spec import Team
from swarm.threads.trace import traces_in

Result = dict[str, Any]
Runs = dict[tuple[str, str, int], list[Result]]  # by variant, case and repeat


class Cache(Protocol):
    """Where a job finds the results of an earlier, unfinished run, and keeps its own."""

    def get(self, variant: str, case: Case, repeat: int) -> list[Result] | None: ...

    def put(self, variant: str, case: Case, repeat: int, results: list[Result]) -> None: ...


@dataclass
class Job:
    variants: dict[str, Runtime]
    cases: Sequence[Case]
    repeat: int
    route_only: bool
    concurrency: int

    @property
    def team(self) -> Team:
        return next(iter(self.variants.values())).team

    @property
    def size(self) -> int:
        return len(self.variants) * len(self.cases) * self.repeat

    @property
    def judges(self) -> bool:
        """Whether any check applies to any turn."""
        routings = {runtime.routing for runtime in self.variants.values()}
        turns = (turn for case in self.cases for turn in case.turns)
        return any(any(checks_of(turn, name, self.route_only).values()) for turn in turns for name in routings)

    async def run(self, cache: Cache, advance: Callable[[], None]) -> Runs:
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
                    results = await self._run_case(self.variants[name], case)
                    cache.put(name, case, repeat, results)
                runs[name, str(case.id), repeat] = results
                advance()

        workers = [asyncio.create_task(work()) for _ in range(min(self.concurrency, self.size))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
        return runs

    async def _run_case(self, runtime: Runtime, case: Case) -> list[Result]:
        history = [said.model_dump() for said in case.history]
        async with runtime.scratch() as scratch:
            chat = scratch.chat(values=case.values)
            return [
                await measure(scratch, chat, turn, history if place == 0 else (), self.route_only)
                for place, turn in enumerate(case.turns)
            ]


async def measure(
    runtime: Runtime, chat: Chat, turn: Expected, history: Sequence[dict[str, Any]] = (), route_only: bool = False
) -> Result:
    """One measured turn: its trace, its times, and the verdicts on it."""
    began, first, writing = time.monotonic(), None, None
    async with aclosing(
        rehearse(chat, Send(turn.user, history=history), Rehearsal(turn.results, route_only))
    ) as stream:
        async for event in stream:
            # Only the answer's own first token counts, not that of "one moment" beside a call.
            match event:
                case events.Text(branch=""):
                    writing = writing or time.monotonic()
                case events.Message(branch="", answer=True):
                    first = first or writing or time.monotonic()
                case events.Message(branch="") | events.Retry(branch=""):
                    writing = None
    times = {"seconds": time.monotonic() - began, "first_token_seconds": first and first - began}
    rows = runtime.store.entries(chat.thread_id, last_turns=1)
    [trace] = traces_in(chat.thread_id, rows)
    verdicts = judge(turn, [row.entry for row in rows], trace, runtime.routing, route_only)
    kept = ("status", "error", "reply", "path", "model_calls", "input_tokens", "output_tokens", "cost", "steps")
    return {key: trace[key] for key in kept} | verdicts | times
