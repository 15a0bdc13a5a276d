"""Everything that can be found wrong with a team without calling a model."""

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Literal, get_args

from swarm.graph.calls.allowed import allowed_calls
from swarm.graph.roster import Roster
from swarm.graph.routing.compile import compile_team
from swarm.graph.routing.learnt import RouterFile
from swarm.log.entries import MAIN
from swarm.log.turn_state import Branch
from swarm.models.choose import LOCAL, Choice, choices_in
from swarm.models.langchain.known import CLIENTS
from swarm.models.providers.tool_schema import MOST_TOOLS
from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.team.agent_tools import server_tools
from swarm.team.edges import paths_from
from swarm.team.settings import Routing, routing_named
from swarm.team.spec import Team, members
from swarm.tools.mcp.declaration import McpServer
from swarm.tools.mcp.servers import McpServers

Finding = tuple[Literal["error", "warning", "note"], str]
_REFERENCE = re.compile(r"[\w./\\~-]+(\.(md|txt|j2|jinja2?|prompt)|:[\w.]+)")
_LIMIT_TOOLS = ("openai", "azure.ai.openai", "deepseek", "groq")
_BLANK = re.compile(r"\{\{? ?[^\W\d][\w.]* ?\}\}?")


def audit(team: Team, routing: str | None, model: str | None) -> list[Finding]:
    with closing(McpServers()) as servers:
        warnings: list[Finding] = [("warning", text) for text in _server_warnings(team, servers)]
        return _audit(team, routing_named(routing or team.routing), model, servers) + warnings


def _audit(team: Team, chosen: Routing, model: str | None, servers: McpServers) -> list[Finding]:
    findings = list(_shape(team, chosen, ""))
    try:
        RouterFile(team).read()
    except UsageError as error:
        findings.append(("warning", RouterFile(team).describe(error)))
    rosters = {}
    for name in get_args(Routing):
        try:
            rosters[name] = compile_team(team, name, with_models=False, servers=servers)
        except UsageError as error:
            if name == chosen:
                raise
            findings.append(("note", str(error)))
    try:
        # A team is often checked where its keys are not, so this is only a warning.
        for member in members(team).values():
            member.kind.require_setup(with_keys=True)
        if any(choice.provider != LOCAL for choice in choices_in(team, model, fallbacks=False)):
            rosters[chosen] = compile_team(team, chosen, model, servers=servers)
        findings += [("warning", text) for text in _claude_without_key(choices_in(team, model))]
    except UsageError as error:
        findings.append(("warning", str(error)))
    return findings + [("warning", text) for text in _too_many_tools(rosters[chosen])]


def _too_many_tools(roster: Roster) -> Iterator[str]:
    """A member has no models here if their keys are missing, and is then warned of too."""
    for member in roster.members.values():
        count = len(allowed_calls(member, Branch(MAIN, member.name)).tools)
        limited = not member.models or any(model.provider in _LIMIT_TOOLS for model in member.models)
        if count > MOST_TOOLS and limited:
            yield (
                f"{member.name} is offered {count} tools and handoffs, and OpenAI's chat completions refuse more than "
                f"{MOST_TOOLS}. Share them among more agents, or name those that it needs in an MCP server's tools."
            )


def _claude_without_key(choices: list[Choice]) -> Iterator[str]:
    """Other clients refuse to be built without a key. Anthropic's fails only at its first request."""
    keys = CLIENTS["anthropic"].keys
    if any(map(setting, (*keys, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"))):
        return
    keyless = (one for one in choices if not {"api_key_env", "base_url", "extra_body"} & set(one.settings))
    for name in dict.fromkeys(one.name for one in keyless if one.provider == "anthropic"):
        yield f'The model "{name}" needs a key. Set {keys[0]} in the environment or in .env.'


def _shape(team: Team, routing: Routing, prefix: str) -> Iterator[Finding]:
    reachable = {team.entry, *paths_from(team, team.entry)}
    for spare in [agent.fallback for agent in team.agents if agent.name in reachable and agent.fallback]:
        reachable |= {spare, *paths_from(team, spare)}
    for name, member in members(team).items():
        agent, who = member.agent, prefix + name
        if name not in reachable:
            yield "error", f"{who} is unreachable: no path of edges leads to it from {team.entry}."
        leaves = member.edges or agent.hand_back or member.team or member.kind.runs_itself
        if not leaves and len(team.agents) > 1 and routing == "swarm" and not prefix:
            yield "warning", f"{who} is a dead end: a thread cannot leave it. Give it handoffs, or hand_back = true."
        if isinstance(agent.prompt, str) and _REFERENCE.fullmatch(text := agent.prompt.strip()):
            key = "function" if ":" in text else "file"
            yield "warning", f'The prompt of {who} is sent as it stands. Did you mean {{ {key} = "{text}" }}?'
        elif isinstance(agent.prompt, str) and (blank := _BLANK.search(agent.prompt)):
            yield "warning", f"The prompt of {who} has {blank[0]}, which nothing fills in. Use {{ function = ... }}."
        if not agent.description and name != team.entry:
            yield "warning", f"{who} has no description, so other agents cannot tell when to hand off to it."
        if team.fast_routing and not agent.examples and name != team.entry and not member.team:
            yield "warning", f"{who} has no examples, so fast routing never goes to it or leaves it."
        if member.team:
            yield from _shape(member.team, member.team.routing, f"{who}/")


def _server_warnings(team: Team, servers: McpServers, prefix: str = "") -> Iterator[str]:
    for name, member in members(team).items():
        if member.team:
            yield from _server_warnings(member.team, servers, f"{prefix}{name}/")
        served = server_tools(team, member, servers)
        for server in member.agent.mcp:
            if ungated := [one.name for one in served if one.server == server and one.destructive and not one.gated]:
                yield (
                    f"{prefix}{name} can run {', '.join(ungated)} without a yes, which mcp.{server} does not mark as "
                    "harmless. List these destructive tools in the agent's approve, "
                    'or give the server approve = "destructive".'
                )
    for name in dict.fromkeys(server for agent in team.agents for server in agent.mcp):
        settings = team.mcp[name]
        yield from _idle_keys(name, settings)
        if settings.get("approve") == "destructive" and not servers.offer(name, settings, team._folder).destructive:
            yield f'mcp.{name} marks every tool as harmless, so its approve gates nothing. Use approve = "writes".'


def _idle_keys(name: str, settings: McpServer) -> Iterator[str]:
    kind, idle = ("url", ("args", "cwd", "env", "env_file")) if "url" in settings else ("command", ("headers",))
    for key in idle:
        if settings.get(key):
            yield f"mcp.{name}.{key} does not reach a server that has a {kind}."
    if "timeout" in settings.get("unknown_keys", []):
        yield f"mcp.{name}.timeout is not used. Set limits.tool_seconds, or the agent's timeouts."
