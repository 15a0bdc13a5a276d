"""A summary that is written between turns, so that no customer waits for it.

It is written without the thread's lock, and adds nothing to the transcript, so it cannot hold up or refuse a request.
The turn that ends saves an empty row in the mailbox as a claim. The summary goes into that row, unless the thread has
been deleted meanwhile. The next turn to start, in any process, moves it into the transcript.
"""

import logging
import time
from contextlib import suppress
from contextvars import Context
from dataclasses import replace
from hashlib import sha256
from typing import Any

from swarm import events, telemetry
from swarm.graph.calls.allowed import spent_money
from swarm.graph.context import summary
from swarm.graph.journal import Journal, Room
from swarm.log.entries import Spent, Summary, total_usage
from swarm.log.state import ThreadState
from swarm.log.stored import Stored, load
from swarm.models.embedded import LOCAL
from swarm.models.retry import OverBudget, Retrier
from swarm.runtime import limits
from swarm.runtime.engine import Engine, Running
from swarm.storage import mail
from swarm.storage.rows import ThreadRow
from swarm.storage.writer import Writer
from swarm.support.background import in_thread
from swarm.support.calls import Usage
from swarm.support.errors import LimitReached, ModelError, StorageError

CLAIM_SECONDS = 120  # After that its process may have died, so another summary may be begun.
KEEP_CLAIM_SECONDS = 3600
_log = logging.getLogger(__name__)


class _Draft(Journal):
    """A copy of a thread's state, which keeps the entries that are added to it."""

    def __init__(self, thread_id: str, state: ThreadState) -> None:
        turns = [replace(turn, entries=list(turn.entries), cache={}) for turn in state.turns]
        super().__init__(thread_id, replace(state, turns=turns, _turn=None))
        self.entries: list[Stored] = []

    @property
    def usage(self) -> Usage:
        return total_usage(map(load, self.entries))

    def emit(self, event: events.Event) -> None:
        pass

    async def save(self, entries: list[Stored], status: str | None, checkpoint: str | None) -> None:
        self.entries += entries

    def update(self, last: bool = False) -> dict[str, Any]:
        return {}


def claim_if_due(writer: Writer, journal: Journal) -> mail.Mail | None:
    """The claim is saved with the end of the turn."""
    if journal.rehearsal or not (journal.room and summary.is_due_soon(journal.state, journal.room.tokens)):
        return None
    if any(_age(one) < CLAIM_SECONDS and "entries" not in one.body for one in _rows(writer)):
        return None
    claim = mail.Mail(journal.thread_id, "summary", body={"at": time.time(), "after": _start(journal.state)}, due=None)
    writer.with_next_write(lambda sql, thread, turn: mail.put(sql, thread, claim))
    return claim


def begin(engine: Engine, thread: ThreadRow, journal: Journal, claim: mail.Mail) -> None:
    assert journal.room
    running = Running(is_summary=True, gives_way=journal.room.model.provider == LOCAL)
    work = _write(engine, thread, journal.room, _Draft(journal.thread_id, journal.state), claim)
    Context().run(engine.start, running, work)  # It is no part of the turn, nor of its trace.
    if sum(bool(one.thread_id) for one in tuple(engine.running)) > 1:  # another turn than the one that is ending
        engine.make_way()


async def _write(engine: Engine, thread: ThreadRow, room: Room, draft: _Draft, claim: mail.Mail) -> None:
    """If it fails, the turn that needs a summary asks for one itself, and tells of the failure."""
    roster = engine.compile().roster
    retrier = Retrier(over_budget=lambda used: bool(spent_money(room.member, draft.usage + used)))
    try:
        with suppress(LimitReached, ModelError, OverBudget, StorageError), telemetry.tracing(thread.thread_id):
            await limits.count_messages(engine.items_in, roster, thread, 0)
            await summary.fold_oldest(draft, retrier, room.model, room.tokens)
    finally:
        await draft.record(*([Spent(usage=retrier.usage)] if retrier.usage.calls else []))
        claim.body |= {"entries": draft.entries, "at": time.time()}
        try:
            await in_thread(lambda: mail.rewrite(engine.store.database, claim))
            await limits.count_cost(engine.items_in, roster, thread, draft.unbilled)
        except StorageError as error:
            _log.warning("A summary could not be saved. %s", error)


def take_up(writer: Writer, journal: Journal) -> None:
    """Add what has been written to the turn that has just begun. Of a summary that no longer fits, only its usage."""
    for row in _rows(writer):
        if "entries" not in row.body and _age(row) < KEEP_CLAIM_SECONDS:
            continue
        entries = [load(stored) for stored in row.body.get("entries", ())]
        starts = {turn.entries[0].id for turn in journal.state.turns}
        undone = any(isinstance(entry, Summary) and entry.upto not in starts for entry in entries)
        if undone or row.body["after"] != _start(journal.state):
            entries = [Spent(usage=entry.usage) for entry in entries if entry.usage]
        unbilled = journal.unbilled
        journal.add(*entries)
        journal.unbilled = unbilled  # The user's limit was charged when it was written.
        writer.take(row)


def _rows(writer: Writer) -> list[mail.Mail]:
    return [one for one in writer.mail if one.kind == "summary"]


def _age(row: mail.Mail) -> float:
    return time.time() - float(row.body["at"])


def _start(state: ThreadState) -> str:
    """Changes whenever another summary is made or undone."""
    return sha256(f"{state.turns[0].entries[0].id} {state.summary}".encode()).hexdigest()[:16]
