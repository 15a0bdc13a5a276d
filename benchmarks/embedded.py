"""Measures the embedded model through `open_chat`, with the network tools pointed at loopback stand-ins.

    uv run benchmarks/embedded.py                            time, memory, and a request in two parts
    uv run benchmarks/embedded.py --team travel CASES...     those cases, with every miss

A case's turn is right if the agent, the tools and the text that it names are all there. SWARM_MODEL may name
other weights, such as local:smollm2.
"""

import argparse
import json
import os
import resource
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from swarm import open_chat
from swarm.models import embedded
from swarm.testing import ScriptedModel
from tests.helpers.services import Services

MODEL = os.environ.get("SWARM_MODEL", "local:smollm3")
TWO_PARTS = "What time is it in Oslo, and what is 25*4+10?"
WARM_UP = ["Time in Riga?", "Weather in Riga?", "What is 2*3?", "What is photosynthesis?", "Check this: x = (1"]
TIMED = [
    "What time is it in Lima?",
    "What is 48 * 19?",
    "Will it rain in Porto?",
    "Who was Ada Lovelace?",
    "Check this code: def f(x) return x",
    "What's the square root of 1764?",
    "What's the time in Seoul?",
    "How high is Mount Kilimanjaro?",
    "What is 18% of 450?",
    "What's the weather in Quito?",
]


def play(team, case, db, routing):
    """Each turn of a case, with what the team made of it."""
    thread = None
    history = case.get("history", [])
    for asked, answered in zip(history[::2], history[1::2], strict=True):
        model = ScriptedModel({answered["agent"]: [answered["content"]]})
        with open_chat(team, model=model, db=db, thread=thread, routing="swarm") as chat:
            chat.switch(answered["agent"])
            chat.send(asked["content"])
            thread = chat.thread_id
    with open_chat(team, model=MODEL, db=db, thread=thread, routing=routing) as chat:
        for expected in case["turns"]:
            before = len(chat.history())
            turn = chat.send(expected["user"])
            yield expected, turn, chat.history()[before:]


def is_right(expected, turn, messages, routing):
    answered = {message["agent"] for message in messages if message["role"] == "assistant" and message["content"]}
    worked = [message for message in messages if message.get("outcome") in ("ok", "error")]
    served = answered | {message["agent"] for message in worked}
    if routing == "supervisor" and len(turn.path) > 1:
        served -= {turn.path[0]}
    agents = expected.get("agent", served)
    # Text that a case expects of its own stand-in results cannot come from the real tools.
    texts = () if "results" in expected else expected.get("contains", ())
    return (
        turn.status == "done"
        and (routing == "single" or served == ({agents} if isinstance(agents, str) else set(agents)))
        and {message["tool"] for message in worked} >= set(expected.get("tools", ()))
        and all(text.lower() in turn.reply.lower() for text in texts)
    )


def score(team, title, cases, db, routing):
    """A turn that expects nothing only sets the scene, and is not counted."""
    marks, whole = defaultdict(list), []
    for case in cases:
        whole.append(True)
        for expected, turn, messages in play(team, case, db, routing):
            if expected.keys() & {"agent", "tools", "contains"}:
                right = is_right(expected, turn, messages, routing)
                marks[case.get("id", "").rpartition("-")[0]].append(right)
                if not right:
                    whole[-1] = False
                    print(f"  miss {expected!r}\n       {turn.path} {turn.error or turn.reply[:200]!r}", flush=True)
    everything = [mark for group in marks.values() for mark in group]
    groups = ", ".join(f"{name} {sum(group)}/{len(group)}" for name, group in sorted(marks.items()) if name)
    print(
        f"{title}: {sum(everything)}/{len(everything)} turns right, {sum(whole)}/{len(whole)} cases"
        + (f" ({groups})" if groups else "")
    )


def time_turns(db):
    wall, cpu = [], []
    with open_chat("assistant", model=MODEL, db=db) as chat:
        for text in WARM_UP:
            chat.send(text)
        for text in TIMED:
            began = time.perf_counter(), time.process_time()
            turn = chat.send(text)
            wall.append(time.perf_counter() - began[0])
            cpu.append(time.process_time() - began[1])
            print(f"  {wall[-1]:4.1f} s  {text}  {turn.error or turn.reply[:70]!r}")
    median = statistics.median
    print(f"Warm tool turn: median {median(wall):.1f} s, longest {max(wall):.1f} s; CPU median {median(cpu):.1f} s")


def answer_two_parts(db):
    for routing in ("swarm", "supervisor", "single"):
        with open_chat("assistant", model=MODEL, db=db, routing=routing) as chat:
            turn = chat.send(TWO_PARTS)
        print(f"Two parts, {routing}: {turn.path} {turn.error or turn.reply!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", type=Path)
    parser.add_argument("--team", default="assistant")
    parser.add_argument("--routing", default="swarm", choices=["swarm", "supervisor", "single"])
    options = parser.parse_args()
    embedded.prepare(embedded.weights_for(MODEL))
    with Services() as services, tempfile.TemporaryDirectory() as scratch:
        # The sample bookings go to the data folder.
        os.environ.update(services.environment, XDG_DATA_HOME=scratch)
        db = Path(scratch) / "threads.db"
        for path in options.cases:
            lines = filter(str.strip, path.read_text(encoding="utf-8").splitlines())
            score(options.team, path.name, map(json.loads, lines), db, options.routing)
        if not options.cases:
            time_turns(db)
            answer_two_parts(db)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(f"Peak memory {peak:.2f} GB; load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
