"""Where each fork came from, so that erasing a user finds every copy of their words."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from swarm.storage.database import Sql
from swarm.storage.memory.item_rows import scope_of
from swarm.storage.rows import ThreadRow, marks, portions, read_thread


def pass_on(sql: Sql, thread_ids: Sequence[str]) -> None:
    """Before these threads are deleted, give their forks their own source, and their user if a fork has none."""
    query = f"SELECT DISTINCT forked_from FROM swarm_threads WHERE forked_from IN ({marks(thread_ids)})"
    for (name,) in sql(query, *thread_ids):
        if not (source := read_thread(sql, name)):
            continue
        if source.user:
            update = "UPDATE swarm_threads SET user_id = ?, user_owner = ? WHERE forked_from = ? AND user_id = ''"
            sql(update, source.user, source.owner_of_user, name)
        sql("UPDATE swarm_threads SET forked_from = ? WHERE forked_from = ?", source.forked_from, name)


def link_stored(sql: Sql) -> None:
    """Find the sources of the forks that were stored without one."""
    began_here = "SELECT 1 FROM swarm_entries e WHERE e.thread_id = t.thread_id AND seq = 1 AND at >= created"
    query = f"SELECT * FROM swarm_threads t WHERE NOT EXISTS ({began_here}) ORDER BY created"
    forks = [ThreadRow.read(row) for row in sql(query)]
    sharing = _sharing_first_entry(sql, forks)
    for fork in forks:
        names = sharing.get(fork.thread_id) or _sharing_title(sql, fork)
        older = [row for name in names if (row := read_thread(sql, name)) and row.created < fork.created]
        if source := min(older, key=lambda row: (row.user != fork.user, row.created), default=None):
            user_owner = source.owner_of_user if fork.user and fork.user == source.user else None
            update = "UPDATE swarm_threads SET forked_from = ?, user_owner = ? WHERE thread_id = ?"
            sql(update, source.thread_id, user_owner, fork.thread_id)
    _link_items(sql)


def _sharing_first_entry(sql: Sql, forks: list[ThreadRow]) -> dict[str, list[str]]:
    """For each fork with a copied entry, the threads that hold it. A copy keeps an entry's position and exact time."""
    query = "SELECT at, seq, text FROM swarm_entries WHERE thread_id = ? AND at <= ? ORDER BY seq LIMIT 1"
    firsts = {fork.thread_id: entry for fork in forks for entry in sql(query, fork.thread_id, fork.created)}
    holders: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for times in portions(list({at for at, *_ in firsts.values()})):
        query = f"SELECT thread_id, at, seq, text FROM swarm_entries WHERE at IN ({marks(times)})"
        for name, *entry in sql(query, *times):
            holders[tuple(entry)].append(name)
    return {name: holders[entry] for name, entry in firsts.items()}


def _sharing_title(sql: Sql, fork: ThreadRow) -> list[str]:
    """A fork of no turns has only its source's title and user. If they fit several owners, none is guessed."""
    if not (fork.user and fork.title):
        return []
    query = "SELECT thread_id, coalesce(user_owner, owner) FROM swarm_threads WHERE user_id = ? AND title = ?"
    found = dict(sql(f"{query} AND created < ?", fork.user, fork.title, fork.created))
    return list(found) if len(set(found.values())) == 1 else []


def _link_items(sql: Sql) -> None:
    """An item does not name its thread, so it is linked only if all the threads that could have written it agree."""
    query = "SELECT DISTINCT owner, user_id, user_owner FROM swarm_threads WHERE user_owner <> owner"
    for owner, user, user_owner in sql(query):
        others = "SELECT 1 FROM swarm_threads WHERE owner = ? AND user_id = ? AND coalesce(user_owner, owner) <> ?"
        if not sql(others, owner, user, user_owner):
            sql("UPDATE swarm_items SET user_owner = ? WHERE owner = ?", user_owner, scope_of(owner, user))
