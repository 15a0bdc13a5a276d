"""What an agent may call in its next reply, and the answer to anything else."""

from dataclasses import dataclass, field
from typing import Any

from swarm.errors import ToolError
from swarm.graph.progress import REPEATS, Line
from swarm.graph.seats import Seat
from swarm.record import Call, Entry, clip
from swarm.team.tool import FORWARD, SEND_NOTE, TRANSFER, schema

_TASK = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "What the agent is to do, with the details it needs."}},
}


@dataclass
class Offer:
    """`last` is why the tools were withdrawn, if they were. `must_route` forbids an answer."""

    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    last: str | None = None
    must_route: bool = False


def offer_to(seat: Seat, line: Line) -> Offer:
    if line.looping:
        return Offer(last=f"the same call gave the same result {REPEATS} times")
    if line.replies >= seat.limits["model_calls"] - 1:
        return Offer(last=f"the limit of {seat.limits['model_calls']} model calls was reached")
    if line.overdrawn:
        return Offer(last=f"the limit of {seat.limits['handoffs']} handoffs was reached")
    tools = {name: schema(name, tool.description, tool.parameters) for name, tool in seat.tools.items()}
    edges = {
        name: schema(name, edge.description, _TASK)
        for name, edge in seat.edges.items()
        if line.handoffs < seat.limits["handoffs"] and (seat.name, edge.target) not in line.taken
    }
    if seat.supervision and seat.edges:
        description = "End the turn with a worker's latest report as the answer, word for word. Prefer it to repeating."
        tools[FORWARD] = schema(FORWARD, description, _one_of("agent", [edge.name for edge in seat.edges.values()]))
    if seat.agent.sends:
        description = "End the turn with a note as the answer, word for word."
        tools[SEND_NOTE] = schema(SEND_NOTE, description, _one_of("name", list(seat.agent.sends)))
    # Once a guard has refused, or a worker has been heard, there is something that only this agent can say.
    heard = seat.supervision and any("worker" in entry.data for entry in line.entries)
    return Offer(edges | tools, must_route=seat.agent.route_only and bool(edges) and not line.balked and not heard)


def refusals(seat: Seat, line: Line, offer: Offer) -> list[Entry]:
    """A result for each of the line's open calls that must not run."""
    found = []
    problem: str | None
    for place, call in enumerate(line.open.values()):
        spent = call.name in seat.edges and line.handoffs >= seat.limits["handoffs"]
        if call.name not in offer.tools:
            problem = _not_offered(seat, call, offer, spent)
        elif place >= seat.limits["fan_out"]:
            problem = f"One reply may make {seat.limits['fan_out']} calls at most."
        else:
            problem = fault_in(seat, call)
        if problem:
            found.append(line.result(call, "refused", f"Not run. {problem}", **({"overdrawn": True} if spent else {})))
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


def _not_offered(seat: Seat, call: Call, offer: Offer, spent: bool) -> str:
    if offer.last:
        return f"No tool may be called, because {offer.last}."
    name = call.name.removeprefix(TRANSFER)
    via = next((colleague.via for colleague in seat.colleagues if colleague.name == name), None)
    if spent:
        reason = "This turn has used all its handoffs."
    elif call.name in seat.edges:
        reason = f"The conversation has just been with {name} and came back, so answer the user yourself."
    elif call.name.startswith(TRANSFER) and name == seat.agent.name:
        reason = f"You are {name}."
    elif call.name.startswith(TRANSFER) and via in offer.tools:
        reason = f"You have no edge to {name}. The way there starts with {via}."
    else:
        reason = f'You have no tool called "{clip(call.name, 100)}".'
    return f"{reason} You may call: {', '.join(offer.tools)}." if offer.tools else f"{reason} Answer in words."


def _one_of(key: str, names: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": {key: {"type": "string", "enum": names}}, "required": [key]}
