"""An agent with its references resolved to Python objects, and with the edges that it and its tools declare."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from swarm.support.errors import UsageError, nearest
from swarm.team.agent import Agent, Condition
from swarm.team.hooks import Hooks, OwnCode, hooks_of, own_code_of
from swarm.team.kind import Kind, kind_of
from swarm.team.knowledge import Source, sources_in
from swarm.team.loading.references import resolve
from swarm.team.names import transfer_name
from swarm.tools.adapt.functions import as_tool
from swarm.tools.memory import FORGET, REMEMBER
from swarm.tools.tool import PROTOCOL_TOOLS, TOOL_NAME, TRANSFER, Tool, handoff_target


@dataclass(frozen=True)
class ResolvedAgent:
    """One of a team's agents, the same under every routing.

    named, described  By target, the name and any description of a tool made by `create_handoff_tool`.
    own_handoffs      By target, the name of one of `tools` that hands off to it.
    team              The nested `Team` that it stands for, if any.
    """

    agent: Agent
    kind: Kind
    tools: dict[str, Tool] = field(default_factory=dict)
    edges: tuple[str, ...] = ()
    conditions: dict[str, Condition] = field(default_factory=dict)
    named: dict[str, str] = field(default_factory=dict)
    described: dict[str, str] = field(default_factory=dict)
    own_handoffs: dict[str, str] = field(default_factory=dict)
    hooks: Hooks = field(default_factory=Hooks)
    code: OwnCode = field(default_factory=OwnCode)
    server_instructions: tuple[str, ...] = ()
    team: Any = None
    knowledge: tuple[Source, ...] = ()

    def way_to(self, target: str) -> str:
        """The name of the tool that its model calls to hand off."""
        return self.own_handoffs.get(target) or self.named.get(target) or transfer_name(target)

    def spellings(self, target: str) -> set[str]:
        """The names that `approve` accepts for the handoff to `target`."""
        return {TRANSFER + target, self.way_to(target)}


class ResolvedTeam(Protocol):
    """Stands for `Team` in the modules that `Team` itself imports."""

    agents: Sequence[Agent]
    entry: str
    ring: Sequence[str]
    mcp: Any

    @property
    def _members(self) -> Mapping[str, ResolvedAgent]: ...


def require(name: str, valid: Iterable[str], where: str, what: str) -> None:
    if name not in valid:
        raise UsageError(f'{where} names "{name}", which is not {what}. {nearest(name, valid)}')


def resolve_agent(agent: Agent, team: ResolvedTeam, folder: Path, where: str) -> ResolvedAgent:
    names = [member.name for member in team.agents]
    for target in agent.handoffs:
        require(target, names, f"{where}.handoffs", "an agent")
    kind = kind_of(agent, folder, where)
    found = [resolve(item, folder, f"{where}.tools") for item in agent.tools]
    found += [REMEMBER, FORGET] if agent.memory else []
    declared = {leads_to: item for item in (*found, *kind.inner_tools()) if (leads_to := handoff_target(item))}
    for target in filter(None, map(handoff_target, found)):
        require(target, names, f"{where}.tools", "an agent")
    tools: dict[str, Tool] = {}
    for tool in (as_tool(item, f"{where}.tools") for item in found if not handoff_target(item)):
        if tool.name in tools:
            raise UsageError(f'{where}.tools has two tools called "{tool.name}". Rename or remove one.')
        tools[tool.name] = tool
    own = {_leads_to(name, names, where): name for name in tools if name.startswith(TRANSFER)}
    inner = [_named_by(tool.name, names) for tool in kind.inner_tools() if tool.name.startswith(TRANSFER)]
    edges = [target for target in (*agent.handoffs, *declared, *own, *inner) if target and target in names]
    if agent.name in edges:
        raise UsageError(f"{where}.handoffs names the agent itself. Remove it.")
    if agent.name in team.ring and kind.joins_ring(bool(edges)):
        place = team.ring.index(agent.name)
        beside = (team.ring[place - 1], team.ring[(place + 1) % len(team.ring)])
        edges[:0] = [name for name in beside if name != agent.name]
    named = {target: item.name for target, item in declared.items() if TOOL_NAME.fullmatch(item.name)}
    for name in named.values():
        if name in (*tools, *PROTOCOL_TOOLS) or [*named.values()].count(name) > 1:
            raise UsageError(f'{where}.tools has two tools called "{name}". Rename or remove one.')
    described = {to: _described(item, team.agents[names.index(to)]) for to, item in declared.items() if to in names}
    return ResolvedAgent(
        agent,
        kind,
        tools,
        edges=tuple(dict.fromkeys(edges)),
        conditions={to: resolve(one, folder, f"{where}.conditions.{to}") for to, one in agent.conditions.items()},
        named=named,
        described=described,
        own_handoffs=own,
        hooks=hooks_of(agent, folder, f"{where}."),
        code=own_code_of(agent, folder, where),
        knowledge=sources_in(agent.knowledge, folder, f"{where}.knowledge"),
    )


def _described(tool: Any, target: Agent) -> str:
    """langgraph-swarm's default description does not say what the agent is for."""
    default = tool.description == f"Ask agent '{target.name}' for help" and target.description
    return f"{tool.description}. {target.description}" if default else str(tool.description)


def _named_by(tool: str, agents: list[str]) -> str | None:
    suffix = tool.removeprefix(TRANSFER)
    return suffix if suffix in agents else next((name for name in agents if name.lower() == suffix.lower()), None)


def _leads_to(tool: str, agents: list[str], where: str) -> str:
    if target := _named_by(tool, agents):
        return target
    raise UsageError(
        f'{where}.tools: names that start with "{TRANSFER}" are kept for handoffs, and "{tool}" names no agent.'
    )
