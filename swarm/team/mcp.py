"""An MCP server's tools as a team's tools."""

import asyncio
import atexit
import hashlib
import json
import os
import re
import threading
from collections import Counter
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from swarm.errors import ToolError, UsageError, nearest
from swarm.install import extra_command
from swarm.team.settings import McpServer
from swarm.team.tool import PROTOCOL_TOOLS, TOOL_NAME, TRANSFER, Arguments, OutcomeUnknown, Thread, Tool

if TYPE_CHECKING:
    from mcp import Client, types

    from swarm.team.mcp_session import Session

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_connections: dict[str, "_Connection"] = {}
_inherited: list["Session"] = []
_loop_lock = threading.Lock()


class McpServers:
    """One owner's share in MCP sessions. A session ends when its last owner closes, or else at exit."""

    def __init__(self) -> None:
        self._tools: dict[str, list[Tool]] = {}
        self._used: set[_Connection] = set()

    def tools(self, name: str, server: McpServer) -> list[Tool]:
        """Start or reach a server and list its tools, blocking until then. Equal settings share one session."""
        key = json.dumps([name, server], sort_keys=True)
        if key not in self._tools:
            connection = _connection_to(name, server)
            self._used.add(connection)
            listed = asyncio.run_coroutine_threadsafe(connection.list_tools(self), _loop()).result()
            self._tools[key] = _as_tools(name, server, connection, listed)
        return self._tools[key]

    def close(self) -> None:
        """End the sessions that have no other owner, and wait for that. A tool called afterwards connects again."""
        self._tools = {}
        _wait_for(connection.release(self) for connection in list(self._used))


def connect(name: str, server: McpServer) -> list[Tool]:
    """A server's tools, on a session that lasts until exit."""
    return McpServers().tools(name, server)


def _connection_to(name: str, server: McpServer) -> "_Connection":
    if find_spec("mcp") is None:
        raise UsageError(f"mcp.{name} needs the mcp extra. Install it with: {extra_command('mcp')}")
    settings, secrets = _expand(name, server)
    identity = json.dumps([name, settings], sort_keys=True)
    return _connections.setdefault(identity, _Connection(name, settings, secrets))


def _as_tools(name: str, server: McpServer, connection: "_Connection", listed: "dict[str, types.Tool]") -> list[Tool]:
    names = _safe_names(list(listed))
    wanted = server.get("tools", list(listed))
    for tool in wanted:
        if tool not in (*names, *names.values()):
            raise UsageError(f'mcp.{name}.tools names "{tool}", which the server does not have. {nearest(tool, names)}')
    return [
        Tool(
            names[tool.name],
            tool.description or tool.title or tool.name,
            # Some providers refuse an object's schema that has no properties.
            {"type": "object", "properties": {}} | tool.input_schema,
            partial(_run, connection, tool.name),
        )
        for tool in listed.values()
        if tool.name in wanted or names[tool.name] in wanted
    ]


@atexit.register
def disconnect() -> None:
    """End every session and its server's process. A tool that is called afterwards connects again."""
    _wait_for(connection.close() for connection in list(_connections.values()))


def _wait_for(endings: Iterable[Coroutine[Any, Any, None]]) -> None:
    for future in [asyncio.run_coroutine_threadsafe(ending, _loop()) for ending in endings]:
        with suppress(TimeoutError):
            future.result(10)


def _loop() -> asyncio.AbstractEventLoop:
    with _loop_lock:  # `cache` alone lets two threads start a loop each
        return _start_loop()


@cache
def _start_loop() -> asyncio.AbstractEventLoop:
    # Not the shared background loop: a team may be built there, and listing tools blocks the caller.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="swarm-mcp", daemon=True).start()
    return loop


def _reset_after_fork() -> None:
    """The child has no thread to run the parent's loop, and the sessions are still the parent's."""
    global _loop_lock
    _loop_lock = threading.Lock()
    _start_loop.cache_clear()
    for connection in _connections.values():
        connection.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


async def _run(connection: "_Connection", tool: str, arguments: Arguments, thread: Thread) -> str:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(connection.call(tool, arguments), _loop()))


class _Connection:
    """A server's current session, replaced when it is over. The coroutines run only on `_loop()`."""

    def __init__(self, name: str, settings: McpServer, secrets: list[str]) -> None:
        self._name, self._settings, self._secrets = name, settings, secrets
        self._session: Session | None = None
        self._owners: set[McpServers] = set()

    def abandon(self) -> None:
        """Stop using the session without ending it."""
        if self._session:
            _inherited.append(self._session)  # Garbage collection would run its clean-up.
        self._session = None

    async def release(self, owner: McpServers) -> None:
        self._owners.discard(owner)
        if not self._owners:
            await self.close()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def list_tools(self, owner: McpServers) -> "dict[str, types.Tool]":
        self._owners.add(owner)
        tools: dict[str, types.Tool] = {}
        cursors: list[str | None] = [None]
        try:
            from swarm.team.mcp_session import START_SECONDS

            _, client = await self._open()
            async with asyncio.timeout(START_SECONDS):
                while True:
                    page = await client.list_tools(cursor=cursors[-1])
                    tools |= {tool.name: tool for tool in page.tools}
                    if not page.next_cursor or page.next_cursor in cursors:
                        return tools
                    cursors.append(page.next_cursor)
        except ImportError as error:
            raise UsageError(f"mcp.{self._name}: {error}. Run: {extra_command('mcp')}") from error
        except Exception as error:
            await self.close()
            raise UsageError(f"mcp.{self._name}: the server gave no list of tools: {self._quote(error)}") from None

    async def call(self, tool: str, arguments: Arguments) -> str:
        from httpx2 import ConnectError, ConnectTimeout
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        server = f'The MCP server "{self._name}"'
        try:
            session, client = await self._open()
            try:
                result = await client.call_tool(tool, arguments)
            except SessionNotFoundError:
                # A restarted server turns an old session's call away unread, so this is still its first run.
                session.over.set()
                session, client = await self._open()
                result = await client.call_tool(tool, arguments)
        except ConnectionError as error:
            raise ToolError(f"{server} is unreachable, so the call did not run: {self._quote(error)}") from None
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, ConnectError | ConnectTimeout):
                raise ToolError(f"{server} is unreachable, so the call did not run.") from None
            raise OutcomeUnknown(f"{server} hung up during the call: outcome unknown.") from None
        except Exception as error:
            raise ToolError(f"{server} failed: {self._quote(error)}") from None
        if result.is_error:
            raise ToolError(self._hide(_text(result)) or f"{server} reported an error.")
        return _text(result) or "Done."

    async def _open(self) -> "tuple[Session, Client]":
        from swarm.team.mcp_session import Session

        if self._session is None or self._session.over.is_set():
            self._session = Session(self._settings)
        session = self._session
        # Other calls may be waiting for the same start, so cancelling one must not cancel it.
        return session, await asyncio.shield(session.ready)

    def _hide(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text

    def _quote(self, error: Exception) -> str:
        return self._hide(str(error) or type(error).__name__)[:600]


def _expand(name: str, server: McpServer) -> tuple[McpServer, list[str]]:
    """The settings with `${NAME}` filled in, and the values that no error may quote."""
    secrets = []

    def fill(text: str, where: str) -> str:
        for variable in _VARIABLE.findall(text):
            if variable not in os.environ:
                raise UsageError(f"mcp.{name}.{where} uses the variable {variable}, which is not set.")
            secrets.append(os.environ[variable].strip())
        return _VARIABLE.sub(lambda match: os.environ[match[1]], text)

    settings = server.copy()
    settings.pop("tools", None)
    settings["env"] = {key: fill(text, f"env.{key}") for key, text in server.get("env", {}).items()}
    settings["headers"] = {key: fill(text, f"headers.{key}").strip() for key, text in server.get("headers", {}).items()}
    for key, text in settings["headers"].items():
        if not (text.isascii() and text.isprintable()):
            raise UsageError(f"mcp.{name}.headers.{key} has a line break or a character that is not ASCII.")
    if "url" in server and not re.match(r"https?://[^/\s]", server["url"], re.IGNORECASE):
        raise UsageError(f"mcp.{name}.url should start with http:// or https://.")
    # Hiding a value such as "1" would garble the message.
    return settings, sorted((secret for secret in secrets if len(secret) > 5), key=len, reverse=True)


def _safe_names(names: list[str]) -> dict[str, str]:
    """Names that providers take. They do not depend on the server's order, because `approve` refers to them."""

    def clean(name: str) -> str:
        plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
        return f"mcp_{plain}" if plain.startswith(TRANSFER) or plain in PROTOCOL_TOOLS else plain

    counts = Counter(map(clean, names))
    safe = {}
    for name in names:
        plain = clean(name)
        fits = TOOL_NAME.fullmatch(plain) and (plain == name or (counts[plain] == 1 and plain.strip("_")))
        safe[name] = plain if fits else f"{plain[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return safe


def _text(result: "types.CallToolResult") -> str:
    parts = [_block(block) for block in result.content]
    if not parts and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(parts)


def _block(block: Any) -> str:
    """A model is given only text, so anything else is named and left out."""
    item = getattr(block, "resource", block)
    if isinstance(text := getattr(item, "text", None), str):
        return text
    facts = [str(fact) for fact in (getattr(item, "mime_type", None), getattr(item, "uri", None)) if fact]
    return f"[{block.type} not shown: {', '.join(facts)}]"
