"""How long it takes to recall from one user's 10,000 facts, with the default encoder.

uv run benchmarks/recall.py
"""

import itertools
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from swarm.storage.memory import item_rows
from swarm.storage.memory.facts import Memory
from swarm.storage.memory.recall import ENCODED_AT_ONCE
from swarm.storage.store import Store
from tests.helpers.postgres import Cluster

FACTS = 10_000
DEEDS = ["Ordered", "Returned", "Asked the price of", "Complained about", "Wants a gift box with"]
THINGS = ["a blue kettle", "walking boots", "a desk lamp", "two garden chairs", "printer ink", "a winter coat", "a rug"]
# Each request, and the one fact that bears on it. Only the first two share a word with theirs.
WANTED = {
    "Can I eat satay with my allergy?": "Allergic to peanuts.",
    "Which seat do I like on a plane?": "Prefers an aisle seat on flights.",
    "What should I buy for my pet?": "Has a dog called Bruno.",
    "Suggest a present for my child": "Their daughter turns six in May.",
    "Which city am I based in?": "Lives in Riga, Latvia.",
}


def measure(db: str) -> str:
    filler = zip(range(FACTS - len(WANTED)), itertools.cycle(DEEDS), itertools.cycle(THINGS))
    facts = [*WANTED.values(), *(f"{deed} {thing}, under order number {n}." for n, deed, thing in filler)]
    with Store(db) as store:
        with store.database.transaction(write=True) as sql:
            for n, fact in enumerate(facts):
                item = item_rows.NewItem(item_rows.FACTS, str(n), json.dumps({"fact": fact}), fact, n)
                item_rows.put(sql, item_rows.scope_of("", "ann"), item, item_rows.Origin())
        for _ in range(FACTS // ENCODED_AT_ONCE):
            Memory(store.database, "", "ann").recall("Hello", 500)
        seconds, found = {"unchanged": [], "after a new fact": [], "the first time in a process": []}, []
        for repeat, (request, fact) in itertools.product(range(10), WANTED.items()):
            if repeat % 2:
                Memory(store.database, "", "ann").remember(f"Rang up about delivery {len(found)}.")
            began = time.perf_counter()
            shown, problem = Memory(store.database, "", "ann").recall(request + " " * repeat, 500)
            seconds["after a new fact" if repeat % 2 else "unchanged"].append(time.perf_counter() - began)
            found.append(fact in shown and not problem)
    for request in WANTED:
        with Store(db) as store:  # Its index is empty, and the encoder is loaded already.
            store.get("")
            began = time.perf_counter()
            Memory(store.database, "", "ann").recall(f"{request} Thanks.", 500)
            seconds["the first time in a process"].append(time.perf_counter() - began)
    medians = ", ".join(f"{statistics.median(taken) * 1000:.0f} ms {name}" for name, taken in seconds.items())
    return f"a median of {medians}; {sum(found)} of {len(found)} show the wanted fact"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Cluster() as cluster:
        print("SQLite:", measure(f"{scratch}/facts.db"))
        print("PostgreSQL:", measure(cluster.new_database()))
