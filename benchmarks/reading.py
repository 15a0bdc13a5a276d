"""Search among many threads against few, and `threads trace` and `show` against `export` on a long thread.

python benchmarks/reading.py [--only search|long] [--threads 100000] [--turns 5000] [--postgres]
"""

import argparse
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import pexpect

from swarm import Agent, Team, open_chat
from swarm.storage.rows import ENTRY_COLUMNS, THREAD_COLUMNS, marks, portions
from swarm.storage.search.index import STALE
from swarm.storage.store import Store
from swarm.support.terms import fold
from swarm.support.text import to_json
from swarm.testing import ScriptedModel, call, transfer

ROOT = Path(__file__).parents[1]
SWARM = str(Path(sys.executable).with_name("swarm"))
ROUNDS = 5
TURNS_A_THREAD = 3
# Each thread names four of these five, so each is common and no thread has them all.
CARRIERS = ("postnord", "hermes", "fedex", "royalmail", "chronopost")
SEARCHES = {
    "common": "order the status your parcel",
    "rare": "order the status your zanzibar",
    "absent": "quokka xylem fjord vellum zephyr",
    "never together": " ".join(CARRIERS),
    "Chinese": "订单 快递 退款 地址 鬱",
}
CHINESE = "我的订单还没有到请问快递在哪里可以退款吗地址写错了需要修改谢谢你们客服已经发货明天送达包裹损坏"


class Writer:
    """Sentences of the manual's words, as frequent as they are there, with numbers and some Chinese."""

    def __init__(self) -> None:
        self.random = random.Random(1)
        text = " ".join(page.read_text("utf-8") for page in sorted((ROOT / "docs").rglob("*.md")))
        counts: dict[str, int] = {}
        for word in filter(str.isalpha, text.split()):
            counts[word] = counts.get(word, 0) + 1
        self.words, self.weights = list(counts), list(accumulate(counts.values()))

    def some(self, count: int) -> str:
        return " ".join(self.random.choices(self.words, cum_weights=self.weights, k=count))

    def turn(self, thread: int, turn: int) -> dict[str, str]:
        order = self.random.randrange(10**7)
        asked = "".join(self.random.choices(CHINESE, k=30)) if thread % 10 == 0 else self.some(12)
        carriers = [name for at, name in enumerate(CARRIERS) if at != thread % 5]
        answer = f"Your parcel {self.some(15)}. It's {self.some(20)}, {self.some(5)}."
        if turn % 4 == 3:
            answer += f"\n\n- **{self.some(2)}**: {self.some(8)}\n- `{order}` {self.some(6)}"
        return {
            "user": f"Where is the order {order}? {asked}" + " Zanzibar" * (thread % 5000 == 7),
            "tool": json.dumps({"order": order, "status": self.some(3), "carriers": carriers}),
            "assistant": answer,
        }


def real_turn() -> list[dict[str, Any]]:
    """The stored entries of a turn with a handoff, a tool call and an answer."""

    def track(order: int) -> str:
        """Find an order."""
        return "found"

    team = Team([Agent("triage", handoffs=["shipping"]), Agent("shipping", tools=[track], hand_back=True)])
    model = ScriptedModel(triage=[transfer("shipping")], shipping=[call("track", order=7), "Here."])
    with tempfile.TemporaryDirectory() as folder, open_chat(team, thread="t", db=f"{folder}/t.db", model=model) as chat:
        chat.send("Where?")
        with Store(f"{folder}/t.db") as store:
            return [row.stored for row in store.entries("t")]


def fill(db: str, threads: int, turns: int) -> None:
    """By SQL: each turn is that real one, with other texts."""
    writer, stored, start = Writer(), real_turn(), time.time() - threads
    varied = {"Where?": "user", "found": "tool", "Here.": "assistant"}
    bodies = [to_json({key: value for key, value in one.items() if key not in ("kind", "text")}) for one in stored]

    def entries(thread: int) -> Iterator[tuple[object, ...]]:
        for turn in range(turns):
            texts = writer.turn(thread, turn)
            for seq, (entry, body) in enumerate(zip(stored, bodies, strict=True), turn * len(stored) + 1):
                text = entry.get("text", "")
                text = texts[varied[text]] if text in varied else text
                words = None if text.isascii() else fold(text)
                yield f"t{thread:06}", words, seq, turn + 1, 0, start + thread, entry["kind"], text, body

    def row(n: int) -> tuple[object, ...]:
        head = (f"t{n:06}", writer.some(8), None, "swarm", "", "triage", turns, "done")
        return *head, start + n, start + n, turns * len(stored), turns, None, "", None, None

    with Store(db) as store:
        for numbers in portions(range(threads), 5000):
            tables = {
                f"swarm_threads ({THREAD_COLUMNS})": [row(n) for n in numbers],
                f"swarm_entries (thread_id, words, {ENTRY_COLUMNS})": [one for n in numbers for one in entries(n)],
            }
            with store.database.transaction(write=True) as sql:
                for table, rows in tables.items():
                    for some in portions(rows, 50):
                        values = ", ".join([f"({marks(some[0])})"] * len(some))
                        sql(f"INSERT INTO {table} VALUES {values}", *(value for one in some for value in one))


def piped(*arguments: str) -> None:
    subprocess.run([SWARM, "threads", *arguments], check=True, capture_output=True)


def on_a_terminal(*arguments: str) -> None:
    child = pexpect.spawn(SWARM, ["threads", *arguments], env=os.environ | {"TERM": "xterm"}, dimensions=(40, 100))
    while child.isalive():
        try:
            child.read_nonblocking(2**20, 600)
        except pexpect.EOF:
            break
    assert child.wait() == 0


def timed(command: Callable[[], None]) -> tuple[float, float]:
    """Seconds on the clock, and of the command's own CPU."""

    def now() -> tuple[float, float]:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), used.ru_utime + used.ru_stime

    before = now()
    command()
    wall, cpu = now()
    return wall - before[0], cpu - before[1]


def compare(name: str, command: Callable[[], None], baseline: Callable[[], None], rounds: int) -> None:
    """Medians. The two take turns, so that a noisy moment hits both."""
    runs = [(*timed(command), *timed(baseline)) for _ in range(rounds)]
    wall, cpu, base_wall, base_cpu = map(statistics.median, zip(*runs, strict=True))
    print(
        f"| {name} | {wall:.2f} / {base_wall:.2f} s | {wall / base_wall:.2f} × "
        f"| {cpu:.2f} / {base_cpu:.2f} s | {cpu / base_cpu:.2f} × |",
        flush=True,
    )


def report_search(few: str, many: str, threads: int, rounds: int) -> None:
    for db, count in ((few, 1000), (many, threads)):
        fill(db, count, TURNS_A_THREAD)
        wall, cpu = timed(partial(piped, "search", SEARCHES["absent"], "--db", db))
        print(f"| The first search of {count:,} threads, for absent words | {wall:.1f} s | | {cpu:.1f} s | |")
        with Store(db) as store:
            while len(store.database.read(f"SELECT 1 FROM swarm_threads WHERE {STALE} LIMIT 500")) == 500:
                store.search("order", 1)
    for name, words in SEARCHES.items():
        command, baseline = (partial(piped, "search", words, "--db", db) for db in (many, few))
        compare(f"Search, {name}: {threads:,} threads against 1,000", command, baseline, rounds)


def report_long(db: str, turns: int, rounds: int) -> None:
    fill(db, 1, turns)
    for name in ("trace", "show"):
        for where, run in (("in a pipe", piped), ("on a terminal", on_a_terminal)):
            command, baseline = (partial(run, word, "t000000", "--db", db) for word in (name, "export"))
            compare(f"`{name}` against `export`, {turns:,} turns, {where}", command, baseline, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["search", "long"])
    parser.add_argument("--threads", type=int, default=100_000)
    parser.add_argument("--turns", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--postgres", action="store_true", help="on a scratch server, whose CPU is not counted")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        few, many, long = (f"{folder}/{name}.db" for name in ("few", "many", "long"))
        if options.postgres:
            sys.path.append(str(ROOT))
            from tests.helpers.postgres import Cluster

            cluster = stack.enter_context(Cluster())
            few, many, long = (cluster.new_database() for _ in range(3))
        print("| Measure | Time | Ratio | CPU | Ratio |\n|---|---|---|---|---|")
        if options.only != "long":
            report_search(few, many, options.threads, options.rounds)
        if options.only != "search":
            report_long(long, options.turns, options.rounds)


if __name__ == "__main__":
    main()
