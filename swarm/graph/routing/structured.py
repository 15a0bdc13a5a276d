"""A supervisor that decides by structured output, not by tool calls."""

import json
import re
from dataclasses import dataclass
from typing import Any

from swarm.graph.calls.allowed import AllowedCalls
from swarm.graph.roster import Member
from swarm.log.entries import AssistantMessage
from swarm.log.turn_state import Branch
from swarm.models.base import ModelReply
from swarm.support.calls import Call
from swarm.tools.tool import FORWARD

FINISH = "FINISH"
_OPENING = re.compile(r'\s*(```(json)?\s*)?\{\s*"(next|message)"\s*:')


@dataclass
class Decision:
    member: Member
    branch: Branch
    allowed: AllowedCalls

    @property
    def choices(self) -> list[str]:
        workers = [edge.name for name, edge in self.member.edges.items() if name in self.allowed.tools]
        return workers if self.allowed.must_route else [*workers, FINISH]

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The supervisor's own tools, which it still calls as usual."""
        return [tool for name, tool in self.allowed.tools.items() if name not in self.member.edges and name != FORWARD]

    @property
    def response_format(self) -> dict[str, Any]:
        properties = {"next": {"type": "string", "enum": self.choices}, "message": {"type": "string"}}
        schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
        return {"type": "json_schema", "json_schema": {"name": "decision", "strict": True, "schema": schema}}

    def attempted(self, reply: ModelReply) -> bool:
        return bool(_OPENING.match(reply.text))

    def validate(self, reply: ModelReply) -> str | None:
        if reply.calls or self._read(reply):
            return None
        return f'it was not a decision. Give only the JSON object, with "next" one of: {", ".join(self.choices)}.'

    def apply(self, reply: ModelReply, entry: AssistantMessage) -> tuple[ModelReply, AssistantMessage]:
        """Turn the reply into the call or the answer that it stands for, and mark its entry."""
        if reply.calls or not (decision := self._read(reply)):
            return reply, entry
        choice, message = decision
        if choice != FINISH:
            reply.text, reply.calls, entry.structured = (
                "",
                [Call(self.member.handoff_tool(choice), {"task": message})],
                True,
            )
            return reply, entry
        reports = [] if message else [report for reports in self.branch.reports.values() for report in reports]
        reply.text = message or "\n\n".join(report.answer or report.text for report in reports)
        entry.cut = any(report.cut for report in reports)
        return reply, entry

    def _read(self, reply: ModelReply) -> tuple[str, str] | None:
        text = reply.text.strip().removeprefix("```json").strip("`")
        try:
            decision = json.loads(text)
            choice, message = decision["next"], (decision.get("message") or "").strip()
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            return None
        says_nothing = choice == FINISH and not message and not self.branch.reports
        # A worker that is no longer offered is refused as its tool would be, which ends a loop in the same way.
        known = choice in (*self.choices, *(edge.name for edge in self.member.edges.values()))
        return (choice, message) if known and not says_nothing else None
