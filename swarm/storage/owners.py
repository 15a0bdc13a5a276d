"""Giving threads, with their facts and tools' items, to another owner or another user."""

import hashlib

from swarm.storage.database import Sql
from swarm.storage.memory.item_rows import scope_of
from swarm.storage.store import Store


def owner_named(name: str) -> str:
    return f"name:{name}"


def owner_of_token(token: str) -> str:
    """The owner of the threads of a token that has no name."""
    return hashlib.sha256(f"ringswarm {token}".encode()).hexdigest()[:32]


def give_to_owner(store: Store, old: str, new: str) -> int:
    """Returns how many threads moved."""
    with store.database.transaction(write=True) as sql:
        for (scope,) in sql("SELECT DISTINCT owner FROM swarm_items"):
            user = scope[1 : -len(old) - 1]
            if scope in (old, scope_of(old, user)):
                _move_items(sql, scope, new if scope == old else scope_of(new, user))
        for table in ("swarm_items", "swarm_threads"):
            sql(f"UPDATE {table} SET user_owner = ? WHERE user_owner = ?", new, old)
        return len(sql("UPDATE swarm_threads SET owner = ? WHERE owner = ? RETURNING 1", new, old))


def give_to_user(store: Store, owner: str, old: str, new: str) -> list[str]:
    """Also moves the forks that staff have made. Returns the ids of the user's own threads."""
    theirs = "user_id = ? AND ? IN (owner, user_owner)"
    with store.database.transaction(write=True) as sql:
        moved = sql(f"UPDATE swarm_threads SET user_id = ? WHERE {theirs} RETURNING thread_id, owner", new, old, owner)
        for holder in {owner, *(holder for _, holder in moved)}:
            _move_items(sql, scope_of(holder, old), scope_of(holder, new))
    return [name for name, holder in moved if holder == owner]


def _move_items(sql: Sql, old: str, new: str) -> None:
    """Where both have an item under one key, the newer is kept."""
    twin = "SELECT 1 FROM swarm_items b WHERE (b.owner, b.path, b.digest) = (?, swarm_items.path, swarm_items.digest)"
    sql(f"DELETE FROM swarm_items WHERE owner = ? AND EXISTS ({twin} AND b.updated >= swarm_items.updated)", old, new)
    sql(f"DELETE FROM swarm_items WHERE owner = ? AND EXISTS ({twin})", new, old)
    sql("UPDATE swarm_items SET owner = ? WHERE owner = ?", new, old)
