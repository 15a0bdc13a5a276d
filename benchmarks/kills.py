"""Kills the real command in the middle of turns, and checks that nothing was lost and nothing ran twice.

    uv run benchmarks/kills.py [--kills 500] [--seed 1]

A job has two workers with rounds of parallel tools, a background tool, a timer, a fact to remember, a tool's question
and a person's reply, behind guardrails. It takes several commands (`ask`, `finish --answer`, `reply`), each in a
process of its own that is forked from one that has the imports done. Most are killed at a random moment after their
first save, and the thread is carried on by `finish`, by `notify` or by a new message. While some of them run, a burst
of messages and an event is posted to the mailbox. The model calls a tool whenever it cannot see that it already has, so
a call that a crash had wiped out would run again and be counted.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import signal
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock, Timer

sys.path.insert(0, str(Path(__file__).parents[1]))

from swarm import Chat, Runtime, cli
from swarm.log.entries import AppEvent
from swarm.log.views.reading import messages_in
from swarm.storage.memory.facts import facts_of
from swarm.storage.store import Store
from tests.helpers.provider import Answer, Provider, hand, tool

FORKS = multiprocessing.get_context("forkserver")
POLLING = Lock()  # Starting a process polls all the others, and two threads that poll one lose its exit code.
ROUTINGS = ("swarm", "supervisor", "single")
KILLS_PER_THREAD = 17
TEAM = """
limits = { context_tokens = 4000 }
guardrails = { input = ["tools.py:no_secrets"], output = ["tools.py:no_secrets"] }
agents.front = { prompt = "<front>", handoffs = ["left", "right", "staff"] }
agents.staff = { human = true, handoffs = ["front"] }

[agents.left]
prompt = "<left>"
tools = ["tools.py:work", "tools.py:slow_work"]
background = ["slow_work"]
memory = true
hand_back = true

[agents.right]
prompt = "<right>"
tools = ["tools.py:work", "tools.py:confirm", "tools.py:remind"]
hand_back = true
"""
TOOLS = """
import time
from langgraph.types import interrupt
from swarm import Thread

def work(key: str) -> str:
    with open("effects", "a", buffering=1) as effects:
        effects.write(f"began {key}\\n")
        time.sleep(0.015 * int(key[-1]))
        effects.write(f"ended {key}\\n")
    return f"did {key}."

def confirm(key: str) -> str:
    interrupt("Shall I?")
    return work(key)

def slow_work(key: str) -> str:
    return work(key)

def remind(key: str, thread: Thread) -> str:
    thread.notify(f"Timer {key}", after=0.2)
    return work(key)

def no_secrets(text, thread):
    time.sleep(0.003)
    return "secret" not in text or "Blocked."
"""
# Each letter is a step: m remembers, q asks, s starts slow work, t sets a timer, and any other is a round of work.
STEPS = {"front": "", "left": "samb", "right": "atqb", "all": "samtbqc"}
WORK = ("work", "confirm", "slow_work", "remind")


def reply(seen):
    if seen.agent is None:
        return "Work was done."
    job, last = ["none", *re.findall(r"Job (\S+)", seen.text)][-1], seen.last["content"]
    if seen.agent == "front" and last.startswith("Job"):
        return [hand("left"), hand("right"), hand("staff")]
    for step in STEPS[seen.agent] if job != "none" else "":
        if (key := f"{job}-{seen.agent}-{step}") not in json.dumps(seen.body):
            own = {"m": [tool("remember", fact=f"{key}0")], "q": [tool("confirm", key=f"{key}2")]}
            own |= {"s": [tool("slow_work", key=f"{key}9")], "t": [tool("remind", key=f"{key}1")]}
            return Answer(calls=own.get(step) or [tool("work", key=f"{key}{n}") for n in range(3)], pace=0.003)
    if seen.agent == "all" and "Wrap up" not in last:
        return hand("staff")
    return Answer("A secret." if job.endswith("7") else f"{seen.agent} is through with {job} now.", pace=0.003)


def command(arguments, folder, environment, name):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, suffix in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{name}.{suffix}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's children would ignore it
    sys.argv = ["swarm", *arguments, "--json"]
    cli.main()


def alive(process):
    with POLLING:
        return process.is_alive()


@dataclass
class Thread:
    """`seconds` is how long each command last worked under this routing, from its first save to its last.

    `chat` only posts to the mailbox. `posted` is all that the mailbox has accepted.
    """

    name: str
    routing: str
    folder: Path
    environment: dict
    dice: random.Random
    chat: Chat
    seconds: dict
    posted: list = field(default_factory=list)
    sent: int = 0
    tally: Counter = field(default_factory=Counter)

    def run(self, kills):
        while (left := kills - self.tally[f"under {self.routing}"]) or not self._is_at_rest():
            kind, arguments = self._next(ending=not left)
            burst = self._burst() if left and self.dice.random() < 0.15 else []
            self._run(kind, arguments, burst, kill=left and kind in self.seconds and self.dice.random() < 0.6)
        return self

    def printed(self, suffix):
        return (self.folder / f"{self.name}.{suffix}").read_text("utf-8", "replace")

    def _is_at_rest(self):
        return self._saved("status") in ("done", "blocked") and not self.chat.mailbox()

    def _burst(self):
        kinds = [*["Job"] * self.dice.randint(2, 4), "Event"]
        first, self.sent = self.sent + 1, self.sent + len(kinds)
        return [f"{kind} {self.name}.{number}" for number, kind in enumerate(kinds, first)]

    def _post(self, burst):
        for text in burst:
            (self.chat.post if text.startswith("Job") else self.chat.post_event)(text)
            self.posted.append(text)

    def _next(self, ending):
        status = self._saved("status")
        self.sent += 1
        assert self.sent < 40 * KILLS_PER_THREAD, f"{self.name} is stuck as {status}: {self.printed('err')[-500:]}"
        if status == "needs_input":
            return "finish --answer", ["finish", self.name, "--answer", "Yes", "--call", self.chat.pauses.question.id]
        if status == "needs_human":
            said = f"Reply {self.name}.{self.sent} from staff"
            return "reply", ["reply", self.name, said, "--hand-to", "front", "--task", "Wrap up"]
        if status not in (None, "done", "blocked") and (ending or self.dice.random() < 0.6):
            return "finish", ["finish", self.name]
        if status and (ending or self.dice.random() < 0.3):
            time.sleep(2 * ending)  # A background call is taken for lost only some seconds after its start.
            self.posted.append(text := f"Event {self.name}.{self.sent}")
            return "notify", ["notify", self.name, text]
        text = f"Job {self.name}.{self.sent}" + " secret" * (bool(status) and self.dice.random() < 0.05)
        return "ask", ["ask", text, "--thread", self.name, "--user", self.name, "--routing", self.routing]

    def _run(self, kind, arguments, burst, kill):
        before = self._saved("updated")
        process = FORKS.Process(target=command, args=(arguments, self.folder, self.environment, self.name))
        with POLLING:
            process.start()
        while self._saved("updated") == before and alive(process):
            time.sleep(0.002)
        began, gentle = time.time(), self.dice.random() < 0.2
        (poster := Timer(self.dice.random() * 0.1, self._post, [burst])).start()
        if kill:
            time.sleep(self.dice.random() * self.seconds[kind])
        if kill := kill and self._saved("status") == "running":
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGINT if gentle else signal.SIGKILL)
            self.tally.update(["SIGINT" if gentle else "SIGKILL", f"under {self.routing}", f"during {kind}"])
        while alive(process):
            time.sleep(0.005)
        poster.join()
        # Earlier mail may bring the thread to a question that the sender has not seen. The message is then refused.
        if process.exitcode == 2 and "has asked something since" in self.printed("err").splitlines()[-1]:
            self.tally["messages refused for an unseen question"] += 1
        elif not kill:
            assert process.exitcode in (0, 3), f"{arguments} gave {process.exitcode}: {self.printed('err')[-500:]}"
            self.seconds[kind] = max(self._saved("updated") - began, self.seconds.get(kind, 0) * 0.8)

    def _saved(self, column):
        with closing(sqlite3.connect(self.folder / "threads.db", timeout=60)) as database:
            rows = database.execute(f"SELECT {column} FROM swarm_threads WHERE thread_id = ?", [self.name]).fetchall()
        return rows[0][0] if rows else None


def audit(threads, provider, folder):
    """Counts of what happened, and lists of what never should."""
    with Store(folder / "threads.db") as store:
        messages = [message for thread in threads for message in messages_in(store.entries(thread.name))]
        entries = [row.entry for thread in threads for row in store.entries(thread.name)]
        facts = Counter(row["fact"] for thread in threads for row in facts_of(store.database, thread.name, None))
    calls = {call["id"]: call for message in messages for call in message.get("tool_calls", ())}
    results = [message for message in messages if message["role"] == "tool"]
    outcomes, kept = (
        {calls[m["tool_call_id"]]["arguments"][key]: m["outcome"] for m in results if m["tool"] in tools}
        for key, tools in (("key", WORK), ("fact", ("remember",)))
    )
    events = [entry for entry in entries if isinstance(entry, AppEvent)]
    reported = Counter(event.arguments["key"] for event in events if event.call)
    fired = Counter(event.text.split()[1] for event in events if event.text.startswith("Timer"))
    started, timers = ({key for key in outcomes if key[-2] == step and outcomes[key] == "ok"} for step in "st")
    outcomes |= {event.arguments["key"]: event.outcome for event in events if event.call}
    posted = {thread.name: [text.split()[1] for text in thread.posted] for thread in threads}
    # The answer to a question rightly overtakes mail that came before the question was shown.
    overtaking = {m["content"].split()[-1] for m in messages if "answer" in m}
    in_line = {thread: [name for name in names if name not in overtaking] for thread, names in posted.items()}
    effects = (folder / "effects").read_text()
    began, ended = Counter(re.findall(r"began (\S+)", effects)), set(re.findall(r"ended (\S+)", effects))
    said = Counter(m["content"].split()[1] for m in messages if re.match(r"(Job|Reply|Event) t", m["content"]))
    answers = {message["content"] for message in messages if message["role"] == "assistant"}
    printed = "".join(thread.printed(suffix) for thread in threads for suffix in ("out", "err"))
    shown = "\n".join([printed, *(seen.text for seen in provider.requests)])
    replies = re.findall(
        r"(?:front|left|right|all) is through with \S+ now\.", "".join(thread.printed("out") for thread in threads)
    )
    given = Counter(message["tool_call_id"] for message in results)
    with closing(sqlite3.connect(folder / "threads.db")) as database:
        damage = [text for (text,) in database.execute("PRAGMA integrity_check") if text != "ok"]
    unknown = {key for key, outcome in outcomes.items() if outcome == "unknown"}
    counts = {
        "messages saved": sum(message["content"].startswith("Job") for message in messages),
        "questions answered": sum("answer" in message for message in messages),
        "replies by a person": sum("human" in message for message in messages),
        "texts blocked": sum("blocked" in message for message in messages),
        "messages posted in bursts": sum(text.startswith("Job") for thread in threads for text in thread.posted),
        "events served": sum(event.text.startswith("Event") for event in events),
        "timers fired": len(fired),
        "background calls": len(started),
        "of those, reported as unknown": len(started & unknown),
        "facts kept": len(facts),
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
        "messages lost or doubled": [
            name for name in set(re.findall(r"(?:Job|Reply|Event) (t\d+\.\d+)", shown)) if said[name] != 1
        ],
        "mail lost or doubled": [name for names in posted.values() for name in names if said[name] != 1],
        "threads with mail out of order": [
            thread for thread, names in in_line.items() if [name for name in said if name in names] != names
        ],
        "timers lost, doubled or without a call": [key for key in timers | {*fired} if fired[key] != (key in timers)],
        "background calls without exactly one report": [key for key in started | {*reported} if reported[key] != 1],
        "facts lost, doubled or without a call": [
            *(fact for fact, outcome in kept.items() if outcome == "ok" and fact not in facts),
            *(fact for fact, times in facts.items() if times > 1 or kept.get(fact) not in ("ok", "unknown")),
        ],
        "blocked texts shown": re.findall(r".{,40}secret\b", shown),
        "answers shown and lost": [text for text in replies if text not in answers],
        "calls without exactly one result": [name for name in calls if given[name] != 1],
        "invalid requests": provider.complaints,
        "tracebacks": re.findall(r"Traceback.*(?:\n .*)*\n.*", printed),
        "damage to the database": damage,
    }
    return counts, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    slow = ("runtime.runtime", "graph.build", "models.openai.endpoint", "terminal.session", "terminal.staff.session")
    FORKS.set_forkserver_preload([*(f"swarm.{name}" for name in ("cli", *slow)), "langgraph.checkpoint.sqlite"])
    with tempfile.TemporaryDirectory() as name, Provider() as provider, ExitStack() as stack:
        folder, provider.rule = Path(name), reply
        (folder / "team.toml").write_text(TEAM)
        (folder / "tools.py").write_text(TOOLS)
        ours = ("SWARM_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")
        environment = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
        environment |= {"OPENAI_BASE_URL": provider.url, "SWARM_MODEL": "m", "SWARM_TEAM": "team.toml"}
        environment |= {"SWARM_DB": "threads.db", "PYTHONUTF8": "1"}
        with Store(folder / "threads.db") as store, store.database.transaction(write=True):
            pass  # The database now exists, for the threads to watch.
        count = -(-options.kills // (KILLS_PER_THREAD * len(ROUTINGS))) * len(ROUTINGS)
        common = {"db": folder / "threads.db", "model": {"name": "m", "base_url": provider.url}}
        runtimes = {way: stack.enter_context(Runtime(folder / "team.toml", routing=way, **common)) for way in ROUTINGS}
        threads, seconds = [], {way: {} for way in ROUTINGS}
        for n in range(count):
            name, routing, dice = f"t{n}", ROUTINGS[n % 3], random.Random(f"{options.seed} {n}")
            chat = runtimes[routing].chat(name, user=name)
            threads.append(Thread(name, routing, folder, environment, dice, chat, seconds[routing]))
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
