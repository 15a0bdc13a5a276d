"""Agents as the graph runs them. A routing only decides which tools, edges and prompt each seat has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from swarm.graph.learnt_router import RouterFile
from swarm.graph.typed_answer import TypedAnswer
from swarm.guardrails import Rule
from swarm.log.views.audience import ANY_TOOL, Audience, Level
from swarm.models.base import Model
from swarm.models.briefing import Profile
from swarm.support.calls import Call
from swarm.team.dependencies import Dependencies
from swarm.team.edges import Guard
from swarm.team.hooks import Function, Guardrail, Hooks, unique
from swarm.team.settings import Limits, Routing, Supervision
from swarm.team.spec import Agent, Team
from swarm.tools.tool import FORWARD, SEND_NOTE, TRANSFER, WRITE_NOTE, Tool

READ_NOTE = "read_note"
_OPEN = Guard()


@dataclass(frozen=True)
class Edge:
    """`name` is the member that it leads to, and `target` that member's seat: for a nested team, its entry's.

    It is not `offered` to the model if the agent has a tool of its own that hands off along it.
    """

    name: str
    target: str
    tool: Tool
    guard: Guard
    offered: bool = True


class Edges(dict[str, Edge]):
    """By tool name. `transfer_to_<member>` also finds an edge whose tool is called something else."""

    def __contains__(self, tool: object) -> bool:
        return super().__contains__(tool) or any(
            edge.offered and TRANSFER + edge.name == tool for edge in self.values()
        )

    def __missing__(self, tool: str) -> Edge:
        return {TRANSFER + edge.name: edge for edge in self.values()}[tool]


@dataclass(frozen=True)
class Role:
    """An agent's prompt and `on_enter`. A single agent has several roles, each with a heading and its way in."""

    name: str
    prompt: str | Function = ""
    on_enter: Function | None = None
    heading: str = ""
    guard: Guard | None = None


@dataclass
class Seat:
    """One agent, or under single routing a whole team.

    name         Shows the nesting, as in "newsroom/writer".
    budgets      The limits of its team and of those around it, whose tokens and cost all hold.
    guards       By tool name, as `edges` are.
    note_guards  By what is done to which note. Under single routing they stand for the guards on its owners.
    note_tools   For a guarded note, its owners' tools. A yes to one of them opens the note for that turn.
    prompt       What comes before its roles' prompts.
    hooks        Its own and those of the teams around it. `tool_hooks` stands in for `around_tool`, by tool name.
    judges       The models for each of the team's rules.
    holds        Whether a turn may start here.
    supervision  Set on a seat that delegates.
    graph        A compiled agent, or the `Remote` that stands for another service's.
    team_id      For a remote agent, by what other teams know this one. `team_entry` is where it hands back.
    last_contact For a remote agent, f(thread id, link id): the text of the link's last stored `Started` entry. That is
                 empty if it was undone, and None if there is none.
    """

    name: str
    agent: Agent
    profile: Profile
    prompt: str
    limits: Limits
    budgets: tuple[Limits, ...]
    models: list[Model]
    tools: dict[str, Tool] = field(default_factory=dict)
    guards: dict[str, Guard] = field(default_factory=dict)
    note_guards: dict[tuple[str, str], Guard] = field(default_factory=dict)
    note_tools: dict[str, set[str]] = field(default_factory=dict)
    edges: Edges = field(default_factory=Edges)
    colleagues: tuple[Profile, ...] = ()
    holds: bool = False
    supervision: Supervision | None = None
    fallback: str | None = None
    graph: Any = None
    roles: list[Role] = field(default_factory=list)
    server_instructions: list[str] = field(default_factory=list)
    hooks: Hooks = field(default_factory=Hooks)
    tool_hooks: dict[str, tuple[Function, ...]] = field(default_factory=dict)
    judges: dict[Rule, list[Model]] = field(default_factory=dict)
    output: TypedAnswer | None = None
    router: RouterFile | None = None
    team_id: str = ""
    team_entry: str = ""
    last_contact: Callable[[str, str], str | None] = lambda thread_id, link: None

    def has(self, tool: str) -> bool:
        return tool in self.tools or tool in self.edges or tool in (FORWARD, SEND_NOTE)

    def guard(self, call: Call) -> Guard:
        if call.name in self.edges:
            return self.edges[call.name].guard
        if call.name in (WRITE_NOTE, SEND_NOTE):
            return self.note_guards.get((call.name, str(call.arguments.get("name"))), _OPEN)
        return self.guards.get(call.name, _OPEN)

    def handoff_tool(self, member: str) -> str:
        """The name of the tool that leads to a member, or would if there were an edge."""
        return next((name for name, edge in self.edges.items() if edge.name == member), TRANSFER + member)


@dataclass
class Roster:
    team: Team
    routing: Routing
    entry: str
    seats: dict[str, Seat]
    fast_routing: bool = False
    dependencies: Dependencies = field(default_factory=Dependencies)

    @cached_property
    def router(self) -> RouterFile:
        return RouterFile(self.team)

    @cached_property
    def person(self) -> str:
        """Who has a thread that an operator takes over: the team's own person, if it has one."""
        names = (name for name, seat in self.seats.items() if seat.agent.human and "/" not in name)
        return next(names, "(operator)" if "operator" in self.seats else "operator")

    @cached_property
    def input_guardrails(self) -> tuple[Guardrail, ...]:
        return unique(guardrail for seat in self.seats.values() for guardrail in seat.hooks.input)

    @cached_property
    def checks_output(self) -> bool:
        return any(seat.hooks.output for seat in self.seats.values())

    @cached_property
    def back_end(self) -> Audience:
        """A caller that acts for customers. It may show them what it sees, so guardrails and staff narrow that."""
        seats, tools = self.seats.values(), set[tuple[str, str]]()
        for seat in seats:
            guards = [*seat.guards.items(), *((tool, guard) for (tool, _), guard in seat.note_guards.items())]
            guards += [(tool, edge.guard) for tool, edge in seat.edges.items()]
            tools |= {(seat.name, tool) for tool, guard in guards if guard.by_operator}
            if seat.graph is not None and seat.agent.approver == "operator":  # Any of its tools may interrupt.
                tools.add((seat.name, ANY_TOOL))
        agents = [*self.team.agents, *(seat.agent for seat in seats)]
        private = self.input_guardrails or any(agent.human or agent.approver == "operator" for agent in agents)
        return Audience(
            Level.STEPS if self.checks_output else Level.DETAILS if private else Level.WORKERS,
            frozenset(tools),
            frozenset((seat.name, e.target) for seat in seats for e in seat.edges.values() if e.guard.by_operator),
            frozenset((seat.name, tool) for seat in seats if seat.supervision for tool in seat.edges),
        )

    def seat(self, name: str | None) -> Seat:
        """The entry stands in for an agent that has left the team."""
        return self.seats.get(name or "") or self.seats[self.entry]

    def starter(self, name: str | None) -> str:
        """Where a turn starts when `name` was last to hold the thread."""
        seat = self.seat(name)
        return seat.name if seat.holds else self.entry
