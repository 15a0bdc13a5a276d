"""Deleting the threads that have been idle for long."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from swarm.storage import local_copies
from swarm.storage.memory import fact_sources
from swarm.storage.rows import ThreadRow, lock_threads, marks, portions, select_threads
from swarm.storage.store import Store, delete_threads

_WAITING = "(SELECT thread_id FROM swarm_waits UNION SELECT thread_id FROM swarm_mail WHERE not_before > 0) AS waiting"
THREADS_AT_ONCE = 200  # On SQLite each lock is an open file, and macOS allows a process 256.


@dataclass
class Pruned:
    """The ids of the threads that went, and of those that were kept, by reason."""

    deleted: list[str] = field(default_factory=list)
    in_use: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)


def idle_since(store: Store, moment: float) -> tuple[list[ThreadRow], list[str]]:
    """The threads last active before then that may go, the oldest first, and the ids of those that wait.

    A thread waits for staff, for a timer, or for a turn to be finished.
    """
    with store.database.transaction() as sql:
        rows = select_threads(sql, "WHERE updated < ? ORDER BY updated", moment)
        inbox = {name for (name,) in sql(f"SELECT thread_id FROM {_WAITING}")}
    waiting = [row.thread_id for row in rows if row.thread_id in inbox]
    return [row for row in rows if row.thread_id not in inbox], waiting


def prune(store: Store, thread_ids: Sequence[str], moment: float) -> Pruned:
    """Delete those of these threads that, once they are locked, are still idle since then and wait for nobody."""
    pruned = Pruned()
    try:
        for names in portions(thread_ids, THREADS_AT_ONCE):
            _prune(store, names, moment, pruned)
    finally:
        if pruned.deleted:
            store.database.scrub()
    return pruned


def _prune(store: Store, names: Sequence[str], moment: float, pruned: Pruned) -> None:
    with ExitStack() as locks:
        locked = set()
        for name in names:
            if release := store.database.try_lock(name):
                locks.callback(release)
                locked.add(name)
        idle, said = [], set()
        with store.database.transaction(write=True) as sql:
            among = f"WHERE thread_id IN ({marks(names)})"
            inbox = {name for (name,) in sql(f"SELECT thread_id FROM {_WAITING} {among}", *names)}
            for name, updated in sql(f"SELECT thread_id, updated FROM swarm_threads {among}", *names):
                if name in inbox:
                    pruned.waiting.append(name)
                elif name not in locked or updated >= moment:
                    pruned.in_use.append(name)
                else:
                    idle.append(name)
            if idle:
                said = local_copies.said_in(sql, idle)
                lock_threads(sql)
                fact_sources.before_pruning(sql, idle, moment)
                delete_threads(store.database, sql, idle)
        local_copies.remove(store.database, idle, said)
        pruned.deleted += idle
