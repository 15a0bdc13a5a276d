"""What `swarm check` warns of in a team's MCP servers."""

from collections.abc import Iterator

from swarm.team.equipment import server_tools
from swarm.team.spec import Team, members
from swarm.tools.mcp.declaration import McpServer
from swarm.tools.mcp.servers import McpServers


def server_warnings(team: Team, servers: McpServers, prefix: str = "") -> Iterator[str]:
    for name, member in members(team).items():
        if member.team:
            yield from server_warnings(member.team, servers, f"{prefix}{name}/")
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
