"""What every route shares: the service, the guard in front of a handler, and reading a request."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from swarm import telemetry
from swarm.runtime.runtime import Runtime
from swarm.server.access import Access, Caller
from swarm.server.monitor import Monitor
from swarm.server.openai.schema import HttpError
from swarm.server.own_threads import admit
from swarm.server.turns import RunningTurns
from swarm.storage.rows import ThreadRow
from swarm.support.background import in_thread
from swarm.support.errors import NotFound, SwarmError, UsageError

MAX_BODY_BYTES = 8_000_000
# Room for the files of two full messages as base64, since most clients send earlier ones again.
MAX_BODY_BYTES_WITH_FILES = 64_000_000
BODY_SECONDS = 30
_BASE64 = re.compile(rb'(?:;base64,|"(?:data|file_data|value|raw|bytes)": ?")([A-Za-z0-9+/=\\]{100,})')
Handler = Callable[[Request, Caller], Awaitable[Response]]


@dataclass
class Service:
    runtime: Runtime
    access: Access
    turns: RunningTurns
    started: int = field(default_factory=lambda: int(time.time()))
    monitor: Monitor = field(init=False)

    def __post_init__(self) -> None:
        self.monitor = self.turns.monitor = Monitor(self.runtime.store)
        self.turns.admit = partial(admit, self.runtime)

    async def saved(self, thread_id: str, caller: Caller) -> ThreadRow:
        """A thread that the caller may see: their own, or any if they act as an operator."""
        row = await in_thread(partial(self.runtime.store.get, thread_id))
        if not row or not (caller.operator or row.owner == caller.owner):
            raise NotFound(f'There is no thread "{thread_id}"{"" if caller.operator else " of yours"}.')
        return row

    def route(
        self, path: str, handler: Handler, method: str = "GET", *, signed: bool = True, staff: bool = False
    ) -> Route:
        """A route that checks the caller, and answers errors as JSON. With `staff`, it is for operators only."""

        async def guarded(request: Request) -> Response:
            try:
                self.access.check_source(request)
                caller = self.access.caller(request) if signed else Caller("")
                with telemetry.continuing(request.headers):
                    return await handler(request, caller.as_operator() if staff else caller)
            except (HttpError, SwarmError) as error:
                refusal = HttpError.of(error)
                self.monitor.errors.labels(refusal.code).inc()
                return refusal.response()

        return Route(path, guarded, methods=[method])


async def read_body(request: Request, files: bool = False) -> bytes:
    """With `files`, base64 may take the body beyond the usual limit, and has longer to arrive."""
    most = MAX_BODY_BYTES_WITH_FILES if files else MAX_BODY_BYTES
    limits = f"{MAX_BODY_BYTES // 10**6} MB at most" + f", or {most // 10**6} MB with its files" * files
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


def query_number(request: Request, name: str, default: int, least: int, most: int) -> int:
    return whole_number(request.query_params.get(name, str(default)), name, least, most)


def whole_number(text: str, name: str, least: int, most: int) -> int:
    if not (text.isdecimal() and len(text) < 12 and least <= int(text) <= most):
        raise UsageError(f"{name} is a whole number from {least} to {most:,}.")
    return int(text)
