"""What an idle server costs with 100,000 threads and timers against 1,000, and how soon it takes up new mail.

uv run benchmarks/idle.py [--threads 100000] [--seconds 60]
"""

import argparse
import queue
import random
import statistics
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
from bursts import Deltas, model, start_server, team_folder

sys.path.insert(0, str(Path(__file__).parents[1]))

from swarm.storage.store import Store
from tests.helpers.postgres import Cluster, query

FEW, SAMPLES = 1000, 30
STATISTICS_SECONDS = 11  # An idle PostgreSQL backend reports its counts within 10 seconds.
COUNTS = "SELECT xact_commit + xact_rollback, tup_returned FROM pg_stat_database WHERE datname = '{}'"
asked: queue.Queue[float] = queue.Queue()  # when the model got each request


def reply(body: dict[str, Any]) -> Deltas:
    asked.put(time.perf_counter())
    return [{"content": "Noted."}]


@dataclass
class Idle:
    db: str
    threads: int
    pid: int
    address: str
    waits: dict[str, list[float]] = field(default_factory=lambda: {"messages": [], "notify": []})

    def send(self, client: httpx.Client, thread: str, route: str) -> float:
        """Milliseconds from the start of the request until the model is asked."""
        began = time.perf_counter()
        client.post(f"{self.address}/threads/{thread}/{route}", json={"text": "Hello"}).raise_for_status()
        return (asked.get(timeout=60) - began) * 1000

    def fill(self) -> None:
        """Each new thread gets a copy of the timer of the thread "first", so all are in this server's queue."""
        numbers = f"WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {self.threads})"
        copied = {
            "threads": "title, team, routing, owner, agent, turns, status, created, updated, last_seq, last_turn",
            "mail": "kind, name, queue, body, not_before, due, tries",
        }
        with Store(self.db) as store, store.database.transaction(write=True) as sql:
            for table, columns in copied.items():
                sql(
                    f"{numbers} INSERT INTO swarm_{table} (thread_id, {columns})"
                    f" SELECT 't' || i, {columns} FROM n, swarm_{table} WHERE thread_id = 'first'"
                )
                assert sql(f"SELECT count(*) FROM swarm_{table}") == [(self.threads,)]

    def used(self, cluster: Cluster) -> list[float]:
        """Milliseconds of CPU, and on PostgreSQL the transactions and the rows read."""
        tasks = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        cpu = sum(int(path.read_text().split()[0]) for path in tasks) / 1e6
        counts = query(cluster.url("postgres"), COUNTS.format(self.db.rpartition("/")[2]))
        return [cpu, *(counts[0] if counts else ())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    with Cluster() as cluster, model(reply) as url, team_folder() as folder, ExitStack() as stack:
        client, servers = stack.enter_context(httpx.Client(timeout=60, trust_env=False)), []
        query(cluster.url("postgres"), "ALTER SYSTEM SET autovacuum = off")  # Its reads would count as the server's.
        query(cluster.url("postgres"), "SELECT pg_reload_conf()")
        for threads in (options.threads, FEW):
            for db in (str(folder / f"{threads}.db"), cluster.new_database()):
                process, address = start_server(stack, folder, url, db)
                servers.append(server := Idle(db, threads, process.pid, address))
                server.send(client, "first", "messages")
                client.post(f"{address}/threads/first/notify", json={"text": "Follow up.", "after": 86_400})
                time.sleep(2)
                server.fill()
                if db.startswith("postgres"):
                    query(db, "VACUUM ANALYZE")
        time.sleep(STATISTICS_SECONDS)
        before = [server.used(cluster) for server in servers]
        time.sleep(options.seconds)
        after = [server.used(cluster) for server in servers]
        for sample in range(SAMPLES):
            for route in ("messages", "notify"):
                time.sleep(random.uniform(0.1, 0.3))
                for server in servers:
                    server.waits[route].append(server.send(client, f"new{sample}", route))
                    time.sleep(0.05)
    for server, first, last in zip(servers, before, after, strict=True):
        print(
            f"{'PostgreSQL' if server.db.startswith('postgres') else 'SQLite'}, {server.threads:,} threads and timers"
        )
        for name, low, high in zip(("ms of CPU", "transactions", "rows read"), first, last, strict=False):
            print(f"  idle: {(high - low) / options.seconds:.2f} {name} a second")
        for route, waits in server.waits.items():
            print(f"  /{route} to the model: {statistics.median(waits):.0f} ms (median), {max(waits):.0f} ms (longest)")


if __name__ == "__main__":
    main()
