"""What makes a team unusable."""

from collections import Counter
from collections.abc import Iterable

from swarm.support.errors import UsageError
from swarm.team.edges import fallback_only, guards_into
from swarm.team.resolved import ResolvedAgent, ResolvedTeam, require
from swarm.tools.tool import PROTOCOL_TOOLS

# A nested team or a compiled graph brings these itself.
_OWN_KEYS = (
    "output",
    "approve_if",
    "prompt",
    "tools",
    "mcp",
    "handoffs",
    "model",
    "route_only",
    "writes",
    "reads",
    "sends",
    "approve",
    "memory",
)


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
    for example in agent.examples:
        if not isinstance(example, str) and "tool" in example and not member.is_nested:
            require(example["tool"], tools, f"{where}.examples", "one of its tools")


def _validate_member(team: ResolvedTeam, member: ResolvedAgent, where: str) -> None:
    agent = member.agent
    if agent.team is not None and member.graph is not None:
        raise UsageError(f"{where} has both a team and a graph. Keep one.")
    if agent.a2a is not None:
        _validate_remote(member, where)
    elif member.graph is not None and not hasattr(member.graph, "ainvoke"):
        raise UsageError(f"{where}.graph is not a compiled graph. Name the result of .compile().")
    if member.is_nested:
        for key in _OWN_KEYS:
            if getattr(agent, key) and not (member.graph is not None and key in ("handoffs", "approve")):
                raise UsageError(f"{where}.{key} has no effect on a member that is a team or a graph. Remove it.")
    if agent.team is not None and agent.approver == "operator":
        raise UsageError(f"{where}.approver has no effect on a member that is a team. Put it on that team's agents.")
    if member.graph is not None and (agent.around_model or agent.around_tool):
        raise UsageError(f"{where} makes its own calls, so hooks cannot wrap them. Give the graph middleware instead.")
    if agent.output is not None and (agent.sends or agent.route_only):
        raise UsageError(f"{where}.output cannot hold for an agent that has sends or route_only. Remove one.")
    if agent.human:
        _validate_person(member, where)
    elif agent.timeout and member.graph is None:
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


def _validate_remote(member: ResolvedAgent, where: str) -> None:
    for key in (*_OWN_KEYS, "timeouts", "around_model", "around_tool"):
        if getattr(member.agent, key) and key not in ("handoffs", "approve"):
            raise UsageError(f"{where}.{key} has no effect on a remote agent, which its own service runs. Remove it.")


def _validate_person(member: ResolvedAgent, where: str) -> None:
    agent = member.agent
    for key in (*_OWN_KEYS, "team", "graph", "around_model", "around_tool"):
        if getattr(agent, key) and key != "handoffs":
            raise UsageError(f"{where}.{key} has no effect on a person. Remove it.")
    if (agent.timeout is None) != (agent.fallback is None):
        raise UsageError(
            f"{where} needs both timeout and fallback, or neither: the fallback follows that many seconds."
        )


def _unique(names: Iterable[str], where: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f'{where} names "{name}" more than once.')
