"""Finding, reading, forking and deleting threads. Turns are written by a Writer."""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

from swarm.log.entries import Label
from swarm.log.stored import EntryRow, digests_in
from swarm.log.views.audience import STAFF, Audience
from swarm.storage import blobs, feedback, inbox, local_copies, mail, queue
from swarm.storage.backends.sqlite import Sqlite
from swarm.storage.database import Database, Sql
from swarm.storage.memory import fact_sources, item_rows
from swarm.storage.rows import (
    CLOSED,
    ENTRY_COLUMNS,
    ThreadRow,
    check_id,
    holder_after,
    insert_entries,
    insert_thread,
    lock_threads,
    marks,
    portions,
    read_entry,
    read_thread,
    select_threads,
)
from swarm.storage.search import index as search_index
from swarm.storage.search.order import Cursor
from swarm.storage.search.threads import Filter, Page, Search
from swarm.support.errors import Forbidden, ThreadBusy, UsageError, nearest
from swarm.support.files import data_folder, setting
from swarm.support.text import clean, plural

LOCK_SECONDS = 0.2
LAST = 2**31 - 1
MAX_TITLE_CHARACTERS = 500
_NOT_COPIED = ("cancel", "webhook", "delivery")


def new_thread_id() -> str:
    return secrets.token_hex(5)


def open_database(db: str | os.PathLike[str] | None) -> Database:
    name = (os.fspath(db) if db else setting("SWARM_DB")) or str(data_folder() / "threads.db")
    if name.startswith(("postgresql://", "postgres://")):
        from swarm.storage.backends.postgres import Postgres

        return Postgres(name)
    if "://" in name:
        raise UsageError(f"A database is a file's path or a postgresql:// URL, not a {name.split('://')[0]}:// one.")
    if re.search(r"^postgres(ql)?:|^(host|dbname|user)\s*=|\bpassword\s*=", name, re.IGNORECASE):
        # Taken for a path, it would put its password in a file's name.
        raise UsageError("A PostgreSQL database is named by a URL: postgresql://user:password@host:port/name.")
    return Sqlite(name)


class Store:
    def __init__(self, db: str | os.PathLike[str] | None = None) -> None:
        self.database = open_database(db)
        self.couriers: set[Callable[[], object]] = set()  # each is called when texts for a customer have been saved

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def get(self, thread_id: str) -> ThreadRow | None:
        return read_thread(self.database.read, clean(thread_id))

    def recent(self, limit: int | None, owner: str | None = None, offset: int = 0) -> list[ThreadRow]:
        return self.matching(Filter(owner), limit, offset)

    def matching(self, only: Filter, limit: int | None, offset: int = 0) -> list[ThreadRow]:
        where, values = only.condition()
        return self._threads(f"WHERE {where} ORDER BY updated DESC LIMIT ? OFFSET ?", *values, limit or 2**31, offset)

    def positions(self, thread_ids: list[str]) -> dict[str, tuple[float, int]]:
        """The time of creation and the last `seq` of each of these threads that exists."""
        found: dict[str, tuple[float, int]] = {}
        with self.database.transaction() as sql:
            for names in portions(thread_ids):
                query = f"SELECT thread_id, created, last_seq FROM swarm_threads WHERE thread_id IN ({marks(names)})"
                found |= {name: (created, seq) for name, created, seq in sql(query, *names)}
        return found

    def starting_with(self, prefix: str, limit: int) -> list[ThreadRow]:
        prefix = clean(prefix)
        where = "WHERE thread_id >= ? AND thread_id < ? ORDER BY thread_id LIMIT ?"
        return self._threads(where, prefix, prefix + "\U0010ffff", limit)

    def find(self, prefix: str) -> ThreadRow:
        """The thread with this id, or the only one whose id starts with it."""
        found = self.starting_with(check_id(prefix), 6)
        if found and (len(found) == 1 or found[0].thread_id == prefix):
            return found[0]
        if found:
            names = ", ".join(row.thread_id for row in found[:5]) + (", …" if len(found) > 5 else "")
            raise UsageError(f'Several threads start with "{prefix}": {names}. Type more of the id.')
        advice = nearest(prefix, [row.thread_id for row in self.recent(100)])
        advice = advice if advice.startswith("Did") else "`swarm threads list` shows those that there are."
        raise UsageError(f'There is no thread "{prefix}" in {self.database.label}. {advice}')

    def entries(
        self, thread_id: str, last_turns: int | None = None, undone: bool = False, after: int = 0
    ) -> list[EntryRow]:
        """With `after`, they start with the turn that the entry at that position is in."""
        with self.database.transaction() as sql:
            return read_entries(sql, thread_id, last_turns, undone, after)

    def feedback_on(self, thread_id: str, rows: Sequence[EntryRow], first: int = 1) -> list[dict[str, Any]]:
        return feedback.on_turns(self.database.read, thread_id, rows, first)

    def traces(self, thread_id: str) -> list[dict[str, Any]]:
        from swarm.log.views.trace import traces_in

        thread, rows = self.get(thread_id) or ThreadRow(thread_id), self.entries(thread_id)
        rows = [row for row in rows if row.seq <= thread.last_seq]
        return traces_in(thread_id, rows, 1, self.feedback_on(thread_id, rows), thread.status, thread.created)

    def blob(self, thread_id: str, digest: str) -> bytes | None:
        """The bytes of an attachment, if this thread uses them."""
        with self.database.transaction() as sql:
            return blobs.get(sql, clean(thread_id), clean(digest))

    def search(
        self, text: str, limit: int | None, only: Filter | None = None, offset: int = 0, audience: Audience = STAFF
    ) -> list[tuple[ThreadRow, str]]:
        """The newest threads that hold every word somewhere, or have that id or user, each with a text that matches.

        Staff search everything. Other audiences search only what the user said and was told.
        """
        return self.page(text, limit, only or Filter(), offset, audience).hits

    def page(
        self,
        text: str | None,
        limit: int | None,
        only: Filter,
        offset: int = 0,
        audience: Audience = STAFF,
        cursor: Cursor | None = None,
    ) -> Page:
        """A part of a search, or without a `text` of the list of threads."""
        if text is not None:
            search_index.catch_up(self.database)
        with self.database.transaction() as sql:
            return Search(self.database, sql, text, only, audience, cursor).page(limit, offset)

    def inbox(
        self, limit: int | None, offset: int = 0, show: queue.Show = "all", operator: str = ""
    ) -> list[dict[str, Any]]:
        with self.database.transaction() as sql:
            return queue.rows(sql, limit or LAST, offset, show, operator)

    def mail(self, thread_id: str) -> list[mail.Mail]:
        return mail.of_thread(self.database.read, thread_id)

    def signing_key(self, name: str) -> str:
        """A secret that is made on first use, and is the same for every process that shares the database."""
        with self.database.transaction(write=True) as sql:
            sql("INSERT INTO swarm_keys VALUES (?, ?) ON CONFLICT DO NOTHING", name, secrets.token_hex(32))
            return str(sql("SELECT secret FROM swarm_keys WHERE name = ?", name)[0][0])

    def ask_for(self, thread_id: str, operator: str) -> None:
        """Ask the running turn, in whichever process it is, to hand its thread to an operator."""
        with self.database.transaction(write=True) as sql:
            sql("UPDATE swarm_threads SET wanted_by = ? WHERE thread_id = ?", clean(operator), thread_id)

    def judged(self, team: str | None) -> list[ThreadRow]:
        """A team's threads that have a label, or a transfer that may be a hint."""
        patterns = ('%"reason":"user"%', '%"reason":"fast"%', '%"by":%')
        found = "kind = 'label' OR (kind = 'transfer' AND (body LIKE ? OR body LIKE ? OR body LIKE ?))"
        among = f"thread_id IN (SELECT thread_id FROM swarm_entries WHERE {found})"
        return self._threads(f"WHERE team = ? AND {among} ORDER BY created", team, *patterns)

    def rename(self, thread_id: str, title: str) -> None:
        title = " ".join(clean(title).split())
        if not 0 < len(title) <= MAX_TITLE_CHARACTERS:
            raise UsageError(f"A title is 1 to {MAX_TITLE_CHARACTERS} characters.")
        with self.database.transaction(write=True) as sql:
            lock_threads(sql)
            sql("UPDATE swarm_threads SET title = ?, terms_seq = last_seq - 1 WHERE thread_id = ?", title, thread_id)

    def move(self, thread_id: str, team: str | None, routing: str) -> None:
        with self.database.transaction(write=True) as sql:
            sql("UPDATE swarm_threads SET team = ?, routing = ? WHERE thread_id = ?", team, routing, thread_id)
            mail.move(sql, thread_id, mail.queue_of(team, routing))

    def delete(self, thread_id: str, staff: bool = True, scrub: bool = True) -> None:
        """With `scrub` false, the caller scrubs the database once it has deleted all that it means to."""
        with self._locked(thread_id) as sql:
            if not staff and inbox.holds(sql, thread_id):
                raise Forbidden("The thread waits for a member of staff, so only an operator can delete it.")
            said = local_copies.said_in(sql, [thread_id])
            delete_threads(self.database, sql, [thread_id])
        local_copies.remove(self.database, [thread_id], said)
        if scrub:
            self.database.scrub()

    def fork(self, thread_id: str, at: int | None = None, to: str | None = None, owner: str | None = None) -> ThreadRow:
        """A new thread with the first `at` turns, and the agent, summary, notes and values of that moment."""
        with self.database.transaction() as sql:
            source, rows = _read_thread(sql, thread_id)
            rated = feedback.of_thread(sql, thread_id)
        rows = [row for row in rows if not row.undone and row.stored["kind"] != "undo"]
        turns = [row.turn for row in rows if row.stored["kind"] == "user"]
        if at is not None:
            if not 0 <= at <= len(turns):
                has = plural(len(turns), "turn")
                raise UsageError(f'The thread "{thread_id}" has {has}, so it cannot be forked at {at}.')
            end = max((row.seq for row in rows if row.turn in turns[at - 1 : at]), default=0)
            kept = {row.stored.get("id") for row in rows if row.seq <= end}
            # A label is stored when it is given, which may be long after its turn.
            rows = [row for row in rows if row.seq <= end or (isinstance(one := row.entry, Label) and one.turn in kept)]
            turns = turns[:at]
        # An open turn stays the original's to finish, or one approval could be acted on twice.
        still_open = len(turns) == source.turns and (source.status == "abandoned" or source.status not in CLOSED)
        fork = replace(source, thread_id=check_id(new_thread_id() if to is None else to), turns=len(turns))
        fork.agent, fork.status = holder_after(row.stored for row in rows), "abandoned" if still_open else "done"
        fork.created = fork.updated = time.time()
        fork.owner = source.owner if owner is None else owner
        fork.forked_from, fork.user_owner = thread_id, source.owner_of_user if source.user else None
        with self._locked(fork.thread_id) as sql:
            self._insert(sql, fork, rows)
            feedback.put(sql, fork.thread_id, {row.seq: rated[row.seq] for row in rows if row.seq in rated})
            if digests := blobs.named_in(rows):
                blobs.share(sql, thread_id, fork.thread_id, digests)
            if not _exists(sql, thread_id):
                raise UsageError(f'The thread "{thread_id}" was deleted while it was being forked.')
        return fork

    def copy_to(self, target: "Store", thread_id: str) -> bool:
        """Copy a thread whole, with its undone turns and its mail. False if the target already has exactly this."""
        with self.database.transaction() as sql:
            row, rows = _read_thread(sql, thread_id)
            promised = [one for one in mail.of_thread(sql, thread_id) if one.kind not in _NOT_COPIED]
            unserved = digests_in(entry for one in promised for entry in one.body.get("entries", ()))
            attachments = [blobs.get(sql, thread_id, digest) for digest in blobs.named_in(rows) | unserved]
            facts, rated = item_rows.read_for_copy(sql, thread_id), feedback.of_thread(sql, thread_id)
            claimed_by = queue.claimed_by(sql, thread_id) or ""
        if target.get(thread_id) and target.entries(thread_id, undone=True) == rows:
            return False
        with target._locked(thread_id) as sql:
            target._insert(sql, row, rows)
            item_rows.insert_copies(sql, facts)
            feedback.put(sql, thread_id, rated)
            if row.status not in CLOSED or row.status == "blocked":
                inbox.set_wait(sql, row, inbox.wait_in(one.stored for one in rows if not one.undone))
                queue.try_to_claim(sql, thread_id, claimed_by)
            for one in promised:
                mail.put(sql, row, one)
            for data in attachments:
                if data is not None:
                    blobs.put(sql, thread_id, data)
        return True

    def copy_items_to(self, target: "Store") -> tuple[int, int]:
        """Copy what tools have stored, for every owner. Returns how many items were copied, and how many there are.

        An item that the target already has keeps the value that it has there.
        """
        with self.database.transaction() as sql:
            rows = item_rows.read_for_copy(sql)
        if not rows:
            return 0, 0
        with target.database.transaction(write=True) as sql:
            return item_rows.insert_copies(sql, rows), len(rows)

    def _insert(self, sql: Sql, row: ThreadRow, rows: list[EntryRow]) -> None:
        if not insert_thread(sql, replace(row, checkpoint=None)):
            raise UsageError(f'{self.database.label} already has a thread "{row.thread_id}". It was not changed.')
        insert_entries(sql, row.thread_id, rows)

    def _threads(self, clause: str, *values: object) -> list[ThreadRow]:
        with self.database.transaction() as sql:
            return select_threads(sql, clause, *values)

    @contextmanager
    def _locked(self, thread_id: str) -> Iterator[Sql]:
        # A process that is clearing away old lock files holds each for a moment.
        deadline = time.monotonic() + LOCK_SECONDS
        while not (release := self.database.try_lock(thread_id)):
            if time.monotonic() > deadline:
                raise busy(thread_id)
            time.sleep(0.02)
        try:
            with self.database.transaction(write=True) as sql:
                yield sql
        finally:
            release()


def busy(thread_id: str) -> ThreadBusy:
    return ThreadBusy(f'The thread "{thread_id}" is busy with another turn. Try again when that has ended.')


def delete_threads(database: Database, sql: Sql, thread_ids: Sequence[str]) -> None:
    """Delete all that belongs to these threads, whose locks the caller holds."""
    among = f"WHERE thread_id IN ({marks(thread_ids)})"
    lock_threads(sql)
    sql(f"UPDATE swarm_threads SET turns = turns {among}", *thread_ids)  # This waits for whoever is posting mail.
    sql(f"DELETE FROM swarm_entries {among}", *thread_ids)
    indexed = sql(f"SELECT terms_id FROM swarm_threads {among}", *thread_ids)
    database.terms.erase(sql, [number for (number,) in indexed if number])
    for thread_id in thread_ids:
        database.prune_checkpoints(sql, thread_id, None)
    for (thread_id,) in sql(f"SELECT DISTINCT thread_id FROM swarm_blob_uses {among}", *thread_ids):
        blobs.release(sql, thread_id)
    for row in select_threads(sql, among, *thread_ids):
        fact_sources.withdraw(sql, row)
    _relink_forks(sql, thread_ids)
    for table in ("swarm_items", "swarm_waits", "swarm_mail", "swarm_feedback", "swarm_threads"):
        sql(f"DELETE FROM {table} {among}", *thread_ids)


def _relink_forks(sql: Sql, thread_ids: Sequence[str]) -> None:
    """The forks of a deleted thread inherit its source, and its user if they have none, so that erasing finds them."""
    query = f"SELECT DISTINCT forked_from FROM swarm_threads WHERE forked_from IN ({marks(thread_ids)})"
    for (name,) in sql(query, *thread_ids):
        if not (source := read_thread(sql, name)):
            continue
        if source.user:
            update = "UPDATE swarm_threads SET user_id = ?, user_owner = ? WHERE forked_from = ? AND user_id = ''"
            sql(update, source.user, source.owner_of_user, name)
        sql("UPDATE swarm_threads SET forked_from = ? WHERE forked_from = ?", source.forked_from, name)


def _exists(sql: Sql, thread_id: str) -> bool:
    return bool(sql("SELECT 1 FROM swarm_threads WHERE thread_id = ?", thread_id))


def _read_thread(sql: Sql, thread_id: str) -> tuple[ThreadRow, list[EntryRow]]:
    if row := read_thread(sql, thread_id):
        return row, read_entries(sql, thread_id, None, True)
    raise UsageError(f'The thread "{thread_id}" has no turns yet.')


def read_entries(sql: Sql, thread_id: str, last_turns: int | None, undone: bool, after: int = 0) -> list[EntryRow]:
    mine, start = "FROM swarm_entries WHERE thread_id = ?" + ("" if undone else " AND undone = 0"), 0
    if last_turns or after:
        query = f"SELECT seq {mine} AND kind = 'user' AND seq <= ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
        start = next((seq for (seq,) in sql(query, thread_id, min(after or LAST, LAST), (last_turns or 1) - 1)), 0)
    return [
        read_entry(row) for row in sql(f"SELECT {ENTRY_COLUMNS} {mine} AND seq >= ? ORDER BY seq", thread_id, start)
    ]
