"""From what a client brings with a request, its tools and their results, to entries."""

from collections.abc import Mapping

from swarm.graph.checks.check import Check
from swarm.graph.journal import Journal
from swarm.graph.requests import FromClient
from swarm.graph.roster import Roster
from swarm.log.entries import ClientTools, Entry, Spent
from swarm.log.turn_state import TurnState
from swarm.support.errors import UsageError
from swarm.team.hooks import unique


def awaited_results(client: FromClient | None, turn: TurnState) -> Mapping[str, str]:
    """A client that sends its history sends its earlier results again."""
    waiting = (call for call, pause in turn.pauses.items() if pause.needs == "result")
    return {call: client.results[call] for call in waiting if call in client.results} if client else {}


async def tool_entries(roster: Roster, journal: Journal, client: FromClient) -> list[Entry]:
    """What makes these the turn's tools. A customer's descriptions are their words, so input guardrails check them."""
    tools, entries = list(client.tools), list[Entry]()
    takers = [member for member in roster.members.values() if member.client_guard is not None]
    if client.is_customer and tools and (guardrails := unique(one for m in takers for one in m.hooks.input)):
        check, written = Check(journal, "input", ""), [[tool["description"], tool["parameters"]] for tool in tools]
        checked = await check.run_on_data(takers[0], guardrails, guardrails, written)
        pairs = zip(tools, checked, strict=True)
        tools = [{**tool, "description": words, "parameters": shape} for tool, (words, shape) in pairs]
        entries += [Spent(usage=check.usage)] if check.usage.calls else []
        if check.blocks:
            raise check.outage or UsageError("A guardrail blocked the descriptions of the request's tools.")
    changed = tools != list(journal.state.turn.client_tools.values())
    return [*entries, ClientTools(tools=tools)] if changed else entries
