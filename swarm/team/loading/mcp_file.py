"""The servers in an `mcp.json`, as editors and desktop clients write it."""

import json
import os
import re
from pathlib import Path
from typing import Any, cast

from swarm.support.errors import UsageError
from swarm.support.files import is_file, path_in, read_text
from swarm.team.settings import check
from swarm.tools.mcp.declaration import McpServer

_KEYS = {"transport": "type", "serverUrl": "url", "httpUrl": "url", "envFile": "env_file", "includeTools": "tools"}
# These keys need no action: they describe the server, or turn off approvals, which a team has off by default.
_IGNORED_KEYS = ("name", "description", "version", "gallery", "autoApprove", "alwaysAllow", "trust")
_EDITOR_FOLDERS = (".vscode", ".cursor", ".roo", ".gemini")
_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")


def servers_from(value: str | os.PathLike[str], folder: Path) -> dict[str, McpServer]:
    """The servers under `mcpServers` or `servers` in a JSON file, whose path is relative to `folder`."""
    path = path_in(folder, value)
    if not is_file(path):
        raise UsageError(f"mcp should be a table of servers or the path of an mcp.json, but there is no file {path}.")
    home = path.absolute().parent
    project = home.parent if home.name in _EDITOR_FOLDERS else home
    return {name: _server(table, project, f"{path}: {name}") for name, table in _tables(path).items()}


def _tables(path: Path) -> dict[str, Any]:
    text = read_text(path)
    for extra in (_COMMENT, _LAST_COMMA):  # VS Code allows both. Blanks keep the positions that errors give.
        text = extra.sub(lambda found: found[1] or re.sub(r"\S", " ", found[0]), text)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from None
    groups = [data[key] for key in ("mcpServers", "servers") if key in data] if isinstance(data, dict) else []
    if not groups or not all(isinstance(group, dict) for group in groups):
        raise UsageError(f'{path} should hold an object called "mcpServers" or "servers", with a key for each server.')
    return {name: table for group in groups for name, table in group.items()}


def _server(table: Any, project: Path, where: str) -> McpServer:
    if not isinstance(table, dict):
        raise UsageError(f'{where} should be an object with a "command" or a "url".')
    server: dict[str, Any] = {}
    for given, value in table.items():
        key = _KEYS.get(given, given)
        if value is None or key in _IGNORED_KEYS or (key, value) in (("tools", ["*"]), ("enabled", True)):
            continue
        if (key, value) == ("enabled", False):
            server["disabled"] = True
        elif key in McpServer.__annotations__ and key != "unknown_keys":
            server[key] = _as_text(value, project) if key != "disabled" else value
        elif value:
            # Other clients share the file, so a server that no agent uses must not stop the team.
            server.setdefault("unknown_keys", []).append(key)
    if server.get("type") == "local":
        server["type"] = "stdio"
    check(server, McpServer, where, McpServer)
    if "command" in server:
        server.setdefault("cwd", ".")
        for key in ("cwd", "env_file"):
            if key in server and not server[key].startswith(("$", "~")):
                server[key] = str(project / server[key])
    return cast(McpServer, server)


def _as_text(value: Any, project: Path) -> Any:
    """A setting with its numbers as text, and with the variables that editors define filled in."""
    if isinstance(value, list):
        return [_as_text(item, project) for item in value]
    if isinstance(value, dict):
        return {key: _as_text(item, project) for key, item in value.items() if item is not None}
    if not isinstance(value, str):
        return json.dumps(value)
    known = {
        "workspaceFolder": str(project),
        "workspaceFolderBasename": project.name,
        "userHome": os.path.expanduser("~"),  # noqa: PTH111 - Path's own raises where there is no home
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    return re.sub(r"(?<!\$)\$\{([\w/]+)\}", lambda found: known.get(found[1], found[0]), value)
