"""An MCP server as a team declares it."""

from typing import Literal

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict


@with_config(ConfigDict(extra="forbid"))
class McpServer(TypedDict, total=False):
    """An MCP server: `command` for stdio, or `url` for streamable HTTP or legacy SSE.

    `${NAME}` and `${NAME:-default}` stand for an environment variable. `cwd` defaults to the team file's folder.
    `tools` keeps only the tools that it names, and `approve` says which need a yes.
    `unknown_keys` are the keys that an mcp.json has for other clients.
    """

    type: Literal["stdio", "http", "streamable-http", "streamable_http", "streamableHttp", "sse"]
    command: str
    args: list[str]
    env: dict[str, str]
    env_file: str
    cwd: str
    url: str
    headers: dict[str, str]
    tools: list[str]
    approve: Literal["destructive", "writes", "all"]
    disabled: bool
    unknown_keys: list[str]
