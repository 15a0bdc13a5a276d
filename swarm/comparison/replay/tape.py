"""A tape holds the model calls and tool calls of one run of a case. `Recorder` writes it, and `Player` replays it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime
from itertools import count
from typing import Any, NoReturn

from swarm.comparison.replay.changes import difference, parts_of, same, without_days
from swarm.graph.context.prompt import recorded_at
from swarm.graph.journal import Journal, Perform, Work
from swarm.log.entries import Answer, Entry, Suspended, Task, ToolResult, Transfer
from swarm.log.stored import Stored, dump, load
from swarm.models.base import Model, ModelReply, Request
from swarm.models.retry import OverBudget, Rejected, Retrier, Unusable, taped_ask
from swarm.support.calls import Call, Usage
from swarm.support.errors import ContextOverflow, ModelError
from swarm.support.text import clean, to_json

# How long a replay waits for parallel work that was recorded, and that it may no longer do.
ORDER_SECONDS = 3
_ERRORS = {kind.__name__: kind for kind in (ContextOverflow, Unusable, Rejected, OverBudget, ModelError)}
Outcome = dict[str, Any]
Live = Callable[[], Awaitable[Outcome]]


@dataclass
class Exchange:
    """One request and its outcome. `began` and `ended` are ticks of a counter, which order parallel work."""

    who: str
    request: list[str]
    outcome: Outcome
    began: int
    ended: int


@dataclass
class Tape(ABC):
    """`settings` comes from `settings_of`, and is compared as part of each request.

    `change` says how a replay first departed from the recording.
    """

    thread_id: str
    day: datetime  # with the time, since the date depends on the user's zone
    exchanges: list[Exchange]
    settings: dict[str, list[str]]
    change: str | None = field(default=None, init=False)

    @contextmanager
    def running(self) -> Iterator[None]:
        asking, day = taped_ask.set(self._ask), recorded_at.set(self.day)
        try:
            yield
        finally:
            taped_ask.reset(asking)
            recorded_at.reset(day)

    async def perform(self, journal: Journal, work: Work, live: Perform) -> list[Entry]:
        log, ran = journal.state.turn.branches[work.branch].entries, False

        async def run() -> Outcome:
            nonlocal ran
            ran, start = True, len(log)
            try:
                outcome: Outcome = {"entries": [_stored(entry, work) for entry in await live()]}
            except ModelError as error:
                outcome = _failure(error)
            # A compiled graph saves its own calls as it goes.
            return outcome | ({"saved": [_stored(one, work) for one in log[start:]]} if work.kind == "graph" else {})

        who = f"the tool {work.call.name}" if work.call else f"{work.kind} of {work.agent}"
        outcome = await self._exchange(who, [*self.settings.get(who, ()), *_given_to(work, journal)], run)
        if not ran and outcome.get("saved"):
            await journal.record(*(_entry(stored, work) for stored in outcome["saved"]))
        _raise_failure(outcome)
        return [_entry(stored, work) for stored in outcome["entries"]]

    async def _ask(
        self,
        retrier: Retrier,
        model: Model,
        request: Request,
        validate: Callable[[ModelReply], str | None] | None,
        patient: bool,
    ) -> ModelReply:
        async def run() -> Outcome:
            own = replace(retrier, usage=Usage(), over_budget=lambda used: retrier.over_budget(retrier.usage + used))
            try:
                reply = await own.ask(model, request, validate, patient)
                retrier.unseen = own.unseen
                calls = [{key: value for key, value in asdict(one).items() if key != "id"} for one in reply.calls]
                outcome: Outcome = {"text": reply.text, "calls": calls, "finish": reply.finish, "extra": reply.extra}
            except (ModelError, OverBudget) as error:
                outcome = _failure(error)
            return outcome | {"usage": asdict(own.usage)}

        if retrier.over_budget(retrier.usage):
            raise OverBudget
        who = request.agent or "the summary"
        # The embedded model also routes by the team's examples and its router.
        briefing = self.settings.get(f"briefing of {who}", ()) if getattr(model, "briefed", False) else ()
        outcome = await self._exchange(who, [*self.settings.get(who, ()), *briefing, *parts_of(request)], run)
        retrier.usage += Usage(**outcome["usage"])
        _raise_failure(outcome)
        reply = ModelReply(
            outcome["text"], [Call(**call) for call in outcome["calls"]], outcome["finish"], outcome["extra"]
        )
        if validate and (objection := validate(reply)):
            self._depart(f"The recorded reply of {who} is no longer accepted: {objection.partition('. ')[0]}.")
        return reply

    def _depart(self, how: str) -> NoReturn:
        # Kept as well as raised, since a fallback or a guardrail may absorb the error.
        self.change = self.change or how
        raise ModelError(self.change)

    @abstractmethod
    async def _exchange(self, who: str, request: list[str], live: Live) -> Outcome: ...


class Recorder(Tape):
    def __init__(self, thread_id: str, settings: dict[str, list[str]]) -> None:
        super().__init__(thread_id, datetime.now().astimezone(), [], settings)
        self._clock = count()

    async def _exchange(self, who: str, request: list[str], live: Live) -> Outcome:
        began = next(self._clock)
        outer = taped_ask.set(None)  # A replay makes no nested calls, so they are not recorded.
        try:
            outcome = await live()
        finally:
            taped_ask.reset(outer)
        self.exchanges.append(Exchange(who, clean(request), clean(outcome), began, next(self._clock)))
        return outcome


@dataclass
class Player(Tape):
    def __post_init__(self) -> None:
        self._unused = sorted(self.exchanges, key=lambda one: one.began)
        self._moments = {moment: asyncio.Event() for one in self.exchanges for moment in (one.began, one.ended)}

    async def _exchange(self, who: str, request: list[str], live: Live) -> Outcome:
        if self.change:
            self._depart(self.change)
        found = self._find(who, clean(request))
        self._unused = [one for one in self._unused if one is not found]
        self._moments[found.began].set()
        earlier = [event for moment, event in self._moments.items() if moment < found.ended and not event.is_set()]
        try:
            async with asyncio.timeout(ORDER_SECONDS):
                for event in earlier:
                    await event.wait()
        except TimeoutError:
            for event in earlier:
                event.set()
        self._moments[found.ended].set()
        return deepcopy(found.outcome)

    def _find(self, who: str, request: list[str]) -> Exchange:
        """A request that is made more often than it was recorded gets the same answer again."""
        days, own = (self.day.date(), date.today()), [one for one in self._unused if one.who == who]

        def undated(parts: list[str]) -> list[str]:
            return [without_days(part, days) for part in parts]

        for one in (*own, *(one for one in reversed(self.exchanges) if one.who == who)):
            if one.request == request or (
                len(one.request) == len(request) and all(map(same, undated(one.request), undated(request)))
            ):
                return one
        for event in self._moments.values():
            event.set()
        if not own:
            instead = f"has {self._unused[0].who} next" if self._unused else "ends before that"
            self._depart(f"A request of {who} is new. The recording {instead}.\n{difference([], request[-1:])}")
        nearest = min(own, key=lambda one: len(set(one.request) ^ set(request)))
        changes = difference(undated(nearest.request), undated(request))
        self._depart(f"The request of {who} has changed since it was recorded.\n{changes}")


def _given_to(work: Work, journal: Journal) -> list[str]:
    branch = journal.state.turn.branches[work.branch]
    if work.call:
        answers = [f"answer: {to_json(answer)}" for answer in branch.answers.get(work.call.id, ())]
        return [f"agent: {work.agent}", *answers, f"arguments: {to_json(work.call.arguments)}"]
    if work.kind == "knowledge":
        return [f"asked: {text}" for text in work.asked]
    if work.kind == "on_enter":
        return []
    parts = [f"values: {to_json(dict(sorted(journal.state.values.items())))}"]
    parts += [f"{message['role']}: {message['content']}" for message in journal.state.conversation()]
    for entry in branch.entries:
        if isinstance(entry, Task | Transfer) or (isinstance(entry, ToolResult) and entry.outcome == "denied"):
            parts.append(f"{entry.kind}: {entry.text}")
        elif isinstance(entry, Answer):
            parts.append(f"answer: {to_json([entry.tool, entry.arguments, entry.value])}")
    return parts


def _stored(entry: Entry, work: Work) -> Stored:
    """Without the ids that each run makes anew."""
    return {key: value for key, value in dump(entry).items() if key not in ("id", "line", work.call and "call")}


def _entry(stored: Stored, work: Work) -> Entry:
    return load(stored | {"line": work.branch} | ({"call": work.call.id} if work.call else {}))


def without_checkpoint(stored: Stored) -> Stored:
    """A replay runs no graph, and a compressed checkpoint could hold a secret that no search would find."""
    if stored["kind"] != Suspended.kind:
        return stored
    return stored | {"data": {key: value for key, value in stored["data"].items() if key != "checkpoint"}}


def _failure(error: Exception) -> Outcome:
    return {"error": next(name for name, kind in _ERRORS.items() if isinstance(error, kind)), "message": str(error)}


def _raise_failure(outcome: Outcome) -> None:
    if "error" in outcome:
        raise _ERRORS.get(outcome["error"], ModelError)(outcome["message"])
