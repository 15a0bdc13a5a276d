"""What `swarm learn` gives on cases that it did not see, and how its time grows.

    uv run benchmarks/learning.py dialogues TRAIN.jsonl DIALOGUES.jsonl
    uv run benchmarks/learning.py intents TRAIN.jsonl TEST.jsonl [RISK...]

`dialogues` is for the travel team, as in routing.py. `intents` makes a team with an agent for each one in TRAIN.
"""

import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from routing import measure

from swarm import load_team
from swarm.graph.routing.learnt import RouterFile
from swarm.learning.learn import learn
from swarm.learning.samples import Sample
from swarm.learning.training import train


def turns_in(path):
    return [turn for line in path.read_text("utf-8").splitlines() for turn in json.loads(line)["turns"]]


def dialogues(folder, learnt_from, tested_on):
    shutil.copytree(load_team("travel").source.parent, folder, dirs_exist_ok=True)
    learn(load_team(folder), [learnt_from], None, 0.01)
    counts = measure(tested_on, folder, ["swarm with fast routing"])
    print(f"{counts['swarm with fast routing'] / counts['floor']:.3f} x the floor; {counts}")


def intents(folder, learnt_from, tested_on, risks):
    names = sorted({turn["agent"] for turn in turns_in(learnt_from)} - {"triage"})
    tables = "".join(f'[agents.{name}]\ndescription = "{name.replace("_", " ")}"\n' for name in names)
    (folder / "team.toml").write_text(f"[agents.triage]\nhandoffs = {json.dumps(names)}\n{tables}")
    team, turns = load_team(folder), turns_in(tested_on)
    for place, risk in enumerate(risks):
        (folder / "team.router.json").unlink(missing_ok=True)
        began = time.perf_counter()
        learn(team, [learnt_from], None, risk)
        seconds, router, moves, times = time.perf_counter() - began, RouterFile(team), [], []
        for turn in turns:
            began = time.perf_counter()
            moves.append(router.target(turn["user"]))
            times.append(time.perf_counter() - began)
        made = [move == turn["agent"] for move, turn in zip(moves, turns, strict=True) if move]
        print(f"Risk {risk}: {len(made)} of {len(turns)} moved, {made.count(False)} wrong")
        if not place:  # later runs find the vectors in memory
            print(f"Learnt in {seconds:.0f} s; a decision takes a median of {statistics.median(times) * 1000:.1f} ms")


def growth():
    """Without the encoder, which takes the same time for each turn."""
    seconds = []
    for count in (2500, 10_000):
        vectors = np.random.default_rng(0).normal(size=(count, 384)).astype(np.float32) / 20
        samples = [Sample("", "triage", f"agent{at % 6}", str(at // 10)) for at in range(count)]
        began = time.process_time()
        train(samples, vectors, 0.01)
        seconds.append(time.process_time() - began)
    print(f"Training on 4 x the turns (10,000) takes {seconds[1] / seconds[0]:.1f} x the CPU time: {seconds[1]:.1f} s")


if __name__ == "__main__":
    kind, learnt_from, tested_on, *risks = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        if kind == "dialogues":
            dialogues(Path(scratch), Path(learnt_from), Path(tested_on))
        else:
            intents(Path(scratch), Path(learnt_from), Path(tested_on), [float(risk) for risk in risks or [0.01]])
            growth()
