"""Bridges between blocking and async code that never make Ctrl-C wait."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(function: Callable[[], T]) -> T:
    """Run on a daemon thread. A caller that is cancelled leaves it behind, and the process can still exit."""
    future: Future[T] = Future()

    def work() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function())
        except (SystemExit, KeyboardInterrupt, StopIteration, GeneratorExit) as error:
            # Raised in a task, these would stop the event loop or never arrive.
            future.set_exception(RuntimeError(f"{type(error).__name__}({error})"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(future)


async def call_anywhere(function: Callable[[], Any]) -> Any:
    """The result of a user's function, whether it is sync or async."""
    result = function() if inspect.iscoroutinefunction(function) else await in_thread(function)
    return await result if inspect.isawaitable(result) else result


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run on the process's background loop, so that a blocking caller may itself be inside a running loop."""
    loop = _loop()
    if threading.current_thread().name == "swarm-loop":
        work.close()
        raise RuntimeError("A blocking call cannot be made from an async tool. Await its async twin.")
    return asyncio.run_coroutine_threadsafe(work, loop)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="swarm-loop", daemon=True).start()
    return loop
