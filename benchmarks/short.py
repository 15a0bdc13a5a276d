"""Short threads, which most are: CPU for each of the turns 1 to 10, and the wait for the first token.

uv run --group peers benchmarks/short.py [CONTENDER...]
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import peers
from endpoint import ANSWER, GREETING, endpoint

NAMES = ("ringswarm", "agents_sdk", "create_swarm", "bare_client")
THREADS, TURNS = 15, 10


def measure(url: str, folder: Path, names: tuple[str, ...] = NAMES) -> dict[str, dict[str, float]]:
    """Median milliseconds. Each contender has its own process, and they take turns, so that noise hits all alike."""
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        rounds = [
            {name: pools[name].submit(_thread, name, url, folder, f"t{number}").result() for name in names}
            for number in range(THREADS + 1)
        ][1:]  # The first pays for the imports.
    return {
        name: {key: statistics.median(one[name][key] for one in rounds) * 1000 for key in ("cpu", "first token")}
        for name in names
    }


@cache
def _contender(name: str, url: str, folder: Path) -> peers.Contender:
    return getattr(peers, name)(url, str(folder / f"short-{name}.db"))


def _thread(name: str, url: str, folder: Path, thread: str) -> dict[str, float]:
    turn, began = _contender(name, url, folder), time.process_time()
    for number in range(TURNS):
        assert turn(f"Please tell me what has become of order {number}", thread).strip() == ANSWER
    cpu, waits = (time.process_time() - began) / TURNS, []
    for _ in range(3):  # These are answered at once, so all of the wait is the contender's and the stand-in's.
        assert turn(GREETING, thread).strip() == ANSWER
        waits.append(turn.waited)
    return {"cpu": cpu, "first token": statistics.median(waits)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, endpoint() as address:
        for contender, figures in measure(address, Path(scratch), tuple(sys.argv[1:]) or NAMES).items():
            print(f"{contender:14}", *(f"{key} {value:5.1f} ms " for key, value in figures.items()))
