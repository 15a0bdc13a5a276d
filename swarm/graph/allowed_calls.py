"""What an agent may do next: the calls that it is offered, the guards on them, and its budgets."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from swarm.graph.callers import RETURN, offers_to, return_tool
from swarm.graph.hooks import HookFailed, call_hook, consult, tell_if_written
from swarm.graph.journal import Journal
from swarm.graph.seats import Roster, Seat
from swarm.log.entries import Stop, ToolResult
from swarm.log.turn_state import REPEATS, Branch
from swarm.support.calls import Call, Usage
from swarm.support.errors import ToolError
from swarm.support.text import clip
from swarm.team.edges import Guard, guards_into
from swarm.tools.tool import FORWARD, SEND_NOTE, TRANSFER, Thread, schema


@dataclass
class AllowedCalls:
    """`withdrawn` is why there are no tools, if they were taken away. `must_route` forbids an answer."""

    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    withdrawn: str | None = None
    must_route: bool = False


def allowed_calls(seat: Seat, branch: Branch, asking_model: bool = True) -> AllowedCalls:
    if branch.looping:
        return AllowedCalls(withdrawn=f"the same call gave the same result {REPEATS} times")
    if asking_model and branch.replies >= seat.limits["model_calls"] - 1:
        return AllowedCalls(withdrawn=f"the limit of {seat.limits['model_calls']} model calls was reached")
    if branch.over_handoff_limit:
        return AllowedCalls(withdrawn=f"the limit of {seat.limits['handoffs']} handoffs was reached")
    tools = {name: schema(name, tool.description, tool.parameters) for name, tool in seat.tools.items()}
    edges = {
        name: schema(name, edge.tool.description, edge.tool.parameters)
        for name, edge in seat.edges.items()
        if branch.handoffs < seat.limits["handoffs"]
        and (seat.name, edge.target) not in branch.taken
        and (edge.offered or not asking_model)
    }
    if seat.supervision and seat.edges and not seat.output:
        description = "End the turn with a worker's latest report as the answer, word for word. Prefer it to repeating."
        tools[FORWARD] = schema(FORWARD, description, _one_of("agent", [edge.name for edge in seat.edges.values()]))
    if seat.agent.sends:
        description = "End the turn with a note as the answer, word for word."
        tools[SEND_NOTE] = schema(SEND_NOTE, description, _one_of("name", list(seat.agent.sends)))
    if offers := offers_to(seat, branch):
        tools[RETURN] = return_tool(offers)
    # Once a guard has refused, or a worker has been heard, there is something that only this agent can say.
    heard = seat.supervision and any(isinstance(entry, ToolResult) and entry.worker for entry in branch.entries)
    must_route = seat.agent.route_only and bool(edges) and not branch.guard_refused and not heard
    return AllowedCalls(edges | tools, must_route=must_route)


def refusals(seat: Seat, branch: Branch, allowed: AllowedCalls, calls: list[Call]) -> list[ToolResult]:
    """A result for each of a new reply's calls that must not run."""
    found = []
    problem: str | None
    for place, call in enumerate(calls):
        spent = call.name in seat.edges and branch.handoffs >= seat.limits["handoffs"]
        if call.name not in allowed.tools:
            problem = _not_offered(seat, call, allowed, spent)
        elif place >= seat.limits["fan_out"]:
            problem = f"One reply may make {seat.limits['fan_out']} calls at most."
        elif call.name == RETURN and (offers := offers_to(seat, branch)):
            known = call.arguments.get("agent") in list(offers)
            problem = None if known else f"Bad arguments. agent: Choose from: {', '.join(offers)}."
        else:
            problem = fault_in(seat, call)
        if problem:
            found.append(branch.result(call, "refused", f"Not run. {problem}", overdrawn=spent))
    return found


def fault_in(seat: Seat, call: Call) -> str | None:
    """What is wrong with a call's arguments."""
    if call.raw is not None:
        return f"The arguments are not a JSON object: {clip(call.raw, 300)}"
    if call.name in seat.edges and not isinstance(call.arguments.get("task") or "", str):
        return "Bad arguments. task: Input should be a string"
    try:
        if call.name in seat.tools:
            seat.tools[call.name].check(call.arguments)
    except Exception as error:  # a tool's own validator may raise anything
        return f"Bad arguments. {error if isinstance(error, ToolError) else repr(error)}"
    return None


async def why_closed(guard: Guard, seat: Seat, thread: Thread, journal: Journal | None = None) -> str | None:
    """The reason that one of a guard's conditions gives. One that raises or times out closes the way too."""
    for condition in guard.conditions:
        name, before = getattr(condition, "__name__", "of this edge"), (deepcopy(thread.values), dict(thread.notes))
        try:
            verdict = await call_hook(condition, [thread], seat.limits["tool_seconds"])
        except HookFailed as error:
            return f"The condition {error}"
        if journal:
            tell_if_written(journal, thread, before, condition)
        if isinstance(verdict, str) or not verdict:
            return verdict or f"The condition {name} is not met."
    return None


async def why_switch_closed(roster: Roster, name: str, thread: Thread) -> str | None:
    """A switch by hand is the user's own yes, but it meets no condition."""
    if name not in roster.seats or not roster.seats[name].holds:
        return None
    return await why_closed(guards_into(roster.team, name), roster.seats[name], thread)


async def approval_needed(seat: Seat, call: Call, journal: Journal) -> str | None:
    """None if a call needs no yes, and otherwise its description, which may be empty. A gate that fails asks."""
    guard = seat.guard(call)
    needed, descriptions = guard.approve, []
    for gate in guard.approve_if:
        try:
            verdict = await consult(journal, gate, seat.limits["tool_seconds"], _with_defaults(seat, call))
        except HookFailed as error:
            verdict = f"It could not be judged, since {error}."
        needed |= verdict is not False
        descriptions += [verdict] if isinstance(verdict, str) else []
    return " ".join(descriptions) if needed else None


def _with_defaults(seat: Seat, call: Call) -> dict[str, Any]:
    tool = seat.tools[call.name]
    properties = tool.parameters.get("properties", {}).items()
    defaults = {name: one["default"] for name, one in properties if isinstance(one, dict) and "default" in one}
    return deepcopy(defaults | tool.mended(call.arguments))


def spent_budget(seat: Seat, branch: Branch, usage: Usage) -> str | None:
    """Why no model may be called any more, when the turn has used this much."""
    for limits in seat.budgets:
        if "tokens" in limits and usage.counted >= limits["tokens"]:
            return f"the limit of {limits['tokens']:,} tokens was reached"
        if "cost" in limits and usage.counted_cost >= limits["cost"]:
            return f"the cost limit of {limits['cost']:g} was reached"
    if branch.replies >= seat.limits["model_calls"]:
        return f"the limit of {seat.limits['model_calls']} model calls was reached"
    return None


def stop(seat: Seat, branch: Branch, notes: dict[str, str], reason: str) -> Stop:
    """The end of a branch that a limit has cut short, with whatever there is to show."""
    reports = [report.text for reports in branch.reports.values() for report in reports]
    sendable = (name for name in seat.agent.sends if name in notes and (SEND_NOTE, name) not in seat.note_guards)
    text = "\n\n".join(
        [f"{seat.name} stopped before finishing: {reason}.", *(reports or map(notes.__getitem__, sendable))]
    )
    return Stop(text=text, agent=branch.holder, branch=branch.id)


def _not_offered(seat: Seat, call: Call, allowed: AllowedCalls, spent: bool) -> str:
    if allowed.withdrawn:
        return f"No tool may be called, because {allowed.withdrawn}."
    name = call.name.removeprefix(TRANSFER)
    via = next((colleague.via for colleague in seat.colleagues if colleague.name == name), None)
    if spent:
        reason = "This turn has used all its handoffs."
    elif call.name in seat.edges:
        reason = f"The conversation has just been with {name} and came back, so answer the user yourself."
    elif call.name.startswith(TRANSFER) and name == seat.agent.name:
        reason = f"You are {name}."
    elif call.name.startswith(TRANSFER) and via in allowed.tools:
        reason = f"You have no edge to {name}. The way there starts with {via}."
    else:
        reason = f'You have no tool called "{clip(call.name, 100)}".'
    return f"{reason} You may call: {', '.join(allowed.tools)}." if allowed.tools else f"{reason} Answer in words."


def _one_of(key: str, names: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": {key: {"type": "string", "enum": names}}, "required": [key]}
