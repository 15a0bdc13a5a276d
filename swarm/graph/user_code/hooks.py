"""The one place where a user's hooks are called: under a time-out, and on a copy of the thread."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from swarm.graph.journal import Journal, isolated
from swarm.log.entries import Notice
from swarm.support.background import call_anywhere, in_thread
from swarm.support.secrets import redact_error
from swarm.team.hooks import Function
from swarm.tools.tool import Thread

Proceed = Callable[[Any], Awaitable[Any]]


class HookFailed(Exception):
    """A hook raised or timed out. The text starts with the hook's name."""


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


async def call_hook(function: Function, arguments: Sequence[Any], seconds: float) -> Any:
    async def guarded() -> tuple[Any, BaseException | None]:
        try:
            return await call_anywhere(partial(function, *arguments)), None
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # SystemExit in a task would stop the loop
            return None, error

    # A hook may ignore cancellation, so its task is not awaited once it is cancelled.
    task = asyncio.create_task(guarded(), context=isolated())
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        answered = task.done() and not task.cancelled()
        task.cancel()
    if not answered:
        raise HookFailed(f"{name_of(function)} gave no answer in {seconds:g} seconds")
    result, error = task.result()
    if error:
        raise HookFailed(redact_error(f"{name_of(function)} failed: {type(error).__name__}: {error}")) from error
    return result


async def consult(
    journal: Journal, function: Function, seconds: float, *arguments: Any, reader: str | None = None
) -> Any:
    """The result of a hook that may only read the thread, which is its last argument."""
    thread, before = journal.thread(reader), (journal.state.values, journal.state.notes)
    result = await call_hook(function, (*arguments, thread), seconds)
    tell_if_written(journal, thread, before, function)
    return result


def tell_if_written(journal: Journal, thread: Thread, before: tuple[Any, Any], function: Any) -> None:
    text = (
        f"{name_of(function)} cannot change the thread, so its changes were dropped. Use a tool or on_enter for that."
    )
    if (thread.values, thread.notes) != before and all(entry.text != text for entry in journal.state.entries):
        journal.add(Notice(text=text))


async def wrapped(journal: Journal, hooks: Sequence[Function], given: Any, innermost: Proceed) -> Any:
    """Run `innermost` inside hooks of the form f(given, thread, proceed). A sync hook gets a `proceed` that blocks."""
    if not hooks:
        return await innermost(given)
    hook, loop, started = hooks[0], asyncio.get_running_loop(), list[Any]()
    thread, before = journal.thread(), (journal.state.values, journal.state.notes)

    async def proceed(changed: Any = given) -> Any:
        return await wrapped(journal, hooks[1:], changed, innermost)

    def proceed_and_wait(changed: Any = given) -> Any:
        if over:
            raise RuntimeError("The call has ended, so it cannot proceed.")
        started.append(future := asyncio.run_coroutine_threadsafe(proceed(changed), loop))
        return future.result()

    over = False
    try:
        if inspect.iscoroutinefunction(hook) or inspect.iscoroutinefunction(type(hook).__call__):
            result = await hook(given, thread, proceed)
        else:
            result = await in_thread(lambda: hook(given, thread, proceed_and_wait))
    finally:
        over = True
        for future in started:
            future.cancel()
    tell_if_written(journal, thread, before, hook)
    return result
