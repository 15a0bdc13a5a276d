"""Running a tool's function to its end, which for a generator is its last item."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event
from typing import Any

from swarm.support.background import in_thread
from swarm.support.errors import ToolError
from swarm.tools.results import MOST_ITEMS, as_text, is_a, rows_of

_MOST_CHARACTERS = 10_000_000


async def call_to_the_end(function: Callable[[], Any]) -> Any:
    """The text of the result. Commands, and a message with an artifact, are returned as they are."""
    with stop_signal() as stop:
        if inspect.iscoroutinefunction(function):
            return await finish(function(), stop)
        # One thread does both, because a database cursor can be read only where it was made.
        return await finish(await in_thread(lambda: settle(function(), stop)), stop)


@contextmanager
def stop_signal() -> Iterator[Event]:
    """An event that is set when the call ends or times out. A thread cannot be cancelled, so it polls this."""
    stop = Event()
    try:
        yield stop
    finally:
        stop.set()


def settle(result: Any, stop: Event) -> Any:
    """Turn a result into text, which may block. Awaitables and async iterators are left for `finish`."""
    if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
        return result
    if isinstance(result, Iterator):
        result = _drain(result, stop)
    return result if _has_commands(result) or is_a(result, "ToolMessage") else as_text(result)


async def finish(result: Any, stop: Event) -> Any:
    while inspect.isawaitable(result):
        result = await result
    if isinstance(result, AsyncIterator):
        result = await _drain_async(result)
    if isinstance(result, Iterator) and not hasattr(result, "fetchall"):
        result = await in_thread(partial(settle, result, stop))
    result = settle(result, stop)
    if not is_a(result, "ToolMessage") or result.artifact is not None:
        return result
    if result.status == "error":
        raise ToolError(as_text(result))
    return as_text(result)


def _has_commands(result: Any) -> bool:
    return any(is_a(item, "Command") for item in (result if isinstance(result, list) else [result]))


class _Items:
    """What a generator has given so far."""

    def __init__(self) -> None:
        self._items: list[Any] = []
        self._characters = self.count = 0
        self.full = False

    def add(self, item: Any) -> None:
        self.full = self.count >= MOST_ITEMS or self._characters >= _MOST_CHARACTERS
        if self.full:
            self._items.append(f"[stopped after {self.count:,} items: there are more]")
        elif item is not None:
            self._items.append(item)
            self._characters += len(item) if isinstance(item, str | bytes) else 0
        self.count += 1

    def whole(self) -> Any:
        if self.count and not self._items:
            return None
        if self._items and all(isinstance(item, str | bytes) for item in self._items):
            return "\n".join(as_text(item).removesuffix("\n") for item in self._items)
        return self._items


def _drain(source: Iterator[Any], stop: Event) -> Any:
    items, rows = _Items(), rows_of(source)
    try:
        while not items.full and not stop.is_set():
            items.add(next(rows))
    except StopIteration as end:
        if end.value is not None:
            items.add(end.value)
    finally:
        if inspect.isgenerator(source):
            source.close()
    return items.whole()


async def _drain_async(source: AsyncIterator[Any]) -> Any:
    items = _Items()
    try:
        async for item in source:
            items.add(item)
            if items.full:
                break
            if items.count % 100 == 0:
                await asyncio.sleep(0)  # Otherwise a generator that never awaits could not time out.
    finally:
        if inspect.isasyncgen(source):
            await source.aclose()
    return items.whole()
