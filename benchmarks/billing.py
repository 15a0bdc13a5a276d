"""Billed input on recorded dialogues, from a stand-in that decides rightly and caches prompts by their prefix.

    uv run --group peers benchmarks/billing.py DIALOGUES.jsonl [TRAIN.jsonl]

The dialogues are as in routing.py. With TRAIN, ringswarm is also measured with a router learnt from it.
Rows marked "messages" give every agent `context = "messages"`.
"""

import hashlib
import json
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import peers
from endpoint import Handler, Server, call_delta
from langchain_core.tools import StructuredTool

from swarm import Team, load_team
from swarm.learning.learn import learn
from swarm.team.edges import paths_from
from swarm.team.spec import members

CACHED_PRICE = 0.1
# The shortest prefix that is cached, and the size of a block, in tokens of four characters.
CACHES = {"from 1,024 tokens": (1024, 128), "from 64 tokens": (64, 64)}
RESULT = "\n".join(f"{n}. Option {n}: 14 March, 09:{n}5 to 12:{n}0, {n}40 USD, refundable" for n in range(1, 4))


@dataclass
class Bill:
    """One contender's. Its cache lasts over all the dialogues, as it would at a busy desk."""

    seen: set[bytes] = field(default_factory=set)
    totals: dict[str, float] = field(default_factory=lambda: dict.fromkeys(("calls", "sent", *CACHES), 0))

    def add(self, body: dict[str, Any]) -> None:
        """A provider reads the tools and then the messages. It is not billed for ids, or for JSON's punctuation."""
        parts = [json.dumps(tool["function"], separators=(",", ":")) for tool in body.get("tools") or ()]
        for message in body["messages"]:
            calls = [call["function"] for call in message.get("tool_calls") or ()]
            content = message.get("content") or ""
            text = content if isinstance(content, str) else "".join(part["text"] for part in content)
            parts.append(f"<|{message['role']}|>{message.get('name', '')}{text}")
            parts += [f"<|call|>{call['name']}{call['arguments']}" for call in calls]
        prompt, digest, cached = "".join(parts).encode(), hashlib.sha256(), 0
        for end in range(256, len(prompt) + 1, 256):
            digest.update(prompt[end - 256 : end])
            cached = end // 4 if digest.digest() in self.seen else cached
            self.seen.add(digest.digest())
        self.totals["calls"] += 1
        self.totals["sent"] += len(prompt) / 4
        for name, (shortest, block) in CACHES.items():
            counted = cached // block * block if cached >= shortest else 0
            self.totals[name] += len(prompt) / 4 - counted * (1 - CACHED_PRICE)


@contextmanager
def metered(deltas: Callable[[dict[str, Any]], list[dict[str, Any]]]) -> Iterator[str]:
    with Server(("127.0.0.1", 0), type("Metered", (Handler,), {"deltas": staticmethod(deltas)})) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@dataclass
class Meter:
    """One contender's provider."""

    team: Team
    turn: dict[str, Any] = field(default_factory=dict)
    called: bool = False
    bill: Bill = field(default_factory=Bill)

    def deltas(self, body: dict[str, Any]) -> list[dict[str, Any]]:
        self.bill.add(body)
        asked = next(agent for agent in self.team.agents if agent.prompt.strip() in body["messages"][0]["content"])
        tools = {tool["function"]["name"]: tool["function"] for tool in body["tools"]}
        if asked.name != self.turn["agent"]:
            way = tools[f"transfer_to_{paths_from(self.team, asked.name)[self.turn['agent']][0]}"]
            # Where a handoff takes a task, the stand-in gives one, as models do.
            takes_task = "task" in way["parameters"].get("properties", ())
            return [call_delta(way["name"], {"task": self.turn["user"]} if takes_task else {})]
        if self.turn["used_tool"] and not self.called:
            self.called, schema = True, asked.tools[0].args_schema
            fillers = {"string": "Lisbon", "integer": 1, "number": 1}
            given = {name: fillers[schema["properties"][name]["type"]] for name in schema.get("required", ())}
            return [call_delta(asked.tools[0].name, given)]
        return [{"content": self.turn["recorded_reply"]}]


def measure(path: Path, learn_from: Path | None, folder: Path) -> dict[str, dict[str, float]]:
    dialogues = [json.loads(line)["turns"] for line in path.read_text("utf-8").splitlines()]
    shutil.copytree(load_team("travel").source.parent, folder / "travel")
    team = _with_stand_in_tools(load_team(folder / "travel"))
    theirs = tuple(
        peers.Member(name, one.agent.description, list(one.edges), one.agent.prompt, list(one.agent.tools))
        for name, one in members(team).items()
    )
    contenders = {
        "ringswarm": (peers.ringswarm, replace(team, fast_routing=False)),
        "create_swarm": (peers.create_swarm, theirs),
        "agents_sdk": (peers.agents_sdk, theirs),
    }
    if learn_from:
        learn(load_team(folder / "travel"), [learn_from], None, 0.01)
        contenders["ringswarm, learnt router"] = peers.ringswarm, replace(team, fast_routing=True)
    for name in [name for name in contenders if name.startswith("ringswarm")]:
        agents = [replace(agent, context="messages") for agent in team.agents]
        contenders[f"{name}, messages"] = peers.ringswarm, replace(contenders[name][1], agents=agents)
    totals = {}
    for name, (contender, given) in contenders.items():
        meter = Meter(team)
        with metered(meter.deltas) as url:
            send = contender(url, ":memory:", given)
            for number, dialogue in enumerate(dialogues):
                for turn in dialogue:
                    meter.turn, meter.called = turn, False
                    assert send(turn["user"], f"t{number}") == turn["recorded_reply"]
        totals[name] = meter.bill.totals
    return totals


def _with_stand_in_tools(team: Team) -> Team:
    """The tools keep their names, descriptions and schemas."""
    agents = []
    for one in members(team).values():
        tools = [
            StructuredTool(
                name=name, description=tool.description, args_schema=tool.parameters, func=lambda **_: RESULT
            )
            for name, tool in one.tools.items()
        ]
        agents.append(replace(one.agent, tools=tools, approve=()))
    return replace(team, agents=agents)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = measure(Path(sys.argv[1]), next(map(Path, sys.argv[2:]), None), Path(scratch))
    for label, figures in found.items():
        print(f"{label:36}", *(f"{key}: {value:,.0f}; " for key, value in figures.items()))
