"""Giving threads, with their facts and tools' items, to another owner or another user."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from swarm.log.stored import timestamp
from swarm.storage.database import Sql
from swarm.storage.mail import team_name
from swarm.storage.memory.item_rows import of_user, owner_in, scope_of
from swarm.storage.store import Store

LONGEST_NAME = 100
NONE = "none"  # stands for the empty owner: the command line, the library, and a server without tokens


def owner_named(name: str) -> str:
    return f"name:{name}"


def owner_of_token(token: str) -> str:
    """The owner of the threads of a token that has no name."""
    return hashlib.sha256(f"ringswarm {token}".encode()).hexdigest()[:32]


def owners_in(store: Store) -> list[dict[str, Any]]:
    """Each owner with the numbers of its threads, users and items, the last active first."""
    found: dict[str, dict[str, Any]] = defaultdict(lambda: {"threads": 0, "users": 0, "items": 0, "updated": 0})
    with store.database.transaction() as sql:
        counts = "count(*), count(DISTINCT nullif(user_id, '')), max(updated)"
        for owner, threads, users, updated in sql(f"SELECT owner, {counts} FROM swarm_threads GROUP BY owner"):
            found[owner].update(threads=threads, users=users, updated=updated)
        for scope, items, updated in sql("SELECT owner, count(*), max(updated) FROM swarm_items GROUP BY owner"):
            one = found[owner_in(scope)]
            one.update(items=one["items"] + items, updated=max(one["updated"], updated))
    ordered = sorted(found.items(), key=lambda pair: -pair[1]["updated"])
    return [{"owner": owner, **one, "updated": timestamp(one["updated"])} for owner, one in ordered]


def owners_of_user(store: Store, user: str) -> list[str]:
    """The owners that have a thread, a fact or an item under this user id. Under each, it is another user."""
    where, values = of_user(user, None)
    with store.database.transaction() as sql:
        scopes = sql(f"SELECT DISTINCT owner FROM swarm_items WHERE {where}", *values)
        holders = sql("SELECT DISTINCT coalesce(user_owner, owner) FROM swarm_threads WHERE user_id = ?", user)
    return sorted({owner_in(scope) for (scope,) in scopes} | {owner for (owner,) in holders})


def has_orphans(store: Store, team: str | None, known: Collection[str], user: str | None) -> bool:
    """Whether this user, or any, has threads of this team whose owner is an unnamed token that is not `known`."""
    whose = "user_id <> ?" if user is None else "user_id = ?"
    query = f"SELECT DISTINCT coalesce(user_owner, owner), team FROM swarm_threads WHERE {whose}"
    return any(
        owner not in known and re.fullmatch("[0-9a-f]{32}", owner) and team_name(its_team) == team_name(team)
        for owner, its_team in store.database.read(query, user or "")
    )


def give_to_owner(store: Store, old: str, new: str) -> int:
    """Returns how many threads moved."""
    with store.database.transaction(write=True) as sql:
        for (scope,) in sql("SELECT DISTINCT owner FROM swarm_items"):
            if owner_in(scope) == old:
                _move_items(sql, scope, scope.removesuffix(old) + new)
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
