"""Kills the real command in the middle of turns, and checks that nothing was lost and nothing ran twice.

    uv run benchmarks/kills.py [--kills 200] [--seed 1]

Each process is the piped REPL on a loopback provider. It recovers from the last kill, by `/finish` or by a new message,
runs one whole turn, and is killed at a random fraction of that turn's duration into the next. A turn has two workers,
each with two rounds of parallel tools. The model calls a tool whenever it cannot see that it already has, so a call
that a crash had wiped out would run again and be counted.
"""

import argparse
import json
import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from provider import Answer, Provider, hand, tool

SWARM = str(Path(sys.executable).with_name("swarm"))
ROUTINGS = ("swarm", "supervisor", "single")
KILLS_PER_THREAD = 17
TEAM = """
limits = { context_tokens = 3000 }
agents.front = { prompt = "<front>", handoffs = ["left", "right"] }
agents.left = { prompt = "<left>", tools = ["tools.py:work"], hand_back = true }
agents.right = { prompt = "<right>", tools = ["tools.py:work"], hand_back = true }
"""
TOOLS = """
import time

def work(key: str) -> str:
    with open("effects", "a", buffering=1) as effects:
        effects.write(f"began {key}\\n")
        time.sleep(0.015 * int(key[-1]))
        effects.write(f"ended {key}\\n")
    return f"did {key}."
"""


def reply(seen):
    if seen.agent is None:
        return "Work was done."
    job = re.findall(r"Job (\S+)", seen.text)[-1]
    if seen.agent == "front" and seen.last["role"] == "user":
        return [hand("left"), hand("right")]
    for step in {"front": "", "all": "abcd"}.get(seen.agent, "ab"):
        if f"{job}-{seen.agent}-{step}" not in json.dumps(seen.body):
            return Answer(calls=[tool("work", key=f"{job}-{seen.agent}-{step}{n}") for n in range(3)], pace=0.003)
    return Answer(f"{seen.agent} is through with {job} now.", pace=0.003)


@dataclass
class Thread:
    """`answered` holds the turns that the command reported as done, and `printed` all its progress lines."""

    name: str
    routing: str
    folder: Path
    environment: dict
    dice: random.Random
    jobs: int = 0
    answered: dict = field(default_factory=dict)
    printed: str = ""
    tally: Counter = field(default_factory=Counter)

    def run(self, kills):
        for kill in [True] * kills + [False]:
            with tempfile.TemporaryFile("w+", encoding="utf-8") as progress:
                with self._start(
                    "--thread", self.name, "--routing", self.routing, "--json", stderr=progress
                ) as process:
                    self._live(process, kill)
                progress.seek(0)
                self.printed += progress.read()
        return self

    def transcript(self):
        with self._start("threads", "export", self.name, "--format", "json") as process:
            return json.load(process.stdout)["messages"]

    def _live(self, process, kill):
        finishes, fraction, gentle = self.dice.random() < 0.5, self.dice.random(), self.dice.random() < 0.2
        unfinished = self._saved("status") not in (None, "done")
        self.tally["recovered by /finish" if finishes else "recovered by a new message"] += unfinished
        if unfinished and finishes:
            self._say(process, "/finish")
        else:
            self._ask(process)
        self._hear(process.stdout.readline())
        began = time.monotonic()
        self._ask(process)
        self._hear(process.stdout.readline())
        if kill:
            pause, turns = (time.monotonic() - began) * fraction * 1.05, self._saved("turns")
            self._ask(process)
            time.sleep(pause)
            process.send_signal(signal.SIGINT if gentle else signal.SIGKILL)
            process.wait(60)
            if (line := process.stdout.readline()).endswith("\n") and json.loads(line)["status"] == "done":
                self._hear(line)
            ended = "after the turn had ended" if self._saved("status") == "done" else "in the turn"
            self.tally["before the message was saved" if self._saved("turns") == turns else ended] += 1
            self.tally.update(["SIGINT" if gentle else "SIGKILL", f"under {self.routing}"])

    def _start(self, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([SWARM, *arguments], cwd=self.folder, env=self.environment, **pipes, **options)

    def _ask(self, process):
        self.jobs += 1
        self._say(process, f"Job {self.name}.{self.jobs}")

    def _say(self, process, line):
        print(line, file=process.stdin, flush=True)

    def _hear(self, line):
        turn = json.loads(line)
        if turn["status"] != "done":
            raise SystemExit(f"A turn of {self.name} that was left alone did not end well: {turn}")
        self.answered[re.findall(r"with (\S+) now", turn["reply"])[-1]] = turn["reply"]

    def _saved(self, column):
        with closing(sqlite3.connect(self.folder / "threads.db", timeout=60)) as database:
            rows = database.execute(f"SELECT {column} FROM swarm_threads WHERE thread_id = ?", [self.name]).fetchall()
        return rows[0][0] if rows else None


def audit(threads, provider, folder):
    """Counts of what happened, and lists of what never should."""
    messages = [message for thread in threads for message in thread.transcript()]
    calls = {call["id"]: call for message in messages for call in message.get("tool_calls", ())}
    results = [message for message in messages if message["role"] == "tool"]
    outcomes = {calls[m["tool_call_id"]]["arguments"]["key"]: m["outcome"] for m in results if m["tool"] == "work"}
    effects = (folder / "effects").read_text()
    began, ended = Counter(re.findall(r"began (\S+)", effects)), set(re.findall(r"ended (\S+)", effects))
    asked = Counter(message["content"].removeprefix("Job ") for message in messages if message["role"] == "user")
    answers = {message["content"] for message in messages if message["role"] == "assistant"}
    printed = "".join(thread.printed for thread in threads)
    shown = "\n".join([printed, *(seen.text for seen in provider.requests)])
    replies = [part for thread in threads for text in thread.answered.values() for part in text.split("\n\n")]
    given = Counter(message["tool_call_id"] for message in results)
    with closing(sqlite3.connect(folder / "threads.db")) as database:
        damage = [text for (text,) in database.execute("PRAGMA integrity_check") if text != "ok"]
    unknown = {key for key, outcome in outcomes.items() if outcome == "unknown"}
    counts = {
        "turns saved": len(asked),
        "summaries": len(provider.to(None)),
        "tool runs": len(began),
        "calls reported as unknown": len(unknown),
        "of those, the function had returned": len(unknown & ended),
    }
    faults = {
        "calls run twice": [key for key, times in began.items() if times > 1],
        "runs missing from the transcript": [key for key in began if outcomes.get(key) not in ("ok", "unknown")],
        "results of runs that never ended": [key for key in outcomes if outcomes[key] == "ok" and key not in ended],
        "results shown and lost": [
            key for key in set(re.findall(r"did (\S+-\w\d)", shown)) if outcomes.get(key) != "ok"
        ],
        "messages lost or doubled": [job for job in set(re.findall(r"Job (t\d+\.\d+)", shown)) if asked[job] != 1],
        "answers shown and lost": [text for text in replies if text not in answers],
        "calls without exactly one result": [name for name in calls if given[name] != 1],
        "invalid requests": provider.complaints,
        "tracebacks": re.findall(r"Traceback.*(?:\n .*)*\n.*", printed),
        "damage to the database": damage,
    }
    return counts, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's children would ignore it
    with tempfile.TemporaryDirectory() as name, Provider() as provider:
        folder, provider.rule = Path(name), reply
        (folder / "team.toml").write_text(TEAM)
        (folder / "tools.py").write_text(TOOLS)
        ours = ("SWARM_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")
        environment = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
        environment |= {"OPENAI_BASE_URL": provider.url, "SWARM_MODEL": "m", "SWARM_TEAM": "team.toml"}
        environment |= {"SWARM_DB": "threads.db", "PYTHONUTF8": "1"}
        subprocess.run([SWARM, "ask", "Job first"], cwd=folder, env=environment, check=True, capture_output=True)
        (folder / "effects").unlink()
        provider.requests.clear()
        count = -(-options.kills // (KILLS_PER_THREAD * len(ROUTINGS))) * len(ROUTINGS)
        threads = [
            Thread(f"t{n}", ROUTINGS[n % 3], folder, environment, random.Random(f"{options.seed} {n}"))
            for n in range(count)
        ]
        with ThreadPoolExecutor(2) as pool:  # two processes share the database, as they would in use
            list(pool.map(Thread.run, threads, [len(range(n, options.kills, count)) for n in range(count)]))
        counts, faults = audit(threads, provider, folder)
    tally = sum((thread.tally for thread in threads), Counter())
    for label, number in (*sorted(tally.items()), *counts.items()):
        print(f"{number:6}  {label}")
    for label, found in faults.items():
        print(f"{len(found):6}  {label} {found[:5] or ''}".rstrip())
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.exit(main())
