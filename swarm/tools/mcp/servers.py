"""An MCP server's tools as a team's tools."""

import asyncio
import atexit
import json
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from swarm.support.background import BackgroundLoop, ForkAware
from swarm.support.errors import ToolError, UsageError, nearest
from swarm.support.install import extra_command
from swarm.support.secrets import redact_error
from swarm.tools.mcp.declaration import McpServer
from swarm.tools.mcp.offers import Offer, is_destructive, is_read_only, safe_names, text_of
from swarm.tools.mcp.settings import prepare
from swarm.tools.tool import Arguments, OutcomeUnknown, Thread, Tool

if TYPE_CHECKING:
    from mcp import Client, types

    from swarm.tools.mcp.session import Session

_PROXY_TIMEOUTS = (408, 460, 499)
_connections: dict[str, "_Connection"] = {}
_inherited: list["Session"] = []
# Not the shared background loop: a team may be built there, and listing tools blocks the caller.
_loop = BackgroundLoop("swarm-mcp")


class McpServers:
    """The MCP sessions that one owner uses. A session ends when its last owner closes, or else at exit."""

    def __init__(self) -> None:
        self._offers: dict[str, Offer] = {}
        self._used: set[_Connection] = set()

    def offer(self, name: str, server: McpServer, folder: Path) -> Offer:
        """Start or reach a server and list its tools, blocking until then. Equal settings share one session."""
        key = json.dumps([name, server, str(folder)], sort_keys=True)
        if key not in self._offers:
            connection = _connection_to(name, server, folder)
            self._used.add(connection)
            listed = _loop.submit(connection.list_tools(self)).result()
            self._offers[key] = _as_offer(name, server, connection, listed)
        return self._offers[key]

    def close(self) -> None:
        """End the sessions that have no other owner, and wait for that. A tool called afterwards connects again."""
        self._offers = {}
        _wait_for(connection.release(self) for connection in list(self._used))


def _connection_to(name: str, server: McpServer, folder: Path) -> "_Connection":
    if find_spec("mcp") is None:
        raise UsageError(f"mcp.{name} needs the mcp extra. Install it with: {extra_command('mcp')}")
    settings, secrets = prepare(name, server, folder)
    identity = json.dumps([name, settings], sort_keys=True)
    connection = _connections.setdefault(identity, _Connection(name, settings))
    connection.secrets = sorted({*connection.secrets, *secrets}, key=len, reverse=True)
    return connection


def _as_offer(name: str, server: McpServer, connection: "_Connection", listed: "dict[str, types.Tool]") -> Offer:
    names = safe_names(list(listed))
    wanted = server.get("tools", list(listed))
    for tool in wanted:
        if tool not in (*names, *names.values()):
            raise UsageError(f'mcp.{name}.tools names "{tool}", which the server does not have. {nearest(tool, names)}')
    kept = {names[tool.name]: tool for tool in listed.values() if tool.name in wanted or names[tool.name] in wanted}
    tools = [
        Tool(
            safe,
            tool.description or tool.title or tool.name,
            # Some providers refuse an object's schema that has no properties.
            {"type": "object", "properties": {}} | tool.input_schema,
            partial(_run, connection, tool.name),
            source=(connection, tool.name),
        )
        for safe, tool in kept.items()
    ]
    return Offer(
        tools,
        connection.instructions,
        destructive={safe for safe, tool in kept.items() if is_destructive(tool)},
        read_only={safe for safe, tool in kept.items() if is_read_only(tool)},
    )


@atexit.register
def disconnect() -> None:
    """End every session and its server's process. A tool that is called afterwards connects again."""
    _wait_for(connection.close() for connection in list(_connections.values()))


def _wait_for(endings: Iterable[Coroutine[Any, Any, None]]) -> None:
    for future in [_loop.submit(ending) for ending in endings]:
        with suppress(TimeoutError):
            future.result(10)


async def _run(connection: "_Connection", tool: str, arguments: Arguments, thread: Thread) -> str:
    return await asyncio.wrap_future(_loop.submit(connection.call(tool, arguments)))


class _Connection(ForkAware):
    """A server's current session, replaced when it is over. The coroutines run only on `_loop`."""

    def __init__(self, name: str, settings: McpServer) -> None:
        self._name, self._settings = name, settings
        self.secrets: list[str] = []
        self.instructions = ""
        self._session: Session | None = None
        self._owners: set[McpServers] = set()
        self.watch_forks()

    def after_fork(self) -> None:
        """The session belongs to the parent process, so stop using it without ending it."""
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
            from swarm.tools.mcp.session import START_SECONDS

            _, client = await self._open()
            self.instructions = (client.instructions or "").strip()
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
        from mcp.shared.exceptions import SessionNotFoundError

        from swarm.tools.mcp.session import statuses

        server = f'The MCP server "{self._name}"'
        for may_retry in (True, False):
            try:
                session, client = await self._open()
            except ConnectionError as error:
                raise ToolError(f"{server} is unreachable, so the call did not run: {self._quote(error)}") from None
            statuses.set([])
            try:
                result = await client.call_tool(tool, arguments)
                break
            except Exception as error:
                if not (may_retry and isinstance(error, SessionNotFoundError)):
                    raise self._failure(server, error, statuses.get()) from None
                # A restarted server rejects the old session without running the call, so a retry is safe.
                session.over.set()
        if result.is_error:
            raise ToolError(self._hide(text_of(result)) or f"{server} reported an error.")
        return text_of(result) or "Done."

    def _failure(self, server: str, error: Exception, statuses: list[int]) -> ToolError:
        """A plain ToolError if the call certainly did not run. Otherwise OutcomeUnknown."""
        from httpx2 import ConnectError, ConnectTimeout
        from mcp.shared.exceptions import ConnectionClosedError, MCPError
        from mcp.types import (
            INVALID_PARAMS,
            METHOD_NOT_FOUND,
            MISSING_REQUIRED_CLIENT_CAPABILITY,
            URL_ELICITATION_REQUIRED,
        )

        status = statuses[0] if statuses else 0  # any later one answers an attempt to resume the call's stream
        if not status and isinstance(error.__cause__, ConnectError | ConnectTimeout):
            return ToolError(f"{server} is unreachable, so the call did not run.")
        if isinstance(error, ConnectionClosedError):
            return OutcomeUnknown(f"{server} hung up during the call: outcome unknown.")
        if isinstance(error, ValidationError):
            return OutcomeUnknown(f"{server} gave an answer that cannot be read: outcome unknown.")
        said = self._quote(error).rstrip(".") + (f" (HTTP {status})" if status >= 400 else "")
        gave_up = status >= 500 or status in _PROXY_TIMEOUTS
        code = error.code if isinstance(error, MCPError) else None
        invalid = code in (
            INVALID_PARAMS,
            METHOD_NOT_FOUND,
            MISSING_REQUIRED_CLIENT_CAPABILITY,
            URL_ELICITATION_REQUIRED,
        )
        # A question in the middle of a call fails with a general code, so only the message shows what it was.
        if code == URL_ELICITATION_REQUIRED or (code and "elicitation" in said.lower()):
            said = f"it needs to ask the user something (MCP elicitation), which is not supported here: {said}"
        if not gave_up and (status >= 400 or invalid):
            return ToolError(f"{server} refused the call: {said}.")
        return OutcomeUnknown(f"{server} gave no result: outcome unknown. The error was: {said}.")

    async def _open(self) -> "tuple[Session, Client]":
        from swarm.tools.mcp.session import Session

        if self._session is None or self._session.over.is_set():
            self._session = Session(self._settings)
        session = self._session
        # Other calls may be waiting for the same start, so cancelling one must not cancel it.
        return session, await asyncio.shield(session.ready)

    def _hide(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[hidden]")
        return text

    def _quote(self, error: Exception) -> str:
        return redact_error(self._hide(str(error) or type(error).__name__))[:600]
