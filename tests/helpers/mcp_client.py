"""An MCP server's tools, without a team."""

from pathlib import Path

from swarm.tools.mcp.servers import McpServers


def connect(name, settings, owner=None):
    return (owner or McpServers()).offer(name, settings, Path.cwd()).tools
