"""A thread's events, and how much of them an end user may see."""

from dataclasses import replace

from swarm import events
from swarm.events import Event, Turn
from swarm.runtime import Runtime


def for_user(turn: Turn) -> Turn:
    """Of a call that an operator decides, an end user learns only that there is one."""
    pending = [
        {"id": call["id"], "approver": "operator"} if call.get("approver") == "operator" else call
        for call in turn.pending
    ]
    return replace(turn, pending=pending)


class Visibility:
    def __init__(self, runtime: Runtime, staff: bool) -> None:
        self.staff = staff
        self._approved_by_staff = {agent.name for agent in runtime.team.agents if agent.approver == "operator"}

    def of(self, event: Event) -> Event | None:
        """The event as this reader may see it, if at all."""
        if self.staff:
            return event
        match event:
            case Turn():
                return for_user(event)
            case events.Text() | events.Message() if event.branch:
                return None
            case events.ToolCall() | events.ToolResult() | events.Progress() if event.agent in self._approved_by_staff:
                return None
        return event
