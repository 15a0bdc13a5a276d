"""Totals over a period, computed from the transcripts."""

import json
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from swarm.log.entries import End, Entry, Joined, Pause, Task, Transfer, UserMessage, Wait, total_usage, versions_in
from swarm.log.stored import EntryRow, load, timestamp
from swarm.log.views.progress import status_now, working_and_waiting
from swarm.storage.database import Database
from swarm.storage.rows import marks, portions, read_entry
from swarm.support.calls import Usage

THREADS_AT_ONCE = 200
# A transfer for one of these reasons follows no edge.
NO_EDGE = ("hand_back", "user")


def stats_of(database: Database, seconds: float) -> dict[str, Any]:
    """What ran in the last `seconds`. Undone turns count too: they were run and paid for."""
    now, totals = time.time(), _Totals()
    since = max(now - seconds, 0)
    rated = database.read("SELECT thread_id, seq, good FROM swarm_feedback WHERE at >= ?", since)
    feedback = {(thread_id, seq): "good" if good else "bad" for thread_id, seq, good in rated}
    for thread_id, rows, status in _turns_since(database, since):
        totals.add(thread_id, rows, status, feedback.get((thread_id, rows[0].seq)))
    for (body,) in database.read("SELECT body FROM swarm_mail WHERE kind = 'summary'"):  # no turn has them yet
        if (summary := json.loads(body))["at"] >= since:
            totals.add_usage([load(stored) for stored in summary.get("entries", ())])
    return {"since": timestamp(since), "until": timestamp(now)} | totals.as_dict()


def _turns_since(database: Database, since: float) -> Iterator[tuple[str, list[EntryRow], str | None]]:
    """Each turn's entries of the period, without those that a fork copied, and the thread's status if it is the last.

    No text is read. A few threads go in each transaction, so that running turns are not held up.
    """
    names = [name for (name,) in database.read("SELECT thread_id FROM swarm_threads WHERE updated >= ?", since)]
    last = "SELECT turn FROM swarm_entries WHERE thread_id = t.thread_id AND undone = 0 AND turn > 0 ORDER BY seq DESC"
    for batch in portions(names, THREADS_AT_ONCE):
        among = f"thread_id IN ({marks(batch)})"
        query = (
            "SELECT thread_id, seq, turn, undone, at, kind, '', body FROM swarm_entries"
            f" JOIN swarm_threads USING (thread_id) WHERE {among} AND at >= ? AND at >= created AND turn > 0"
            " ORDER BY thread_id, turn, seq"
        )
        with database.transaction() as sql:
            found = sql(query, *batch, since)
            threads = sql(f"SELECT thread_id, ({last} LIMIT 1), status FROM swarm_threads t WHERE {among}", *batch)
        statuses = {(thread_id, turn): status for thread_id, turn, status in threads}
        for key, group in groupby(found, lambda columns: (columns[0], columns[2])):
            yield key[0], [read_entry(columns[1:]) for columns in group], statuses.get(key)


@dataclass
class _Totals:
    threads: set[str] = field(default_factory=set)
    statuses: Counter[str] = field(default_factory=Counter)
    edges: Counter[tuple[str, str]] = field(default_factory=Counter)
    seconds: list[float] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    known_cost: float = 0
    known_tokens: dict[str, int] = field(default_factory=lambda: {"input": 0, "output": 0, "cached": 0})
    unpriced_turns: int = 0
    to_people: int = 0
    versions: dict[str, Counter[str]] = field(default_factory=dict)
    feedback: dict[str, int] = field(default_factory=lambda: {"good": 0, "bad": 0})

    def add(self, thread_id: str, rows: list[EntryRow], of_thread: str | None, feedback: str | None) -> None:
        entries = [row.entry for row in rows]
        ends = [entry for entry in entries if isinstance(entry, End)]
        self.add_usage(entries)
        # Neither a client's history, whose messages have no holder, nor the closing of an abandoned turn is a run.
        if not (ends or (isinstance(entries[0], UserMessage) and entries[0].holder)):
            return
        self.threads.add(thread_id)
        self.statuses[status := status_now(ends[-1].status, of_thread) if ends else "running"] += 1
        for version in versions_in(entries)[-1:]:
            self.versions.setdefault(version, Counter()).update(
                turns=1, failures=int(status == "failed"), good=int(feedback == "good"), bad=int(feedback == "bad")
            )
        if feedback:
            self.feedback[feedback] += 1
        self.to_people += any(
            isinstance(entry, Wait | Joined) or (isinstance(entry, Pause) and entry.answerer == "operator")
            for entry in entries
        )
        for entry in entries:
            if isinstance(entry, Task) or (isinstance(entry, Transfer) and entry.reason not in NO_EDGE):
                self.edges[entry.agent or "", entry.holder] += 1
        if ends:
            self.seconds.append(working_and_waiting(rows)[0])

    def add_usage(self, entries: list[Entry]) -> None:
        self.usage += (usage := total_usage(entries))
        self.unpriced_turns += usage.cost is None
        self.known_cost += sum(entry.usage.cost or 0 for entry in entries if entry.usage)
        for kind in self.known_tokens:
            self.known_tokens[kind] += sum(getattr(entry.usage, kind) or 0 for entry in entries if entry.usage)

    def as_dict(self) -> dict[str, Any]:
        turns, ordered = self.statuses.total(), sorted(self.seconds)
        edges = sorted(self.edges.items(), key=lambda edge: (-edge[1], edge[0]))

        def percentile(share: float) -> float | None:
            return round(ordered[math.ceil(share * len(ordered)) - 1], 3) if ordered else None

        return {
            "threads": len(self.threads),
            "turns": turns,
            "statuses": dict(self.statuses.most_common()),
            "failures": self.statuses["failed"],
            "to_people": self.to_people,
            "share_to_people": round(self.to_people / turns, 4) if turns else None,
            "feedback": self.feedback,
            "versions": [{"version": version, **counts} for version, counts in sorted(self.versions.items())],
            "seconds": {"median": percentile(0.5), "p95": percentile(0.95), "max": percentile(1)},
            "model_calls": self.usage.calls,
            "input_tokens": self.usage.input,
            "output_tokens": self.usage.output,
            "cached_tokens": self.usage.cached,
            "known_tokens": self.known_tokens,
            "cost": None if self.unpriced_turns else round(self.known_cost, 10),
            "known_cost": round(self.known_cost, 10),
            "unpriced_turns": self.unpriced_turns,
            "handoffs": [{"source": source, "target": target, "count": count} for (source, target), count in edges],
        }
