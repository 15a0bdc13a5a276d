"""What the modules that check a team and walk its edges need to know of it.

`Team` validates itself with those modules, so they depend on these types and not on `Team`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from swarm.support.errors import UsageError, nearest
from swarm.team.agent import Agent, Condition
from swarm.team.hooks import Hooks, OwnCode
from swarm.team.names import transfer_name
from swarm.tools.tool import TRANSFER, Tool


@dataclass(frozen=True)
class ResolvedAgent:
    """An agent with its references followed.

    named, described  By target, the name and any description of a tool made by `create_handoff_tool`.
    own_handoffs      By target, the name of one of `tools` that hands off to it.
    """

    agent: Agent
    tools: dict[str, Tool] = field(default_factory=dict)
    edges: tuple[str, ...] = ()
    conditions: dict[str, Condition] = field(default_factory=dict)
    graph: Any = None
    named: dict[str, str] = field(default_factory=dict)
    described: dict[str, str] = field(default_factory=dict)
    own_handoffs: dict[str, str] = field(default_factory=dict)
    hooks: Hooks = field(default_factory=Hooks)
    code: OwnCode = field(default_factory=OwnCode)
    server_instructions: tuple[str, ...] = ()

    def way_to(self, target: str) -> str:
        """The name of the tool that its model calls to hand off."""
        return self.own_handoffs.get(target) or self.named.get(target) or transfer_name(target)

    def spellings(self, target: str) -> set[str]:
        """The names by which `approve` may mean that handoff."""
        return {TRANSFER + target, self.way_to(target)}

    @property
    def is_nested(self) -> bool:
        """Whether it is a whole team, a compiled graph or a remote agent."""
        return self.agent.team is not None or self.graph is not None


class ResolvedTeam(Protocol):
    agents: Sequence[Agent]
    entry: str
    ring: Sequence[str]
    mcp: Any

    @property
    def _members(self) -> Mapping[str, ResolvedAgent]: ...


def require(name: str, valid: Iterable[str], where: str, what: str) -> None:
    if name not in valid:
        raise UsageError(f'{where} names "{name}", which is not {what}. {nearest(name, valid)}')
