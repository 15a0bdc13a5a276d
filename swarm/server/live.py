"""Wakes those who follow a thread: at once for a turn that runs here, and otherwise by one poll for all of them."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from swarm.events import Event
from swarm.server.errors import HttpError
from swarm.server.open_files import MOST_STREAMS
from swarm.storage.store import Store
from swarm.support.background import in_thread
from swarm.support.errors import StorageError

POLL_SECONDS = 0.5
MAX_BACKLOG = 2000
CUSTOMER_STREAMS = 10


@dataclass(frozen=True)
class News:
    """The transcript has reached `seq`, or has changed in some way if that is None. An `unsaved` event came next."""

    seq: int | None = None
    unsaved: Event | None = None


class Live:
    def __init__(self) -> None:
        self.closed = False
        self.streams, self.most_streams = 0, MOST_STREAMS
        self._followers: dict[str, set[asyncio.Queue[News]]] = {}
        self._customers: Counter[str | None] = Counter()
        self._poller: asyncio.Task[None] | None = None

    @contextmanager
    def stream(self, customer: str | None = None) -> Iterator[None]:
        """Count an event stream. One too many is refused, and its socket is closed, since sockets are what is short."""
        if self.streams >= self.most_streams:
            message = f"The server has its limit of {self.most_streams:,} event streams. Try again shortly."
            raise HttpError(429, "too_many_streams", message, {"retry-after": "5", "connection": "close"})
        if customer and self._customers[customer] >= CUSTOMER_STREAMS:
            raise HttpError(429, "too_many_streams", "This chat is open in too many windows.", {"retry-after": "5"})
        self.streams += 1
        self._customers[customer] += 1
        try:
            yield
        finally:
            self.streams -= 1
            self._customers -= Counter([customer])

    @contextmanager
    def following(self, store: Store, thread_id: str) -> Iterator["asyncio.Queue[News]"]:
        queue: asyncio.Queue[News] = asyncio.Queue()
        self._followers.setdefault(thread_id, set()).add(queue)
        if not self._poller or self._poller.done():
            self._poller = asyncio.create_task(self._poll(store))
        try:
            yield queue
        finally:
            self._followers[thread_id].remove(queue)
            if not self._followers[thread_id]:
                del self._followers[thread_id]

    def tell(self, thread_id: str, seq: int | None = None, unsaved: Event | None = None) -> None:
        for queue in self._followers.get(thread_id, ()):
            if queue.qsize() >= MAX_BACKLOG:  # A reader this slow loses only provisional text.
                while not queue.empty():
                    queue.get_nowait()
                queue.put_nowait(News())
            queue.put_nowait(News(seq, unsaved))

    def close(self) -> None:
        """End every stream. Its client goes on from the same position at another replica."""
        self.closed = True
        for thread_id in self._followers:
            self.tell(thread_id)

    async def _poll(self, store: Store) -> None:
        before: dict[str, tuple[float, int] | None] = {}
        while self._followers:
            await asyncio.sleep(POLL_SECONDS)
            names = list(self._followers)
            with suppress(StorageError):
                found = await in_thread(partial(store.positions, names))
                for name in names:
                    if name not in before or before[name] != found.get(name):
                        self.tell(name)
                before = {name: found.get(name) for name in names}
