"""Bridges between blocking and async code that never make Ctrl-C wait, and that go on working in a forked child."""

import asyncio
import contextvars
import inspect
import os
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from weakref import WeakSet

T = TypeVar("T")
IDLE_SECONDS = 30


async def in_thread(function: Callable[[], T]) -> T:
    """Run on a daemon thread. If the caller is cancelled the thread runs on, but does not block exit."""
    return await asyncio.wrap_future(_threads.submit(contextvars.copy_context().run, function))


def after(earlier: Future[Any] | None, function: Callable[[], T]) -> Future[T]:
    """Run on a daemon thread once `earlier` has ended, however it ended. The work cannot be cancelled."""

    def run() -> T:
        if earlier and not earlier.done():
            wait([earlier])
        return function()

    return _threads.fulfil(_Uncancellable(), run)


async def on_this_loop(function: Callable[..., T], *arguments: Any) -> T:
    """For a function that is too quick to be worth a thread."""
    return function(*arguments)


async def call_anywhere(function: Callable[[], Any]) -> Any:
    """The result of a user's function, whether it is sync or async."""
    result = function() if inspect.iscoroutinefunction(function) else await in_thread(function)
    return await result if inspect.isawaitable(result) else result


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run on the process's background loop, so that a blocking caller may itself be inside a running loop."""
    if threading.current_thread() is _background.thread:
        work.close()
        raise RuntimeError("A blocking call cannot be made from an async tool. Await its async twin.")
    return _background.submit(work)


def new_loop() -> asyncio.AbstractEventLoop:
    """A loop, meant to last as long as the process, on which stuck `asyncio.to_thread` calls hold up nothing else."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_threads)
    _loops.created.append(loop)
    return loop


class ForkAware:
    """An object with threads, locks or connections, which a forked child cannot share with its parent."""

    def watch_forks(self) -> None:
        """Call this once the object is complete."""
        with _forks.lock:
            _forks.watchers.add(self)

    def during_fork(self) -> AbstractContextManager[object]:
        """Entered before a fork, and left after it in both processes."""
        return ExitStack()

    def after_fork(self) -> None:
        """Runs in the child, where only the thread that forked is left."""


def disconnect(descriptor: int) -> None:
    """Make an inherited socket look closed by its peer, in this process only.

    Closing it would free its number for another file, to which the socket's owner might then write.
    """
    dead, peer = socket.socketpair()
    with dead, peer:
        dead.setblocking(False)
        os.dup2(dead.fileno(), descriptor, inheritable=False)


class _Uncancellable(Future[T]):
    """It does what `asyncio.shield` would, without another pass of the event loop."""

    def cancel(self) -> bool:
        return False


class _Forks:
    def __init__(self) -> None:
        self.watchers: WeakSet[ForkAware] = WeakSet()
        self.lock = threading.RLock()
        self._entered = ExitStack()

    def before(self) -> None:
        self.lock.acquire()
        for watcher in list(self.watchers):
            self._entered.enter_context(watcher.during_fork())

    def in_parent(self) -> None:
        try:
            self._entered.close()
        finally:
            self.lock.release()

    def in_child(self) -> None:
        self.lock = threading.RLock()
        self._entered.close()
        for watcher in list(self.watchers):
            watcher.after_fork()


class _DaemonThreads(ThreadPoolExecutor, ForkAware):
    """Starts a thread whenever none is idle, so work never queues. asyncio accepts only a ThreadPoolExecutor."""

    def __init__(self) -> None:
        super().__init__()
        self._idle: list[SimpleQueue[Callable[[], None]]] = []  # the inbox of each idle thread
        self.watch_forks()

    def submit(self, function: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        return self.fulfil(Future(), partial(function, *arguments, **options))

    def fulfil(self, future: Future[T], function: Callable[[], T]) -> Future[T]:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="swarm-worker", daemon=True).start()
        inbox.put(partial(_settle, future, function))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Does nothing, because every loop shares these threads and a stuck one must not be waited for."""

    def after_fork(self) -> None:
        self._idle.clear()

    def _serve(self, inbox: SimpleQueue[Callable[[], None]]) -> None:
        while True:
            try:
                inbox.get(timeout=IDLE_SECONDS)()
                self._idle.append(inbox)
            except Empty:
                with suppress(ValueError):  # `submit` has just taken this inbox, so work is on its way.
                    self._idle.remove(inbox)
                    return


def _settle(future: Future[T], function: Callable[[], T]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(function())
    except (SystemExit, KeyboardInterrupt, StopIteration, GeneratorExit) as error:
        # Raised in a task, these would stop the event loop or never arrive.
        future.set_exception(RuntimeError(f"{type(error).__name__}({error})"))
    except BaseException as error:
        future.set_exception(error)


class BackgroundLoop(ForkAware):
    """An event loop on a daemon thread. It starts on first use, and again in a forked child."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self.watch_forks()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._starting:
            if self.thread is None:
                self._loop = new_loop()
                thread = threading.Thread(target=self._loop.run_forever, name=self._name, daemon=True)
                thread.start()
                self.thread = thread
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def after_fork(self) -> None:
        self.thread, self._starting = None, threading.Lock()


class _Loops(ForkAware):
    def __init__(self) -> None:
        # Never released: in a forked child, collecting a loop would unregister the parent's sockets too.
        self.created: list[asyncio.AbstractEventLoop] = []
        self.watch_forks()

    def after_fork(self) -> None:
        # An HTTP client that finds its pooled connection closed opens a new one, and leaves the parent's alone.
        for loop in self.created:
            for transport in list(getattr(loop, "_transports", {}).values()):  # asyncio has no public list of them
                if (connection := transport.get_extra_info("socket")) and connection.fileno() >= 0:
                    disconnect(connection.fileno())


_forks = _Forks()
_threads = _DaemonThreads()
_loops = _Loops()
_background = BackgroundLoop("swarm-loop")
if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(before=_forks.before, after_in_parent=_forks.in_parent, after_in_child=_forks.in_child)
