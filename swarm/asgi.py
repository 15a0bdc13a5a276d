"""The server as an ASGI app, to run under any ASGI server or to mount in another app. It needs the extra `server`."""

from __future__ import annotations

import asyncio
import math
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any

from swarm.runtime.runtime import Runtime
from swarm.server.access import Access
from swarm.server.app import create_app
from swarm.server.errors import HttpError
from swarm.server.service import Service
from swarm.server.upkeep import Upkeep, prepare
from swarm.support.background import in_thread
from swarm.support.errors import UsageError

if TYPE_CHECKING:  # Without the extra, the error should come from swarm.server, which says how to install it.
    from starlette.applications import Starlette
    from starlette.types import Receive, Scope, Send

__all__ = ["Server"]

_NOT_STARTED = "This server is not running. Mount it with server.mount(app, path), or enter server.lifespan()."


class Server:
    """The options are those of `swarm serve`. Any address may reach the app, so it always needs tokens."""

    def __init__(
        self,
        runtime: Runtime,
        *,
        allow_hosts: Sequence[str] = (),
        allow_origins: Sequence[str] = (),
        public: bool = False,
        max_turns: int = 128,
        grace: float = 8,
    ) -> None:
        if isinstance(allow_hosts, str) or isinstance(allow_origins, str):
            raise UsageError("allow_hosts and allow_origins are lists.")
        if max_turns < 1 or not 0 <= grace < math.inf:
            raise UsageError("max_turns is 1 or more, and grace is a number of seconds.")
        self._service = Service(runtime, Access.from_settings("", allow_hosts, allow_origins, public), max_turns)
        self._app, self._grace, self._running = create_app(self._service), grace, False
        self._app.router.lifespan_context = self.lifespan

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = scope["type"] == "http" and not self._running  # It would accept mail that nobody serves.
        await (HttpError(503, "not_started", _NOT_STARTED).response() if refused else self._app)(scope, receive, send)

    def mount(self, app: Starlette, path: str) -> None:
        """Serve under `path` of a FastAPI or Starlette app. It runs inside that app's lifespan."""
        outer = app.router.lifespan_context

        @asynccontextmanager
        async def both(app: Starlette) -> AsyncIterator[Any]:
            async with outer(app) as state, self.lifespan():
                yield state

        app.mount(path, self)
        app.router.lifespan_context = both

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Serves the mailbox and calls the webhook. At its end, running turns get `grace` seconds."""
        await in_thread(partial(prepare, self._service))
        await in_thread(self._service.runtime.prepare_models)
        with Upkeep(self._service, self._grace) as upkeep, _also_on_stop_signals(upkeep.wind_down):
            self._running = True
            try:
                yield
            finally:
                self._running = False
                await upkeep.drain()


@contextmanager
def _also_on_stop_signals(action: Callable[[], None]) -> Iterator[None]:
    """An ASGI server ends its lifespan only once every response has ended, which an event stream never does unasked."""
    loop, numbers = asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM)
    in_main_thread = threading.current_thread() is threading.main_thread()
    earlier = {int(one): handler for one in numbers if in_main_thread and callable(handler := signal.getsignal(one))}

    def handle(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(action)
        earlier[number](number, frame)

    for number in earlier:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
