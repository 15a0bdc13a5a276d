"""Serving one request on a thread, under its lock, with the transcript as the write-ahead log."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from swarm import events, telemetry
from swarm.documents.attachments import Attachment, read_all
from swarm.graph.checks.answers import answers_in, past_guardrails, require_one_meaning
from swarm.graph.checks.guardrails import checked_error, checked_message
from swarm.graph.journal import Rehearsal, isolated
from swarm.graph.members.person import staff
from swarm.graph.requests import (
    Assign,
    Finish,
    Note,
    Request,
    Send,
    StaffReply,
    Switch,
    TakeOver,
    TurnRequest,
    UndoTurn,
    digest_of,
    digest_of_message,
)
from swarm.graph.user_code.conditions import why_switch_closed
from swarm.graph.user_code.entering import enter
from swarm.log import closing
from swarm.log.entries import (
    AgentNote,
    AssistantMessage,
    End,
    Entry,
    HeldMessage,
    Notice,
    PersonMessage,
    Resumed,
    SetValues,
    StaffNote,
    Transfer,
    UserMessage,
    parts_in,
)
from swarm.log.state import changes
from swarm.log.views.reading import finished_as, outcome_of, typed_answer
from swarm.pauses import Pauses
from swarm.runtime.engine import Compiled, Engine
from swarm.runtime.stored_journal import StoredJournal
from swarm.runtime.undo import undo_last_turn
from swarm.storage.memory.facts import Memory
from swarm.storage.memory.item_rows import scope_of
from swarm.storage.memory.items import ItemStore
from swarm.storage.rows import CLOSED, PAUSED
from swarm.storage.writer import TurnSaver, Writer
from swarm.support.background import in_thread
from swarm.support.errors import Conflict, ModelError, StorageError, UsageError
from swarm.support.text import clean
from swarm.team.resolved import require

# The team's own limits end a turn. LangGraph's would end it with an exception.
STEPS = 10**9
REMEMBERED_THREADS = 128


@dataclass
class Run:
    """`values` are the caller's. They are saved once, and then cleared, so that tools may change them."""

    engine: Engine
    compiled: Compiled
    writer: Writer
    values: dict[str, Any]
    listener: Callable[[events.Event], None]
    stopped: threading.Event
    rehearsal: Rehearsal | None = None
    dependencies: Any = None
    accepted: Callable[[int], None] = lambda seq: None
    journal: StoredJournal = field(init=False)

    async def serve(self, request: Request) -> Any:
        with telemetry.tracing(self.writer.row.thread_id) as trace:
            if not (trace and isinstance(request, TurnRequest)):
                return await self._serve(request)
            self.listener = trace.listening(self.listener)
            with trace.turn(self.engine.team.name, self.engine.routing) as span:
                trace.turn_ended(span, turn := await self._serve(request))
            return turn

    async def _serve(self, request: Request) -> Any:
        if self.dependencies is None:
            self.dependencies = await self.compiled.roster.dependencies.get()
        if isinstance(request, UndoTurn):
            if request.at not in (None, self.writer.row.last_seq):
                raise Conflict("The thread has moved on since it was read, so nothing was undone.")
            return await undo_last_turn(self.compiled.roster, self.writer, request, self.values, self.dependencies)
        known_as, state = self.engine.states.pop(self.writer.row.thread_id, (None, None))
        if state is None or known_as != self.writer.row.checkpoint:
            state = await self.writer.load()
        self.journal = StoredJournal(self.writer, state, self.listener)
        self.journal.rehearsal, self.journal.stopped = self.rehearsal, self.stopped
        self.journal.dependencies, self.journal.checks_output = self.dependencies, self.compiled.roster.checks_output
        row, items_in = self.writer.row, self.engine.items_in
        self.journal.store = ItemStore(items_in, scope_of(row.owner, row.user), self.writer.origin)
        if row.user:
            self.journal.user = row.user
            encoder = self.engine.team.embedding_model
            self.journal.memory = Memory(items_in, row.owner, row.user, self.writer.origin, encoder)
        if isinstance(request, Switch):
            return await self._switch(request.agent)
        if isinstance(request, Assign):
            return await self._assign(request.values)
        if isinstance(request, Note):
            return await self._note(request)
        if isinstance(request, TakeOver):
            staff.take_over(self.compiled.roster, self.journal, request.operator)
            return await self._run_graph()
        if earlier := self.writer.earlier:
            return await self._repeat(request, earlier.entry, await self.writer.turn_of(earlier))
        if isinstance(request, StaffReply):
            return await self._reply(request)
        return await (self._send(request) if isinstance(request, Send) else self._finish(request))

    async def _send(self, request: Send) -> events.Turn:
        journal, status = self.journal, self.writer.row.status
        questions = [pause.call for pause in journal.state.turn.pauses.values() if pause.on_message == "answer"]
        if status in PAUSED and questions:
            return await self._finish(Finish(answer=request.text, shown=frozenset(questions)), request)
        if journal.state.turn.waits_for_staff and status not in CLOSED:
            return await self._hold(request)
        if request.resend and status not in (*CLOSED, *PAUSED) and await self._last_message_is(request):
            return await self._finish(Finish())
        told = [entry for entry in journal.state.entries if isinstance(entry, Notice) and entry.carried]
        told += self._close_turn("a new message came first.")
        self._set_values()
        if request.history:
            given = await in_thread(lambda: [_entry_of(message) for message in request.history])
            history = [await self._checked_message(e, files) if isinstance(e, UserMessage) else e for e, files in given]
            await in_thread(lambda: journal.add(*history, announce=False))
        holder, why = await self._starter()
        journal.add(await self._message_of(request, holder))
        journal.add(*map(closing.told_again, told), *why)
        return await self._run_graph()

    async def _finish(self, request: Finish, asked_as: Send | None = None) -> events.Turn:
        if self.writer.row.status in CLOSED:
            raise UsageError(f'The thread "{self.journal.thread_id}" has no interrupted or paused turn to finish.')
        roster, status = self.compiled.roster, self.writer.row.status
        if (request.approve or request.answer) and request.blind and status in PAUSED:
            rows = await self.writer.do(lambda: self.engine.store.entries(self.journal.thread_id, undone=True))
            require_one_meaning(request, self.journal.state, [row.entry for row in rows if row.stored["kind"] == "end"])
        answers = answers_in(request, roster, self.journal.state, status in PAUSED, status == "running")
        answers, rewritten = await past_guardrails(roster, self.journal, answers, asked_as.attach if asked_as else ())
        if key := (asked_as or request).key:
            self.journal.add(Resumed(key=key, digest="" if rewritten else digest_of(asked_as or request)))
        self._set_values()
        self.journal.add(*closing.unknown_outcomes(self.journal.state.turn), *answers)
        return await self._run_graph()

    async def _hold(self, request: Send) -> events.Turn:
        """A message cannot cancel what waits for staff. It is a no only to the user's own approvals."""
        journal, turn = self.journal, self.journal.state.turn
        self._set_values()
        said = await self._message_of(request, turn.main.holder)
        fields = ("text", "key", "barred", "rewritten", "withheld", "blocked_by", "usage", "parts")
        journal.add(HeldMessage(since=time.time(), **{name: getattr(said, name) for name in fields}))
        if said.blocked_by:
            journal.add(
                Notice(text=said.barred[self.compiled.roster.member(said.holder).name], blocked_by=said.blocked_by)
            )
        own = [pause for pause in turn.pauses.values() if pause.on_message == "deny"]
        journal.add(*closing.unknown_outcomes(turn), *(closing.answer(pause, False) for pause in own))
        return await self._run_graph()

    async def _reply(self, request: StaffReply) -> events.Turn:
        if self.writer.row.status in CLOSED:
            raise Conflict("No person has this thread. Somebody may have handed it on; to answer, take it over first.")
        since: list[Entry] = []
        if request.after is not None and request.after < self.writer.row.last_seq:
            since = [row.entry for row in await self.writer.entries(request.after) if row.seq > request.after]
            if other := next((entry.by for entry in since if isinstance(entry, PersonMessage)), None):
                raise Conflict(f"{other} has answered since you read the thread, so your reply was not sent.")
        unseen = any(isinstance(entry, HeldMessage) and not entry.blocked_by for entry in since)
        self.journal.add(*closing.unknown_outcomes(self.journal.state.turn))
        entries = await staff.reply(self.compiled.roster, self.journal, request, unseen)
        self.journal.add(*([Resumed(key=request.key, digest=digest_of(request))] if request.key else []), *entries)
        return await self._run_graph()

    async def _note(self, request: Note) -> None:
        kind = AgentNote if request.for_agents else StaffNote
        if not (earlier := self.writer.earlier):
            await self.journal.record(kind(text=request.text, by=request.operator, key=request.key))
        elif type(earlier.entry) is not kind or earlier.entry.text != clean(request.text):
            raise UsageError("That idempotency key has been used with another request.")

    async def _message_of(self, request: Send, holder: str | None) -> UserMessage:
        message = UserMessage(text=request.text, holder=holder, key=request.key)
        return await self._checked_message(message, request.attach)

    async def _checked_message(self, message: UserMessage, files: Sequence[Attachment]) -> UserMessage:
        return await checked_message(self.compiled.roster, self.journal, message, files)

    def _outcome(self, turn: list[Entry], seq: int = 0) -> events.Turn:
        outcome, typed = outcome_of(self.journal.thread_id, turn, seq), typed_answer(turn)
        if outcome.output is not None and typed and (declared := self.compiled.roster.member(typed.agent).output):
            with suppress(ValueError):  # the type may have changed since a turn that is told again
                return replace(outcome, output=declared.instance(typed.text))
        return outcome

    async def _run_graph(self) -> events.Turn:
        journal, saver, end = self.journal, TurnSaver(self.writer), End(status="failed")
        graph = self.compiled.graph.copy({"checkpointer": saver})
        config = {"configurable": {"thread_id": journal.thread_id}, "recursion_limit": STEPS}
        try:
            await journal.commit("running")
            self.accepted(journal.seq)
            self.values.clear()
            # Every step is in the transcript before it counts, so the checkpoint is needed only at the end.
            running = graph.ainvoke({"active_agent": journal.state.holder}, config, context=journal, durability="exit")
            run = asyncio.create_task(running, context=isolated())
            watcher = asyncio.create_task(journal.watch_for_operator(run))
            run.add_done_callback(lambda _: watcher.cancel())
            await run
            end = self._standing()
        except ModelError as error:
            end.error = await checked_error(self.compiled.roster, journal, str(error))
        except StorageError as error:
            end.error = str(error)
        except asyncio.CancelledError:
            # A user who cancels, or whose client goes away, must not take a call from before the operators' eyes.
            end = self._standing() if journal.state.turn.waits_for_staff else End(status="cancelled")
            with suppress(asyncio.CancelledError):
                await self.writer.settle()
        finally:
            end.wait = staff.wait_of(self.compiled.roster, journal.state.turn)
            await self._end(end, saver.latest if end.status in (*CLOSED, *PAUSED) else None)
            journal.drop_blobs()
        return self._outcome([*journal.state.entries, end], journal.seq)

    def _standing(self) -> End:
        state = self.journal.state
        pending = Pauses(pause.shown for pause in state.turn.pauses.values())
        return End(status=finished_as(state.entries, pending, bool(state.turn.with_person)), pending=pending)

    async def _end(self, end: End, checkpoint: str | None) -> None:
        # Without the end, all that matters is saved, and the next request reads this turn as interrupted.
        with suppress(StorageError, asyncio.CancelledError):
            if self.writer.row.status == "running":  # otherwise not even the message could be saved
                self.journal.add(end)
                await self.journal.commit(end.status, checkpoint)
                if checkpoint:
                    self.engine.states[self.journal.thread_id] = checkpoint, self.journal.state
                    for name in list(self.engine.states)[:-REMEMBERED_THREADS]:
                        self.engine.states.pop(name, None)

    async def _repeat(self, request: TurnRequest, first: Entry, turn: list[Entry] | None) -> events.Turn:
        """A request whose key has been seen does nothing new. Its turn is carried on, or its result is given again."""
        # Nothing is kept of a text that a guardrail rewrote, not even a digest, so then the key alone decides.
        digest = first.digest if isinstance(first, Resumed) else _digest_of_entry(first)
        digest = "a note" if isinstance(first, StaffNote) else digest
        if digest not in ("", digest_of(request)) and not getattr(first, "rewritten", False):
            raise UsageError("That idempotency key has been used with another message or decision.")
        if turn is None:
            raise Conflict("The turn that had this idempotency key has been undone. Send it with a new key.")
        last, status = turn[0].id == self.journal.state.entries[0].id, self.writer.row.status
        if last and status not in (*CLOSED, *PAUSED):
            return await self._finish(Finish())
        outcome = self._outcome(turn)
        if outcome.status not in CLOSED and not (last and status in PAUSED):
            raise Conflict("The turn that had this idempotency key was left unfinished, and the thread has moved on.")
        return outcome

    async def _switch(self, name: str) -> list[str]:
        journal, roster = self.journal, self.compiled.roster
        if roster.routing != "swarm":
            raise UsageError(f"Under {roster.routing} routing, every turn starts at {roster.entry}.")
        require(
            name, [member.name for member in roster.members.values() if member.holds], "That", "an agent to talk to"
        )
        if journal.state.turn.waits_for_staff and self.writer.row.status not in CLOSED:
            raise UsageError("The thread waits for staff, so only an operator can give it to another agent.")
        paused, cause = list(journal.state.turn.pauses.values()), f"the thread was given to {name}."
        notices = [Notice(text=f"{pause.tool} waited for you, and was given up: {cause}") for pause in paused]
        notices += self._close_turn(cause)
        journal.add(*(replace(notice, carried=True) for notice in notices))
        told = [entry.text for entry in journal.state.entries[len(journal.state.entries) - len(notices) :]]
        self._set_values()
        if reason := await why_switch_closed(roster, name, journal.thread()):
            raise UsageError(f"The way to {name} is closed. {reason}")
        journal.add(Transfer(agent=journal.state.holder, holder=name, reason="user"))
        for role in (role for role in roster.members[name].roles if role.on_enter):
            try:
                journal.add(SetValues(values=(await enter(roster.members[name], role, journal)).values))
            except ModelError as error:
                raise UsageError(str(error)) from error
        await journal.commit("done")
        self.values.clear()
        return told

    async def _assign(self, values: Mapping[str, Any]) -> None:
        self._set_values()
        held = self.journal.state.values
        if changed := changes(held, {**held, **values}):
            self.journal.add(SetValues(values=changed, assigned=True))
        await self.journal.commit()
        self.values.clear()

    async def _starter(self) -> tuple[str, list[Notice]]:
        """Who takes the next message, and why, if that is not who held the thread."""
        roster, state = self.compiled.roster, self.journal.state
        holder = roster.starter(state.holder)
        if state.holder not in (None, *roster.members):
            return holder, [Notice(text=f"{state.holder} is not in the team any more, so {holder} answers.")]
        # The values or the team may have changed since a switch by hand, which no turn has yet made use of.
        switched = any(isinstance(entry, Transfer) and entry.reason == "user" for entry in state.entries)
        if switched and (reason := await why_switch_closed(roster, holder, self.journal.thread())):
            text = f"The way to {holder} has closed, so {roster.entry} answers."
            return roster.entry, [Notice(text=text, detail=reason)]
        return holder, []

    def _close_turn(self, cause: str) -> list[Notice]:
        """Give every open call of the last turn its result, and return what the user should be told."""
        turn = self.journal.state.turn
        if not any(branch.open or branch.running or branch.queue for branch in turn.branches.values()):
            return []
        self.journal.add(*closing.unknown_outcomes(turn), announce=False)
        for branch in reversed(turn.branches.values()):
            self.journal.add(*closing.abandon(turn, branch), announce=False)
        return closing.dropped_queue(turn, cause)

    def _set_values(self) -> None:
        """A case that is measured means each value that it sets, also one that it has set before."""
        state = self.journal.state
        if self.values and (given := state.newly_given(self.values) | (self.values if self.rehearsal else {})):
            self.journal.add(SetValues(values=given))

    async def _last_message_is(self, request: Send) -> bool:
        last = next(iter(self.journal.state.entries), None)
        if not isinstance(last, UserMessage) or last.key != request.key:
            return False
        if last.rewritten:
            return _digest_of_entry(last) == _digest_of_entry(await self._message_of(request, last.holder))
        return _digest_of_entry(last) == digest_of(request)


def _digest_of_entry(message: Entry) -> str:
    text = message.withheld if message.blocked_by else message.text
    return digest_of_message(text, [part.digest for part in parts_in([message])])


def _entry_of(message: Mapping[str, Any]) -> tuple[Entry, Sequence[Attachment]]:
    if message.get("role") not in ("user", "assistant") or not isinstance(message.get("content"), str):
        raise UsageError('Each message of a history needs a "role" of "user" or "assistant", and text as "content".')
    if message["role"] == "user":
        return UserMessage(text=message["content"]), read_all(message.get("attach") or ())
    if message.get("attach"):
        raise UsageError('In a history, only a message of the "user" can have "attach".')
    return AssistantMessage(text=message["content"], agent=message.get("agent"), holder=message.get("agent")), ()
