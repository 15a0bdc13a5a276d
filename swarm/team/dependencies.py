"""The object that a team's code depends on, such as a database handle. It is made once, and never stored."""

import asyncio
import threading
from concurrent.futures import Future
from typing import Any

from swarm.support.background import call_anywhere
from swarm.support.errors import NotReady
from swarm.support.secrets import redact_error


class Dependencies:
    """`source` is the object, or a function that makes it when the first turn needs it."""

    def __init__(self, source: Any = None) -> None:
        self._source, self._lock = source, threading.Lock()
        self._made: Future[Any] | None = None
        self._making: asyncio.Task[None] | None = None

    async def get(self) -> Any:
        if not callable(self._source):
            return self._source
        with self._lock:
            if self._made is None:
                self._made = Future()
                self._making = asyncio.create_task(self._make(self._made))
            made = self._made
        return made.result() if made.done() else await asyncio.shield(asyncio.wrap_future(made))

    async def _make(self, made: "Future[Any]") -> None:
        try:
            made.set_result(await call_anywhere(self._source))
        except BaseException as error:
            self._made = None  # the next turn tries again
            cause = redact_error(f"{type(error).__name__}: {error}")
            made.set_exception(NotReady(f"The team's dependencies could not be made, so nothing was sent: {cause}"))
