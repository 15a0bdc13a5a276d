"""Taking saved texts to an outlet: in order within a thread, and many threads at once."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import Protocol

import httpx2

from swarm.runtime.runtime import Runtime
from swarm.storage import deliveries, mail
from swarm.storage.mail import Mail
from swarm.support.background import in_thread
from swarm.support.errors import StorageError, SwarmError
from swarm.support.network import client_options

POLL_SECONDS = 1
TIMEOUT_SECONDS = 5
CLAIM_SECONDS = 15
FIRST_RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 300
RENEW_SECONDS = 3600
AT_ONCE = 100
_log = logging.getLogger("uvicorn.error")


class Undeliverable(Exception):
    """No later try could succeed."""


class Outlet(Protocol):
    @property
    def name(self) -> str: ...

    async def deliver(self, client: httpx2.AsyncClient, delivery: Mail) -> None:
        """Raises if the delivery was not taken."""


class Courier:
    """What this process saves is taken at once. A poll finds the rest, and the retries."""

    def __init__(self, runtime: Runtime, outlet: Outlet) -> None:
        self._runtime, self._outlet, self._database = runtime, outlet, runtime.store.database
        self._queue = mail.deliveries_of(runtime.reference, outlet.name)
        self._calls: set[asyncio.Task[None]] = set()
        self._subscribe()

    async def run(self) -> None:
        """Runs until it is cancelled. A call that is cut short is made again when its claim lapses."""
        news, limits = asyncio.Event(), httpx2.Limits(max_connections=AT_ONCE)
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, news.set)
        async with httpx2.AsyncClient(timeout=None, limits=limits, **client_options()) as client:
            self._runtime.store.couriers.add(wake)
            try:
                while True:
                    news.clear()
                    for delivery in await in_thread(partial(self._claim, AT_ONCE - len(self._calls))):
                        self._calls.add(call := asyncio.create_task(self._deliver(client, delivery)))
                        call.add_done_callback(self._calls.discard)
                        call.add_done_callback(lambda _: news.set())
                    with suppress(TimeoutError):
                        async with asyncio.timeout(POLL_SECONDS):
                            await news.wait()
            finally:
                self._runtime.store.couriers.discard(wake)
                for call in self._calls:
                    call.cancel()

    def _subscribe(self) -> None:
        with self._database.transaction(write=True) as sql:
            deliveries.subscribe(sql, self._outlet.name, self._runtime.reference)
        self._subscribed = time.time()

    def _claim(self, most: int) -> list[Mail]:
        if time.time() > self._subscribed + RENEW_SECONDS:
            self._subscribe()
        return mail.claim(self._database, self._queue, most, CLAIM_SECONDS, in_order=True)

    async def _deliver(self, client: httpx2.AsyncClient, delivery: Mail) -> None:
        retry_at, about = None, (self._outlet.name, delivery.thread_id)
        try:
            if time.time() > delivery.body["at"] + deliveries.KEEP_SECONDS:
                raise Undeliverable(f"it was not taken in {deliveries.KEEP_SECONDS // 86400} days")
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._outlet.deliver(client, delivery)
        except Undeliverable as error:
            _log.error("A delivery to %s for the thread %r was given up: %s.", *about, error)
            await self._tell_staff(delivery, str(error))
        except Exception as error:
            pause = min(FIRST_RETRY_SECONDS * 2 ** min(delivery.tries, 20), LONGEST_RETRY_SECONDS)
            status = getattr(getattr(error, "response", None), "status_code", None)
            problem = f"HTTP {status}" if status else type(error).__name__  # The error's text could quote the URL.
            _log.warning("A delivery to %s for the thread %r failed: %s. Next try in %d s.", *about, problem, pause)
            retry_at = time.time() + pause
        with suppress(StorageError):  # The claim lapses, and the call is made again.
            await in_thread(partial(self._settle, delivery, retry_at))

    def _settle(self, delivery: Mail, retry_at: float | None) -> None:
        with self._database.transaction(write=True) as sql:
            mail.settle(sql, delivery, retry_at)

    async def _tell_staff(self, delivery: Mail, cause: str) -> None:
        if text := delivery.body["data"].get("text"):
            chat, note = self._runtime.chat(delivery.thread_id), f"This did not reach the customer, as {cause}: {text}"
            with suppress(SwarmError):
                await in_thread(partial(chat.note, note, operator=self._outlet.name, key=delivery.name))
