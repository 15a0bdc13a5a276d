"""A team as the graph runs it. A routing only decides which tools, edges and prompt each member has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from swarm.guardrails import Rule
from swarm.log.views.audience import ANY_TOOL, Audience, Level
from swarm.models.base import Model
from swarm.models.briefing import Profile
from swarm.support.calls import Call
from swarm.team.agent import Agent
from swarm.team.dependencies import Dependencies
from swarm.team.edges import Guard
from swarm.team.hooks import Function, Guardrail, Hooks, unique
from swarm.team.kind import Kind
from swarm.team.knowledge import Source
from swarm.team.settings import Limits, Routing, Supervision
from swarm.team.spec import Team
from swarm.team.typed_answer import TypedAnswer
from swarm.tools.tool import FORWARD, SEND_NOTE, TRANSFER, WRITE_NOTE, Tool

READ_NOTE = "read_note"
_OPEN = Guard()


@dataclass(frozen=True)
class Edge:
    """`name` is the agent that it leads to, and `target` the member that then runs: for a nested team, its entry.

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
class Member:
    """One agent, or under single routing a whole team.

    name         Shows the nesting, as in "newsroom/writer".
    budgets      The limits of its team and of the teams around it. The token and cost limits of each apply.
    guards       By tool name, as `edges` are.
    note_guards  By action and note. Under single routing they replace the guards on the agents that own the note.
    note_tools   For a guarded note, its owners' tools. A yes to one of them opens the note for that turn.
    prompt       What comes before its roles' prompts.
    hooks        Its own and those of the teams around it. `tool_hooks` stands in for `around_tool`, by tool name.
    judges       The models for each of the team's rules.
    purpose      What the whole team is for, as a rule's judge is told.
    holds        Whether a turn may start here.
    supervision  Set on a member that delegates.
    knowledge    Each source, with the guard that single routing puts on the way to it.
    client_guard The guard on the tools that a client brings, or None if it takes none.
    learnt       Asks the team's learnt router which agent a message is for.
    """

    name: str
    agent: Agent
    kind: Kind
    profile: Profile
    limits: Limits
    budgets: tuple[Limits, ...]
    models: list[Model]
    prompt: str = ""
    tools: dict[str, Tool] = field(default_factory=dict)
    guards: dict[str, Guard] = field(default_factory=dict)
    note_guards: dict[tuple[str, str], Guard] = field(default_factory=dict)
    note_tools: dict[str, set[str]] = field(default_factory=dict)
    edges: Edges = field(default_factory=Edges)
    colleagues: tuple[Profile, ...] = ()
    holds: bool = False
    supervision: Supervision | None = None
    fallback: str | None = None
    roles: list[Role] = field(default_factory=list)
    server_instructions: list[str] = field(default_factory=list)
    hooks: Hooks = field(default_factory=Hooks)
    tool_hooks: dict[str, tuple[Function, ...]] = field(default_factory=dict)
    judges: dict[Rule, list[Model]] = field(default_factory=dict)
    purpose: str = ""
    output: TypedAnswer | None = None
    knowledge: list[tuple[Source, Guard]] = field(default_factory=list)
    client_guard: Guard | None = None
    cites: bool = False  # Its numbers in brackets are citations, since it or a colleague has knowledge.
    learnt: Callable[[str], str | None] | None = None

    def has(self, tool: str) -> bool:
        return tool in self.tools or tool in self.edges or tool in (FORWARD, SEND_NOTE)

    def guard(self, call: Call) -> Guard:
        if call.name in self.edges:
            return self.edges[call.name].guard
        if call.name in (WRITE_NOTE, SEND_NOTE):
            return self.note_guards.get((call.name, str(call.arguments.get("name"))), _OPEN)
        return self.guards.get(call.name, _OPEN if self.has(call.name) else self.client_guard or _OPEN)

    def handoff_tool(self, agent: str) -> str:
        """The name of the tool that leads to an agent, or would if there were an edge."""
        return next((name for name, edge in self.edges.items() if edge.name == agent), TRANSFER + agent)


@dataclass
class Roster:
    """The members of a team and of the teams nested in it, compiled for one routing.

    router        The team's `routing.learnt.RouterFile`.
    last_contact  f(thread id, link id) gives the text of the last stored `Started` entry of a link to a remote agent.
                  That is empty if the entry was undone, and None if there is none.
    """

    team: Team
    routing: Routing
    entry: str
    members: dict[str, Member]
    router: Any
    fast_routing: bool = False
    dependencies: Dependencies = field(default_factory=Dependencies)
    last_contact: Callable[[str, str], str | None] = lambda thread_id, link: None

    @cached_property
    def person(self) -> str:
        """Who has a thread that an operator takes over: the team's own person, if it has one."""
        names = (name for name, member in self.members.items() if member.kind.is_staff and "/" not in name)
        return next(names, "(operator)" if "operator" in self.members else "operator")

    @cached_property
    def input_guardrails(self) -> tuple[Guardrail, ...]:
        return unique(guardrail for member in self.members.values() for guardrail in member.hooks.input)

    @cached_property
    def daily_limits(self) -> dict[str, float]:
        """The lowest that the team or a nested team declares."""
        declared: list[Any] = [limits for member in self.members.values() for limits in member.budgets]
        keys = {"user_messages", "user_cost", "visitor_messages"}.intersection(set().union(*declared))
        return {key: min(limits[key] for limits in declared if key in limits) for key in keys}

    @cached_property
    def takes_client_tools(self) -> bool:
        return any(member.client_guard is not None for member in self.members.values())

    @cached_property
    def checks_output(self) -> bool:
        return any(member.hooks.output for member in self.members.values())

    @cached_property
    def back_end(self) -> Audience:
        """What a back end sees. It may pass that on to customers, so it sees less if there are guardrails or staff."""
        members, tools = self.members.values(), set[tuple[str, str]]()
        for member in members:
            guards = [*member.guards.items(), *((tool, guard) for (tool, _), guard in member.note_guards.items())]
            guards += [(tool, edge.guard) for tool, edge in member.edges.items()]
            tools |= {(member.name, tool) for tool, guard in guards if guard.by_operator}
            if member.kind.runs_itself and member.agent.approver == "operator":  # Any of its tools may interrupt.
                tools.add((member.name, ANY_TOOL))
        agents = [*self.team.agents, *(member.agent for member in members)]
        staffed = any(member.kind.is_staff for member in members)
        private = self.input_guardrails or staffed or any(agent.approver == "operator" for agent in agents)
        return Audience(
            Level.STEPS if self.checks_output else Level.DETAILS if private else Level.WORKERS,
            frozenset(tools),
            frozenset(
                (member.name, e.target) for member in members for e in member.edges.values() if e.guard.by_operator
            ),
            frozenset((member.name, tool) for member in members if member.supervision for tool in member.edges),
        )

    def member(self, name: str | None) -> Member:
        """The member of that name, or the entry if it has left the team."""
        return self.members.get(name or "") or self.members[self.entry]

    def starter(self, name: str | None) -> str:
        """Where a turn starts when `name` was last to hold the thread."""
        member = self.member(name)
        return member.name if member.holds else self.entry
