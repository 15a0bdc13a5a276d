"""Wiring the nodes into one flat StateGraph."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt
from langgraph_swarm import add_active_agent_router

from swarm import telemetry
from swarm.graph.ambient import callers_runtime
from swarm.graph.channels import ChannelJournal, Output, State
from swarm.graph.checks.answers import past_guardrails, unmasked
from swarm.graph.journal import Journal, Node
from swarm.graph.members.model import agent_node
from swarm.graph.routing.compile import compile_team
from swarm.graph.run_tool import run_tool
from swarm.graph.scheduler import PAUSE, SCHEDULER, TOOL, schedule
from swarm.graph.seats import Roster
from swarm.log.closing import answer
from swarm.log.entries import Entry, Pause
from swarm.support import background
from swarm.support.errors import UsageError
from swarm.team.load import as_team
from swarm.team.spec import Team
from swarm.tools.memory import REMEMBER


def build_graph(
    team: Team | str | None = None, *, model: Any = None, routing: str | None = None, fast_routing: bool | None = None
) -> StateGraph[Any, Any, Any, Any]:
    """The team as a plain StateGraph, to compile with any checkpointer or to nest in another graph.

    Its state has `messages`, `active_agent`, `notes` and `values`. A call that needs approval pauses it with
    `interrupt({"pending": [...]})`; resume with `{call_id: verdict}`.
    """
    roster = compile_team(as_team(team), routing, model, fast_routing)
    for seat in (seat for seat in roster.seats.values() if seat.tools.get(REMEMBER.name) is REMEMBER):
        raise UsageError(
            f"{seat.name} has memory, which is kept beside ringswarm's own threads, and this graph has none. "
            "Use open_chat or Runtime, or give the agent tools that use your graph's store."
        )
    return wire(roster, State, partial(_on_channels, roster))


def wire(roster: Roster, channels: Any, adapt: Callable[[Node], Any]) -> StateGraph[Any, Any, Any, Any]:
    """`adapt` gives each node its journal."""
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(channels, output_schema=Output if channels is State else None)
    steps: dict[str, Node] = {name: partial(agent_node, roster, seat) for name, seat in roster.seats.items()}
    steps |= {TOOL: partial(run_tool, roster), PAUSE: partial(_await_answers, roster)}
    for name, step in steps.items():
        if channels is State:  # The user's checkpointer saves between nodes, so every step ends one.
            graph.add_node(name, adapt(step)).add_edge(name, SCHEDULER)
        else:
            graph.add_node(name, adapt(partial(_carry_on, roster, steps, name)))
    scheduler = partial(schedule, roster) if channels is State else partial(_carry_on, roster, steps, SCHEDULER)
    graph.add_node(SCHEDULER, adapt(scheduler), destinations=(*roster.seats, TOOL, PAUSE, END))
    add_active_agent_router(graph, route_to=list(roster.seats), default_active_agent=roster.entry)
    for name, router in graph.branches[START].items():
        path = cast(Any, router.path)
        path.afunc = partial(background.on_this_loop, path.func)  # and not in an executor, which tools can fill
        starts = _Starts({seat: roster.starter(seat) for seat in roster.seats}, roster.entry)
        graph.branches[START][name] = router._replace(ends=starts)
    return graph


async def _carry_on(roster: Roster, steps: dict[str, Node], node: str, given: Any, journal: Journal) -> Command[str]:
    """A node's step, and then those of its agent's that follow one by one.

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


class _Starts(dict[Any, str]):
    """The router would raise KeyError for a saved agent that has left the team."""

    def __init__(self, known: Mapping[str, str], entry: str) -> None:
        super().__init__(known)
        self._entry = entry

    def __missing__(self, agent: Any) -> str:
        return self._entry


def _on_channels(roster: Roster, node: Node) -> Any:
    async def run(given: Any) -> Any:
        journal = ChannelJournal(given)
        journal.checks_output = roster.checks_output
        with telemetry.tracing(journal.thread_id):
            return await run_with(journal, given)

    async def run_with(journal: ChannelJournal, given: Any) -> Any:
        context = callers_runtime().context
        journal.dependencies = await roster.dependencies.get() if context is None else context
        if isinstance(node, partial) and node.func is agent_node and "swarm_line" not in given:
            await journal.take_in(given.get("messages", []), roster, node.args[1].name)
        elif isinstance(node, partial) and node.func is schedule:  # a run that was stopped may be carried on from here
            await journal.take_in(given.get("messages", []), roster, roster.starter(journal.state.holder))
        await journal.commit()
        return await node(given, journal)

    return RunnableLambda(lambda given: background.start(run(given)).result(), run, name="step")


async def _await_answers(roster: Roster, job: dict[str, Any], journal: Journal) -> dict[str, Any]:
    """Resume with an answer for each call id, or with one for all. Calls that are left out are asked about again."""
    given = interrupt({"pending": [{key: call[key] for key in call if key != "line"} for call in job["pending"]]})
    ids = {call["id"] for call in job["pending"]}
    only_questions = all("question" in call for call in job["pending"])
    by_id = isinstance(given, Mapping) and (bool(given.keys() & ids) or not only_questions)
    earlier = (entry for turn in journal.state.turns for entry in turn.entries if isinstance(entry, Pause))
    if given is True and any(pause.needs == "approval" and pause.call not in ids for pause in earlier):
        by_id, given = True, {}  # That yes may be meant for an earlier call, so it decides nothing.
    answers: list[Entry] = []
    for call in job["pending"]:
        about = {"agent": call["agent"], "branch": call["line"], "call": call["id"], "tool": call["tool"]}
        pause = Pause(arguments=call["arguments"], needs="input" if "question" in call else "approval", **about)
        if by_id and given.get(pause.call) is not None:
            answers.append(answer(pause, unmasked(journal.state, pause, given[pause.call])))
        elif not by_id and (only_questions or pause.needs == "approval"):
            answers.append(answer(pause, given if only_questions else given is True))
    answers, _ = await past_guardrails(roster, journal, answers)
    await journal.record(*answers)
    return journal.update()
