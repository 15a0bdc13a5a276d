"""Tools that a client brings, and runs itself. A call of one pauses the turn until its result comes."""

from collections.abc import Mapping, Sequence
from typing import Any

from swarm.graph.calls.callers import RETURN
from swarm.graph.roster import Member, Roster
from swarm.log.entries import Pause
from swarm.log.turn_state import Branch
from swarm.support.calls import Call
from swarm.support.errors import UsageError
from swarm.team.names import transfer_name
from swarm.team.spec import members
from swarm.tools.tool import PROTOCOL_TOOLS, TOOL_NAME, schema

MOST_TOOLS = 128


def require_usable(roster: Roster, tools: Sequence[Mapping[str, Any]]) -> None:
    """No agent's name is free for a handoff, so that a change of routing does not change what may be brought."""
    if len(tools) > MOST_TOOLS:
        raise UsageError(f"A request may bring {MOST_TOOLS} tools at most, and this one has {len(tools):,}.")
    names = [tool["name"] for tool in tools]
    reserved = {RETURN, *PROTOCOL_TOOLS, *map(transfer_name, members(roster.team))}
    for name in names:
        if not TOOL_NAME.fullmatch(name):
            raise UsageError(f'The tool "{name:.80}" needs a name of 1 to 64 letters, digits, _ and -.')
        if names.count(name) > 1:
            raise UsageError(f'The request brings two tools called "{name}".')
        if name in reserved or any(member.has(name) for member in roster.members.values()):
            raise UsageError(f'The team itself uses the name "{name}". Give your tool another.')


def client_tools_of(member: Member, branch: Branch) -> dict[str, dict[str, Any]]:
    """The member's own tools come first, since the team may have changed while the turn was paused."""
    brought = branch.client_tools.items() if member.client_guard is not None else ()
    return {name: schema(**tool) for name, tool in brought if not member.has(name)}


def pause_for_client(member: Member, branch: Branch, call: Call) -> Pause:
    about: dict[str, Any] = {"agent": member.name, "branch": branch.id, "call": call.id, "tool": call.name}
    return Pause(arguments=call.arguments, needs="result", on_message="give_up", **about)
