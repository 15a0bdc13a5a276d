"""A turn's tool calls with what came of them, as guardrails and other code of the user's see them."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from swarm.log.entries import Answer, AssistantMessage, Entry, Task, ToolResult
from swarm.support.text import clip, to_json
from swarm.tools.tool import FORWARD


def calls_made(turn: Iterable[Entry], longest: int | None = None) -> dict[str, dict[str, Any]]:
    """By id, with workers' calls and without handoffs that were made. `longest` clips arguments and results."""
    made: dict[str, dict[str, Any]] = {}
    for entry in turn:
        match entry:
            case AssistantMessage():
                for call in (call for call in entry.calls if call.name != FORWARD):
                    made[call.id] = {"agent": entry.agent, "tool": call.name, "arguments": call.arguments}
                    made[call.id] |= {"outcome": "waiting", "result": ""}
            case Answer() if entry.call in made and entry.arguments is not None:
                made[entry.call]["arguments"] = entry.arguments
            case Task():
                made.pop(entry.branch, None)
            case ToolResult(outcome="handoff"):
                made.pop(entry.call, None)
            case ToolResult() if entry.call in made:
                result = clip(entry.text, longest) if longest else entry.text
                made[entry.call] |= {"outcome": "started" if entry.background else entry.outcome, "result": result}
    for one in made.values():
        too_long = longest and len(written := to_json(one["arguments"])) > longest
        one["arguments"] = clip(written, longest) if longest and too_long else deepcopy(one["arguments"])
    return made
