"""Agents as the graph runs them. A routing only decides which tools, edges and prompt each seat has."""

from dataclasses import dataclass, field
from typing import Any

from swarm.models.base import Model
from swarm.models.briefing import Profile
from swarm.team.edges import Guard
from swarm.team.settings import Limits, Routing, Supervision
from swarm.team.spec import Agent, Team
from swarm.team.tool import Tool


@dataclass(frozen=True)
class Edge:
    """`name` is the member that it leads to, and `target` that member's seat: for a nested team, its entry's."""

    name: str
    target: str
    description: str
    guard: Guard


@dataclass
class Seat:
    """`name` shows the nesting, as in "newsroom/writer". `edges` and `guards` are keyed by tool name.

    `holds` says whether a turn may start here. `supervision` is set on a seat that delegates.
    """

    name: str
    agent: Agent
    profile: Profile
    prompt: str
    limits: Limits
    models: list[Model]
    tools: dict[str, Tool] = field(default_factory=dict)
    guards: dict[str, Guard] = field(default_factory=dict)
    edges: dict[str, Edge] = field(default_factory=dict)
    colleagues: tuple[Profile, ...] = ()
    holds: bool = False
    supervision: Supervision | None = None
    fallback: str | None = None
    graph: Any = None

    def guard(self, tool: str) -> Guard:
        return self.edges[tool].guard if tool in self.edges else self.guards.get(tool, Guard())


@dataclass
class Roster:
    team: Team
    routing: Routing
    entry: str
    seats: dict[str, Seat]
    fast_routing: bool = False

    def seat(self, name: str | None) -> Seat:
        """The entry stands in for an agent that has left the team."""
        return self.seats.get(name or "") or self.seats[self.entry]

    def starter(self, name: str | None) -> str:
        """Where a turn starts when `name` was last to hold the thread."""
        seat = self.seat(name)
        return seat.name if seat.holds else self.entry
