"""What the modules that check a team and walk its edges need to know of it.

`Team` validates itself with those modules, so they depend on these types and not on `Team`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from swarm.errors import UsageError, nearest
from swarm.team.agent import Agent, Condition
from swarm.team.settings import McpServer
from swarm.team.tool import Tool


@dataclass(frozen=True)
class ResolvedAgent:
    """An agent with its references followed."""

    agent: Agent
    tools: dict[str, Tool]
    edges: tuple[str, ...]
    conditions: dict[str, Condition]
    graph: Any

    @property
    def is_nested(self) -> bool:
        """Whether it is a whole team or a compiled graph."""
        return self.agent.team is not None or self.graph is not None


class ResolvedTeam(Protocol):
    agents: Sequence[Agent]
    entry: str
    ring: Sequence[str]
    mcp: Mapping[str, McpServer]

    @property
    def _members(self) -> Mapping[str, ResolvedAgent]: ...


def require(name: str, valid: Iterable[str], where: str, what: str) -> None:
    if name not in valid:
        raise UsageError(f'{where} names "{name}", which is not {what}. {nearest(name, valid)}')
