"""CPU and storage for each turn of one long thread."""

import multiprocessing
import sqlite3
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import peers
from endpoint import ANSWER

# create_swarm stops early because it would fill the disk.
TURNS = {"ringswarm": 2100, "ringswarm_whole": 105, "create_swarm": 105, "agents_sdk": 510}
LABELS = {
    "ringswarm": "ringswarm",
    "ringswarm_whole": "ringswarm, sending the whole history",
    "create_swarm": "create_swarm",
    "agents_sdk": "OpenAI Agents SDK",
}


@dataclass
class Thread:
    """Milliseconds of CPU and bytes stored after each turn, and the turns in which a summary was made."""

    cpu: list[float]
    stored: list[int]
    summaries: list[int]

    def around(self, turn: int, reach: int = 5) -> float:
        return statistics.mean(self.cpu[turn - reach : turn + reach])

    def cycle_at(self, turn: int) -> float:
        """The mean from the last summary before a turn to the next."""
        start, end = max(at for at in self.summaries if at <= turn), min(at for at in self.summaries if at > turn)
        return statistics.mean(self.cpu[start - 1 : end - 1])


def measure(url: str, folder: Path) -> dict[str, Thread]:
    """Each contender has a new process, so that none collects another's garbage."""
    threads: dict[str, Thread] = {}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in TURNS:
            threads |= pool.submit(_run, name, url, folder).result()
    return threads


def _run(name: str, url: str, folder: Path) -> dict[str, Thread]:
    # A younger thread reaches turn 500 as the old one reaches 2,000, so that the machine's drift hits both alike.
    delays = {name: 0, "younger": 1500} if name == "ringswarm" else {name: 0}
    turns = {key: getattr(peers, name)(url, str(folder / f"{key}.db")) for key in delays}
    threads = {key: Thread([], [], []) for key in delays}
    for number in range(1, TURNS[name] + 1):
        for key in (key for key in delays if number > delays[key]):
            began = time.process_time()
            answer = turns[key](f"Please tell me what has become of order {number}")
            threads[key].cpu.append((time.process_time() - began) * 1000)
            assert answer.strip() == ANSWER, answer
            size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            threads[key].stored += _query(folder / f"{key}.db", size)
    for key in delays if name == "ringswarm" else ():
        threads[key].summaries = _query(folder / f"{key}.db", "SELECT turn FROM swarm_entries WHERE kind = 'summary'")
    return threads


def _query(db: Path, statement: str) -> list[int]:
    with closing(sqlite3.connect(db)) as connection:
        return [value for (value,) in connection.execute(statement)]


def plot(threads: dict[str, Thread], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9.5, 3.6), layout="constrained")
    cpu, stored = figure.subplots(1, 2)
    for name in LABELS:
        thread = threads[name]
        turns = range(6, len(thread.cpu) - 4)
        cpu.plot(turns, [thread.around(turn) for turn in turns], label=LABELS[name])
        if name != "ringswarm_whole":
            stored.plot(turns, [thread.stored[turn - 1] / 1e6 for turn in turns], color=cpu.lines[-1].get_color())
    for axes, label in ((cpu, "CPU a turn, ms (mean of 10 turns)"), (stored, "database, MB")):
        axes.set(xlabel="turn", ylabel=label, xscale="log", yscale="log")
        axes.grid(alpha=0.25)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
    cpu.set_yticks([20, 50, 100, 200, 500], minor=False)
    cpu.yaxis.set_minor_formatter("")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
