"""What an agent may do next: the calls that it is offered, the refusal of others, and its budgets."""

from dataclasses import dataclass, field
from typing import Any

from swarm.graph.calls.callers import RETURN, offers_to, return_tool
from swarm.graph.calls.client import client_tools_of
from swarm.graph.roster import Member
from swarm.log.entries import Stop, ToolResult
from swarm.log.turn_state import REPEATS, Branch
from swarm.support.calls import Call, Usage
from swarm.support.errors import ToolError
from swarm.support.text import clip
from swarm.tools.tool import FORWARD, SEND_NOTE, TRANSFER, schema


@dataclass
class AllowedCalls:
    """`withdrawn` gives the reason if a limit has taken all tools away. `must_route` forbids an answer."""

    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    withdrawn: str | None = None
    must_route: bool = False


def allowed_calls(member: Member, branch: Branch, asking_model: bool = True) -> AllowedCalls:
    if branch.looping:
        return AllowedCalls(withdrawn=f"the same call gave the same result {REPEATS} times")
    if asking_model and branch.replies >= member.limits["model_calls"] - 1:
        return AllowedCalls(withdrawn=f"the limit of {member.limits['model_calls']} model calls was reached")
    if branch.over_handoff_limit:
        return AllowedCalls(withdrawn=f"the limit of {member.limits['handoffs']} handoffs was reached")
    tools = {name: schema(name, tool.description, tool.parameters) for name, tool in member.tools.items()}
    edges = {
        name: schema(name, edge.tool.description, edge.tool.parameters)
        for name, edge in member.edges.items()
        if branch.handoffs < member.limits["handoffs"]
        and (member.name, edge.target) not in branch.taken
        and (edge.offered or not asking_model)
    }
    if member.supervision and member.edges and not member.output:
        description = "End the turn with a worker's latest report as the answer, word for word. Prefer it to repeating."
        tools[FORWARD] = schema(FORWARD, description, _one_of("agent", [edge.name for edge in member.edges.values()]))
    if member.agent.sends:
        description = "End the turn with a note as the answer, word for word."
        tools[SEND_NOTE] = schema(SEND_NOTE, description, _one_of("name", list(member.agent.sends)))
    if offers := offers_to(member, branch):
        tools[RETURN] = return_tool(offers)
    # A route-only agent may answer after a guard's refusal or a worker's report, since nobody else can pass it on.
    heard = member.supervision and any(isinstance(entry, ToolResult) and entry.worker for entry in branch.entries)
    must_route = member.agent.route_only and bool(edges) and not branch.guard_refused and not heard
    return AllowedCalls(edges | tools | client_tools_of(member, branch), must_route=must_route)


def refusals(member: Member, branch: Branch, allowed: AllowedCalls, calls: list[Call]) -> list[ToolResult]:
    """A result for each of a new reply's calls that must not run."""
    found = []
    problem: str | None
    for place, call in enumerate(calls):
        spent = call.name in member.edges and branch.handoffs >= member.limits["handoffs"]
        if call.name not in allowed.tools:
            problem = _not_offered(member, call, allowed, spent)
        elif place >= member.limits["fan_out"]:
            problem = f"One reply may make {member.limits['fan_out']} calls at most."
        elif call.name == RETURN and (offers := offers_to(member, branch)):
            known = call.arguments.get("agent") in list(offers)
            problem = None if known else f"Bad arguments. agent: Choose from: {', '.join(offers)}."
        else:
            problem = fault_in(member, call)
        if problem:
            found.append(branch.result(call, "refused", f"Not run. {problem}", overdrawn=spent))
    return found


def fault_in(member: Member, call: Call) -> str | None:
    """What is wrong with a call's arguments."""
    if call.raw is not None:
        return f"The arguments are not a JSON object: {clip(call.raw, 300)}"
    if call.name in member.edges and not isinstance(call.arguments.get("task") or "", str):
        return "Bad arguments. task: Input should be a string"
    try:
        if call.name in member.tools:
            member.tools[call.name].check(call.arguments)
    except Exception as error:  # a tool's own validator may raise anything
        return f"Bad arguments. {error if isinstance(error, ToolError) else repr(error)}"
    return None


def spent_budget(member: Member, branch: Branch, usage: Usage) -> str | None:
    """Why no model may be called any more, when the turn has used this much."""
    if reason := spent_money(member, usage):
        return reason
    if branch.replies >= member.limits["model_calls"]:
        return f"the limit of {member.limits['model_calls']} model calls was reached"
    return None


def spent_money(member: Member, usage: Usage) -> str | None:
    for limits in member.budgets:
        if "tokens" in limits and usage.counted >= limits["tokens"]:
            return f"the limit of {limits['tokens']:,} tokens was reached"
        if "cost" in limits and usage.counted_cost >= limits["cost"]:
            return f"the cost limit of {limits['cost']:g} was reached"
    return None


def stop(member: Member, branch: Branch, notes: dict[str, str], reason: str) -> Stop:
    """The end of a branch that a limit has cut short, with whatever there is to show."""
    reports = [report.text for reports in branch.reports.values() for report in reports]
    sendable = (name for name in member.agent.sends if name in notes and (SEND_NOTE, name) not in member.note_guards)
    text = "\n\n".join(
        [f"{member.name} stopped before finishing: {reason}.", *(reports or map(notes.__getitem__, sendable))]
    )
    return Stop(text=text, agent=branch.holder, branch=branch.id)


def _not_offered(member: Member, call: Call, allowed: AllowedCalls, spent: bool) -> str:
    if allowed.withdrawn:
        return f"No tool may be called, because {allowed.withdrawn}."
    name = call.name.removeprefix(TRANSFER)
    via = next((colleague.via for colleague in member.colleagues if colleague.name == name), None)
    if spent:
        reason = "This turn has used all its handoffs."
    elif call.name in member.edges:
        reason = f"The conversation has just been with {name} and came back, so answer the user yourself."
    elif call.name.startswith(TRANSFER) and name == member.agent.name:
        reason = f"You are {name}."
    elif call.name.startswith(TRANSFER) and via in allowed.tools:
        reason = f"You have no edge to {name}. The way there starts with {via}."
    else:
        reason = f'You have no tool called "{clip(call.name, 100)}".'
    return f"{reason} You may call: {', '.join(allowed.tools)}." if allowed.tools else f"{reason} Answer in words."


def _one_of(key: str, names: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": {key: {"type": "string", "enum": names}}, "required": [key]}
