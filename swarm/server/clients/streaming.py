"""Reading a running turn for one client, and answering it with server-sent events."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from swarm.events import Event, Turn
from swarm.log.views.audience import Audience, Level
from swarm.server.errors import HttpError
from swarm.server.turns import RunningTurn

KEEP_ALIVE = ": working\n\n"
KEEP_ALIVE_SECONDS = 15
BROKE_OFF = "\n\n[That reply broke off. It starts again.]"


class Reader:
    """A failed turn is raised as an HttpError. `notices` are about the request itself, so any audience gets them."""

    def __init__(self, running: RunningTurn, audience: Audience, notices: Sequence[str] = ()) -> None:
        self.notices = notices
        self._running, self._audience = running, audience.at_most(Level.DETAILS)
        self._first: Event | None = None

    async def wait_for_start(self, seconds: float) -> None:
        """Until the headers are sent, a failure can still have its own HTTP status."""
        self._first = await self._next(seconds)

    async def events(self) -> AsyncIterator[Event | None]:
        """What the client may see, up to the Turn. None says that it is time for a keep-alive."""
        event, loop = self._first, asyncio.get_running_loop()
        due = loop.time() + KEEP_ALIVE_SECONDS
        try:
            while True:
                if event and (shown := self._audience.event(event)):
                    yield replace(shown, notices=[*self.notices, *shown.notices]) if isinstance(shown, Turn) else shown
                if isinstance(event, Turn):
                    return
                if loop.time() >= due:  # A busy turn needs a keep-alive too, if its events are hidden from the client.
                    yield None
                    due = loop.time() + KEEP_ALIVE_SECONDS
                event = await self._next(due - loop.time())
        finally:
            self._running.lose_client()

    async def _next(self, seconds: float) -> Event | None:
        event = await self._running.next_event(seconds)
        if isinstance(event, Turn) and (error := HttpError.of_turn(event, self._running.stopped)):
            raise error
        return event
