"""Asking the functions that guard an edge or a tool: conditions and `approve_if`."""

from copy import deepcopy
from typing import Any

from swarm.graph.journal import Journal
from swarm.graph.roster import Member, Roster
from swarm.graph.user_code.hooks import HookFailed, call_hook, consult, tell_if_written
from swarm.support.calls import Call
from swarm.team.edges import Guard, guards_into
from swarm.tools.tool import Thread


async def why_closed(guard: Guard, member: Member, thread: Thread, journal: Journal | None = None) -> str | None:
    """Why a guard's conditions refuse, or None. A condition that raises or times out refuses too."""
    for condition in guard.conditions:
        name, before = getattr(condition, "__name__", "of this edge"), (deepcopy(thread.values), dict(thread.notes))
        try:
            verdict = await call_hook(condition, [thread], member.limits["tool_seconds"])
        except HookFailed as error:
            return f"The condition {error}"
        if journal:
            tell_if_written(journal, thread, before, condition)
        if isinstance(verdict, str) or not verdict:
            return verdict or f"The condition {name} is not met."
    return None


async def why_switch_closed(roster: Roster, name: str, thread: Thread) -> str | None:
    """Switching agents by hand counts as an approval, but the conditions on the way in must still hold."""
    if name not in roster.members or not roster.members[name].holds:
        return None
    return await why_closed(guards_into(roster.team, name), roster.members[name], thread)


async def approval_needed(member: Member, call: Call, journal: Journal) -> str | None:
    """None if a call needs no approval, and otherwise its description. If `approve_if` fails, it needs one."""
    guard = member.guard(call)
    needed, descriptions = guard.approve, []
    for gate in guard.approve_if:
        try:
            verdict = await consult(journal, gate, member.limits["tool_seconds"], _with_defaults(member, call))
        except HookFailed as error:
            verdict = f"It could not be judged, since {error}."
        needed |= verdict is not False
        descriptions += [verdict] if isinstance(verdict, str) else []
    return " ".join(descriptions) if needed else None


def _with_defaults(member: Member, call: Call) -> dict[str, Any]:
    tool = member.tools[call.name]
    properties = tool.parameters.get("properties", {}).items()
    defaults = {name: one["default"] for name, one in properties if isinstance(one, dict) and "default" in one}
    return deepcopy(defaults | tool.mended(call.arguments))
