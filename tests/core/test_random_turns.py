"""Random teams, replies, failures, decisions, people, cancellations, undos and forks never break a promise.

RANDOM_TURNS sets the number of examples for each routing.
"""

import asyncio
import os
import random
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count

import pytest
from hypothesis import HealthCheck, assume, event, given, settings
from hypothesis import strategies as st
from langgraph.types import Command, interrupt
from provider import Answer, hand, refuse, tool

from core.rig import ROUTINGS, agent, watch
from swarm import Agent, Runtime, Team, Thread, events
from swarm.errors import UsageError
from swarm.graph.people import ways_on
from swarm.log.state import ThreadState
from swarm.stored_journal import StoredJournal

FAULTS = [
    *(refuse(500, "Busy"), refuse(400, "No"), refuse(400, "Too much", "context_length_exceeded")),
    *(Answer(""), Answer("Hal", finish=None), Answer("Lon", finish="length"), Answer("<tool_call>")),
]


@dataclass
class World:
    """What really ran, as told by the tools, and what the team's guards ask for."""

    ran: list = field(default_factory=list)
    gated: set = field(default_factory=set)
    edges: set = field(default_factory=set)
    closed: set = field(default_factory=set)
    asked: set = field(default_factory=set)
    people: set = field(default_factory=set)
    checked: bool = False

    def tool(self, name):
        async def work(n: int, thread: Thread):
            if n % 11 == 0:
                interrupt(f"Is {n} right?")
            self.ran.append((name, n))
            trail = thread.values.get("trail", [])
            await asyncio.sleep(0.002 * (n % 3))
            if n % 7 == 0:
                raise RuntimeError("It broke.")
            if n % 13 == 0:
                return Command(goto=f"a{n % 4}", update={"jumped": n})
            thread.values |= {"last": n, "trail": [*trail, n]}
            return f"did {n}: " + "result " * (400 if n % 5 == 0 else 1)

        work.__name__ = name
        return work


def never(thread):
    return "Closed."


def sometimes(thread):
    return thread.values.get("last", 0) % 2 == 1


def no_secrets(text, thread):
    return "secret" not in text or "Blocked."


def count_visit(thread):
    thread.values["visits"] = thread.values.get("visits", 0) + 1


async def pass_on(given, thread, proceed):
    return await proceed(given)


def random_team(dice, world, routing, prefix="", letter="a"):
    names = [f"{letter}{n}" for n in range(dice.randint(1, 4))]
    ring = dice.sample(names, dice.randint(0, len(names)))
    nested = names[-1] if len(names) > 1 and letter < "c" and dice.random() < 0.4 else None
    person = names[-1] if len(names) > 1 and not nested and not prefix and dice.random() < 0.5 else None
    world.checked |= (checked := not prefix and dice.random() < 0.5)
    condition, agents = dice.choice([never, sometimes]), []
    for name in names:
        others = [other for other in names if other != name]
        if name == nested:
            inner = random_team(dice, world, dice.choice(ROUTINGS), f"{prefix}{name}/", chr(ord(letter) + 1))
            agents.append(Agent(name, team=inner))
            continue
        handoffs = [other for other in others if dice.random() < (0.9 if name == names[0] else 0.3)]
        beside = [ring[(ring.index(name) + step) % len(ring)] for step in (-1, 1)] if name in ring else []
        if name == person:
            world.people.add(name)
            agents.append(Agent(name, description="A person.", human=True, handoffs=handoffs))
            continue
        asked, closed = ([other for other in handoffs if dice.random() < 0.15] for _ in range(2))
        world.gated.add(f"gated_{name}")
        if routing == "swarm":
            world.edges |= {(prefix + name, prefix + other) for other in (*handoffs, *beside) if other != name}
        elif routing == "supervisor" and name == names[0]:
            world.edges |= {(prefix + name, prefix + other) for other in others}
        if routing == "single" and person:
            world.edges.add((names[0], person))
        world.asked |= {(prefix + name, prefix + other) for other in asked}
        world.closed |= {(prefix + name, prefix + other) for other in closed if condition is never}
        keys = {
            "tools": [world.tool(f"free_{name}"), world.tool(f"gated_{name}")],
            "approve": [f"gated_{name}", *(f"transfer_to_{other}" for other in asked)],
            "conditions": dict.fromkeys(closed, condition),
            "context": dice.choice(["all", "all", "messages", "task"]),
            "fallback": dice.choice(others) if others and dice.random() < 0.2 else None,
            "route_only": bool(handoffs) and dice.random() < 0.15,
            "hand_back": dice.choice([False, False, False, False, True, "sender"]),
            "approver": dice.choice(["user", "user", "operator"]),
            "approve_if": {f"free_{name}": lambda arguments, thread: arguments["n"] % 9 == 0 and "A ninth."},
            "on_enter": count_visit if dice.random() < 0.2 else None,
        }
        agents.append(agent(name, handoffs=handoffs, **keys, **dict.fromkeys(("writes", "sends"), ("memo",))))
    choices = {"model_calls": (2, 5, 25), "handoffs": (0, 2, 8), "context_tokens": (1200, 24000), "concurrency": (1, 8)}
    limits = {key: dice.choice(values) for key, values in (choices | {"tokens": (400, 10**6)}).items()}
    return Team(
        agents,
        ring=ring,
        routing=routing,
        guardrails=dict.fromkeys(("input", "output") if checked else (), (no_secrets,)),
        **dict.fromkeys(("around_model", "around_tool") if dice.random() < 0.3 else (), (pass_on,)),
        limits={key: value for key, value in limits.items() if dice.random() < 0.6},
        supervisor={"decide": dice.choice(["tools", "structured"]), "report": dice.choice(["last", "history"])},
    )


class Chaos:
    """A model that is right about half of the time. Its replies depend only on the seed, the agent and the count."""

    def __init__(self, seed):
        self.seed, self.counts, self.numbers, self.calm = seed, Counter(), count(1), False

    def __call__(self, seen):
        self.counts[seen.agent] += 1
        dice = random.Random(f"{self.seed} {seen.agent} {self.counts[seen.agent]}")
        transfers = sorted(name.removeprefix("transfer_to_") for name in seen.tools if name.startswith("transfer_to_"))
        schema = seen.body.get("response_format", {}).get("json_schema", {}).get("schema")
        roll = 1 if self.calm or self.counts.total() > 60 else dice.random()
        if roll < 0.15:
            return dice.choice(FAULTS)
        if schema and roll > 0.4:
            choices = schema["properties"]["next"]["enum"]
            return f'{{"next": "{choices[-1] if roll == 1 else dice.choice(choices)}", "message": "Words."}}'
        if roll < 0.75:
            calls = [self.call(dice, sorted(seen.tools), transfers) for _ in range(dice.choice([1, 1, 2, 4]))]
            return Answer(
                dice.choice(["", "", "", "Hm.", "Hm.", "A secret."]),
                calls,
                dice.choice([*["stop"] * 12, "length", None]),
            )
        return hand(transfers[0]) if "tool_choice" in seen.body else f"Answer {next(self.numbers)}."

    def call(self, dice, offered, transfers):
        someone = dice.choice("ab") + str(dice.randrange(4))
        strays = [f"transfer_to_{someone}", f"gated_{someone}", "no such.tool", "forward_message"]
        name = dice.choice(offered if offered and dice.random() < 0.85 else strays)
        if dice.random() < 0.07:
            return tool(name, '{"n": 0')
        if name.startswith("transfer_to_"):
            return tool(name, task=dice.choice(["", f"Task {next(self.numbers)}"]))
        fixed = {"write_note": {"name": "memo", "text": "A memo."}, "send_note": {"name": "memo"}}
        fixed["forward_message"] = {"agent": dice.choice(transfers or [someone])}
        return tool(name, **fixed.get(name, {"n": next(self.numbers)}))


@dataclass
class User:
    runtime: Runtime
    chat: object
    world: World
    chaos: Chaos
    dice: random.Random
    sent: list = field(default_factory=list)
    heard: list = field(default_factory=list)
    allowed: set = field(default_factory=set)
    unfinished: bool = False
    withdrawn: list = field(default_factory=list)

    def act(self, finish, patience):
        if finish and self.status == "needs_human":
            self.chat.note("A note.", operator="kim")
            task = self.dice.choice(["", "Go on."])
            stream = self.chat.stream_reply("A person here.", operator="kim", hand_to=self.way_on(), task=task)
        elif finish and self.unfinished:
            decisions = {call["id"]: self.decide(call) for call in self.chat.pending}
            stream = self.chat.stream_finish(decisions=decisions, operator="kim")
        else:
            text = f"Message {len(self.sent)} " + "word " * self.dice.choice([0, 0, 600])
            text += "secret" * (self.status != "needs_input" and not self.chaos.calm and self.dice.random() < 0.15)
            self.sent += [] if self.status == "needs_input" else [text]
            stream = self.chat.stream(text)
        # The first event may be a notice from before the message is saved.
        left = count(patience, -1)
        seen = watch(stream, lambda one: not isinstance(one, events.Notice) and not next(left) and self.chat.cancel())
        self.heard += seen
        turn = seen[-1]
        self.unfinished = self.status not in ("done", "limited", "blocked")
        assert {"failed": turn.error, "cancelled": True}.get(turn.status, turn.pending or turn.reply)
        saved = [one for one in seen[:-1] if not isinstance(one, events.Text | events.Retry)]
        positions = {one.seq for one in saved}
        assert saved == [one for one in self.chat.events(min(positions, default=1) - 1) if one.seq in positions]
        return turn

    def way_on(self):
        state = ThreadState.replay(row.stored for row in self.runtime.store.entries(self.chat.thread_id))
        ways = ways_on(self.runtime.compile().roster, state.turn.with_person)
        return self.dice.choice([name for name, (_, guard) in ways.items() if not guard.conditions])

    @property
    def status(self):
        row = self.runtime.store.get(self.chat.thread_id)
        return row and row.status

    def rearrange(self, how):
        """Undo, fork or switch. What an undo withdraws stays done in the world."""
        before = self.chat.history()
        if how == "fork" and self.sent:
            values, self.chat = self.chat.values, self.chat.fork()
            assert (self.chat.history(), self.chat.values) == (before, values)
        elif how == "undo" and self.sent:
            del self.sent[self.sent.index(self.chat.undo()) :]  # with any messages that were held in its turn
            self.withdrawn += before[len(self.chat.history()) :]
        elif how == "takeover" and self.sent:
            assert (self.chat.take_over(operator="kim"), len(self.runtime.inbox()) > 0) == (True, True)
        elif how == "switch":
            try:
                self.chat.switch(self.dice.choice(self.runtime.team.agents).name)
            except UsageError:  # a guard, a nested team, or a routing in which nobody else can hold the thread
                assert self.chat.history() == before
                return
        self.unfinished = self.status not in (None, "done", "limited", "blocked", "abandoned")

    def decide(self, call):
        if "question" in call:
            return "Yes."
        edited = {"n": next(self.chaos.numbers)} if "n" in call["arguments"] else {"task": "Edited"}
        verdict = self.dice.choice([True, True, False, "No.", edited])
        if verdict is True or verdict is edited:
            self.allowed.add((call["tool"], (call["arguments"] if verdict is True else edited).get("n")))
        return verdict


def check_transfers(world, user):
    for move in (one for one in user.heard if isinstance(one, events.Handoff)):
        if move.reason not in ("fallback", "hand_back", "takeover") and move.source not in (*world.people, "operator"):
            edge = (move.source, "/".join(move.target.split("/")[: move.source.count("/") + 1]))
            assert edge in world.edges - world.closed
            assert edge not in world.asked or (f"transfer_to_{edge[1].split('/')[-1]}", None) in user.allowed


def check_transcript(world, user):
    history = user.chat.history()
    assert [m["content"] for m in history if m["role"] == "user" and "answer" not in m] == user.sent
    trail = [
        int(m["content"].partition("did ")[2].partition(":")[0])
        for m in history
        if "did " in m["content"][:80] and m.get("outcome") == "ok"
    ]
    assert user.chat.values.get("trail", []) == trail
    shown = Counter(one.text for one in user.heard if isinstance(one, events.Message | events.ToolResult))
    assert shown <= Counter(message["content"] for message in (*history, *user.withdrawn))
    calls = {call["id"]: call for message in history for call in message.get("tool_calls", ())}
    answers = [message for message in history if message["role"] == "tool"]
    assert sorted(calls) == sorted(message["tool_call_id"] for message in answers)
    work = Counter(
        m["outcome"]
        for m in answers
        if m["tool"].startswith(("free_", "gated_")) and "its question" not in m["content"]
    )
    assert work["ok"] + work["error"] <= len(world.ran)
    assert user.withdrawn or len(world.ran) <= work["ok"] + work["error"] + work["unknown"]


@pytest.fixture(autouse=True)
def live_equals_replayed(monkeypatch):
    """Whenever entries have been saved, the state in memory is the one that the transcript gives."""
    save, differences = StoredJournal.save, []

    async def checked(journal, *arguments):
        live, upto = deepcopy(journal.state), journal.seq
        await save(journal, *arguments)
        rows = journal._writer.store.entries(journal.thread_id)
        for other in (
            ThreadState.replay(row.stored for row in rows if row.seq <= upto),
            ThreadState.restore(live.channels()),
        ):
            differences.extend([(live, other)] * (live != other or vars(live.turn) != vars(other.turn)))

    monkeypatch.setattr(StoredJournal, "save", checked)
    return differences


@settings(
    max_examples=int(os.environ.get("RANDOM_TURNS", 20)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    seed=st.integers(0, 2**32),
    acts=st.lists(
        st.tuples(
            st.integers(0, 3).map(bool),
            st.integers(-25, 15),
            st.sampled_from([None, None, "undo", "fork", "switch", "takeover"]),
        ),
        min_size=3,
        max_size=8,
    ),
)
def test_no_run_of_luck_breaks_a_promise(provider, routing, live_equals_replayed, seed, acts):
    dice, world = random.Random(seed), World()
    provider.rule = chaos = Chaos(seed)
    try:
        runtime = Runtime(random_team(dice, world, routing), db=":memory:")
        runtime.compile()
    except UsageError:  # a guard that has no clear meaning under this routing
        assume(False)
    with runtime:
        user = User(runtime, runtime.chat(), world, chaos, dice)
        for finish, patience, how in acts:
            user.act(finish, patience)
            user.rearrange(how)
        chaos.calm = True
        turn = user.act(finish=False, patience=-1)
        for _ in range(20):  # a route-only agent may have nothing but gated edges
            turn = user.act(finish=True, patience=-1) if user.unfinished else turn
        assert turn.status in ("done", "limited"), turn
        assert not provider.complaints
        assert not (world.checked and any("secret" in seen.text for seen in provider.requests))
        assert not (world.checked and "secret" in str([user.heard, user.chat.history(staff=False)]))
        assert user.chat.thread_id not in [row["thread_id"] for row in runtime.inbox()]
        assert not live_equals_replayed
        assert len(set(world.ran)) == len(world.ran)
        assert {run for run in world.ran if run[0] in world.gated} <= user.allowed
        check_transfers(world, user)
        check_transcript(world, user)
    for seen in user.heard:  # for --hypothesis-show-statistics
        event(getattr(seen, "status", None) or getattr(seen, "outcome", None) or type(seen).__name__)
    provider.requests.clear()
