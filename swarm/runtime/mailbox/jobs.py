"""Background calls. Each holds a lock while it runs, so any process can tell when its own has died."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from swarm.graph.journal import Journal
from swarm.log.entries import AppEvent, Entry
from swarm.runtime.engine import Engine, Running
from swarm.runtime.mailbox.posting import body_of, entries_of, lock_row, save_timers
from swarm.storage import blobs, mail
from swarm.storage.database import Sql
from swarm.storage.mail import Mail
from swarm.storage.rows import ThreadRow, find_request
from swarm.storage.store import Store
from swarm.storage.writer import Writer
from swarm.support import background
from swarm.support.calls import new_id
from swarm.support.errors import NotFound, StorageError
from swarm.tools.tool import Timer

FIRST_CHECK_SECONDS = 5
RETRY_SECONDS = 1
_LOST = "Its process stopped while it ran: outcome unknown. It may have taken effect, so do not repeat it unasked."
Work = Callable[[list[Timer]], Awaitable[list[Entry]]]


@dataclass
class TurnMailbox:
    """The mailbox as a running turn's tools reach it."""

    engine: Engine
    writer: Writer
    journal: Journal

    def set_timers(self, timers: Sequence[Timer]) -> None:
        self.writer.with_next_write(lambda sql, thread, turn: save_timers(sql, thread, turn, timers))

    async def start_job(self, begun: Entry, event: AppEvent, work: Work) -> None:
        lost = body_of([replace(event, text=_LOST, outcome="unknown")])
        job = Mail(self.journal.thread_id, "job", event.call, lost, time.time() + FIRST_CHECK_SECONDS)

        def save(sql: Sql, thread: ThreadRow, turn: int | None) -> None:
            job.turn = turn
            mail.put(sql, thread, job)

        self.writer.with_next_write(save)
        await self.journal.record(begun)
        self.engine.start(Running(), self._run(job, work))

    async def _run(self, job: Mail, work: Work) -> None:
        timers: list[Timer] = []
        lock = background.after(None, lambda: self.engine.store.database.try_lock(_lock_name(job)))
        try:
            with suppress(StorageError):  # Without its lock it may be reported lost, but its result still arrives.
                await asyncio.wrap_future(lock)
            event, *changes = await work(timers)
            assert isinstance(event, AppEvent)
            event.key = new_id()
            result = Mail(job.thread_id, "event", event.key, body_of([event, *changes]), turn=job.turn)
            while not await background.in_thread(lambda: self._save(job, result, timers)):
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            background.after(lock, lambda: (release := lock.result()) and release())
        self.engine.wake(job.thread_id)

    def _save(self, job: Mail, result: Mail, timers: list[Timer]) -> bool:
        """False while the database is away. The result is dropped if its turn has been undone or its thread deleted."""
        stands = "SELECT 1 FROM swarm_entries WHERE thread_id = ? AND turn = ? AND undone = 0 LIMIT 1"
        try:
            with suppress(NotFound), self.engine.store.database.transaction(write=True) as sql:
                thread = lock_row(sql, job.thread_id)
                if find_request(sql, job.thread_id, result.name):  # An earlier try was committed, and has been served.
                    return True
                if thread.created == self.writer.row.created and sql(stands, job.thread_id, job.turn):
                    for data in self.journal.blobs_of(result.body["entries"]).values():
                        blobs.put(sql, job.thread_id, data)
                    mail.remove(sql, job.thread_id, "job", job.name)
                    mail.remove(sql, job.thread_id, "event", f"loss {job.name}")
                    mail.put(sql, thread, result)
                    save_timers(sql, thread, job.turn, timers)
        except StorageError:
            return False
        return True


def report_if_lost(store: Store, job: Mail) -> bool:
    """If a job's process has died, put "outcome unknown" in the mailbox in place of its result."""
    if not (job.is_ripe and (release := store.database.try_lock(_lock_name(job)))):
        return False
    try:
        with suppress(NotFound), store.database.transaction(write=True) as sql:
            thread = lock_row(sql, job.thread_id)
            if mail.remove(sql, job.thread_id, "job", job.name):
                loss = Mail(job.thread_id, "event", f"loss {job.name}", body_of(entries_of(job)), turn=job.turn)
                mail.put(sql, thread, loss)
    finally:
        release()
    return True


def _lock_name(job: Mail) -> str:
    return f"{job.thread_id}\n{job.name}"  # No thread's id has a line break.
