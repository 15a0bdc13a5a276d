"""The one writer of a thread's entries and of its checkpoint."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple

from swarm.log.entries import Entry, Undo
from swarm.log.state import ThreadState
from swarm.log.stored import EntryRow, Stored, dump
from swarm.storage import blobs, deliveries, inbox, mail, queue
from swarm.storage.database import Sql
from swarm.storage.memory import fact_sources, item_rows
from swarm.storage.rows import (
    ENTRY_COLUMNS,
    THREAD_COLUMNS,
    ThreadRow,
    advance_thread,
    find_request,
    holder_after,
    insert_entries,
    insert_thread,
    read_entry,
    read_thread,
    title_from,
)
from swarm.storage.store import Store, busy
from swarm.support import background
from swarm.support.calls import new_id
from swarm.support.errors import StorageError

WAIT_SECONDS = 3
T = TypeVar("T")


@asynccontextmanager
async def writing(
    store: Store, new: ThreadRow, key: str | None = None, patience: float | None = None
) -> AsyncIterator["Writer"]:
    """Hold a thread's lock. `new` is the thread's row, should it not exist yet. `key` is the request's."""
    writer, deadline = Writer(store, new, key), time.monotonic() + (WAIT_SECONDS if patience is None else patience)
    try:
        while not await writer.do(writer.begin):
            if time.monotonic() > deadline:
                raise busy(new.thread_id)
            await asyncio.sleep(0.05)
        yield writer
    finally:
        await writer.end()


class Writer:
    """Its work runs in order, off the event loop, and a write that was asked for happens even after Ctrl-C."""

    def __init__(self, store: Store, new: ThreadRow, key: str | None = None) -> None:
        self._key = key
        self.earlier: EntryRow | None = None  # the entry that was saved with the same idempotency key
        self.store, self.database, self.row, self.exists = store, store.database, new, False
        self._last_work: Future[Any] | None = None
        self._release: Callable[[], None] | None = None
        self._turn: int | None = None
        self._maybe_in_inbox = False
        self._with_next_write: list[Callable[[Sql, ThreadRow, int | None], object]] = []
        self.mail: list[mail.Mail] = []  # the thread's, when it was locked
        self.outlets: list[str] = []  # where its texts for the customer go
        self.has_promise = False  # the mailbox has a "resume" row
        self.mail_waits = False  # when the turn ended, there were messages or events to serve next
        self.waited_from: int | None = None  # the thread's position when its lock was first found taken
        self.unsaved_checkpoint: tuple[Any, ...] = ()  # the arguments for the saver's `put`
        self.wanted_by: str | None = None  # an operator who has asked for the thread

    def origin(self) -> item_rows.Origin:
        return item_rows.Origin(self.row.thread_id, self._turn, self.row.user_owner)

    async def give_to(self, user: str) -> None:
        """Make a thread that had no user this one's."""

        def write() -> None:
            with self.database.transaction(write=True) as sql:
                sql("UPDATE swarm_threads SET user_id = ? WHERE thread_id = ?", user, self.row.thread_id)
            self.row.user = user

        await self.do(write)

    async def do(self, work: Callable[[], T]) -> T:
        self._last_work = future = background.after(self._last_work, work)
        return await asyncio.wrap_future(future)

    async def settle(self) -> None:
        """Wait for the writes that have been asked for."""
        await self.do(lambda: None)

    def begin(self) -> bool:
        self._release = self.database.try_lock(self.row.thread_id)
        read, name = self.database.read, self.row.thread_id
        if not self._release:
            if self.waited_from is None:
                self.waited_from = row.last_seq if (row := read_thread(read, name)) else 0
            return False
        has = ", ".join(f"EXISTS (SELECT 1 FROM swarm_{table} WHERE thread_id = ?)" for table in ("mail", "waits"))
        has, any_outlet = f"{has}, EXISTS (SELECT 1 FROM swarm_outlets)", False
        for any_mail, in_inbox, outlet_exists, *row_values in read(
            f"SELECT {has}, {THREAD_COLUMNS} FROM swarm_threads WHERE thread_id = ?", name, name, name
        ):
            self.row, self.exists = ThreadRow(*row_values), True
            self._maybe_in_inbox, any_outlet = bool(in_inbox), outlet_exists
            self.earlier = find_request(read, name, self._key) if self._key else None
            self.mail = mail.of_thread(read, name) if any_mail else []
            self.has_promise = any(one.kind == "resume" for one in self.mail)
        if any_outlet or not self.exists:
            self.outlets = deliveries.outlets_of(read, self.row)
        return True

    def with_next_write(self, work: Callable[[Sql, ThreadRow, int | None], object]) -> None:
        """Run `work(sql, thread, turn)` in the transaction of the next `append`."""
        self._with_next_write.append(work)

    def take(self, served: mail.Mail) -> None:
        self.with_next_write(lambda sql, thread, turn: mail.remove(sql, served.thread_id, served.kind, served.name))

    async def park(self, waiting: Sequence[mail.Mail]) -> None:
        def write() -> None:
            with self.database.transaction(write=True) as sql:
                self.database.confirm_lock(sql, self.row.thread_id)
                mail.park(sql, waiting)

        await self.do(write)

    async def in_inbox_since(self) -> float | None:
        if not self._maybe_in_inbox:
            return None
        return await self.do(lambda: inbox.waits_since(self.database.read, self.row.thread_id))

    async def end(self) -> None:
        try:
            await self.do(lambda: self._release and self._release())
        except asyncio.CancelledError:  # the work is over, and its result still counts
            await self.settle()
            if not self.exists or self._turn is None:
                raise

    async def entries(self, after: int = 0) -> list[EntryRow]:
        return await self.do(lambda: self.store.entries(self.row.thread_id, after=after))

    async def look_for_operator(self) -> None:
        def read() -> None:
            query = "SELECT wanted_by FROM swarm_threads WHERE thread_id = ?"
            [(self.wanted_by,)] = self.database.read(query, self.row.thread_id)

        await self.do(read)

    async def load(self) -> ThreadState:
        """The state in the checkpoint that matches the transcript, or else the one that a replay gives."""
        return await self.do(lambda: self._checkpointed() or self._replayed()) if self.exists else ThreadState()

    async def turn_of(self, found: EntryRow) -> list[Entry] | None:
        """The turn that an entry is in, unless that was undone."""

        def read() -> list[Entry]:
            with self.database.transaction() as sql:
                query = f"SELECT {ENTRY_COLUMNS} FROM swarm_entries WHERE thread_id = ? AND turn = ? ORDER BY seq"
                return [read_entry(row).entry for row in sql(query, self.row.thread_id, found.turn)]

        return None if found.undone else await self.do(read) or None

    async def blob(self, digest: str) -> bytes | None:
        return await self.do(lambda: self.store.blob(self.row.thread_id, digest))

    async def append(
        self, entries: list[Stored], status: str | None, checkpoint: str | None, files: Sequence[bytes] = ()
    ) -> None:
        """Add to the transcript. When a turn ends, its checkpoint takes the place of all others, in one transaction."""
        extra, self._with_next_write = self._with_next_write, []

        def write() -> None:
            row = replace(self.row, status=status or self.row.status, checkpoint=checkpoint)
            rows, turn = self._place(row, entries)
            ends, wait = status not in (None, "running"), next(filter(inbox.begins_wait, entries), None)
            plain = self.exists and not (ends or wait or files or extra)
            if plain and (saved := self.database.append_at_once(row, rows)):
                [(self.wanted_by,)] = saved
            else:
                with self._transaction(checkpoint) as sql:
                    self._write(sql, row, rows)
                    for data in files:  # After the row: the other order could deadlock with a delete.
                        blobs.put(sql, row.thread_id, data)
                    for work in extra:
                        work(sql, row, turn)
                    if ends:
                        self._end_turn(sql, row, inbox.wait_in(entries))
                    elif wait:
                        inbox.expect_wait(sql, row, wait)
                        self._maybe_in_inbox = self.has_promise = True
            self.row, self.exists, self._turn = row, True, turn

        await self.do(write)

    @contextmanager
    def _transaction(self, checkpoint: str | None) -> Iterator[Sql]:
        if not (checkpoint and self.unsaved_checkpoint):
            with self.database.transaction(write=True) as sql:
                yield sql
            return
        with self.database.checkpointer() as (sql, saver):
            yield sql
            saver.put(*self.unsaved_checkpoint)

    def _end_turn(self, sql: Sql, row: ThreadRow, wait: dict[str, Any]) -> None:
        self.database.prune_checkpoints(sql, row.thread_id, row.checkpoint)
        self.mail_waits = mail.release(sql, row.thread_id)
        if not row.is_unfinished and (due := wait.get("due")):
            mail.put(sql, row, mail.Mail(row.thread_id, "resume", "", {"staff": True}, due))
        elif not row.is_unfinished and self.has_promise:
            mail.remove(sql, row.thread_id, "resume", "")
        if wait or (self._maybe_in_inbox and not row.is_unfinished):
            inbox.set_wait(sql, row, wait)
        if self.wanted_by and (wait.get("kind") == "human" or wait.get("joined")):
            sql("UPDATE swarm_threads SET wanted_by = NULL WHERE thread_id = ?", self.row.thread_id)
            queue.try_to_claim(sql, row.thread_id, self.wanted_by, take=True)

    async def undo(self, turn: int, others: list[int], kept: list[Stored]) -> None:
        """Mark a turn as withdrawn, and the entries at the positions `others`. `kept` is all that remains."""

        def write() -> None:
            row = replace(self.row, turns=self.row.turns - 1, status="done", checkpoint=None, agent=holder_after(kept))
            with self.database.transaction(write=True) as sql:
                for column, value in (("turn", turn), *(("seq", seq) for seq in others)):
                    sql(
                        f"UPDATE swarm_entries SET undone = 1 WHERE thread_id = ? AND {column} = ?",
                        row.thread_id,
                        value,
                    )
                self._write(sql, row, self._place(row, [dump(Undo(turn=turn))])[0])
                self.database.prune_checkpoints(sql, row.thread_id, None)
                fact_sources.withdraw(sql, row, turn)
                inbox.set_wait(sql, row, {})
                mail.withdraw(sql, row.thread_id, turn)
                self.mail_waits = mail.release(sql, row.thread_id)
            self.row = row

        await self.do(write)

    def _place(self, row: ThreadRow, entries: list[Stored]) -> tuple[list[EntryRow], int | None]:
        """Bring `row` up to date. Returns the entries' rows, and the turn that later ones belong to, if it is known."""
        now, row.agent = time.time(), holder_after(entries, row.agent)
        if [entry["kind"] for entry in entries] != ["label"]:  # To judge a thread is no activity in it.
            row.updated = now
        rows, turn = [], self._turn
        for entry in entries:
            if entry["kind"] == "user":
                row.turns, row.last_turn = row.turns + 1, row.last_turn + 1
                turn = row.last_turn
            if entry["kind"] in ("user", "held") and not row.title:
                said = "" if entry.get("data", {}).get("blocked_by") else entry.get("text", "")
                if not entry.get("text"):
                    said = ", ".join(part["name"] for part in entry.get("data", {}).get("parts", ()))
                row.title = title_from(said)
            between = entry["kind"] in ("set", "undo", "label") or entry.get("data", {}).get("reason") == "user"
            if turn is None and not between:
                turn = self._last_turn()
            row.last_seq += 1
            rows.append(EntryRow(row.last_seq, 0 if between else turn or 0, 0, now, entry))
        return rows, turn

    def _write(self, sql: Sql, row: ThreadRow, rows: list[EntryRow]) -> None:
        if self.exists and (saved := self.database.append_at_once(row, rows, sql)):
            [(self.wanted_by,)] = saved
            return
        self.database.confirm_lock(sql, row.thread_id)
        advance, values = advance_thread(row, self.row.last_seq)
        if not self.exists:  # Mail that was posted in the meantime has created the row, perhaps for somebody else.
            advance, values = f"{advance} AND owner = ? AND user_id = ?", (*values, row.owner, row.user)
        if not self.exists and insert_thread(sql, row):
            pass
        elif updated := sql(f"{advance} RETURNING wanted_by", *values):
            [(self.wanted_by,)] = updated
        else:  # The row is no longer the one that was read, so this writer must have lost its lock.
            raise StorageError(f'Another writer has taken over the thread "{row.thread_id}", so this one has stopped.')
        insert_entries(sql, row.thread_id, rows)

    def _last_turn(self) -> int:
        """The number of the last turn that stands. After an undo or in a fork, `row.last_turn` may be higher."""
        query = "SELECT turn FROM swarm_entries WHERE thread_id = ? AND kind = 'user' AND undone = 0 ORDER BY seq DESC"
        with self.database.transaction() as sql:
            return next((turn for (turn,) in sql(f"{query} LIMIT 1", self.row.thread_id)), 0)

    def _checkpointed(self) -> ThreadState | None:
        if not self.row.checkpoint:
            return None
        where = {"thread_id": self.row.thread_id, "checkpoint_ns": "", "checkpoint_id": self.row.checkpoint}
        try:
            with self.database.checkpointer() as (_, saver):
                channels = saver.get_tuple({"configurable": where}).checkpoint["channel_values"]
            return ThreadState.restore(channels) if channels["swarm_log"] and "swarm_given" in channels else None
        except StorageError:
            raise
        except Exception:  # a checkpoint that is gone, or that this LangGraph cannot read, costs only a replay
            return None

    def _replayed(self) -> ThreadState:
        return ThreadState.replay(row.stored for row in self.store.entries(self.row.thread_id))


class TurnSaver(BaseCheckpointSaver[str]):
    """LangGraph's checkpointer for one run. The database's own saver writes its checkpoint, with the end of the turn.

    A run starts from the state that its journal was given, so it is offered no checkpoint, and needs no pending writes.
    """

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self._writer = writer
        self.latest: str | None = None

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return None

    async def aput(self, config: RunnableConfig, checkpoint: Checkpoint, *more: Any) -> RunnableConfig:
        if checkpoint["channel_values"].get("swarm_log"):  # otherwise the run did not reach its end
            self._writer.unsaved_checkpoint, self.latest = (config, checkpoint, *more), checkpoint["id"]
        return config

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        return None

    def get_next_version(self, current: str | None, channel: None) -> str:
        # Postgres keys a channel's value by its version, so one from an earlier run must never be reused.
        return f"{int((current or '0').split('.')[0]) + 1:016}.{new_id()}"
