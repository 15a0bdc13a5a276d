"""Bringing the search index up to date. A search does that, so a turn pays nothing for the index.

A thread is stale while its `indexed_seq` differs from its `last_seq`. Search reads stale threads whole, so its
results never depend on how far the index has come.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from swarm.storage.database import Database, Sql
from swarm.storage.rows import fold, marks
from swarm.storage.search import blocks as search_blocks
from swarm.storage.search.signatures import signature_of
from swarm.support.errors import StorageError

SAID = "'user', 'assistant', 'stop', 'partial', 'held', 'person'"
FOR_STAFF = f"{SAID}, 'tool', 'staff_note', 'private_note'"
FOLDED = "coalesce(words, lower(text))"
STALE = "indexed_seq <> last_seq"
# Fewer new entries than this are read sooner than they are indexed.
FEWEST_ENTRIES = 5000
THREADS_A_BATCH = 1000
ENTRIES_A_BATCH = 40_000
_LOCK = " search index"  # No thread's id starts with a space.
_VERSION = "thread_id, created, updated, last_seq, title"


def exists(database: Database, sql: Sql) -> bool:
    return "swarm_search_blocks" in database.tables(sql)


def catch_up(database: Database, on_start: Callable[[int], None] | None = None) -> None:
    """Index the stale threads, unless another search is doing so. `on_start` is told how many there are."""
    with database.transaction() as sql:
        if not exists(database, sql):
            return
        [(behind,)] = sql(f"SELECT sum(last_seq - indexed_seq) FROM swarm_threads WHERE {STALE}")
    if (behind or 0) < FEWEST_ENTRIES:
        return
    with suppress(StorageError):  # A database that is read-only or full can still be searched.
        with database.transaction(write=True) as sql:
            search_blocks.lock(sql)  # fails before any work is spent
        if release := database.try_lock(_LOCK):
            try:
                _index_stale(database, on_start)
            finally:
                release()


def _index_stale(database: Database, on_start: Callable[[int], None] | None) -> None:
    with database.transaction() as sql:
        stale = sql(f"SELECT updated, thread_id, last_seq FROM swarm_threads WHERE {STALE}")
    if on_start:
        on_start(len(stale))
    # The oldest first, so that each block covers a short time and a search can stop at the newest blocks.
    for names in _batches([(name, entries) for _, name, entries in sorted(stale)]):
        _index(database, names)


def _batches(threads: Sequence[tuple[str, int]]) -> Iterator[list[str]]:
    names, total = [], 0
    for name, entries in threads:
        names.append(name)
        total += entries
        if len(names) == THREADS_A_BATCH or total >= ENTRIES_A_BATCH:
            yield names
            names, total = [], 0
    if names:
        yield names


def _index(database: Database, names: Sequence[str]) -> None:
    """The slow part runs between two transactions, so that writers do not wait for it."""
    among = f"thread_id IN ({marks(names)})"
    with database.transaction() as sql:
        read = sql(f"SELECT {_VERSION} FROM swarm_threads WHERE {among} ORDER BY updated", *names)
        query = f"SELECT thread_id, {FOLDED} FROM swarm_entries WHERE {among} AND undone = 0 AND kind IN ({FOR_STAFF})"
        entries = sql(query, *names)
    texts = {name: [fold(title)] for name, *_, title in read}
    for name, text in entries:
        texts.get(name, []).append(text)
    signatures = {name: signature_of(said) for name, said in texts.items()}
    with database.transaction(write=True) as sql:
        search_blocks.lock(sql)
        # A thread that was deleted in the meantime must not enter the index. One that changed stays stale.
        current = set(sql(f"SELECT {_VERSION} FROM swarm_threads WHERE {among}", *names))
        if not (same := [version for version in read if version in current]):
            return
        search_blocks.add(sql, [search_blocks.Signed(name, updated, signatures[name]) for name, _, updated, *_ in same])
        sql(
            f"WITH seen (name, seq) AS (VALUES {', '.join(['(?, ?)'] * len(same))})"
            " UPDATE swarm_threads SET indexed_seq = seq FROM seen WHERE thread_id = name",
            *(value for name, _, _, seq, _ in same for value in (name, seq)),
        )


def mark_stale(sql: Sql, thread_id: str) -> None:
    """For a change that adds no entry. Call it first in its transaction."""
    search_blocks.lock(sql)
    sql("UPDATE swarm_threads SET indexed_seq = last_seq - 1 WHERE thread_id = ?", thread_id)
