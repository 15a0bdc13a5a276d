"""A team as a StateGraph that its user compiles. Their checkpointer saves between nodes, so each step is a node."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, StateGraph
from langgraph.types import interrupt

from swarm import telemetry
from swarm.graph.build import add_router, steps_of
from swarm.graph.checks.answers import past_guardrails, unmasked
from swarm.graph.journal import Journal, Node
from swarm.graph.roster import Roster
from swarm.graph.routing.compile import compile_team
from swarm.graph.scheduler import PAUSE, SCHEDULER, schedule
from swarm.graph.standalone.channels import ChannelJournal, Output, State
from swarm.graph.user_code.ambient import callers_runtime
from swarm.log.closing import answer
from swarm.log.entries import Entry, Pause
from swarm.pauses import Pauses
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
    for member in (member for member in roster.members.values() if member.tools.get(REMEMBER.name) is REMEMBER):
        raise UsageError(
            f"{member.name} has memory, which is kept beside ringswarm's own threads, and this graph has none. "
            "Use open_chat or Runtime, or give the agent tools that use your graph's store."
        )
    for member in (member for member in roster.members.values() if member.agent.background):
        raise UsageError(
            f"{member.name} has background tools, whose results need ringswarm's mailbox, and this graph has none. "
            "Use open_chat or Runtime, or remove background."
        )
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(State, output_schema=Output)
    steps = steps_of(roster) | {PAUSE: partial(_await_answers, roster)}
    for name, step in steps.items():
        graph.add_node(name, _as_node(roster, name, step)).add_edge(name, SCHEDULER)
    graph.add_node(SCHEDULER, _as_node(roster, SCHEDULER, partial(schedule, roster)), destinations=(*steps, END))
    return add_router(graph, roster)


def _as_node(roster: Roster, name: str, step: Node) -> Any:
    """Give a step a journal made from the graph's state, with the messages that the caller has added to it."""

    async def run(given: Any) -> Any:
        journal = ChannelJournal(given)
        journal.checks_output = roster.checks_output
        with telemetry.tracing(journal.thread_id):
            context = callers_runtime().context
            journal.dependencies = await roster.dependencies.get() if context is None else context
            if name in roster.members and "swarm_line" not in given:
                await journal.take_in(given.get("messages", []), roster, name)
            elif name == SCHEDULER:  # A run that was stopped may be resumed here.
                await journal.take_in(given.get("messages", []), roster, roster.starter(journal.state.holder))
            await journal.commit()
            return await step(given, journal)

    return RunnableLambda(lambda given: background.start(run(given)).result(), run, name="step")


async def _await_answers(roster: Roster, job: Any, journal: Journal) -> dict[str, Any]:
    """Resume with an answer for each call id, or with one for all. Calls that are left out are asked about again."""
    pauses = journal.state.turn.pauses
    pending = Pauses(pause.shown for pause in pauses.values())
    given, only_questions = interrupt({"pending": pending.as_dicts()}), not pending.approvals
    by_id = isinstance(given, Mapping) and (bool(given.keys() & pauses.keys()) or not only_questions)
    earlier = (entry for turn in journal.state.turns for entry in turn.entries if isinstance(entry, Pause))
    if given is True and any(pause.needs == "approval" and pause.call not in pauses for pause in earlier):
        by_id, given = True, {}  # That yes may be meant for an earlier call, so it decides nothing.
    answers: list[Entry] = []
    # Such a graph knows no operators, so every answer counts as its user's.
    for pause in (replace(pause, answerer="user") for pause in pauses.values()):
        if by_id and given.get(pause.call) is not None:
            answers.append(answer(pause, unmasked(journal.state, pause, given[pause.call])))
        elif not by_id and (only_questions or pause.needs == "approval"):
            answers.append(answer(pause, given if only_questions else given is True))
    answers, _ = await past_guardrails(roster, journal, answers)
    await journal.record(*answers)
    return journal.update()
