"""The event loop on which a command runs its turns, and cancelling them with Ctrl-C."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from swarm.support.background import new_loop

T = TypeVar("T")


@cache
def event_loop() -> asyncio.AbstractEventLoop:
    """One loop for every turn, so that connections are reused. It is never closed: a tool may refuse to end."""
    return new_loop()


@contextmanager
def on_signals(cancel: Callable[[], object]) -> Iterator[None]:
    """Ctrl-C calls `cancel`. So do SIGTERM and SIGHUP, after which the program exits."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        received.append(number)
        event_loop().call_soon_threadsafe(cancel)
        if len(received) >= 3:  # an async tool is blocking the loop
            raise SystemExit(130)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.signal(number, handle) for number in numbers if signal.getsignal(number) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if set(received) - {signal.SIGINT}:
        raise SystemExit(130)


def run_on_loop(work: Coroutine[Any, Any, T]) -> T:
    """Wait for something other than a turn, such as a prompt. Background calls go on meanwhile."""
    task = event_loop().create_task(work)
    try:
        return event_loop().run_until_complete(task)
    finally:
        if task.cancel():  # A signal has stopped the loop, and a prompt must still restore the terminal.
            event_loop().run_until_complete(asyncio.wait([task]))
        elif not task.cancelled():
            task.exception()  # Or asyncio would report a KeyboardInterrupt as never retrieved.


def run_until_interrupted(work: Coroutine[Any, Any, T]) -> T:
    task = event_loop().create_task(work)
    try:
        with on_signals(task.cancel):
            return event_loop().run_until_complete(task)
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
