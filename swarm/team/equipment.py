"""Every tool that an agent runs: its own, its MCP servers', and the one that writes notes."""

from collections.abc import Sequence

from swarm.errors import ToolError, UsageError
from swarm.team.mcp import McpServers
from swarm.team.settings import McpServer
from swarm.team.spec import Member, Team
from swarm.team.tool import NOTE_PLACEHOLDER, PROTOCOL_TOOLS, TRANSFER, WRITE_NOTE, Arguments, Thread, Tool
from swarm.team.validate import check_tool_names


def tools_of(team: Team, member: Member, servers: McpServers) -> dict[str, Tool]:
    agent, tools = member.agent, dict(member.tools)
    where = f"{team.source}: agents.{agent.name}" if team.source else f"agents.{agent.name}"
    for server in agent.mcp:
        for tool in servers.tools(server, _settings(team, server)):
            if tool.name in tools or tool.name in PROTOCOL_TOOLS or tool.name.startswith(TRANSFER):
                raise UsageError(
                    f'{where}: the name of the tool "{tool.name}" from mcp.{server} is taken. '
                    f"List the tools to keep in mcp.{server}.tools."
                )
            tools[tool.name] = tool
    if agent.mcp:
        check_tool_names(member, tools, where)
    if agent.writes:
        tools[WRITE_NOTE] = _note_writer(agent.writes)
    return tools


def _settings(team: Team, server: str) -> McpServer:
    settings = team.mcp[server].copy()
    if "command" in settings:
        settings["cwd"] = str(team._folder / settings.get("cwd", "."))
    return settings


def _note_writer(names: Sequence[str]) -> Tool:
    async def run(arguments: Arguments, thread: Thread) -> str:
        if arguments["text"].strip() == NOTE_PLACEHOLDER:
            raise ToolError("The note was not changed. Give its whole text, not the placeholder.")
        thread.notes[arguments["name"]] = arguments["text"]
        return f'Saved the note "{arguments["name"]}" ({len(arguments["text"]):,} characters).'

    properties = {"name": {"type": "string", "enum": list(names)}, "text": {"type": "string"}}
    description = "Save a note, in place of any earlier one of that name, for the colleagues who read it."
    parameters = {"type": "object", "properties": properties, "required": [*properties]}
    return Tool(WRITE_NOTE, description, parameters, run, access="write")
