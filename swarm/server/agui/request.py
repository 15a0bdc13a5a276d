"""What a run brings besides its conversation: its tools, their results, and what the team has no use for."""

from ag_ui.core import RunAgentInput, ToolMessage
from pydantic import BaseModel

from swarm.graph.requests import FromClient
from swarm.graph.roster import Roster
from swarm.log.entries import calls_in
from swarm.server.access.caller import Caller
from swarm.server.clients.messages import ClientMessage, paragraphs
from swarm.server.clients.recent import Recent
from swarm.server.clients.tools import NO_TAKER, Function, brought
from swarm.server.clients.unused import asked_in, notice_of, undeclared_in, unused_among
from swarm.support.errors import UsageError


def client_of(body: RunAgentInput, roster: Roster, caller: Caller, recent: Recent | None) -> FromClient:
    """The run's messages also hold the results of the team's tools, and of calls that no longer wait."""
    if odd := next((tool for tool in body.tools or () if not isinstance(tool.parameters, dict | None)), None):
        raise UsageError(f'The parameters of the tool "{odd.name:.80}" must be an object: a JSON schema.')
    tools = [
        Function(name=one.name, description=one.description, parameters=one.parameters) for one in body.tools or ()
    ]
    waiting = recent.client_calls.ids if recent else []
    results = {
        one.tool_call_id: paragraphs(f"Error: {one.error}" if one.error else "", as_message(one).text)
        for one in body.messages
        if one.role == "tool" and one.tool_call_id in waiting
    }
    return brought(roster, tools, results, bool(caller.customer))


def notices_of(body: RunAgentInput, roster: Roster, recent: Recent | None) -> list[str]:
    unused = unused_among([as_message(one) for one in body.messages if one.role in ("system", "developer", "user")])
    unused += asked_in({"context": body.context, "state": body.state, "parentRunId": body.parent_run_id})
    unused += undeclared_in(body)
    if isinstance(given := body.forwarded_props, dict):
        unused += asked_in({name: given[name] for name in given if name not in ("values", "user")}, "forwardedProps.")
    else:
        unused += asked_in({"forwardedProps": given})
    results = [one for one in body.messages if isinstance(one, ToolMessage)]
    if not recent:
        unused += ["earlier tool calls and their results"] * bool(results)
    else:
        unused += unused_among([as_message(one) for one in results if one.tool_call_id in recent.client_calls.ids])
        if results and results[-1] is body.messages[-1] and results[-1].tool_call_id not in calls_in(recent.turn):
            unused.append(f'the result of "{results[-1].tool_call_id:.80}", which is no call that waits')
    return notice_of(unused) + [NO_TAKER] * bool(body.tools and not roster.takes_client_tools)


def as_message(message: BaseModel) -> ClientMessage:
    return ClientMessage.model_validate(message.model_dump(include={"role", "content", "name"}))
