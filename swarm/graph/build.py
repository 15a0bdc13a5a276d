"""Wiring the nodes into one flat StateGraph."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import get_runtime
from langgraph_swarm import add_active_agent_router

from swarm import background
from swarm.graph.approval import await_decisions
from swarm.graph.join import APPROVAL, JOIN, TOOL, join
from swarm.graph.journal import Journal
from swarm.graph.routings import seat_team
from swarm.graph.run_tool import run_tool
from swarm.graph.seats import Roster, Seat
from swarm.graph.state import Output, State
from swarm.graph.step import take_step
from swarm.team.load import as_team
from swarm.team.spec import Team

Node = Callable[[Any, Journal], Awaitable[Any]]


def build_graph(
    team: Team | str | None = None, *, model: Any = None, routing: str | None = None, fast_routing: bool | None = None
) -> StateGraph[Any, Any, Any, Any]:
    """The team as a plain StateGraph, to compile with any checkpointer or to nest in another graph.

    Its state has `messages`, `active_agent`, `notes` and `values`. A call that needs approval pauses it with
    `interrupt({"pending": [...]})`; resume with `{call_id: verdict}`.
    """
    return wire(seat_team(as_team(team), routing, model, fast_routing), _standalone)


def wire(roster: Roster, adapt: Callable[[Node], Any]) -> StateGraph[Any, Any, Any, Any]:
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(State, output_schema=Output)

    async def tool(job: Any, journal: Journal) -> Any:
        return await run_tool(roster.seats[job["seat"]], job, journal)

    for name, seat in roster.seats.items():
        graph.add_node(name, adapt(partial(_agent, seat))).add_edge(name, JOIN)
    graph.add_node(TOOL, adapt(tool)).add_edge(TOOL, JOIN)
    graph.add_node(APPROVAL, adapt(await_decisions)).add_edge(APPROVAL, JOIN)
    graph.add_node(JOIN, adapt(partial(join, roster)), destinations=(*roster.seats, TOOL, APPROVAL, END))
    add_active_agent_router(graph, route_to=list(roster.seats), default_active_agent=roster.entry)
    # The router raises KeyError for a saved agent that has left the team.
    for name, router in graph.branches[START].items():
        graph.branches[START][name] = router._replace(ends=defaultdict(lambda: roster.entry, router.ends or {}))
    return graph


def journalled(node: Node) -> Any:
    """A node for a run whose context is its journal."""

    async def run(state: Any) -> Any:
        return await node(state, cast(Journal, get_runtime().context))

    return run


def _standalone(node: Node) -> Any:
    async def run(state: Any) -> Any:
        return await node(state, Journal())

    return RunnableLambda(lambda state: background.start(run(state)).result(), run, name="step")


async def _agent(seat: Seat, state: Any, journal: Journal) -> dict[str, Any]:
    # Coming from START, the turn may be new, paused or half done. The join node knows which.
    return await take_step(seat, state, journal) if "swarm_line" in state else {}
