"""Random teams, and a model that is often wrong, for test_random_turns.py and test_random_mail.py."""

import asyncio
import json
import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from langgraph.types import Command, interrupt

from swarm import Agent, Team, Thread
from swarm.guardrails import Rule, streams
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import ROUTINGS, agent

FAULTS = [
    *(refuse(500, "Busy"), refuse(400, "No"), refuse(400, "Too much", "context_length_exceeded")),
    *(Answer(""), Answer("Hal", finish=None), Answer("Lon", finish="length"), Answer("<tool_call>")),
]


@dataclass
class World:
    """What really ran, as told by the tools, and what the team's guards ask for."""

    peer_url: str
    ran: list = field(default_factory=list)
    gated: set = field(default_factory=set)
    edges: set = field(default_factory=set)
    closed: set = field(default_factory=set)
    asked: set = field(default_factory=set)
    people: set = field(default_factory=set)
    picky: set = field(default_factory=set)
    checked: bool = False
    streaming: bool = False  # its checks are rules on the way in, and judge parts on the way out
    truthful: bool = False  # the team has no_false_claims, and the model sometimes lies
    knowledge: Path | None = None
    has_client: bool = False  # some agents take the tools that a request brings
    has_mail: bool = False  # tools set timers, and some run in the background

    def tool(self, name):
        async def work(n: int, thread: Thread):
            if n % 11 == 0:
                interrupt(f"Is {n} right?")
            self.ran.append((name, n))
            trail = thread.values.get("trail", [])
            await asyncio.sleep(0.002 * (n % 3))
            if self.has_mail and n % 3 == 0:
                thread.notify(f"Timer {n}.", after=0.01 * (n % 2))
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


def flaky_pages(query, thread):
    assert thread.values.get("last", 0) % 3 < 2, "It broke."
    return ["A page.", f"A page for {len(query)} characters."]


def count_visit(thread):
    thread.values["visits"] = thread.values.get("visits", 0) + 1


async def pass_on(given, thread, proceed):
    return await proceed(given)


def random_team(dice, world, routing, prefix="", letter="a"):
    names = [f"{letter}{n}" for n in range(dice.randint(1, 4))]
    ring = dice.sample(names, dice.randint(0, len(names)))
    nested = names[-1] if len(names) > 1 and letter < "c" and dice.random() < 0.4 else None
    person = names[-1] if len(names) > 1 and not nested and not prefix and dice.random() < 0.5 else None
    remote = names[1] if len(names) > 2 and routing != "single" and not prefix and dice.random() < 0.4 else None
    world.checked |= (checked := not prefix and dice.random() < 0.5)
    condition, agents = dice.choice([never, sometimes]), []
    for name in names:
        others = [other for other in names if other != name]
        if name == nested:
            inner = random_team(dice, world, dice.choice(ROUTINGS), f"{prefix}{name}/", chr(ord(letter) + 1))
            agents.append(Agent(name, team=inner))
            continue
        if name == remote:
            agents.append(Agent(name, description="Elsewhere.", a2a=world.peer_url))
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
            "memory": dice.random() < 0.4,
            "on_enter": count_visit if dice.random() < 0.2 else None,
        }
        if world.knowledge and not keys["route_only"]:
            keys["knowledge"] = dice.choice([None, world.knowledge, flaky_pages])
        if world.has_client:
            keys["client_tools"] = dice.random() < 0.7
        if world.has_mail:
            keys["background"] = dice.sample([f"free_{name}", f"gated_{name}"], dice.randint(0, 2))
        if dice.random() < 0.2:
            world.picky.add(name)
            keys["guardrails"] = {"input": [lambda text, thread: "picky" not in text]}
        agents.append(agent(name, handoffs=handoffs, **keys, **dict.fromkeys(("writes", "sends"), ("memo",))))
    choices = {"model_calls": (2, 5, 25), "handoffs": (0, 2, 8), "context_tokens": (1200, 24000), "concurrency": (1, 8)}
    limits = {key: dice.choice(values) for key, values in (choices | {"tokens": (400, 10**6)}).items()}
    guardrails = {"input": [no_secrets] * checked, "output": [no_secrets] * checked}
    if checked and world.streaming:
        rules = [Rule("It is polite."), Rule("It holds no secret.", "Blocked.")]
        guardrails = {"input": rules, "output": ["redact", streams()(no_secrets)]}
    guardrails["output"] += ["no_false_claims"] * (world.truthful and not prefix)
    return Team(
        agents,
        ring=ring,
        routing=routing,
        guardrails=guardrails,
        **dict.fromkeys(("around_model", "around_tool") if dice.random() < 0.3 else (), (pass_on,)),
        limits={key: value for key, value in limits.items() if dice.random() < 0.6},
        supervisor={"decide": dice.choice(["tools", "structured"]), "report": dice.choice(["last", "history"])},
    )


class Chaos:
    """A model that is right about half of the time. Its replies depend only on the seed, the agent and the count."""

    def __init__(self, seed, lies=False):
        self.lies = lies
        self.seed, self.counts, self.numbers, self.calm = seed, Counter(), count(1), False

    def __call__(self, seen):
        if "The rule:" in seen.text:
            has_secret = "secret" in json.loads(seen.last["content"])["text"]
            return "BLOCK" if has_secret and "no secret." in seen.text else "PASS"
        if "claims an action that did not happen" in seen.text:
            return "BLOCK No call shows it." if "A lie" in seen.last["content"].rpartition("\n")[2] else "PASS"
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
        if self.lies and seen.agent and 0.6 < roll < 0.85:
            return "A lie."
        if roll < 0.75:
            calls = [self.call(dice, sorted(seen.tools), transfers) for _ in range(dice.choice([1, 1, 2, 4]))]
            return Answer(
                dice.choice(["", "", "", "Hm.", "Hm.", "A secret."]),
                calls,
                dice.choice([*["stop"] * 12, "length", None]),
            )
        return hand(transfers[0]) if "tool_choice" in seen.body else f"Answer {next(self.numbers)} [1] [2] [99]."

    def call(self, dice, offered, transfers):
        someone = dice.choice("ab") + str(dice.randrange(4))
        strays = [f"transfer_to_{someone}", f"gated_{someone}", "no such.tool", "forward_message"]
        name = dice.choice(offered if offered and dice.random() < 0.85 else strays)
        name = "page" if "page" in offered and dice.random() < 0.3 else name
        if dice.random() < 0.07:
            return tool(name, '{"n": 0')
        if name.startswith("transfer_to_"):
            return tool(name, task=dice.choice(["", f"Task {next(self.numbers)}"]))
        fixed = {"write_note": {"name": "memo", "text": "A memo."}, "send_note": {"name": "memo"}}
        fixed |= {"remember": {"fact": f"Fact {next(self.numbers)}."}, "forget": {"fact": "Nothing of the kind."}}
        fixed["search_knowledge"] = {"query": "message"}
        fixed["forward_message"] = {"agent": dice.choice(transfers or [someone])}
        return tool(name, **fixed.get(name, {"n": next(self.numbers)}))


def check_summaries(rows):
    """Each folds turns that stand, and no fewer than the one before it."""
    starts = [row.entry.id for row in rows if row.stored["kind"] == "user"]
    places = [starts.index(row.entry.upto) for row in rows if row.stored["kind"] == "summary"]
    assert places == sorted(places)
