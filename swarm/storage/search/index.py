"""Bringing the index of threads up to date. Each search does a little of that, so a turn pays nothing for it.

A thread is stale while its `terms_seq` differs from its `last_seq`. A search reads the text of stale threads, so its
results never depend on how far the index has come.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, count

from swarm.storage.database import Database
from swarm.storage.rows import lock_threads, marks
from swarm.support.errors import StorageError
from swarm.support.terms import fold, substring_terms

SEARCHED = (
    "undone = 0 AND kind IN ('user', 'assistant', 'stop', 'partial', 'held', 'person', 'tool', 'staff_note',"
    " 'private_note', 'event')"
)
FOLDED = "coalesce(words, lower(text))"
STALE = "terms_seq <> last_seq"
SECONDS_A_SEARCH = 1.0
FEWEST_ENTRIES = 5000  # Reading fewer new entries than this is quicker than indexing them.
THREADS_A_BATCH = 500
ENTRIES_A_BATCH = 20_000
_LOCK = " search index"  # No thread's id starts with a space.


def catch_up(database: Database) -> None:
    """Index stale threads for about a second, unless another search is doing so."""
    deadline = time.monotonic() + SECONDS_A_SEARCH
    with suppress(StorageError):  # A database that is read-only or full can still be searched.
        while (names := _next_batch(database)) and (release := database.try_lock(_LOCK)):
            try:
                _index(database, names)
            finally:
                release()
            if time.monotonic() > deadline:
                return


def _next_batch(database: Database) -> list[str]:
    """The oldest stale threads, which are the least likely to change again."""
    query = f"SELECT thread_id, last_seq, terms_seq FROM swarm_threads WHERE {STALE} ORDER BY updated LIMIT ?"
    stale = database.read(query, THREADS_A_BATCH)
    if len(stale) < THREADS_A_BATCH and sum(last - indexed for _, last, indexed in stale) < FEWEST_ENTRIES:
        return []
    entries_before = accumulate((last for _, last, _ in stale), initial=0)
    return [name for (name, _, _), before in zip(stale, entries_before, strict=False) if before < ENTRIES_A_BATCH]


def _index(database: Database, names: Sequence[str]) -> None:
    """The terms are made between two transactions, so that writers do not wait for that."""
    among = f"thread_id IN ({marks(names)})"
    versions = f"SELECT thread_id, title, last_seq, terms_id, created, updated FROM swarm_threads WHERE {among}"
    with database.transaction() as sql:
        read = sql(versions, *names)
        entries = sql(f"SELECT thread_id, {FOLDED} FROM swarm_entries WHERE {among} AND {SEARCHED}", *names)
    texts = {name: [fold(title)] for name, title, *_ in read}
    for name, text in entries:
        texts[name].append(text)
    terms = {name: " ".join(substring_terms(" ".join(parts))) for name, parts in texts.items()}
    with database.transaction(write=True) as sql:
        lock_threads(sql)
        # A thread that was deleted in the meantime must not enter the index. One that changed stays stale.
        if not (unchanged := set(read).intersection(sql(versions, *names))):
            return
        unused = count(*sql("SELECT coalesce(max(terms_id), 0) + 1 FROM swarm_threads WHERE terms_id > 0")[0])
        done = [(name, seq, number or next(unused)) for name, _, seq, number, *_ in unchanged]
        database.terms.put(sql, {number: terms[name] for name, _, number in done})
        sql(
            f"WITH done (name, seq, number) AS (VALUES {', '.join(['(?, ?, ?)'] * len(done))})"
            " UPDATE swarm_threads SET terms_seq = seq, terms_id = number FROM done WHERE thread_id = name",
            *(value for row in done for value in row),
        )
