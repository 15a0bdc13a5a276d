"""A whole team as one member, with every guard and hook of its agents carried over or refused."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from swarm.graph.roster import READ_NOTE, Member, Role
from swarm.support.errors import UsageError
from swarm.team.agent import Agent
from swarm.team.agent_tools import with_server_tools
from swarm.team.edges import Guard, guards_into
from swarm.team.hooks import Hooks, unique
from swarm.team.resolved import ResolvedAgent
from swarm.team.settings import Routing
from swarm.team.spec import Team, members
from swarm.team.typed_answer import TypedAnswer
from swarm.tools.mcp.servers import McpServers
from swarm.tools.tool import SEND_NOTE, WRITE_NOTE, Tool

_ALONE = (
    "You do the work of a whole team yourself. Each role below applies to the requests that it describes. "
    "Where one says to transfer or hand off, take on the other role."
)


class Part(NamedTuple):
    """One agent or nested team, with the guards on the way to it and the hooks around it."""

    owner: Team
    resolved: ResolvedAgent
    name: str
    way_in: Guard
    hooks: Hooks


def parts_of(team: Team, servers: McpServers) -> list[Part]:
    parts = list(_flatten(team, "", Guard(), Hooks()))
    equipped = with_server_tools([(part.owner, part.resolved) for part in parts], servers)
    return [part._replace(resolved=resolved) for part, resolved in zip(parts, equipped, strict=True)]


def _flatten(team: Team, prefix: str, outer: Guard, hooks: Hooks) -> Iterator[Part]:
    for name, resolved in members(team).items():
        if resolved.kind.under_single == "refused":
            raise _refused("single", f"{name} is {resolved.kind.noun}, whose prompt and tools cannot be taken out")
        part = Part(
            team, resolved, prefix + name, outer | way_in(team, name, "single"), hooks | team._hooks | resolved.hooks
        )
        yield part
        if resolved.team:
            yield from _flatten(resolved.team, f"{part.name}/", part.way_in, part.hooks)


def merged_agent(team: Team, parts: list[Part]) -> Agent:
    agents = [part.resolved.agent for part in parts if part.resolved.kind.uses_model]
    merged: dict[str, Any] = {
        key: list(dict.fromkeys(name for agent in agents for name in getattr(agent, key)))
        for key in ("writes", "reads", "sends", "background", "show")
    }
    return Agent(
        team.entry,
        description=" ".join(agent.description for agent in agents),
        examples=[example for agent in agents for example in agent.examples],
        timeouts={name: seconds for agent in agents for name, seconds in agent.timeouts.items()},
        model=members(team)[team.entry].agent.model,
        **merged,
    )


def equip(member: Member, parts: list[Part]) -> None:
    parts = [part for part in parts if part.resolved.kind.under_single == "merged"]
    member.prompt, member.roles = _ALONE, [*member.roles[:-1], *map(_role, parts)]  # The teams' prompts stay.
    for part in parts:
        sources = part.resolved.team._knowledge if part.resolved.team else part.resolved.knowledge
        if sources and part.way_in.approve:
            raise _refused("single", f"{part.name} has knowledge behind a handoff that needs a yes")
        member.knowledge += [(source, part.way_in) for source in sources]
    agents, outer = [part for part in parts if not part.resolved.team], member.hooks
    member.hooks = replace(reduce(or_, (part.hooks for part in agents), outer), around_tool=outer.around_tool)
    member.server_instructions = [text for part in agents for text in part.resolved.server_instructions]
    types = unique(part.resolved.code.output for part in agents if not part.resolved.agent.route_only)
    if len(types) > 1:
        raise _refused("single", "its agents' answers are not all of one output type")
    member.output = TypedAnswer(types[0]) if types and types[0] is not None else None
    _give_tools(member, agents)


def _role(part: Part) -> Role:
    agent, code = part.resolved.agent, part.resolved.code
    if code.on_enter and part.way_in.approve:
        raise _refused("single", f"{agent.name} has on_enter behind a handoff that needs a yes")
    if nested := part.resolved.team:
        return Role(part.name, nested._prompt, code.on_enter, "", part.way_in)
    return Role(part.name, code.prompt, code.on_enter, f"# {agent.name}: {agent.description}\n", part.way_in)


def _give_tools(member: Member, agents: list[Part]) -> None:
    ways_in: dict[str, list[Guard]] = {}
    ways_to_notes: dict[tuple[str, str], list[Guard]] = {}
    for _, resolved, _, way, hooks in agents:
        own, guards = resolved.agent, tool_guards(resolved)
        tools = without_handoffs(resolved, resolved.tools)
        if way and not tools:
            raise _refused("single", f"{own.name} is guarded, but has no tool to carry the guard")
        for name, tool in tools.items():
            held = member.tools.setdefault(name, tool)
            if (held.source or held) != (tool.source or tool):
                raise _refused("single", f'two different tools are called "{name}"')
            member.guards[name] = member.guards.get(name, Guard()) | guards.get(name, Guard())
            ways_in.setdefault(name, []).append(way)
        for name in (*tools, *([WRITE_NOTE] if own.writes else [])):
            member.tool_hooks[name] = unique(
                (*member.tool_hooks.get(name, member.hooks.around_tool), *hooks.around_tool)
            )
        for use, notes in ((READ_NOTE, (*own.reads, *own.writes)), (WRITE_NOTE, own.writes), (SEND_NOTE, own.sends)):
            for note in notes:
                ways_to_notes.setdefault((use, note), []).append(way)
                member.note_tools.setdefault(note, set()).update(tools)
    # A tool or a note needs no guard if an unguarded agent has it too.
    for name, ways in ways_in.items():
        member.guards[name] = reduce(or_, ways if all(ways) else [], member.guards[name])
    if ways := [part.way_in for part in agents if part.resolved.agent.client_tools]:
        member.client_guard = reduce(or_, ways) if all(ways) else Guard()
    member.note_guards = {key: reduce(or_, ways) for key, ways in ways_to_notes.items() if all(ways)}


def tool_guards(resolved: ResolvedAgent) -> dict[str, Guard]:
    base, gates = Guard(by_operator=resolved.agent.approver == "operator"), resolved.code.approve_if.items()
    guards = dict.fromkeys(resolved.agent.approve, replace(base, approve=True))
    return guards | {name: guards.get(name, base) | Guard(approve_if=(gate,)) for name, gate in gates}


def without_handoffs(resolved: ResolvedAgent, tools: dict[str, Tool]) -> dict[str, Tool]:
    return {name: tool for name, tool in tools.items() if name not in resolved.own_handoffs.values()}


def way_in(team: Team, name: str, routing: Routing) -> Guard:
    """What guards an agent under a routing that has none of the team's edges."""
    guard = guards_into(team, name)
    if guard.ambiguous:
        raise _refused(routing, f"the edges into {guard.ambiguous} have different conditions, and it has no such edges")
    return guard


def _refused(routing: Routing, reason: str) -> UsageError:
    return UsageError(f"This team cannot run under {routing} routing: {reason}. Change that, or use swarm routing.")
