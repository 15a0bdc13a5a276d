"""The one writer of a thread."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar

from swarm.errors import StorageError, UsageError
from swarm.record import Entry
from swarm.threads.database import Sql
from swarm.threads.rows import EntryRow, ThreadRow, holder_after, insert_entries, insert_thread, title_from
from swarm.threads.store import Store, busy, read_entries

WAIT_SECONDS = 3
T = TypeVar("T")


@asynccontextmanager
async def writing(store: Store, new: ThreadRow) -> AsyncIterator["Writer"]:
    """Hold a thread's lock. `new` is the thread's row, should it not exist yet."""
    writer, deadline = Writer(store, new), time.monotonic() + WAIT_SECONDS
    try:
        while not await writer.do(writer.begin):
            if time.monotonic() > deadline:
                raise busy(new.thread_id)
            await asyncio.sleep(0.05)
        yield writer
    finally:
        await writer.end()


class Writer:
    """Its work runs in order on a thread of its own, and a write that was asked for happens even after Ctrl-C."""

    def __init__(self, store: Store, new: ThreadRow) -> None:
        self.store, self.row, self.exists = store, new, False
        self._worker = ThreadPoolExecutor(1, "swarm-writer")
        self._release: Callable[[], None] | None = None

    async def do(self, work: Callable[[], T]) -> T:
        return await asyncio.shield(asyncio.wrap_future(self._worker.submit(work)))

    def begin(self) -> bool:
        self._release = self.store.database.try_lock(self.row.thread_id)
        if self._release and (row := self.store.get(self.row.thread_id)):
            self.row, self.exists = row, True
        return self._release is not None

    async def end(self) -> None:
        try:
            await self.do(lambda: self._release and self._release())
        finally:
            self._worker.shutdown(wait=False)

    async def entries(self, last_turns: int | None = None) -> list[EntryRow]:
        return await self.do(lambda: self.store.entries(self.row.thread_id, last_turns))

    async def append(
        self, entries: list[dict[str, Any]], status: str | None = None, between: bool = False, keep: str | None = None
    ) -> None:
        """Add to the transcript. With a `status`, every checkpoint but `keep` goes, in the same transaction."""

        def write() -> None:
            row = replace(self.row, status=status or self.row.status, checkpoint=keep)
            with self.store.database.transaction(write=True) as sql:
                self._write(sql, row, entries, between)
                if status not in (None, "running"):
                    self.store.database.prune(sql, row.thread_id, keep)
            self.row, self.exists = row, True

        await self.do(write)

    async def undo(self) -> list[Entry]:
        """Mark the last turn as withdrawn, and return its entries."""

        def write() -> list[Entry]:
            row = replace(self.row, turns=self.row.turns - 1, status="done", checkpoint=None)
            with self.store.database.transaction(write=True) as sql:
                rows = read_entries(sql, row.thread_id, None, False)
                last = max((old.turn for old in rows), default=0)
                if not last:
                    raise UsageError("There is no turn to undo.")
                sql("UPDATE swarm_entries SET undone = 1 WHERE thread_id = ? AND turn = ?", row.thread_id, last)
                row.agent = holder_after(old.stored for old in rows if old.turn != last)
                self._write(sql, row, [Entry("undo", data={"turn": last}).dump()], between=True)
                self.store.database.prune(sql, row.thread_id, None)
            self.row = row
            return [old.entry for old in rows if old.turn == last]

        return await self.do(write)

    def _write(self, sql: Sql, row: ThreadRow, entries: list[dict[str, Any]], between: bool) -> None:
        self.store.database.confirm_lock(sql, row.thread_id)
        row.updated, row.agent = time.time(), holder_after(entries, row.agent)
        rows = []
        for entry in entries:
            if entry["kind"] == "user":
                row.turns, row.last_turn = row.turns + 1, row.last_turn + 1
                row.title = row.title or title_from(entry.get("text", ""))
            row.last_seq += 1
            rows.append(EntryRow(row.last_seq, 0 if between else row.last_turn, 0, row.updated, entry))
        if not self.exists:
            insert_thread(sql, row)
        # Had another writer come between, which takes a lost lock, the row would no longer be the one that was read.
        elif not sql(
            "UPDATE swarm_threads SET title = CASE title WHEN '' THEN ? ELSE title END, agent = ?, turns = ?,"
            " status = ?, updated = ?, last_seq = ?, last_turn = ?, checkpoint = ?"
            " WHERE thread_id = ? AND last_seq = ? RETURNING 1",
            *(row.title, row.agent, row.turns, row.status, row.updated, row.last_seq, row.last_turn, row.checkpoint),
            *(row.thread_id, self.row.last_seq),
        ):
            raise StorageError(f'Another writer has taken over the thread "{row.thread_id}", so this one has stopped.')
        insert_entries(sql, row.thread_id, rows)
