"""Billed input at a desk of real size, from a stand-in that decides rightly and caches prompts by their prefix.

uv run --group peers benchmarks/real_bill.py [WORDS]

With WORDS, only the rows whose names hold them are measured.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import peers
from billing import CACHES, Bill, metered
from endpoint import call_delta
from real_desk import FACTS, FOLDER, POLICY, Turn, conversations
from real_desk.tools import TOOLS

from swarm import Team, load_team
from swarm.graph.context.knowledge import numbered
from swarm.knowledge.folder import folder_at
from swarm.learning.learn import learn

MEASURED, LEARNT_FROM = 24, 80
AS_AT_OPENAI = next(iter(CACHES))
_FILLERS = {"string": "as the customer said", "number": 10, "boolean": False}


@dataclass
class Model:
    team: Team
    bill: Bill = field(default_factory=Bill)
    on_handoffs: float = 0  # what was billed for the calls that only hand off
    turn: Turn = field(init=False)
    to_do: list[tuple[str, dict[str, str]]] = field(init=False)

    def begin(self, turn: Turn) -> None:
        self.turn, self.to_do = turn, [(name, turn.known) for name in turn.calls]
        self.to_do += [("search_help", {"query": turn.user})] * turn.needs_help
        self.to_do += [("remember", {"fact": turn.fact})] * bool(turn.fact)

    def deltas(self, body: dict[str, Any]) -> list[dict[str, Any]]:
        before = dict(self.bill.totals)
        self.bill.add(body)
        if not body.get("tools"):
            return [{"content": "PASS"}]
        asked = next(agent for agent in self.team.agents if agent.prompt in body["messages"][0]["content"])
        tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body["tools"]}
        if asked.name != self.turn.agent:
            self.on_handoffs += self.bill.totals[AS_AT_OPENAI] - before[AS_AT_OPENAI]
            way = f"transfer_to_{self.turn.agent}"
            return [call_delta(way, {"task": self.turn.user} if "task" in tools[way].get("properties", ()) else {})]
        while self.to_do:
            name, known = self.to_do.pop(0)
            if name in tools:
                wanted = tools[name]["properties"].items()
                return [call_delta(name, {key: known.get(key, _FILLERS[one["type"]]) for key, one in wanted})]
        return [{"content": self.turn.reply}]


def ours(team: Team, url: str, memory: bool = False, knowledge: bool = False, **keys: Any) -> Any:
    agents = [replace(one, prompt=f"{POLICY}\n{one.prompt}", tools=TOOLS[one.name]) for one in team.agents]
    agents = [replace(one, memory=memory, knowledge=FOLDER / "help" if knowledge else None) for one in agents]
    return peers.ringswarm(
        url, ":memory:", replace(team, agents=agents, **{"fast_routing": False} | keys), FACTS * memory
    )


def theirs(peer: Callable[..., Any], team: Team, url: str, memory: bool, knowledge: bool) -> Any:
    """Neither peer has these built in. They get the usual ones: a search tool, and facts at the end of the prompt."""

    def search_help(query: str) -> str:
        """Search the company's documents."""
        found = numbered(folder_at(FOLDER / "help", team.embedding_model).search(query, []), {})
        return "\n".join(f"[{one['number']}] {one['title']}\n{one['passage']}" for one in found)

    def remember(fact: str) -> str:
        """Remember a lasting fact about the user for later conversations, such as a preference or a need."""
        return "That is remembered."

    def forget(fact: str) -> str:
        """Forget a remembered fact about the user, when they ask you to or it no longer holds."""
        return "Forgotten."

    def for_customer(thread: str) -> Any:
        facts = "\n\nFacts about the user:\n" + "\n".join(peers.facts_of(thread, FACTS)) if memory else ""
        more = [search_help] * knowledge + [remember, forget] * memory
        members = tuple(
            peers.Member(
                one.name, one.description, list(one.handoffs), f"{POLICY}\n{one.prompt}{facts}", TOOLS[one.name] + more
            )
            for one in team.agents
        )
        return peer(url, ":memory:", members)

    build = cache(for_customer)
    return lambda text, thread: build(thread if memory else "")(text, thread)


def measure(folder: Path, only: str = "") -> dict[str, dict[str, float]]:
    team = load_team(shutil.copy(FOLDER / "team.toml", folder))
    cases = [{"turns": [{"user": t.user, "agent": t.agent} for t in one]} for one in conversations(LEARNT_FROM, True)]
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)), "utf-8")
    learn(team, [], None, 0.01)
    contenders: dict[str, Callable[..., Any]] = {}
    for desk, on in (("plain", (False, False)), ("memory", (True, False)), ("both", (True, True))):
        features = dict(zip(("memory", "knowledge"), on, strict=True))
        contenders[f"{desk}: create_swarm"] = partial(theirs, peers.create_swarm, **features)
        contenders[f"{desk}: agents_sdk"] = partial(theirs, peers.agents_sdk, **features)
        contenders[f"{desk}: ringswarm"] = partial(ours, **features)
        contenders[f"{desk}: ringswarm, learnt router"] = partial(ours, **features, fast_routing=True)
    contenders["plain: ringswarm, no_false_claims"] = partial(ours, guardrails={"output": ["no_false_claims"]})
    totals = {}
    for name in (name for name in contenders if only in name):
        model = Model(team)
        with metered(model.deltas) as url:
            send = contenders[name](team, url)
            for number, conversation in enumerate(conversations(MEASURED)):
                for turn in conversation:
                    model.begin(turn)
                    assert send(turn.user, f"t{number}") == turn.reply
        totals[name] = model.bill.totals | {"of the first, for handoffs": model.on_handoffs}
        print(f"{name:36}", *(f"{key}: {value:,.0f}; " for key, value in totals[name].items()), flush=True)
    return totals


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), *sys.argv[1:])
