"""What the server reports: a log line for each turn, and the metrics for Prometheus."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from swarm.events import Handoff, Turn
from swarm.log.entries import total_usage
from swarm.log.stored import timestamp
from swarm.server.log_lines import write_line
from swarm.storage.rows import CLOSED, PAUSED
from swarm.storage.stats import NO_EDGE
from swarm.storage.store import Store
from swarm.support.background import in_thread
from swarm.support.calls import Usage
from swarm.support.errors import StorageError

# The folder in which each worker keeps its figures. prometheus-client reads this variable when it is imported.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)


@dataclass
class Observed:
    """One request's part of a turn. `open_at` is the thread's position when it began, if a turn was open there."""

    began: float = field(default_factory=time.monotonic)
    open_at: int | None = None
    saved: bool = False
    handoffs: list[Handoff] = field(default_factory=list)


class Monitor:
    """Labels are only statuses, error codes and the team's agents, so a client cannot create new series."""

    def __init__(self, store: Store) -> None:
        self._store, self._registry = store, CollectorRegistry()
        counter = partial(Counter, namespace="swarm", registry=self._registry)
        self.running = Gauge("swarm_running_turns", "Turns now.", registry=self._registry, multiprocess_mode="livesum")
        self.errors = counter("http_errors", "Requests that were answered with an error.", ["code"])
        self._seconds = Histogram("swarm_turn_seconds", "A turn's time.", registry=self._registry, buckets=BUCKETS)
        self._turns = counter("turns", "Turns that ended or paused.", ["status"])
        self._handoffs = counter("handoffs", "Handoffs and delegations.", ["source", "target"])
        self._calls = counter("model_calls", "Requests to models.")
        self._tokens = counter("tokens", "Tokens that providers reported.", ["kind"])
        self._cost = counter("cost", "The cost of the turns whose cost is known.")
        self._unpriced = counter("unpriced_turns", "Turns whose cost is unknown.")
        self._dropped = counter("dropped_log_lines", "Lines that the log's reader was too slow for.")
        for status in {*CLOSED, *PAUSED, "failed", "cancelled"} - {"abandoned"}:
            self._turns.labels(status)  # Without a first sample of 0, a rate would miss the first failure.

    def exposition(self) -> bytes:
        if not os.environ.get(SHARED_FOLDER):
            return generate_latest(self._registry)
        every_worker = CollectorRegistry()
        MultiProcessCollector(every_worker)  # type: ignore[no-untyped-call]
        return generate_latest(every_worker)

    async def record(self, turn: Turn, seen: Observed) -> None:
        """A front end's request for a title has no thread, and counts only with what it used."""
        if turn.thread_id and not seen.saved and turn.status in (*CLOSED, *PAUSED):
            return  # An earlier answer was given again.
        seconds, used = time.monotonic() - seen.began, await self._usage(turn, seen)
        if turn.thread_id:
            self._turns.labels(turn.status).inc()
            self._seconds.observe(seconds)
        for handoff in seen.handoffs:
            if handoff.reason not in NO_EDGE:
                self._handoffs.labels(handoff.source, handoff.target).inc()
        tokens = {"input": used.input, "output": used.output, "cached": used.cached}
        for kind, number in tokens.items():
            self._tokens.labels(kind).inc(max(number or 0, 0))
        self._calls.inc(used.calls)
        self._cost.inc(max(used.cost or 0, 0))
        self._unpriced.inc(used.cost is None)
        line = {
            "time": timestamp(time.time()),
            "event": "turn" if turn.thread_id else "side_task",
            "thread_id": turn.thread_id or None,
            "status": turn.status,
            "path": turn.path,
            "model_calls": used.calls,
            **{f"{kind}_tokens": number for kind, number in tokens.items()},
            "cost": used.cost and round(used.cost, 10),
            "seconds": round(seconds, 3),
        }
        self._dropped.inc(not write_line(line))

    async def _usage(self, turn: Turn, seen: Observed) -> Usage:
        """A Turn's figures cover the whole turn. Of one that was carried on, only the new part counts here."""
        if turn.thread_id and not seen.saved:
            return Usage()
        if (start := seen.open_at) is None and (turn.seq or not turn.thread_id):
            cost = 0 if turn.input_tokens == turn.output_tokens == 0 else turn.cost
            return Usage(turn.model_calls, turn.input_tokens, turn.output_tokens, cost, cached=turn.cached_tokens)
        with suppress(StorageError):
            if start is not None and turn.seq:
                rows = await in_thread(partial(self._store.entries, turn.thread_id, after=start))
                return total_usage(row.entry for row in rows if start < row.seq <= turn.seq)
        return Usage(input=None, output=None, cost=None, cached=None)
