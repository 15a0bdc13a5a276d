"""Following an agent's references, and finding the edges that it and its tools declare."""

from pathlib import Path
from typing import Any

from swarm.support.errors import UsageError
from swarm.team.agent import Agent
from swarm.team.hooks import hooks_of, own_code_of
from swarm.team.loading.references import resolve
from swarm.team.remote import remote_of
from swarm.team.resolved import ResolvedAgent, ResolvedTeam, require
from swarm.tools.adapt.functions import as_tool
from swarm.tools.memory import FORGET, REMEMBER
from swarm.tools.tool import PROTOCOL_TOOLS, TOOL_NAME, TRANSFER, Tool, handoff_target


def resolve_agent(agent: Agent, team: ResolvedTeam, folder: Path, where: str) -> ResolvedAgent:
    names = [member.name for member in team.agents]
    for target in agent.handoffs:
        require(target, names, f"{where}.handoffs", "an agent")
    remote = remote_of(agent, where)
    graph = remote or resolve(agent.graph, folder, f"{where}.graph")
    found = [resolve(item, folder, f"{where}.tools") for item in agent.tools]
    found += [REMEMBER, FORGET] if agent.memory else []
    declared = {leads_to: item for item in (*found, *tools_in(graph)) if (leads_to := handoff_target(item))}
    for target in declared if graph is None else ():
        require(target, names, f"{where}.tools", "an agent")
    tools: dict[str, Tool] = {}
    for tool in (as_tool(item, f"{where}.tools") for item in found if not handoff_target(item)):
        if tool.name in tools:
            raise UsageError(f'{where}.tools has two tools called "{tool.name}". Rename or remove one.')
        tools[tool.name] = tool
    own = {_leads_to(name, names, where): name for name in tools if name.startswith(TRANSFER)}
    inner = [_named_by(tool.name, names) for tool in tools_in(graph) if tool.name.startswith(TRANSFER)]
    edges = [target for target in (*agent.handoffs, *declared, *own, *inner) if target and target in names]
    if agent.name in edges:
        raise UsageError(f"{where}.handoffs names the agent itself. Remove it.")
    # A team, and a graph that declares no handoff, give the thread back to the entry when they have answered.
    if agent.name in team.ring and agent.team is None and (graph is None or remote or edges):
        place = team.ring.index(agent.name)
        beside = (team.ring[place - 1], team.ring[(place + 1) % len(team.ring)])
        edges[:0] = [name for name in beside if name != agent.name]
    named = {target: item.name for target, item in declared.items() if TOOL_NAME.fullmatch(item.name)}
    for name in named.values():
        if name in (*tools, *PROTOCOL_TOOLS) or [*named.values()].count(name) > 1:
            raise UsageError(f'{where}.tools has two tools called "{name}". Rename or remove one.')
    return ResolvedAgent(
        agent,
        tools,
        tuple(dict.fromkeys(edges)),
        {target: resolve(one, folder, f"{where}.conditions.{target}") for target, one in agent.conditions.items()},
        graph,
        named,
        {
            target: _described(item, team.agents[names.index(target)])
            for target, item in declared.items()
            if target in names
        },
        own,
        hooks_of(agent, folder, f"{where}."),
        own_code_of(agent, folder, where),
    )


def tools_in(graph: Any) -> list[Any]:
    """The tools of a compiled graph's ToolNodes."""
    nodes = getattr(graph, "nodes", {}).values()
    return [tool for node in nodes for tool in getattr(getattr(node, "bound", None), "tools_by_name", {}).values()]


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
