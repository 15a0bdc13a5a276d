"""What makes a team unusable."""

from collections import Counter
from collections.abc import Iterable

from swarm.support.errors import UsageError
from swarm.team.edges import fallback_only, guards_into
from swarm.team.resolved import ResolvedAgent, ResolvedTeam, require
from swarm.tools.tool import PROTOCOL_TOOLS


def validate(team: ResolvedTeam) -> None:
    names = [agent.name for agent in team.agents]
    _unique(names, "agents")
    _unique(team.ring, "ring")
    require(team.entry, names, "entry", "an agent")
    for name in team.ring:
        require(name, names, "ring", "an agent")
    for name, server in team.mcp.items():
        if ("command" in server) == ("url" in server):
            raise UsageError(f"mcp.{name} needs either a command or a url.")
    for member in team._members.values():
        _validate_member(team, member, f"agents.{member.agent.name}")


def check_tool_names(member: ResolvedAgent, tools: Iterable[str], where: str) -> None:
    """Refuse keys that name a tool which the agent does not have."""
    agent, tools = member.agent, list(tools)
    for name in agent.approve:
        valid = [*tools, *(name for target in member.edges for name in sorted(member.spellings(target)))]
        require(name, valid, f"{where}.approve", "one of its tools or handoffs")
    for name in agent.approve_if:
        require(name, tools, f"{where}.approve_if", "one of its tools")
    for name in agent.timeouts:
        require(name, tools, f"{where}.timeouts", "one of its tools")
    for name in agent.show:
        require(name, tools, f"{where}.show", "one of its tools")
    for name in agent.background:
        require(name, tools, f"{where}.background", "one of its tools")
        if name in member.own_handoffs.values() or (name in member.tools and member.tools[name].direct):
            raise UsageError(f'{where}.background names "{name}", which hands off or answers, so it cannot end later.')
    for example in agent.examples:
        if not isinstance(example, str) and "tool" in example and not (member.team or member.kind.runs_itself):
            require(example["tool"], tools, f"{where}.examples", "one of its tools")


def _validate_member(team: ResolvedTeam, member: ResolvedAgent, where: str) -> None:
    agent = member.agent
    if agent.a2a_token_env is not None and agent.a2a is None:
        raise UsageError(f"{where}.a2a_token_env has no effect without a2a. Remove it.")
    if agent.output is not None and (agent.sends or agent.route_only):
        raise UsageError(f"{where}.output cannot hold for an agent that has sends or route_only. Remove one.")
    if agent.timeout and not (member.kind.runs_itself or member.kind.is_staff):
        raise UsageError(
            f"{where}.timeout is for a compiled agent or a person, or a remote agent. For a tool, use timeouts."
        )
    for name in agent.mcp:
        require(name, team.mcp, f"{where}.mcp", "an MCP server of this team")
    if not agent.mcp:  # a server's tools are known only once it runs
        check_tool_names(member, member.tools, where)
    for name in PROTOCOL_TOOLS:
        if name in member.tools:
            raise UsageError(f'{where}.tools: the name "{name}" is kept for a tool of the team itself. Rename yours.')
    for target, condition in member.conditions.items():
        require(target, member.edges, f"{where}.conditions", "an agent that it has an edge to")
        if not callable(condition):
            raise UsageError(f"{where}.conditions.{target} is not a function.")
    if agent.route_only and not member.edges:
        raise UsageError(f"{where} is route_only but has no edge. Give it handoffs.")
    for name in agent.sends:
        require(name, [*agent.reads, *agent.writes], f"{where}.sends", "a note that it reads or writes")
    if agent.fallback is not None:
        require(agent.fallback, set(team._members) - {agent.name}, f"{where}.fallback", "another agent")
        covered = guards_into(team, agent.name).covers(guards_into(team, agent.fallback))
        if not covered and agent.fallback not in fallback_only(team):
            raise UsageError(
                f"{where}.fallback would enter {agent.fallback} without the condition or approval that guards it. "
                "Choose an unguarded agent."
            )


def _unique(names: Iterable[str], where: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f'{where} names "{name}" more than once.')
