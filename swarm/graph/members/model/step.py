"""One reply from an agent's model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from swarm.graph.calls.allowed import refusals, spent_budget, stop
from swarm.graph.checks.claims import checked_for_claims
from swarm.graph.checks.guardrails import checked_entries, may_read
from swarm.graph.checks.streamed import judges_parts
from swarm.graph.context import attached, knowledge, prompt, view
from swarm.graph.context.briefing import briefing
from swarm.graph.context.summary import compact, has_long_talk
from swarm.graph.journal import Room
from swarm.graph.members.model.hooks import through_hooks
from swarm.graph.members.step import Step
from swarm.graph.routing.structured import Decision
from swarm.graph.user_code.entering import own_prompt
from swarm.log.entries import MAIN, AssistantMessage, Entry, Notice, Spent, parts_in
from swarm.models.base import Model, ModelReply, Request
from swarm.models.retry import Rejected, Unusable
from swarm.support.errors import ContextOverflow, ModelError
from swarm.support.text import clean, clip, estimate_tokens, to_json

SMALLEST_WINDOW = 400
_CUT = {"length": "at the model's length limit", "filter": "by the provider's content filter"}
Validator = Callable[[ModelReply], str | None]


class ModelStep(Step):
    checks_claims = False  # for the model that is being asked

    async def _perform(self) -> list[Entry]:
        return await self.reply()  # A recording or a replay intercepts the model itself, so this is not `Work`.

    async def reply(self) -> list[Entry]:
        member, branch = self.member, self.branch
        self._forget_shown()
        self.retrier.on_retry = self._announce_retry
        self.retrier.over_budget = lambda used: bool(spent_budget(member, branch, self.journal.state.turn.usage + used))
        model, reply, entry = await self._ask_any_model()
        self._announce(self.screen.rest(), last=True)
        for call in reply.calls:
            call.name = member.edges[call.name].tool.name if call.name in member.edges else call.name
        entry.text, entry.calls = self._words(reply), reply.calls
        entry.seconds = self.seconds
        streamed = self.written or "".join(self.shown)
        if self.shown and self.member.hooks.around_model and streamed.strip() != clean(entry.text).strip():
            self._announce_retry("a hook changed its reply", 0)
        if member.output and not reply.calls:
            entry.output, _ = member.output.read(entry.text)
        if reply.finish != "stop":
            entry.text, entry.cut = f"{entry.text}\n\n[This reply was cut off {_CUT[reply.finish]}.]", True
        if reply.extra or any(call.extra for call in reply.calls):
            entry.origin, entry.extra = model.origin, reply.extra
        taken = (old.id for turn in self.journal.state.turns for old in turn.entries)
        if self.journal.in_graph_state and not self._is_checked and reply.id and reply.id not in taken:
            entry.id = reply.id  # With a new id, LangGraph would stream the message a second time.
        entries: list[Entry] = [entry, *refusals(member, branch, self.allowed, entry.calls)]
        if (reason := self.allowed.withdrawn) and entry.calls:
            entries.append(self._fall_back(reason, 1) or stop(member, branch, self.journal.state.notes, reason))
        if self.checks_claims:
            return await self._past_claims_check(model, entry, entries)
        entry.usage = self.retrier.take_usage()
        return entries

    async def _past_claims_check(self, model: Model, reply: AssistantMessage, entries: list[Entry]) -> list[Entry]:
        """The other guardrails go first, so that what they remove is neither judged nor stored."""
        entries = await checked_entries(self.member, self.journal, entries)
        self.journal.add(*(entry for entry in entries if isinstance(entry, Spent)))
        judges = [one for one in self.member.models[self.member.models.index(model) :] if one.may_claim_falsely]
        kept = await checked_for_claims(self.roster, self.journal, self.branch, judges, reply, self.retrier)
        kept.usage, self.past_guardrails = self.retrier.take_usage(), True
        return [entry for entry in entries if not isinstance(entry, Spent)] if kept is reply else [kept]

    async def _ask_any_model(self) -> tuple[Model, ModelReply, AssistantMessage]:
        *earlier, last = self.member.models
        for model in earlier:
            try:
                return model, *await self._decide(model)
            except ModelError as error:
                self._announce_retry(f"{error} Its fallback model takes over", 0)
        return last, *await self._decide(last)

    async def _decide(self, model: Model) -> tuple[ModelReply, AssistantMessage]:
        self.checks_claims = bool(self.member.hooks.claims) and model.may_claim_falsely
        entry, supervision = AssistantMessage(**self.about), self.member.supervision
        structured = supervision and supervision["decide"] == "structured" and not self.member.output
        if not (structured and model.takes_response_format):
            return await self._ask(model, None, self._validate, quiet=self.allowed.must_route), entry
        decision = Decision(self.member, self.branch, self.allowed)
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
        self.retrier.on_text = (lambda text: None) if quiet else self.show
        thread, limit = self.journal.thread_id, self.member.limits["context_tokens"]
        window = min(limit, model.window or limit, model.thread_windows.get(thread, limit))
        while True:
            request = await self._request(model, decision, window)
            try:
                reply = await through_hooks(self.member, self.journal, request, partial(self._send, model, validate))
                if self.member.hooks.around_model and (problem := validate(reply)):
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
            if not (self.member.output and request.response_format):
                raise
        self._announce_retry("the provider does not take the answer's schema, so only the prompt gives it", 0)
        return await self.retrier.ask(model, replace(request, response_format=None), validate)

    async def _request(self, model: Model, decision: Decision | None, window: int) -> Request:
        member, branch, allowed, state = self.member, self.branch.id, self.allowed, self.journal.state
        own = [await own_prompt(member, self.journal), *self.journal.instructions]
        system = prompt.system_prompt(member, branch, allowed, decision is not None, own, state.timezone)
        tools = decision.tools if decision else list(allowed.tools.values())
        notes = await prompt.readable_notes(member, self.journal)
        facts = await prompt.recalled_facts(member, self.branch, self.journal, window)
        passages = await knowledge.preface(self.roster, member, self.branch, self.journal)
        notes = {name: text for name, text in notes.items() if await may_read(member, self.journal, text)}
        facts = {fact: learnt for fact, learnt in facts.items() if await may_read(member, self.journal, fact)}
        ranked = bool(self.journal.memory and self.journal.memory.ranked)
        newest = attached.newest(state.entries, model.sight, window // 2) if state.has_parts else {}

        def room() -> tuple[list[tuple[int, str]], int]:
            prefaces = prompt.prefaces(member, state, notes, facts, window, ranked)
            prefaces += [(0, clip(passages, window * 2))] if passages else []
            fixed = "".join([system, *(text for _, text in prefaces), to_json(tools)])
            return prefaces, max(window - estimate_tokens(fixed) - sum(newest.values()), window // 4)

        prefaces, budget = room()
        # A worker may follow a person directly. In a graph's state, workers have no lock to share.
        compacts = branch == MAIN or (not self.journal.in_graph_state and has_long_talk(state, budget))
        if compacts and sum(turn.tokens for turn in state.turns) > budget:
            await compact(self.journal, self.retrier, model, budget)
            prefaces, budget = room()
            told = any(isinstance(entry, Notice) and entry.clipped for entry in state.entries)
            documents = sum(part.text_tokens for part in parts_in(state.entries[:1]))
            if estimate_tokens(state.entries[0].text) + documents > budget and not told:
                text = (
                    "The message is longer than the context (limits.context_tokens), so agents see its start and end."
                )
                await self.journal.record(Notice(text=text, clipped=True))
        if branch == MAIN and (not self.journal.room or budget <= self.journal.room.tokens):
            self.journal.room = Room(budget, member, model)
        turns = view.newest_first(state, member, branch, model.origin, budget)
        messages = view.assemble(system, prefaces, turns, budget)
        if state.has_parts:
            spare, whole = window - view.size(messages) - estimate_tokens(to_json(tools)), messages
            messages = attached.within(whole, model.sight, newest, spare, window)
            await attached.tell_of_room(self.journal, whole, messages)
        return Request(
            agent=member.name,
            messages=messages,
            tools=tools,
            must_call=allowed.must_route and not decision,
            response_format=wanted.response_format if (wanted := decision or member.output) else None,
            briefing=lambda: briefing(self.roster, member, branch, allowed, state, notes, facts, "\n\n".join(own)),
            unstreamed=self._is_checked,
            load=self.journal.blob if state.has_parts else None,
            cache_key=self.journal.cache_key,
        )

    def _validate(self, reply: ModelReply) -> str | None:
        if self.allowed.must_route and not reply.calls:
            return f"{self.member.name} answered, though it may only route. Call a transfer tool."
        if not reply.calls and view.FILLER.fullmatch(reply.text.strip()):
            return "it only copied a placeholder from the history. Answer the user now."
        if self.member.output and not reply.calls and (problem := self.member.output.read(self._words(reply))[1]):
            return f"{problem}. Give only the JSON."
        return None if reply.calls or self._words(reply) else "it was empty. Answer the user now."

    @property
    def _is_checked(self) -> bool:
        """If so, LangGraph's own stream of messages must not have the model's text."""
        return bool(self.checks_claims or self.member.output or self.member.hooks.output)

    @property
    def _held_back(self) -> bool:
        return bool(self.checks_claims or self.member.output) or (self._is_checked and not judges_parts(self.member))

    @property
    def _label(self) -> str:
        """Colleagues' words are shown to a model with such a label, and it may copy that in its own reply."""
        return f"[{self.member.name}] "

    def _words(self, reply: ModelReply) -> str:
        text = reply.text.removeprefix(self._label)
        if self.member.output and not reply.calls:
            text = self.member.output.unwrapped(text)
        return text if text.strip() else ""
