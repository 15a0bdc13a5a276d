"""One daemon thread that runs requests in turn, and drops each as soon as nobody is waiting for it."""

import asyncio
import atexit
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, TypeVar

from swarm.support.background import ForkAware

T = TypeVar("T")
EXIT_SECONDS = 15


class _Abandoned(Exception):
    pass


@dataclass
class _End:
    error: Exception | None = None


@dataclass
class _Job:
    work: Callable[[], Iterable[Any]]
    deliver: Callable[[Any], object]
    abandoned: threading.Event = field(default_factory=threading.Event)


class Worker(ForkAware):
    """Work is a generator. It runs on the worker's thread, and its items arrive on the consumer's."""

    def __init__(self) -> None:
        self._reset()
        atexit.register(self._leave)
        self.watch_forks()

    @contextmanager
    def during_fork(self) -> Iterator[None]:
        """Let the running request end first, or the child would inherit a model that is halfway through a step."""
        idle = self._busy.acquire(timeout=EXIT_SECONDS)
        try:
            yield
        finally:
            if idle:
                self._busy.release()

    def after_fork(self) -> None:
        self._reset()

    def check(self) -> None:
        """Called by the work between its steps. Raises if its consumer has gone."""
        if self._exiting or (self._current and self._current.abandoned.is_set()):
            raise _Abandoned

    def run(self, work: Callable[[], Iterable[T]]) -> Iterator[T]:
        """The work's items, for a consumer that blocks."""
        items: SimpleQueue[T | _End] = SimpleQueue()
        self._submit(job := _Job(work, items.put))
        try:
            while not isinstance(item := items.get(), _End):
                yield item
        finally:
            job.abandoned.set()
        if item.error:
            raise item.error

    async def stream(self, work: Callable[[], Iterable[T]]) -> AsyncIterator[T]:
        """The work's items, for a consumer on an event loop."""
        items: asyncio.Queue[T | _End] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        self._submit(job := _Job(work, lambda item: loop.call_soon_threadsafe(items.put_nowait, item)))
        try:
            while not isinstance(item := await items.get(), _End):
                yield item
        finally:
            job.abandoned.set()
        if item.error:
            raise item.error

    def _reset(self) -> None:
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._current: _Job | None = None
        self._busy = threading.Lock()
        self._started = threading.Lock()  # The first request acquires it, and never releases it.
        self._exiting = False

    def _submit(self, job: _Job) -> None:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._serve, name="swarm-model", daemon=True).start()
        self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            job = self._current = self._jobs.get()
            end = _End()
            with self._busy:
                try:
                    self.check()
                    for item in job.work():
                        self.check()
                        job.deliver(item)
                except _Abandoned:
                    continue
                except Exception as error:
                    end.error = error
            # The consumer's loop may have closed.
            with suppress(RuntimeError):
                job.deliver(end)

    def _leave(self) -> None:
        # A daemon thread that returns from onnxruntime into a dying interpreter aborts the process.
        self._exiting = True
        self._busy.acquire(timeout=EXIT_SECONDS)
