"""Wiring a roster into one flat StateGraph, with a node for each member, one for tools and the scheduler."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NotRequired, cast

from langgraph.channels import EphemeralValue
from langgraph.graph import END, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command, Send
from langgraph_swarm import SwarmState, add_active_agent_router

from swarm.graph.journal import Journal, Node
from swarm.graph.langgraph_internals import redirect_start
from swarm.graph.roster import Roster
from swarm.graph.run_agent import run_agent
from swarm.graph.run_tool import run_tool
from swarm.graph.scheduler import SCHEDULER, TOOL, schedule
from swarm.log.stored import Stored


class Snapshot(SwarmState):
    """The channels of a run whose context is its journal. The last node fills them, for the checkpoint."""

    swarm_log: list[Stored]
    swarm_given: dict[str, str]
    swarm_timezone_hint: str | None
    notes: dict[str, str]
    values: dict[str, Any]
    swarm_line: NotRequired[Annotated[str, EphemeralValue]]


def wire(roster: Roster) -> StateGraph[Any, Any, Any, Any]:
    """The graph that a chat runs. The context of each run is its journal."""
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(Snapshot)
    steps = steps_of(roster)

    def node(name: str) -> Any:
        async def run(given: Any) -> Any:
            return await _carry_on(roster, steps, name, given, cast(Journal, get_runtime().context))

        return run

    for name in steps:
        graph.add_node(name, node(name))
    graph.add_node(SCHEDULER, node(SCHEDULER), destinations=(*steps, END))
    return add_router(graph, roster)


def steps_of(roster: Roster) -> dict[str, Node]:
    steps: dict[str, Node] = {name: partial(run_agent, roster, member) for name, member in roster.members.items()}
    return steps | {TOOL: partial(run_tool, roster)}


def add_router(graph: StateGraph[Any, Any, Any, Any], roster: Roster) -> StateGraph[Any, Any, Any, Any]:
    """A turn starts at the member that holds the thread."""
    add_active_agent_router(graph, route_to=list(roster.members), default_active_agent=roster.entry)
    redirect_start(graph, roster.starter)
    return graph


async def _carry_on(roster: Roster, steps: dict[str, Node], node: str, given: Any, journal: Journal) -> Command[str]:
    """Run a node's step, and then the same agent's next steps for as long as they come one at a time.

    Each return to LangGraph costs about as much as a step. It is needed only for a handoff and for parallel steps.
    """
    step = node
    while True:
        if step != SCHEDULER:
            await steps[step](given, journal)
        if "side_by_side" in given:
            return Command(goto=SCHEDULER)
        command = await schedule(roster, given, journal)
        match command.goto:
            case str() if command.goto == node:
                step, given = node, command.update
            case [Send() as job] if job.node == TOOL:
                step, given = TOOL, job.arg
            case [_, _, *_]:
                jobs = cast(list[Send], command.goto)
                return replace(command, goto=[Send(job.node, job.arg | {"side_by_side": True}) for job in jobs])
            case _:
                return command
