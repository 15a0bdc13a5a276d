"""Items as table rows. Tools reach them through LangGraph's store, and a user's facts are among them."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from swarm.storage.database import Sql
from swarm.storage.rows import marks
from swarm.support.terms import words_in

PATH_CHARACTERS = 500  # PostgreSQL limits the size of an indexed value.
MOST_VERSIONS = 100
FACTS = ("memories",)
ONE = "owner = ? AND path = ? AND digest = ?"
MINE = "FROM swarm_items WHERE owner = ? AND path = ?"
COLUMNS = "owner, path, digest, namespace, name, value, words, created, updated, thread_id, turn, user_owner, earlier"
_INSERT = f"INSERT INTO swarm_items ({COLUMNS}) VALUES ({marks(COLUMNS.split())})"
_MARK = "\x1f"  # A separator that no user's id can contain.


class Origin(NamedTuple):
    """Where a fact was stored. Undoing that turn, or deleting that thread, withdraws it."""

    thread_id: str | None = None
    turn: int | None = None
    user_owner: str | None = None  # as in the thread's row


class Version(NamedTuple):
    """A fact as one turn stored it."""

    value: str
    words: str | None
    updated: float
    thread_id: str | None
    turn: int | None
    user_owner: str | None

    @classmethod
    def columns(cls) -> str:
        return ", ".join(cls._fields)


class NewItem(NamedTuple):
    """`value` is JSON, and `text` is what a search may find it by."""

    namespace: Sequence[str]
    key: str
    value: str
    text: str | None
    at: float


def scope_of(owner: str, user: str) -> str:
    """The `owner` column of the items that a thread can reach."""
    return f"{_MARK}{user}{_MARK}{owner}" if user else owner


def owner_in(scope: str) -> str:
    return scope.rpartition(_MARK)[2]


def of_user(user: str, owner: str | None) -> tuple[str, tuple[str, ...]]:
    """The condition for a user's items, under one owner or under all, and its values."""
    if owner is not None:
        return "owner = ?", (scope_of(owner, user),)
    return "owner >= ? AND owner < ?", (scope_of("", user), scope_of("\U0010ffff", user))


def path_of(namespace: Iterable[str]) -> str:
    """Printable ASCII that starts with the path of each of the namespace's prefixes."""
    return "".join(json.dumps(label) for label in namespace)[:PATH_CHARACTERS]


def address_of(scope: str, namespace: Sequence[str], key: str) -> tuple[str, str, str]:
    return scope, path_of(namespace), hashlib.sha256(json.dumps([namespace, key]).encode()).hexdigest()


def stored_words(text: str) -> str:
    return " ".join(sorted(set(words_in(text))))


def put(sql: Sql, scope: str, item: NewItem, origin: Origin) -> None:
    namespace, key, value, text, now = item
    words = None if text is None else stored_words(text)
    address = address_of(scope, namespace, key)
    earlier = _replaced(sql, address, origin) if origin.thread_id else []
    sql(
        f"{_INSERT} ON CONFLICT (owner, path, digest) DO UPDATE SET words = excluded.words, value = excluded.value,"
        " updated = excluded.updated, thread_id = excluded.thread_id, turn = excluded.turn,"
        " user_owner = excluded.user_owner, earlier = excluded.earlier, encoder = NULL, vector = NULL",
        *(*address, json.dumps(namespace), json.dumps(key), value, words, now, now, *origin),
        json.dumps(earlier) if earlier else None,
    )


def _replaced(sql: Sql, address: tuple[str, str, str], origin: Origin) -> list[Version]:
    """The versions of a fact that must be able to come back if this one is withdrawn."""
    found = sql(
        f"UPDATE swarm_items SET earlier = earlier WHERE {ONE} RETURNING earlier, {Version.columns()}", *address
    )
    versions = [Version(*one) for earlier, *now in found for one in (*json.loads(earlier or "[]"), now)]
    return [one for one in versions if (one.thread_id, one.turn) != origin[:2]][-MOST_VERSIONS:]


def read_for_copy(sql: Sql, thread_id: str | None = None) -> list[tuple[Any, ...]]:
    """Every item, or the facts that came from one thread."""
    if thread_id is None:
        return sql(f"SELECT {COLUMNS} FROM swarm_items ORDER BY owner, path, digest")
    return sql(f"SELECT {COLUMNS} FROM swarm_items WHERE thread_id = ? ORDER BY owner, path, digest", thread_id)


def insert_copies(sql: Sql, rows: Iterable[tuple[Any, ...]]) -> int:
    """How many were new. An item that is already there keeps its value."""
    return sum(len(sql(f"{_INSERT} ON CONFLICT DO NOTHING RETURNING 1", *row)) for row in rows)
