"""One connection to an MCP server, from its start to its end. Importing this needs the `mcp` extra."""

import asyncio
import logging
import os
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from swarm.errors import UsageError
from swarm.network import client_options, connection_advice
from swarm.team.settings import McpServer

# Long enough for a launcher that downloads the server first.
START_SECONDS = 60.0

# Without a handler, each stray line from a server would put a traceback in the user's terminal.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Session:
    """The SDK's contexts must be entered and left by one task, so a task of its own holds them open.

    `ready` gives the client, or raises ConnectionError with the reason. `over` is set when either side has hung up.
    """

    def __init__(self, server: McpServer) -> None:
        self._server = server
        self._refusal = ""
        self.over = asyncio.Event()
        self.ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.task = asyncio.create_task(self._hold())

    async def close(self) -> None:
        self.over.set()
        if not self.ready.done():
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _hold(self) -> None:
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    deadline = stack.enter_context(anyio.fail_after(START_SECONDS))
                    client = await stack.enter_async_context(Client(_Watched(await self._open(stack, log), self.over)))
                    deadline.deadline = float("inf")
                    self.ready.set_result(client)
                    await self.over.wait()
            except Exception as error:
                if not self.ready.done():
                    log.seek(0)
                    self.ready.set_exception(ConnectionError(self._explain(error, log.read().strip())))
            finally:
                self.over.set()
                self.ready.cancel()

    async def _open(self, stack: AsyncExitStack, log: Any) -> Any:
        server = self._server
        if "url" not in server:
            return await stack.enter_async_context(_stdio(server, log))
        # How long a call may take is the team's setting, so reading has no limit here.
        http = httpx2.AsyncClient(
            headers=server.get("headers"),
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._note_refusal]},
            **client_options(),
        )
        await stack.enter_async_context(http)
        return await stack.enter_async_context(
            streamable_http_client(server["url"], http_client=http, keep_open_on_network_error=True)
        )

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The SDK's error leaves out the status, which is what tells a wrong key from a wrong URL."""
        self._refusal = f"it answered HTTP {response.status_code}" if response.status_code >= 400 else ""

    def _explain(self, error: BaseException, log: str) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            reason = f"it did not answer within {START_SECONDS:g} seconds"
        else:
            reason = self._refusal or str(error.__cause__ or error) or type(error).__name__
        if "url" in self._server and not (self._refusal or isinstance(error, UsageError)):
            reason = f"{reason.rstrip('.')}. {connection_advice(error)}".strip()
        return f"{reason.rstrip('.')}." + (f" Its last output: {' '.join(log.splitlines()[-3:])}" if log else "")


def _stdio(server: McpServer, log: TextIO) -> Any:
    command = [server["command"], *server.get("args", [])]
    if os.name == "posix":  # on Windows the SDK's job object does the same
        command = [sys.executable, "-IS", str(Path(__file__).with_name("mcp_launcher.py")), str(os.getpid()), *command]
    parameters = StdioServerParameters(
        command=command[0], args=command[1:], env=server.get("env"), cwd=server.get("cwd")
    )
    return stdio_client(parameters, errlog=log)


class _Watched:
    """A transport that tells when the server hangs up, which the SDK tells only by failing the next call."""

    def __init__(self, streams: Any, over: asyncio.Event) -> None:
        self._read, self._write = streams
        self._over = over

    async def __aenter__(self) -> Any:
        send, receive = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            with send, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in self._read:
                    await send.send(message)
            self._over.set()

        self._relay = asyncio.create_task(relay())
        return receive, self._write

    async def __aexit__(self, *_: object) -> None:
        self._relay.cancel()
