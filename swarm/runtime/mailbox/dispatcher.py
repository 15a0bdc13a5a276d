"""Finding the threads whose mail is due, and starting a turn in each."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from swarm.runtime.engine import Engine
from swarm.runtime.mailbox.listing import has_due_mail
from swarm.storage import mail
from swarm.support.background import in_thread
from swarm.support.errors import StorageError

POLL_SECONDS = 1
CLAIM_SECONDS = 3
BUSY_SECONDS = 0.05  # how often to look again at a thread that had mail while this process was running its turn
_log = logging.getLogger(__name__)


class Dispatcher:
    """Mail that is posted through this process is served at once. A poll finds the rest, with one indexed query.

    `serve(thread_id)` starts a task that runs one turn. `room()` says how many more turns may start.
    """

    def __init__(self, engine: Engine, serve: Callable[[str], "asyncio.Task[Any]"], room: Callable[[], int]) -> None:
        self._engine, self._serve, self._room = engine, serve, room
        self._woken: dict[str, None] = {}  # an ordered set
        self._checking: dict[str, asyncio.Task[None]] = {}
        self._news = asyncio.Event()
        self._next_poll, self._last_error = 0.0, ""

    async def run(self) -> None:
        """Runs until it is cancelled. The turns that it has started go on."""
        loop = asyncio.get_running_loop()

        def wake(thread_id: str) -> None:
            loop.call_soon_threadsafe(self._wake, thread_id)

        self._engine.dispatchers.add(wake)
        try:
            while not self._engine.closed:
                self._news.clear()
                if time.monotonic() >= self._next_poll:
                    await self._poll()
                self._start_woken()
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(self._next_poll - time.monotonic(), BUSY_SECONDS)) as pause:
                        if self._woken:
                            pause.reschedule(loop.time() + BUSY_SECONDS)
                        await self._news.wait()
        finally:
            self._engine.dispatchers.discard(wake)
            for task in self._checking.values():
                task.cancel()

    def _wake(self, thread_id: str) -> None:
        self._woken[thread_id] = None
        self._news.set()

    async def _poll(self) -> None:
        engine, most = self._engine, self._room() - len(self._checking)
        if most <= 0:
            return
        queue, claimed = mail.queue_of(engine.reference, engine.routing), []
        try:
            claimed = await in_thread(partial(mail.claim, engine.store.database, queue, most, CLAIM_SECONDS))
            self._last_error = ""
        except StorageError as error:
            if str(error) != self._last_error:  # A database that is away is not reported every second.
                _log.warning("The mailbox cannot be read. %s", error)
            self._last_error = str(error)
        self._next_poll = time.monotonic() + (BUSY_SECONDS if len(claimed) == most else POLL_SECONDS)
        busy = engine.busy_threads()
        self._woken |= dict.fromkeys(one.thread_id for one in claimed if one.thread_id not in busy)

    def _start_woken(self) -> None:
        busy = self._engine.busy_threads() | self._checking.keys()
        for name in [name for name in self._woken if name not in busy][: max(self._room() - len(self._checking), 0)]:
            del self._woken[name]
            self._checking[name] = asyncio.create_task(self._start_if_due(name))

    async def _start_if_due(self, thread_id: str) -> None:
        def is_due() -> bool:
            row = self._engine.store.get(thread_id)
            return row is not None and self._engine.owns(row) and has_due_mail(self._engine.store, row)

        try:
            with suppress(StorageError):  # The mail stays due, so a later poll finds it.
                if await in_thread(is_due) and self._room() > 0:
                    self._serve(thread_id).add_done_callback(lambda _: self._news.set())
        finally:
            del self._checking[thread_id]
