"""What is checked before FastAPI reads a request: its source, its token, and the size of its body.

FastAPI reads a whole body before it runs any dependency, so these checks are in a route class. Otherwise a caller
without a token could make the server hold 64 MB.
"""

import asyncio
import re
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect

from swarm import telemetry
from swarm.server.dependencies import current_caller, current_service
from swarm.server.errors import HttpError
from swarm.support.background import in_thread
from swarm.support.errors import UsageError

MAX_BODY_BYTES = 8_000_000
# Room for the files of two full messages as base64, since most clients send earlier ones again.
MAX_BODY_BYTES_WITH_FILES = 64_000_000
MAX_UPLOAD_BYTES = 45_000_000  # of files that fit in such a body, before pictures are scaled
MAX_OPEN_BODY_BYTES = 1_000_000
BODY_SECONDS = 30
_BASE64 = re.compile(rb'(?:;base64,|"(?:data|file_data|value|raw|bytes)": ?")([A-Za-z0-9+/=\\]{100,})')


class GuardedRoute(APIRoute):
    takes_message = False
    needs_token = True

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            service = await current_service(request)
            service.access.check_source(request)
            if self.body_field and not self.needs_token:
                request = _JsonRequest(request, await read_body(request, files=False, most=MAX_OPEN_BODY_BYTES))
            elif self.body_field:
                await current_caller(request)
                if self.takes_message and "thread" not in request.path_params:  # A mailbox needs no room.
                    service.turns.check_capacity()
                request = _JsonRequest(request, await read_body(request, files=self.takes_message))
            with telemetry.continuing(request.headers):
                return await handle(request)

        return guarded


class MessageRoute(GuardedRoute):
    """Its body may hold files, and is not read if the server has no room for the turn."""

    takes_message = True


class OpenRoute(GuardedRoute):
    """It needs no token, so it takes only a small body."""

    needs_token = False


class _JsonRequest(Request):
    """Its body is JSON whatever its Content-Type says, so that `curl -d` works. No body stands for {}."""

    def __init__(self, request: Request, body: bytes) -> None:
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._text = body or b"{}"
        try:
            self._parsed = from_json(self._text)  # Unlike json.loads, this refuses half of a surrogate pair.
        except ValueError as error:
            raise UsageError(f"The body: Invalid JSON: {error}.") from None

    async def body(self) -> bytes:
        return self._text

    async def json(self) -> Any:
        return self._parsed


async def read_body(request: Request, files: bool, most: int = MAX_BODY_BYTES) -> bytes:
    """With `files`, base64 may take the body beyond the usual limit, and has longer to arrive."""
    usual, most = most, MAX_BODY_BYTES_WITH_FILES if files else most
    limits = f"{usual // 10**6} MB at most" + f", or {most // 10**6} MB with its files" * files
    too_large = HttpError(413, "request_too_large", f"A request may be {limits}.")
    if (declared := int(request.headers.get("content-length", 0))) > most:
        raise too_large
    body, seconds = bytearray(), BODY_SECONDS * (1 + declared // MAX_BODY_BYTES)
    try:
        async with asyncio.timeout(seconds):
            async for block in request.stream():
                body += block
                if len(body) > most:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HttpError(408, "request_timeout", f"The request did not arrive within {seconds} seconds.") from None
    if len(body) > MAX_BODY_BYTES and len(body) - await in_thread(partial(_base64_bytes, body)) > MAX_BODY_BYTES:
        raise too_large
    return bytes(body)


def _base64_bytes(body: bytearray) -> int:
    return sum(found.end(1) - found.start(1) for found in _BASE64.finditer(body))
