"""The inbox, and a server's background queries, with 100,000 threads against 1,000. Every thread waits.

uv run benchmarks/inbox.py
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from swarm.storage import mail, queue
from swarm.storage.store import Store

FEW, MANY, REPEATS = 1000, 100_000, 100
QUEUE = mail.queue_of("support", "swarm")


def fill(store: Store, threads: int) -> None:
    """A third have been answered. Each has a fallback that is not due yet."""
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
    columns = "thread_id, title, team, routing, owner, agent, turns, status, created, updated, last_seq, last_turn"
    with store.database.transaction(write=True) as sql:
        sql(
            f"{numbers} INSERT INTO swarm_threads ({columns}) SELECT hex(randomblob(8)), 'Where is my order?',"
            " 'support', 'swarm', '', 'staff', 1, 'needs_human', i, i, 5, 1 FROM n",
            threads,
        )
        sql(
            "INSERT INTO swarm_waits (thread_id, kind, answered, since)"
            " SELECT thread_id, 'human', rowid % 3 = 0, created FROM swarm_threads"
        )
        sql(
            "INSERT INTO swarm_mail (thread_id, kind, name, queue, body, not_before, due, tries)"
            " SELECT thread_id, 'resume', '', ?, '{}', 0, ? + created, 0 FROM swarm_threads",
            QUEUE,
            time.time() + 3600,
        )


def first_page(store: Store) -> None:
    assert len(store.inbox(100)) == 100
    assert queue.summary(store.database.read, "kim")["counts"]["unclaimed"] == queue.MOST_COUNTED


def look_for_work(store: Store) -> None:
    assert not any(mail.claim(store.database, queue, 50, 60) for queue in (QUEUE, mail.WEBHOOKS))


def milliseconds(work: Callable[[], None]) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


def measure(folder: Path) -> dict[str, tuple[float, float]]:
    """The median CPU time with many threads and with few, taken in turns so that both meet the same load."""
    with ExitStack() as stack:
        stores = {threads: stack.enter_context(Store(folder / f"inbox-{threads}.db")) for threads in (MANY, FEW)}
        for threads, store in stores.items():
            fill(store, threads)
        figures = {}
        for name, work in {"The inbox's first page": first_page, "Looking for due work": look_for_work}.items():
            runs = [[milliseconds(partial(work, store)) for store in stores.values()] for _ in range(REPEATS)]
            many, few = map(statistics.median, zip(*runs, strict=True))
            figures[f"{name} with {MANY:,} threads against {FEW:,}"] = many, few
        return figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for measured, (many, few) in measure(Path(scratch)).items():
            print(f"{measured}: {many:.3f} / {few:.3f} ms, {many / few:.2f} ×")
