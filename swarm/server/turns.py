"""The turns that are running, and how each is tied to its client."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from starlette.requests import Request

from swarm.chat import Chat
from swarm.errors import SwarmError
from swarm.events import Event, Turn
from swarm.server.openai_schema import CompletionWriter, HttpError

KEEP_ALIVE_SECONDS = 15


class RunningTurn:
    """A turn in a task of its own, so that it is always tidied up, however its request ends."""

    def __init__(self, chat: Chat, stream: AsyncGenerator[Event, None], request: Request | None) -> None:
        self.chat = chat
        self._queue: asyncio.Queue[Event | HttpError] = asyncio.Queue()
        self.task = asyncio.create_task(self._run(stream, request))

    async def next_event(self) -> Event:
        event = await self._queue.get()
        if isinstance(event, HttpError):
            raise event
        return event

    async def result(self) -> Turn:
        while not isinstance(event := await self.next_event(), Turn):
            pass
        return event

    async def sse_chunks(self, first: Event, writer: CompletionWriter, with_usage: bool) -> AsyncIterator[str]:
        event: Event | None = first
        try:
            yield _data(writer.opening())
            while True:
                yield "".join(map(_data, writer.chunks(event, with_usage))) if event else ": working\n\n"
                if isinstance(event, Turn):
                    break
                event = None
                with suppress(TimeoutError):
                    event = await asyncio.wait_for(self.next_event(), KEEP_ALIVE_SECONDS)
        except HttpError as error:
            yield _data(error.body())
        finally:
            self.chat.cancel()
        yield "data: [DONE]\n\n"

    async def _run(self, stream: AsyncGenerator[Event, None], request: Request | None) -> None:
        async def watch(request: Request) -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            self.chat.cancel()

        watcher = asyncio.create_task(watch(request)) if request else None
        try:
            async with aclosing(stream):
                async for event in stream:
                    self._queue.put_nowait(event)
        except Exception as error:
            if not isinstance(error, SwarmError):
                logging.getLogger("uvicorn.error").exception("A turn failed unexpectedly")
            self._queue.put_nowait(HttpError.of(error))
        finally:
            if watcher:
                watcher.cancel()


@dataclass
class RunningTurns:
    limit: int
    _running: set[RunningTurn] = field(default_factory=set)

    def check_capacity(self) -> None:
        if len(self._running) >= self.limit:
            message = f"The server is running its limit of {self.limit} turns. Try again shortly."
            raise HttpError(429, "too_many_turns", message, {"retry-after": "1"})

    def start(self, chat: Chat, stream: AsyncGenerator[Event, None], request: Request | None = None) -> RunningTurn:
        """Without a `request`, the turn goes on whatever becomes of any connection."""
        self.check_capacity()
        running = RunningTurn(chat, stream, request)
        self._running.add(running)
        running.task.add_done_callback(lambda _: self._running.discard(running))
        return running

    async def drain(self, grace: float) -> None:
        """Let the turns end, and cancel those that have not after `grace` seconds."""
        for patience in (grace, 10):
            if self._running:
                await asyncio.wait([running.task for running in self._running], timeout=patience)
            for running in self._running:
                running.chat.cancel()


def _data(chunk: object) -> str:
    return f"data: {json.dumps(chunk)}\n\n"
