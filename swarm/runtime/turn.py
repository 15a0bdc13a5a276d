"""One request's hold on a thread: its journal, a run of the graph, and the end of the turn."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from swarm import events
from swarm.graph.calls.callers import Callers, called_by, current
from swarm.graph.checks.guardrails import checked_error
from swarm.graph.journal import Rehearsal, isolated
from swarm.graph.members.person import staff
from swarm.graph.requests import FromClient
from swarm.graph.roster import Roster
from swarm.log import closing
from swarm.log.entries import End, Entry, Notice, SetValues
from swarm.log.views.reading import finished_as, outcome_of, typed_answer
from swarm.models.retry import Rejected, Unusable
from swarm.pauses import Pauses
from swarm.runtime import early_summary, limits
from swarm.runtime.client_tools import tool_entries
from swarm.runtime.engine import Compiled, Engine, Running
from swarm.runtime.mailbox import recovery
from swarm.runtime.mailbox.jobs import TurnMailbox
from swarm.runtime.stored_journal import StoredJournal
from swarm.storage.memory.facts import Memory
from swarm.storage.memory.item_rows import scope_of
from swarm.storage.memory.items import ItemStore
from swarm.storage.rows import CLOSED, PAUSED
from swarm.storage.writer import TurnSaver, Writer
from swarm.support.errors import ContextOverflow, ModelError, StorageError
from swarm.support.timezones import zone_named

# The team's own limits end a turn. LangGraph's would end it with an exception.
STEPS = 10**9
REMEMBERED_THREADS = 128


@dataclass
class Run:
    """`values` are the caller's. They are saved once, and then cleared, so that tools may change them.

    With a `promise`, another process finishes the turn if this one cannot. An `obstacle` fails the turn as it starts.
    `unserved_since` is set if this turn takes the place of one that still owed an answer.
    """

    engine: Engine
    compiled: Compiled
    writer: Writer
    values: dict[str, Any]
    listener: Callable[[events.Event], None]
    running: Running
    rehearsal: Rehearsal | None = None
    dependencies: Any = None
    accepted: Callable[[int], None] = lambda seq: None
    promise: recovery.Promise | None = None
    obstacle: ModelError | None = None
    unserved_since: float | None = None
    unattended: bool = False
    client: FromClient | None = None
    journal: StoredJournal = field(init=False)

    @property
    def roster(self) -> Roster:
        return self.compiled.roster

    @property
    def status(self) -> str:
        return self.writer.row.status

    async def open_journal(self) -> None:
        """The state comes from memory, or else from the checkpoint or a replay."""
        writer, row, items_in = self.writer, self.writer.row, self.engine.items_in
        known_as, state = self.engine.states.pop(row.thread_id, (None, None))
        if state is None or known_as != row.checkpoint:
            state = await writer.load()
        self.journal = journal = StoredJournal(writer, state, self.listener)
        journal.version = "" if self.rehearsal else self.engine.version
        journal.rehearsal, journal.cancellation = self.rehearsal, self.running.cancellation
        journal.dependencies, journal.checks_output = self.dependencies, self.roster.checks_output
        journal.store = ItemStore(items_in, scope_of(row.owner, row.user), writer.origin)
        if self.engine.keeps_threads or self.rehearsal:
            journal.mailbox = TurnMailbox(self.engine, writer, journal)
        if row.user:
            journal.user = row.user
            journal.memory = Memory(items_in, row.owner, row.user, writer.origin, self.engine.team.embedding_model)
        if row.is_unfinished and (resume := next((one for one in writer.mail if one.kind == "resume"), None)):
            self.promise = recovery.Promise(**resume.body)

    def promise_to_finish(self, for_staff: bool = False, retries: bool = True) -> None:
        self.promise = self.promise or recovery.Promise(retries=retries)
        self.promise.retries |= retries
        self.promise.staff |= for_staff

    async def count_messages(self, messages: int = 1) -> None:
        if not self.rehearsal:
            await limits.count_messages(self.engine.items_in, self.roster, self.writer.row, messages)

    def set_values(self, values: Mapping[str, Any] | None = None) -> None:
        """A case that is measured means each value that it sets, also one that it has set before."""
        values = self.values if values is None else values
        if values and (given := self.journal.state.newly_given(values) | (dict(values) if self.rehearsal else {})):
            self.journal.add(SetValues(values=given))

    def hint_timezone(self, name: str | None) -> None:
        """A browser that does not know its zone must still be able to write, so a name that is none is passed over."""
        if name != self.journal.state.timezone_hint and zone_named(name):
            self.journal.add(SetValues(timezone_hint=name))

    def close_turn(self, cause: str) -> list[Notice]:
        """Give every open call of the last turn its result, and return what the user should be told."""
        turn = self.journal.state.turn
        if not turn.has_open_work:
            return []
        self.journal.add(*closing.unknown_outcomes(turn), announce=False)
        for branch in reversed(turn.branches.values()):
            self.journal.add(*closing.abandon(turn, branch), announce=False)
        return closing.dropped_queue(turn, cause)

    def outcome(self, turn: list[Entry], seq: int = 0) -> events.Turn:
        outcome, typed = outcome_of(self.journal.thread_id, turn, seq), typed_answer(turn)
        if outcome.output is not None and typed and (declared := self.roster.member(typed.agent).output):
            with suppress(ValueError):  # the type may have changed since a turn that is told again
                return replace(outcome, output=declared.instance(typed.text))
        return outcome

    async def run_graph(self) -> events.Turn:
        journal, saver, end, lasting = self.journal, TurnSaver(self.writer), End(status="failed"), False
        graph = self.compiled.graph.copy({"checkpointer": saver})
        config = {"configurable": {"thread_id": journal.thread_id}, "recursion_limit": STEPS}
        if self.client:
            journal.add(*await tool_entries(self.roster, journal, self.client))
        try:
            await self._begin()
            # Every step is in the transcript before it counts, so the checkpoint is needed only at the end.
            running = graph.ainvoke({"active_agent": journal.state.holder}, config, context=journal, durability="exit")
            with called_by(self._callers()):
                run = asyncio.create_task(running, context=isolated())
            watcher = asyncio.create_task(journal.watch_for_operator(run))
            run.add_done_callback(lambda _: watcher.cancel())
            await run
            end = self._standing()
        except ModelError as error:
            lasting = isinstance(error, Rejected | Unusable | ContextOverflow)
            end.error = await checked_error(self.roster, journal, str(error))
        except StorageError as error:
            end.error = str(error)
        except asyncio.CancelledError:
            # A cancellation must not remove a call that staff are about to decide.
            end = self._standing() if journal.state.turn.waits_for_staff else End(status="cancelled")
            with suppress(asyncio.CancelledError):
                await self.writer.settle()
        finally:
            end.wait = staff.wait_of(self.roster, journal.state.turn)
            # Without the end, all that matters is saved, and the next request reads this turn as interrupted.
            with suppress(StorageError, asyncio.CancelledError):
                await self._end(end, saver.latest if end.status in (*CLOSED, *PAUSED) else None, lasting)
            journal.drop_blobs()
        return self.outcome([*journal.state.entries, end], journal.seq)

    async def _begin(self) -> None:
        if self.writer.has_promise:  # After a kill, the row of a person's fallback would hold up mail until it is due.
            self.promise_to_finish(retries=not self.promise)
        if self.promise:
            callers = self._callers()
            self.promise.chain, self.promise.offers = list(callers.chain), dict(callers.offers)
            self.promise.save(self.writer, look_in=recovery.FIRST_LOOK_SECONDS)
            self.running.promised, self.running.for_staff = True, self.promise.staff
        await self.journal.commit("running")
        self.accepted(self.journal.seq)
        self.values.clear()
        if self.obstacle:
            raise self.obstacle

    def _callers(self) -> Callers:
        if self.unattended and self.promise and (self.promise.chain or self.promise.offers):
            return Callers(tuple(self.promise.chain), self.promise.offers, self.roster)
        return current()

    def _standing(self) -> End:
        state = self.journal.state
        pending = Pauses(pause.shown for pause in state.turn.pauses.values())
        return End(status=finished_as(state.entries, pending, bool(state.turn.with_person)), pending=pending)

    async def _end(self, end: End, checkpoint: str | None, lasting: bool) -> None:
        if self.status != "running":  # Not even the message could be saved.
            return
        end.unattended = self.unattended or bool(self.promise and self.promise.staff)
        cost, self.journal.unbilled = 0 if self.rehearsal else self.journal.unbilled, 0
        await limits.count_cost(self.engine.items_in, self.roster, self.writer.row, cost)
        if end.status == "failed":
            self.journal.add(*await recovery.after_failure(self.writer, self.promise, end, lasting))
        elif end.status == "cancelled":
            await recovery.after_cancel(self.writer, self.promise, end, self.running.cancellation.resume)
        elif end.status == "blocked":
            recovery.keep_in_inbox(end, self.unserved_since)
        has_time = end.status in CLOSED and self.engine.summarises_early
        claim = early_summary.claim_if_due(self.writer, self.journal) if has_time else None
        self.journal.add(end)
        await self.journal.commit(end.status, checkpoint)
        if claim:
            early_summary.begin(self.engine, self.writer.row, self.journal, claim)
        if checkpoint:
            self.engine.states[self.journal.thread_id] = checkpoint, self.journal.state
            for name in list(self.engine.states)[:-REMEMBERED_THREADS]:
                self.engine.states.pop(name, None)
