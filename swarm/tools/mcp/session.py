"""One connection to an MCP server, from its start to its end. Importing this needs the `mcp` extra."""

import asyncio
import logging
import os
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from contextvars import Context, ContextVar
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from swarm.support.errors import UsageError
from swarm.support.network import client_options, connection_advice
from swarm.tools.mcp.declaration import McpServer

# Long enough for a launcher that downloads the server first.
START_SECONDS = 60.0
# The HTTP statuses of the current call, which the SDK's errors omit. The SDK sends requests in the caller's context.
statuses: ContextVar[list[int]] = ContextVar("statuses")

# Without a handler, each stray line from a server would put a traceback in the user's terminal.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Session:
    """The SDK's contexts must be entered and left by one task, so a task of its own holds them open.

    `ready` gives the client, or raises ConnectionError with the reason. `over` is set when either side has hung up.
    """

    def __init__(self, server: McpServer) -> None:
        self._server = server
        self._refusal = 0
        self._sse = server.get("type") == "sse"
        self._transport: _Watched | None = None
        self.over = asyncio.Event()
        self.ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.task = asyncio.create_task(self._hold(), context=Context())

    async def close(self) -> None:
        self.over.set()
        if not self.ready.done():
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _hold(self) -> None:
        try:
            failure = await self._attempt()
            if failure and self._refusal in (404, 405) and not self._sse:
                failure = await self._attempt_sse(failure)
            if failure:
                self.ready.set_exception(ConnectionError(failure))
        finally:
            self.over.set()
            self.ready.cancel()

    async def _attempt(self) -> str | None:
        """Hold a connection until it is over. Returns the reason if it never began."""
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    deadline = stack.enter_context(anyio.fail_after(START_SECONDS))
                    self._transport = _Watched(await self._open(stack, log))
                    # The SDK raises for a result that fails its output schema, as if the call had not run.
                    options: dict[str, Any] = {"validate_tool_results": False}
                    if self._sse:  # SSE servers know only the legacy handshake.
                        options["mode"] = "legacy"
                    client = await stack.enter_async_context(Client(self._transport, **options))
                    deadline.deadline = float("inf")
                    self._transport.relay.add_done_callback(lambda _: self.over.set())
                    self.ready.set_result(client)
                    await self.over.wait()
            except Exception as error:
                if not self.ready.done():
                    log.seek(0)
                    return self._explain(error, log.read().strip())
        return None

    async def _attempt_sse(self, first: str) -> str | None:
        """Retry over SSE. The protocol says to recognise a legacy server by its refusal of a POST."""
        if "type" in self._server:
            return f'{first} If it is a legacy SSE server, set type = "sse".'
        self._sse, self._refusal = True, 0
        second = await self._attempt()
        return second if second in (None, first) else f"{first} Tried as a legacy SSE server: {second}"

    async def _open(self, stack: AsyncExitStack, log: Any) -> Any:
        server = self._server
        if "url" not in server:
            return await stack.enter_async_context(_stdio(server, log))
        if self._sse:
            return await stack.enter_async_context(sse_client(server["url"], httpx_client_factory=self._http))
        http = await stack.enter_async_context(self._http())
        return await stack.enter_async_context(
            streamable_http_client(server["url"], http_client=http, keep_open_on_network_error=True)
        )

    def _http(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        # How long a call may take is the team's setting, so reading has no limit here.
        return httpx2.AsyncClient(
            headers=self._server.get("headers"),
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._note_refusal]},
            **client_options(),
        )

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The SDK's error leaves out the status, which is what tells a wrong key from a wrong URL."""
        if not response.is_redirect:
            statuses.get([]).append(response.status_code)
        self._refusal = response.status_code if response.status_code >= 400 else 0
        if self._refusal and self._sse and self._transport and response.request.method == "POST":
            self._transport.relay.cancel()  # The SDK would send nothing more, and leave every call waiting.

    def _explain(self, error: BaseException, log: str) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            reason = f"it did not answer within {START_SECONDS:g} seconds"
        elif self._refusal:
            reason = f"it answered HTTP {self._refusal}"
        else:
            reason = str(error.__cause__ or error) or type(error).__name__
        if "url" in self._server and not (self._refusal or isinstance(error, UsageError)):
            reason = f"{reason.rstrip('.')}. {connection_advice(error)}".strip()
        return f"{reason.rstrip('.')}." + (f" Its last output: {' '.join(log.splitlines()[-3:])}" if log else "")


def _stdio(server: McpServer, log: TextIO) -> Any:
    command = [server["command"], *server.get("args", [])]
    if os.name == "posix":  # on Windows the SDK's job object does the same
        command = [sys.executable, "-IS", str(Path(__file__).with_name("launcher.py")), str(os.getpid()), *command]
    parameters = StdioServerParameters(
        command=command[0], args=command[1:], env=server.get("env"), cwd=server.get("cwd")
    )
    return stdio_client(parameters, errlog=log)


class _Watched:
    """A transport whose `relay` task ends when the server hangs up. The SDK would notice only at the next call."""

    def __init__(self, streams: Any) -> None:
        self._read, self._write = streams

    async def __aenter__(self) -> Any:
        send, receive = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            with send, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in self._read:
                    await send.send(message)

        self.relay = asyncio.create_task(relay())
        return receive, self._write

    async def __aexit__(self, *_: object) -> None:
        self.relay.cancel()
