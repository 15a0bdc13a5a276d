"""Preparing an MCP server's settings for a session: filling in variables, and checking the result."""

import io
import os
import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

from swarm.support.errors import UsageError
from swarm.support.files import is_file, path_in, read_text
from swarm.support.secrets import remember_settings
from swarm.tools.mcp.declaration import McpServer

# Clients disagree on the unit of `timeout`. A team has its own limit, and `swarm check` says so.
TOLERATED_KEYS = ("timeout",)
_VARIABLE = re.compile(
    r"\$(?P<escaped>\$)?\{(?:input:(?P<input>[\w.-]+)|(?:env:)?(?P<name>[^\W\d]\w*))"
    r"(?::-(?P<default>(?:[^{}]|\{[^{}]*\})*))?\}"
)


def prepare(name: str, server: McpServer, folder: Path) -> tuple[McpServer, list[str]]:
    """The settings with variables filled in and paths resolved, and the secrets to hide in error messages."""
    _check_usable(name, server)
    variables = _Variables(f"mcp.{name}")
    env = {}
    if "env_file" in server:
        env = _read_env(path_in(folder, variables.fill(server["env_file"], "env_file")), f"mcp.{name}.env_file")
        variables.used += env.values()
    env |= {key: variables.fill(text, f"env.{key}") for key, text in server.get("env", {}).items()}
    # A shell that is given "${NAME}" in its arguments would see the server's own variables too.
    variables.known = {**os.environ, **env}
    settings = McpServer(type=server["type"]) if "type" in server else McpServer()
    if "url" in server:
        settings["headers"] = {
            key: variables.fill(text, f"headers.{key}").strip() for key, text in server.get("headers", {}).items()
        }
        settings["url"] = variables.fill(server["url"], "url").strip()
        _check_http(name, settings)
    else:
        settings["env"] = env
        settings["command"] = variables.fill(server["command"], "command")
        args = server.get("args", [])
        # A shell's script may have variables of its own.
        script = args.index("-c") + 1 if "-c" in args and Path(settings["command"]).name.endswith("sh") else None
        settings["args"] = [variables.fill(text, f"args[{n}]", leave_unset=n == script) for n, text in enumerate(args)]
        settings["cwd"] = str(path_in(folder, variables.fill(server.get("cwd", "."), "cwd")))
    _remember_credentials(settings)
    # Hiding a value such as "1" would garble the message.
    values = [value.strip() for value in variables.used if len(value.strip()) > 5]
    return settings, [form for value in values for form in (value, quote(value, errors="replace"), repr(value)[1:-1])]


def _remember_credentials(settings: McpServer) -> None:
    args = settings.get("args", [])
    options = {option: value for option, value in pairwise(args) if option.startswith("-") and "=" not in option}
    remember_settings({**settings.get("env", {}), **settings.get("headers", {}), **options})
    for text in (settings.get("url", ""), *args):
        remember_settings({"": text})


class _Variables:
    def __init__(self, server: str) -> None:
        self._server = server
        self.known: Mapping[str, str] = os.environ
        self.used: list[str] = []

    def fill(self, text: str, key: str, leave_unset: bool = False) -> str:
        def value(found: re.Match[str]) -> str:
            unset = found["name"] and found["name"] not in self.known and not found["escaped"]
            return found[0] if leave_unset and unset else self._value(found, key)

        return _VARIABLE.sub(value, text)

    def _value(self, found: re.Match[str], key: str) -> str:
        if found["escaped"]:
            return found[0][1:]
        # Editors prompt for ${input:name}. A team may run unattended, so it reads the variable NAME instead.
        variable = found["name"] or re.sub(r"\W", "_", found["input"]).upper()
        if found["default"] is not None and not self.known.get(variable):
            return self.fill(found["default"], key)
        if variable not in self.known:
            raise UsageError(
                f"{self._server}.{key} uses the variable {variable}, which is not set. "
                f"Set it, or write ${found[0]} to pass that text on as it is."
            )
        self.used.append(self.known[variable])
        return self.known[variable]


def _read_env(path: Path, where: str) -> dict[str, str]:
    from dotenv import dotenv_values

    if not is_file(path):
        raise UsageError(f"{where} names a file that does not exist.")
    values = dotenv_values(stream=io.StringIO(read_text(path)))
    return {key: value for key, value in values.items() if value is not None}


def _check_usable(name: str, server: McpServer) -> None:
    if server.get("disabled"):
        raise UsageError(f"mcp.{name} is disabled. Enable it, or take it out of the agent's mcp.")
    for key in server.get("unknown_keys", []):
        if key not in TOLERATED_KEYS:
            raise UsageError(f'mcp.{name} has the key "{key}", which a team cannot obey. Remove it.')
    if "type" in server and (needed := "command" if server["type"] == "stdio" else "url") not in server:
        raise UsageError(f'mcp.{name} has the type "{server["type"]}", which needs a {needed}.')


def _check_http(name: str, settings: McpServer) -> None:
    for key, text in settings["headers"].items():
        if not (text.isascii() and text.isprintable()):
            raise UsageError(f"mcp.{name}.headers.{key} has a line break or a character that is not ASCII.")
    if not re.match(r"https?://[^/\s]", settings["url"], re.IGNORECASE):
        raise UsageError(f"mcp.{name}.url should start with http:// or https://.")
