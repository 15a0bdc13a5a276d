"""Model calls on recorded dialogues, for a model that always decides rightly.

    uv run benchmarks/routing.py DIALOGUES.jsonl

Each turn of a dialogue has `user`, `agent` (of the travel team), `used_tool` and `recorded_reply`.
"""

import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from swarm import Runtime, Team, load_team
from swarm.log.views.trace import traces_in
from swarm.team.edges import paths_from
from swarm.testing import Request, ScriptedModel, call, transfer

VARIANTS = {"swarm with fast routing": ("swarm", True), "swarm": ("swarm", False), "supervisor": ("supervisor", False)}


def service() -> str:
    """Stands for whichever service the recording called."""
    return "Done."


@dataclass
class Oracle:
    team: Team
    routing: str
    turn: dict[str, Any] = field(default_factory=dict)
    called: bool = False
    answered: bool = False

    def reply(self, request: Request) -> Any:
        wanted = self.turn["agent"]
        if request.agent == wanted:
            if self.turn["used_tool"] and not self.called:
                self.called = True
                return call("service")
            self.answered = True
            return self.turn["recorded_reply"]
        if self.routing == "supervisor":
            return call("forward_message", agent=wanted) if self.answered else transfer(wanted)
        return transfer(paths_from(self.team, str(request.agent))[wanted][0])


def measure(path: Path, source: Path | str = "travel", variants: Iterable[str] = VARIANTS) -> dict[str, int]:
    dialogues = [json.loads(line)["turns"] for line in path.read_text("utf-8").splitlines()]
    travel = load_team(source)
    agents = [
        replace(
            agent,
            tools=[service],
            approve=(),
            examples=[e if isinstance(e, str) else e["user"] for e in agent.examples],
        )
        for agent in travel.agents
    ]
    team = replace(travel, agents=agents)
    turns = [turn for dialogue in dialogues for turn in dialogue]
    counts = {"turns": len(turns), "floor": sum(1 + turn["used_tool"] for turn in turns), "fast": 0, "wrong": 0}
    for name in variants:
        routing, fast = VARIANTS[name]
        oracle = Oracle(team, routing)
        model = ScriptedModel({agent.name: oracle.reply for agent in agents})
        for dialogue in dialogues:
            with Runtime(team, model=model, db=":memory:", routing=routing, fast_routing=fast) as runtime:
                chat = runtime.chat()
                for turn in dialogue:
                    oracle.turn, oracle.called, oracle.answered = turn, False, False
                    assert chat.send(turn["user"]).reply == turn["recorded_reply"]
                traces = traces_in(chat.thread_id, runtime.store.entries(chat.thread_id))
            for turn, trace in zip(dialogue, traces, strict=True):
                if moves := [step["to"] for step in trace["steps"] if step.get("reason") == "fast"]:
                    counts["fast"] += 1
                    counts["wrong"] += moves[-1] != turn["agent"]
        counts[name] = len(model.requests)
    return counts


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1])), indent=2))
