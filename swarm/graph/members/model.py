"""An agent's node: one reply from its model."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from swarm import events, telemetry
from swarm.graph.allowed_calls import AllowedCalls, allowed_calls, refusals, spent_budget, stop
from swarm.graph.checks.guardrails import checked_entries, may_read
from swarm.graph.context import attached, prompt, view
from swarm.graph.context.briefing import briefing
from swarm.graph.context.summary import compact
from swarm.graph.entering import due_roles, own_prompt
from swarm.graph.journal import Journal, Work
from swarm.graph.members.kinds import run_class
from swarm.graph.members.model_hooks import through_hooks
from swarm.graph.routing.similarity import fast_path
from swarm.graph.routing.structured import Decision
from swarm.graph.seats import Roster, Seat
from swarm.log.entries import MAIN, AssistantMessage, Entry, Failure, Notice, Partial, Spent, UserMessage, parts_in
from swarm.log.turn_state import Branch
from swarm.models.base import Model, ModelReply, Request
from swarm.models.retry import OverBudget, Rejected, Retrier, Unusable
from swarm.support.errors import ContextOverflow, ModelError
from swarm.support.secrets import Screen
from swarm.support.text import clean, estimate_tokens, to_json

SMALLEST_WINDOW = 400
_CUT = {"length": "at the model's length limit", "filter": "by the provider's content filter"}
Validator = Callable[[ModelReply], str | None]


async def agent_node(roster: Roster, seat: Seat, given: Any, journal: Journal) -> dict[str, Any]:
    """The router starts a new turn here. The scheduler names the branch for every later step."""
    branch = journal.state.turn.branches[given.get("swarm_line", MAIN)]
    if "swarm_line" in given or await _takes_first_step(roster, seat, branch, journal):
        with telemetry.agent(seat.name, branch.id):
            await _Step(seat, branch, allowed_calls(seat, branch), journal).take()
    if journal.in_graph_state or not _can_wait(seat, branch):
        await journal.commit()
    return journal.update()


def _can_wait(seat: Seat, branch: Branch) -> bool:
    """A reply with only unguarded calls is saved with its transfer, or with its tool's start. Nobody has seen it."""
    reply = branch.entries[-1]
    if branch.id != MAIN or not isinstance(reply, AssistantMessage) or reply.text or seat.graph is not None:
        return False
    if not reply.calls or any(call.name not in seat.edges and call.name not in seat.tools for call in reply.calls):
        return False
    return not any(guard or guard.approve_if for guard in map(seat.guard, reply.calls))


async def _takes_first_step(roster: Roster, seat: Seat, branch: Branch, journal: Journal) -> bool:
    """If the turn is half done, or fast routing moves it, the scheduler knows what comes next."""
    new = all(isinstance(entry, UserMessage | Notice) for entry in branch.entries)
    if (
        not new
        or not roster.starter(branch.holder) == branch.holder == seat.name
        or (journal.rehearsal and seat.graph is not None)
    ):
        return False
    if journal.wanted_by or seat.agent.human:
        return False
    if seat.name in getattr(branch.entries[0], "barred", ()) or await due_roles(seat, branch, journal):
        return False
    if roster.fast_routing:
        holder = branch.holder
        journal.add(*await journal.perform(Work("fast routing", holder), partial(fast_path, roster, branch, journal)))
        await journal.commit()
        return branch.holder == holder
    return True


@dataclass
class _Step:
    """`shown` is the text that the user has seen of the reply that is under way."""

    seat: Seat
    branch: Branch
    allowed: AllowedCalls
    journal: Journal
    retrier: Retrier = field(default_factory=Retrier)
    screen: Screen = field(default_factory=Screen)
    shown: list[str] = field(default_factory=list)

    async def take(self) -> None:
        seat, branch, journal = self.seat, self.branch, self.journal
        await attached.load_texts(journal)
        try:
            async with asyncio.timeout(None) as deadline:
                journal.model_calls.add(deadline)
                try:
                    entries = await (self._run_subgraph() if seat.graph is not None else self._reply())
                finally:
                    journal.model_calls.discard(deadline)
        except (OverBudget, TimeoutError) as error:  # the scheduler stops the branch, or gives it to an operator
            if isinstance(error, TimeoutError) and not journal.wanted_by:
                raise
            entries = self._unfinished()
        except ModelError as error:
            about: dict[str, Any] = {"agent": branch.holder, "branch": branch.id, "usage": self.retrier.take_usage()}
            entries = [*self._unfinished(), Failure(text=str(error), **about)]
            if fallback := self._fall_back(str(error)):
                entries.append(fallback)
            elif isinstance(error, Unusable) and self.allowed.withdrawn:
                entries = [Spent(**about), stop(seat, branch, journal.state.notes, self.allowed.withdrawn)]
            elif branch.id == MAIN:
                await journal.record(*entries)
                raise
        except BaseException:
            # What the user saw and what was paid for are kept. The cost of the last request will never be known.
            self.retrier.usage = replace(self.retrier.usage, input=None, output=None, cached=None, cost=None)
            with suppress(Exception):
                await journal.record(*self._unfinished())
            raise
        journal.add(*await checked_entries(seat, journal, entries))

    async def _run_subgraph(self) -> list[Entry]:
        def on_text(text: str) -> None:
            self._announce(self.screen.add(text))

        def on_saved() -> None:
            self.screen, self.shown = Screen(), []

        run = run_class(self.seat)(self.seat, self.branch, self.allowed, self.journal, on_text, on_saved)
        return await self.journal.perform(Work("graph", self.seat.name, self.branch.id), run.take)

    async def _reply(self) -> list[Entry]:
        seat, branch, began = self.seat, self.branch, time.monotonic()
        self.screen = Screen(self._label)
        self.retrier.on_retry = self._announce_retry
        self.retrier.over_budget = lambda used: bool(spent_budget(seat, branch, self.journal.state.turn.usage + used))
        model, reply, entry = await self._ask_any_model()
        self._announce(self.screen.rest())
        for call in reply.calls:
            call.name = seat.edges[call.name].tool.name if call.name in seat.edges else call.name
        entry.text, entry.calls = self._words(reply), reply.calls
        entry.usage, entry.seconds = self.retrier.take_usage(), round(time.monotonic() - began, 3)
        if self.shown and self.seat.hooks.around_model and "".join(self.shown).strip() != clean(entry.text).strip():
            self._announce_retry("a hook changed its reply", 0)
        if seat.output and not reply.calls:
            entry.output, _ = seat.output.read(entry.text)
        if reply.finish != "stop":
            entry.text, entry.cut = f"{entry.text}\n\n[This reply was cut off {_CUT[reply.finish]}.]", True
        if reply.extra or any(call.extra for call in reply.calls):
            entry.origin, entry.extra = model.origin, reply.extra
        taken = (old.id for turn in self.journal.state.turns for old in turn.entries)
        if self.journal.in_graph_state and not self._held_back and reply.id and reply.id not in taken:
            entry.id = reply.id  # or LangGraph would stream the message a second time
        entries: list[Entry] = [entry, *refusals(seat, branch, self.allowed, entry.calls)]
        if (reason := self.allowed.withdrawn) and entry.calls:
            entries.append(self._fall_back(reason, 1) or stop(seat, branch, self.journal.state.notes, reason))
        return entries

    def _fall_back(self, cause: str, more_replies: int = 0) -> Entry | None:
        target, replies = self.seat.fallback, self.branch.replies + more_replies
        if target is None or target in self.branch.gave_up or replies >= self.seat.limits["model_calls"]:
            return None
        return self.branch.transfer(target, "fallback", cause=cause)

    def _unfinished(self) -> list[Entry]:
        about: dict[str, Any] = {"agent": self.branch.holder, "branch": self.branch.id}
        text, usage = "".join(self.shown), self.retrier.take_usage()
        entries: list[Entry] = [Partial(text=text, **about)] if text.strip() and self.branch.id == MAIN else []
        return [*entries, Spent(usage=usage, **about)] if usage.calls else entries

    async def _ask_any_model(self) -> tuple[Model, ModelReply, AssistantMessage]:
        *earlier, last = self.seat.models
        for model in earlier:
            try:
                return model, *await self._decide(model)
            except ModelError as error:
                self._announce_retry(f"{error} Its fallback model takes over", 0)
        return last, *await self._decide(last)

    async def _decide(self, model: Model) -> tuple[ModelReply, AssistantMessage]:
        entry, supervision = AssistantMessage(agent=self.branch.holder, branch=self.branch.id), self.seat.supervision
        structured = supervision and supervision["decide"] == "structured" and not self.seat.output
        if not (structured and model.takes_response_format):
            return await self._ask(model, None, self._validate, quiet=self.allowed.must_route), entry
        decision = Decision(self.seat, self.branch, self.allowed)
        if self.allowed.tools:
            try:
                return decision.apply(await self._ask(model, decision, decision.validate, quiet=True), entry)
            except (Unusable, Rejected):
                self._announce_retry("no structured decision came, so it is asked for as a tool call", 0)

        # A model that has seen its own decisions may go on writing them, and the user must not be given one.
        def validate(reply: ModelReply) -> str | None:
            return decision.validate(reply) if decision.attempted(reply) else self._validate(reply)

        return decision.apply(await self._ask(model, None, validate, quiet=True), entry)

    async def _ask(self, model: Model, decision: Decision | None, validate: Validator, quiet: bool) -> ModelReply:
        """A request that is too long is shortened, for this thread alone, and sent again."""
        self.retrier.on_text = (lambda text: None) if quiet else lambda text: self._announce(self.screen.add(text))
        thread, limit = self.journal.thread_id, self.seat.limits["context_tokens"]
        window = min(limit, model.window or limit, model.thread_windows.get(thread, limit))
        while True:
            request = await self._request(model, decision, window)
            try:
                reply = await through_hooks(self.seat, self.journal, request, partial(self._send, model, validate))
                if self.seat.hooks.around_model and (problem := validate(reply)):
                    raise Unusable(f"An around_model hook gave no usable reply: {problem.partition('. ')[0]}.")
                await attached.tell_of_unseen(self.journal, model.name, self.retrier.unseen)
                return reply
            except ContextOverflow:
                files = sum(file["tokens"] for file in attached.files_in(request.messages) if model.sight.takes(file))
                window = (
                    min(view.size(request.messages) + files + estimate_tokens(to_json(request.tools)), window) * 2 // 3
                )
                if window < SMALLEST_WINDOW:
                    model.thread_windows.pop(thread, None)  # Shortening did not help, so restore the configured window.
                    raise
                if thread:
                    model.remember_window(thread, window)
                self._announce_retry("the request was too long for the model, so it is being shortened", 0)

    async def _send(self, model: Model, validate: Validator, request: Request) -> ModelReply:
        try:
            return await self.retrier.ask(model, request, validate)
        except Rejected:
            if not (self.seat.output and request.response_format):
                raise
        self._announce_retry("the provider does not take the answer's schema, so only the prompt gives it", 0)
        return await self.retrier.ask(model, replace(request, response_format=None), validate)

    async def _request(self, model: Model, decision: Decision | None, window: int) -> Request:
        seat, branch, allowed, state = self.seat, self.branch.id, self.allowed, self.journal.state
        own = [await own_prompt(seat, self.journal), *self.journal.instructions]
        system = prompt.system_prompt(seat, branch, allowed, decision is not None, own)
        tools = decision.tools if decision else list(allowed.tools.values())
        notes = await prompt.readable_notes(seat, self.journal)
        facts = await prompt.recalled_facts(seat, self.branch, self.journal, window)
        notes = {name: text for name, text in notes.items() if await may_read(seat, self.journal, text)}
        facts = [fact for fact in facts if await may_read(seat, self.journal, fact)]
        newest = attached.newest(state.entries, model.sight, window // 2) if state.has_parts else {}

        def room() -> tuple[list[tuple[int, str]], int]:
            prefaces = prompt.prefaces(seat, state, notes, facts, window)
            fixed = "".join([system, *(text for _, text in prefaces), to_json(tools)])
            return prefaces, max(window - estimate_tokens(fixed) - sum(newest.values()), window // 4)

        prefaces, budget = room()
        if branch == MAIN and sum(turn.tokens for turn in state.turns) > budget:
            await compact(self.journal, self.retrier, model, budget)
            prefaces, budget = room()
            told = any(isinstance(entry, Notice) and entry.clipped for entry in state.entries)
            documents = sum(part.text_tokens for part in parts_in(state.entries[:1]))
            if estimate_tokens(state.entries[0].text) + documents > budget and not told:
                text = (
                    "The message is longer than the context (limits.context_tokens), so agents see its start and end."
                )
                await self.journal.record(Notice(text=text, clipped=True))
        messages = view.assemble(system, prefaces, view.newest_first(state, seat, branch, model.origin), budget)
        if state.has_parts:
            spare, whole = window - view.size(messages) - estimate_tokens(to_json(tools)), messages
            messages = attached.within(whole, model.sight, newest, spare, window)
            await attached.tell_of_room(self.journal, whole, messages)
        return Request(
            agent=seat.name,
            messages=messages,
            tools=tools,
            must_call=allowed.must_route and not decision,
            response_format=decision.response_format
            if decision
            else seat.output.response_format
            if seat.output
            else None,
            briefing=lambda: briefing(seat, branch, allowed, state, notes, facts, "\n\n".join(own)),
            unstreamed=self._held_back,
            load=self.journal.blob if state.has_parts else None,
        )

    def _validate(self, reply: ModelReply) -> str | None:
        if self.allowed.must_route and not reply.calls:
            return f"{self.seat.name} answered, though it may only route. Call a transfer tool."
        if not reply.calls and view.FILLER.fullmatch(reply.text.strip()):
            return "it only copied a placeholder from the history. Answer the user now."
        if self.seat.output and not reply.calls and (problem := self.seat.output.read(self._words(reply))[1]):
            return f"{problem}. Give only the JSON."
        return None if reply.calls or self._words(reply) else "it was empty. Answer the user now."

    @property
    def _held_back(self) -> bool:
        """Whether its text must be checked whole before any of it is shown."""
        return bool(self.seat.hooks.output or self.seat.output)

    @property
    def _label(self) -> str:
        """Models copy the way in which their colleagues' words are marked."""
        return f"[{self.seat.name}] "

    def _words(self, reply: ModelReply) -> str:
        text = reply.text.removeprefix(self._label)
        return text if text.strip() else ""

    def _announce(self, text: str) -> None:
        if text and not self._held_back:
            self.shown.append(text)
            self.journal.emit(events.Text(agent=self.seat.name, text=clean(text), branch=self.branch.id))

    def _announce_retry(self, reason: str, wait: float) -> None:
        self.screen, self.shown = Screen(self._label), []
        self.journal.emit(events.Retry(agent=self.seat.name, reason=reason, wait=wait, branch=self.branch.id))
