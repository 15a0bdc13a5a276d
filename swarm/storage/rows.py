"""Threads and entries as table rows."""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from swarm.log.stored import EntryRow, timestamp
from swarm.log.views import progress
from swarm.storage.database import Sql
from swarm.support.errors import StorageError, UsageError
from swarm.support.secrets import redact
from swarm.support.terms import fold
from swarm.support.text import clean, to_json

MAX_ID_CHARACTERS = 200
MAX_KEY_CHARACTERS = 200
TITLE_CHARACTERS = 60
VISITOR = "visitor:"  # starts the id of a user who has not signed in
# A thread in one of these has nothing to finish. "abandoned" is a pause that was given up, or a fork of an open turn.
CLOSED = ("done", "limited", "blocked", "abandoned")
PAUSED = progress.PAUSED
STATUSES = ("running", "failed", "cancelled", *CLOSED, *PAUSED)
T = TypeVar("T")


@dataclass
class ThreadRow:
    """`status` is that of the last turn: "running" until it ends, and so also after a crash."""

    thread_id: str
    title: str = ""
    team: str | None = None
    routing: str | None = None
    owner: str = ""
    agent: str | None = None
    turns: int = 0
    status: str = "done"
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    last_seq: int = 0
    last_turn: int = 0
    checkpoint: str | None = None
    user: str = ""
    forked_from: str | None = None
    user_owner: str | None = None  # in a fork, the owner whose user this is

    @property
    def owner_of_user(self) -> str:
        """The owner whose user this is, and who can erase them. In an operator's fork, that is the source's owner."""
        return self.owner if self.user_owner is None else self.user_owner

    @property
    def is_unfinished(self) -> bool:
        """Whether the last turn is running, or stopped without an answer or a pause."""
        return self.status not in (*CLOSED, *PAUSED)

    def as_dict(self, staff: bool = False) -> dict[str, Any]:
        """Only `staff` are told a fork's source, which may be another owner's."""
        shown = {
            key: getattr(self, key) for key in ("thread_id", "title", "agent", "turns", "status", "team", "routing")
        }
        shown |= {"user": self.user} if self.user else {}
        shown |= {"forked_from": self.forked_from} if staff and self.forked_from else {}
        return shown | {"created": timestamp(self.created), "updated": timestamp(self.updated)}


_NAMES = [column.name for column in fields(ThreadRow)]
THREAD_COLUMNS = ", ".join("user_id" if name == "user" else name for name in _NAMES)  # in the order of the fields
ENTRY_COLUMNS = "seq, turn, undone, at, kind, text, body"
NEW_ENTRY = f"thread_id, words, request_key, {ENTRY_COLUMNS}"


def check_id(thread_id: str) -> str:
    if not isinstance(thread_id, str) or not 0 < len(thread_id.strip()) == len(thread_id) <= MAX_ID_CHARACTERS:
        raise UsageError(f"A thread's id is 1 to {MAX_ID_CHARACTERS} characters, with no space at either end.")
    if not thread_id.isprintable():
        raise UsageError(f"The thread id {thread_id!r} holds a character that cannot be printed.")
    if redact(thread_id) != thread_id:
        raise UsageError("That thread id holds a key, and keys are never saved. Choose another id.")
    return thread_id


def check_user(user: str) -> str:
    if not isinstance(user, str) or not 0 < len(user.strip()) == len(user) <= MAX_ID_CHARACTERS:
        raise UsageError(f"A user's id is 1 to {MAX_ID_CHARACTERS} characters, with no space at either end.")
    if not user.isprintable() or redact(user) != user:
        raise UsageError("That user id holds a key, or a character that cannot be printed. Choose another.")
    return user


def title_from(text: str) -> str:
    line = " ".join(text[: TITLE_CHARACTERS * 20].split())
    return line if len(line) <= TITLE_CHARACTERS else line[: TITLE_CHARACTERS - 1] + "…"


def marks(values: Sized) -> str:
    """A placeholder for each value."""
    return ", ".join("?" * len(values))


def portions(values: Sequence[T], most: int = 500) -> Iterator[Sequence[T]]:
    """The values in slices that are small enough for one statement."""
    return (values[start : start + most] for start in range(0, len(values), most))


def select_threads(sql: Sql, clause: str, *values: object) -> list[ThreadRow]:
    return [ThreadRow(*row) for row in sql(f"SELECT {THREAD_COLUMNS} FROM swarm_threads {clause}", *values)]


def read_thread(sql: Sql, thread_id: str) -> ThreadRow | None:
    return next(iter(select_threads(sql, "WHERE thread_id = ?", thread_id)), None)


def lock_threads(sql: Sql) -> None:
    """Make deletes, renames and indexing wait for each other. Call it before changing any row, or risk a deadlock."""
    sql("UPDATE swarm_threads_lock SET id = id")


def read_thread_end(sql: Sql, thread_id: str, turns: int) -> tuple[ThreadRow, list[EntryRow]] | None:
    """A thread's row and its last turns, from one statement, so that they agree."""
    start = "SELECT seq FROM swarm_entries WHERE thread_id = ? AND undone = 0 AND kind = 'user' ORDER BY seq DESC"
    entries = f"SELECT {ENTRY_COLUMNS} FROM swarm_entries WHERE thread_id = ? AND undone = 0"
    found = sql(
        f"SELECT {THREAD_COLUMNS}, e.* FROM swarm_threads LEFT JOIN ({entries} AND seq >= COALESCE("
        f"({start} LIMIT 1 OFFSET ?), 0)) AS e ON 1 = 1 WHERE thread_id = ? ORDER BY seq",
        *(thread_id, thread_id, turns - 1, thread_id),
    )
    if not found:
        return None
    split = len(_NAMES)
    return ThreadRow(*found[0][:split]), [read_entry(row[split:]) for row in found if row[split] is not None]


def read_turn_before(sql: Sql, thread_id: str, seq: int) -> list[EntryRow]:
    """The turn before the one that starts at this position."""
    before = "FROM swarm_entries WHERE thread_id = ? AND undone = 0 AND seq < ?"
    start = f"SELECT seq {before} AND kind = 'user' ORDER BY seq DESC LIMIT 1"
    found = sql(f"SELECT {ENTRY_COLUMNS} {before} AND seq >= ({start}) ORDER BY seq", thread_id, seq, thread_id, seq)
    return [read_entry(row) for row in found]


def insert_thread(sql: Sql, row: ThreadRow) -> bool:
    """False if there already is a thread with its id."""
    insert = f"INSERT INTO swarm_threads ({THREAD_COLUMNS}) VALUES ({marks(_NAMES)}) ON CONFLICT DO NOTHING RETURNING 1"
    return bool(sql(insert, *(getattr(row, name) for name in _NAMES)))


def entry_values(thread_id: str, row: EntryRow) -> tuple[Any, ...]:
    """For the columns NEW_ENTRY."""
    body = dict(row.stored)
    kind, text = body.pop("kind"), body.pop("text", "")
    found_by = thread_id, None if text.isascii() else fold(text), request_key_of(body)
    return (*found_by, row.seq, row.turn, row.undone, row.at, kind, text, to_json(body))


def insert_entries(sql: Sql, thread_id: str, rows: Sequence[EntryRow]) -> None:
    for some in portions(rows, 50):
        values = [entry_values(thread_id, row) for row in some]
        each = ", ".join(f"({marks(one)})" for one in values)
        sql(f"INSERT INTO swarm_entries ({NEW_ENTRY}) VALUES {each}", *(value for one in values for value in one))


def advance_thread(row: ThreadRow, from_seq: int, table: str = "swarm_threads") -> tuple[str, tuple[Any, ...]]:
    """The statement that saves a thread's row if it still ends at `from_seq`, and its values."""
    statement = (
        f"UPDATE {table} SET title = CASE title WHEN '' THEN ? ELSE title END, agent = ?, turns = ?, status = ?,"
        " updated = ?, last_seq = ?, last_turn = ?, checkpoint = ? WHERE thread_id = ? AND last_seq = ?"
    )
    now = row.title, row.agent, row.turns, row.status, row.updated, row.last_seq, row.last_turn, row.checkpoint
    return statement, (*now, row.thread_id, from_seq)


def find_request(sql: Sql, thread_id: str, key: str) -> EntryRow | None:
    """The latest entry that was saved with this idempotency key, whether or not it has been undone."""
    # Sorted here, because ORDER BY seq tempts a database to walk the whole thread by its primary key.
    query = f"SELECT {ENTRY_COLUMNS} FROM swarm_entries WHERE thread_id = ? AND request_key = ?"
    found = sql(query, thread_id, indexed_key(key))
    return read_entry(max(found)) if found else None


def request_key_of(stored: dict[str, Any]) -> str | None:
    key = stored.get("data", {}).get("key")
    return indexed_key(key) if key and isinstance(key, str) else None


def indexed_key(key: str) -> str:
    """PostgreSQL limits the size of an indexed value, so a long key is indexed by its digest."""
    key = clean(key)
    return key if len(key) <= MAX_KEY_CHARACTERS else f"sha256:{hashlib.sha256(key.encode()).hexdigest()}"


def read_entry(columns: tuple[Any, ...]) -> EntryRow:
    seq, turn, undone, at, kind, text, body = columns
    try:
        return EntryRow(seq, turn, undone, at, {"kind": kind, "text": text, **json.loads(body)})
    except (ValueError, TypeError) as error:
        raise StorageError(f"Entry {seq} of the thread is corrupt. Restore the database from a backup.") from error


def holder_after(entries: Iterable[dict[str, Any]], before: str | None = None) -> str | None:
    holders = [entry["holder"] for entry in entries if "holder" in entry and "line" not in entry]
    return holders[-1] if holders else before
