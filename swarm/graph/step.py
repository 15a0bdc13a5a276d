"""An agent's step: one reply from its model."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from swarm import events
from swarm.errors import ContextOverflow, ModelError
from swarm.graph import prompt, view
from swarm.graph.decision import Decision
from swarm.graph.history import History
from swarm.graph.journal import Journal
from swarm.graph.member import run_member
from swarm.graph.offer import Offer, offer_to, refusals
from swarm.graph.progress import Line, Progress
from swarm.graph.seats import Seat
from swarm.graph.summary import compact
from swarm.models.base import Model, Reply, Request
from swarm.models.retry import Asker, Refused, Unusable
from swarm.record import MAIN, Entry, clean, estimate_tokens, to_json
from swarm.secrets import Screen

SMALLEST_WINDOW = 400
_CUT = {"length": "at the model's length limit", "filter": "by the provider's content filter"}


async def take_step(seat: Seat, state: Any, journal: Journal) -> dict[str, Any]:
    history = History.of(state["swarm_log"], journal.known_turns())
    line = Progress(history.current.entries).lines[state["swarm_line"]]
    step = _Step(seat, line, offer_to(seat, line), history, state["notes"], journal)
    try:
        entries = await (run_member(seat, line, history, journal) if seat.graph is not None else step.reply())
    except ModelError as error:
        failure = line.entry("failure", str(error), usage=step.asker.usage)
        entries = [failure, *step.fall_back(str(error))]
        if len(entries) == 1 and isinstance(error, Unusable) and step.offer.last:
            entries = [line.entry("spent", usage=step.asker.usage), stop(seat, line, step.notes, step.offer.last)]
        elif len(entries) == 1 and line.id == MAIN:
            await journal.record([*step.before, failure])
            raise
    except BaseException:
        if step.before or step.asker.usage.calls:  # Ctrl-C must not lose count of what was paid for
            usage = step.asker.usage
            usage.input = usage.output = usage.cached = usage.cost = None
            with suppress(Exception):
                await journal.record([*step.before, line.entry("spent", usage=step.asker.usage)])
        raise
    return await journal.record([*step.before, *entries])


def stop(seat: Seat, line: Line, notes: dict[str, str], reason: str) -> Entry:
    """The end of a line that a limit has cut short, with whatever there is to show."""
    reports = [report.text for reports in line.reports.values() for report in reports]
    so_far = reports or [notes[name] for name in seat.agent.sends if name in notes]
    return line.entry("stop", "\n\n".join([f"{seat.name} stopped before finishing: {reason}.", *so_far]))


@dataclass
class _Step:
    """`before` collects the entries that precede the reply: summaries and notices."""

    seat: Seat
    line: Line
    offer: Offer
    history: History
    notes: dict[str, str]
    journal: Journal
    before: list[Entry] = field(default_factory=list)
    asker: Asker = field(default_factory=Asker)
    screen: Screen = field(default_factory=Screen)

    async def reply(self) -> list[Entry]:
        seat, line, began = self.seat, self.line, time.monotonic()
        self.asker.retrying, self.screen = self._announce_retry, Screen(self._label)
        model, reply, data = await self._ask_any()
        self._announce(self.screen.rest())
        text = self._words(reply)
        if reply.finish != "stop":
            text, data["cut"] = f"{text}\n\n[This reply was cut off {_CUT[reply.finish]}.]", True
        if reply.extra or any(call.extra for call in reply.calls):
            data |= {"origin": model.origin, "extra": reply.extra}
        seconds = round(time.monotonic() - began, 3)
        entry = line.entry("assistant", text, calls=reply.calls, usage=self.asker.usage, seconds=seconds, data=data)
        taken = (old.id for turn in self.history.turns for old in turn.entries)
        if self.journal.keeps_messages and reply.id and reply.id not in taken:
            entry.id = reply.id  # or LangGraph would stream the message a second time
        line.add(entry)
        entries = [entry, *refusals(seat, line, self.offer)]
        if self.offer.last and entry.calls:
            entries += self.fall_back(self.offer.last) or [stop(seat, line, self.notes, self.offer.last)]
        return entries

    def fall_back(self, cause: str) -> list[Entry]:
        target = self.seat.fallback
        if target is None or target in self.line.gave_up or self.line.replies >= self.seat.limits["model_calls"]:
            return []
        return [self.line.entry("transfer", holder=target, data={"reason": "fallback", "cause": cause})]

    async def _ask_any(self) -> tuple[Model, Reply, dict[str, Any]]:
        *spares, last = self.seat.models
        for model in spares:
            try:
                return model, *await self._decide(model)
            except ModelError as error:
                self._announce_retry(f"{error} Its fallback model takes over", 0)
        return last, *await self._decide(last)

    async def _decide(self, model: Model) -> tuple[Reply, dict[str, Any]]:
        supervision = self.seat.supervision
        if not (supervision and supervision["decide"] == "structured" and model.takes_response_format):
            return await self._ask_within_window(model, None, self._object_to, self.offer.must_route), {}
        decision = Decision(self.seat, self.line, self.offer)
        if self.offer.tools:
            try:
                reply = await self._ask_within_window(model, decision, decision.object_to, quiet=True)
                return reply, decision.apply(reply)
            except (Unusable, Refused):
                self._announce_retry("no structured decision came, so it is asked for as a tool call", 0)

        # A model that has seen its own decisions may go on writing them, and the user must not be given one.
        def object_to(reply: Reply) -> str | None:
            return decision.object_to(reply) if decision.attempted(reply) else self._object_to(reply)

        reply = await self._ask_within_window(model, None, object_to, quiet=True)
        return reply, decision.apply(reply)

    async def _ask_within_window(
        self, model: Model, decision: Decision | None, object_to: Callable[[Reply], str | None], quiet: bool
    ) -> Reply:
        self.asker.hear = (lambda text: None) if quiet else lambda text: self._announce(self.screen.add(text))
        while True:
            # Read before asking, since branches that overflow side by side must not each shrink it further.
            window = min(self.seat.limits["context_tokens"], model.window or self.seat.limits["context_tokens"])
            request = await self._request(model, decision, window)
            try:
                return await self.asker.ask(model, request, object_to)
            except ContextOverflow:
                smaller = min(view.size(request.messages) + estimate_tokens(to_json(request.tools)), window) * 2 // 3
                if smaller < SMALLEST_WINDOW:
                    model.window = model.settings.get("window")  # its size was not the trouble
                    raise
                model.window = min(smaller, model.window or smaller)
                self._announce_retry("the request was too long for the model, so it is being shortened", 0)

    async def _request(self, model: Model, decision: Decision | None, window: int) -> Request:
        seat, line, offer = self.seat, self.line.id, self.offer
        system = prompt.system_prompt(seat, line, offer, decision is not None)
        tools = decision.tools if decision else list(offer.tools.values())

        def room() -> tuple[str, int]:
            preface = prompt.preface(seat, self.history.summary, self.notes, window)
            return preface, max(window - estimate_tokens(system + preface + to_json(tools)), window // 4)

        preface, budget = room()
        if line == MAIN and (entry := await compact(self.history, model, budget)):
            self._note(entry)
            preface, budget = room()
        turns, current = self.history.turns, self.history.current.entries
        rendered = [turn.seen_by(seat, line, model.origin) for turn in turns]
        asked = current[0]
        if line == MAIN and estimate_tokens(asked.text) > budget and not any(e.data.get("clipped") for e in current):
            notice = "The message is longer than the context (limits.context_tokens), so agents see its start and end."
            self._note(Entry("notice", notice, data={"clipped": True}))
        return Request(
            agent=seat.name,
            messages=view.assemble(system, preface, rendered, budget),
            tools=tools,
            must_call=offer.must_route and not decision,
            response_format=decision.response_format if decision else None,
            briefing=lambda: prompt.briefing(
                seat, line, offer, [view.visible(turn.entries, seat, line) for turn in turns], self.notes
            ),
        )

    def _note(self, entry: Entry) -> None:
        self.before.append(entry)
        self.history.add(entry)

    def _object_to(self, reply: Reply) -> str | None:
        if self.offer.must_route and not reply.calls:
            return f"{self.seat.name} answered, though it may only route. Call a transfer tool."
        if not reply.calls and view.FILLER.fullmatch(reply.text.strip()):
            return "it only copied a placeholder from the history. Answer the user now."
        return None if reply.calls or self._words(reply) else "it was empty. Answer the user now."

    @property
    def _label(self) -> str:
        """Models copy the way in which their colleagues' words are marked."""
        return f"[{self.seat.name}] "

    def _words(self, reply: Reply) -> str:
        text = reply.text.removeprefix(self._label)
        return text if text.strip() else ""

    def _announce(self, text: str) -> None:
        if text:
            self.journal.emit(events.Text(agent=self.seat.name, text=clean(text), branch=self.line.id))

    def _announce_retry(self, reason: str, wait: float) -> None:
        self.screen = Screen(self._label)
        self.journal.emit(events.Retry(agent=self.seat.name, reason=reason, wait=wait, branch=self.line.id))
