"""The turns that are running, and how each is tied to its client."""

import asyncio
import math
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from starlette.requests import Request

from swarm.events import Event, Handoff, Turn
from swarm.runtime.chat import Chat
from swarm.runtime.engine import Engine
from swarm.runtime.open_thread import Admit, customer_of, observe, runs_of
from swarm.server.errors import HttpError
from swarm.server.live import Live
from swarm.server.log_lines import log_failure
from swarm.server.monitor import Monitor, Observed
from swarm.storage.rows import CLOSED, ThreadRow
from swarm.support.errors import SwarmError

CUSTOMER_TURNS = 4  # at once. A cost is known only afterwards, so this also bounds how far a limit can be passed.


class RunningTurn:
    """A turn in a task of its own, so that it is always tidied up, however its request ends."""

    def __init__(
        self,
        chat: Chat,
        stream: AsyncGenerator[Event, None],
        request: Request | None,
        live: Live,
        staff: bool,
        admit: Admit | None,
        monitor: Monitor | None,
    ) -> None:
        self.chat, self._staff, self._live = chat, staff, live
        self._queue: asyncio.Queue[Event | HttpError] = asyncio.Queue()
        self._seq, self._saved = 0, asyncio.get_running_loop().create_future()
        self.accepted_at: int | None = None  # the position at which its request was saved
        self.stopped = False  # by a caller, and not because the server is stopping
        self._admit, self._monitor, self._seen = admit, monitor, Observed()
        observe(chat, self._locked, self._accept)
        self.task = asyncio.create_task(self._run(stream, request))

    @property
    def staff(self) -> bool:
        """Whether staff asked for this work, in this request or in one that it takes up."""
        return self._staff or any(running.for_staff for running in runs_of(self.chat))

    def cancel(self, tool_seconds: float) -> None:
        self.stopped = True
        for running in runs_of(self.chat):
            running.cancel(tool_seconds)

    def lose_client(self) -> None:
        """Work that was promised to anyone else goes on. Otherwise the agent stops, once its running tools end."""
        if not (self.staff or any(running.promised for running in runs_of(self.chat))):
            self.cancel(math.inf)

    async def accepted(self) -> None:
        """Wait until the request is saved, or is found to have been served before. Raises whatever refused it."""
        await asyncio.wait([self._saved, self.task], return_when=asyncio.FIRST_COMPLETED)
        if not self._saved.done() and (error := HttpError.of_turn(await self.result(), self.stopped)):
            raise error

    async def next_event(self, seconds: float | None = None) -> Event | None:
        """None if there is none within `seconds`."""
        event = None if self._queue.empty() else self._queue.get_nowait()  # Text comes in bursts, and needs no timer.
        if event is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    event = await self._queue.get()
        if isinstance(event, HttpError):
            raise event
        return event

    async def result(self) -> Turn:
        while not isinstance(event := await self.next_event(), Turn):
            pass
        return event

    async def _locked(self, row: ThreadRow) -> None:
        if self._admit:
            await self._admit(row)
        if row.status not in CLOSED and not self._seen.saved:
            self._seen.open_at = row.last_seq

    def _accept(self, seq: int) -> None:
        self._seen.saved = True
        if not self._saved.done():
            self._saved.set_result(None)
        self._seq = self.accepted_at = seq
        self._live.tell(self.chat.thread_id, seq)

    def _pass_on(self, event: Event) -> None:
        self._queue.put_nowait(event)
        seq = getattr(event, "seq", None)
        self._seq = max(self._seq, seq or 0)
        self._live.tell(self.chat.thread_id, self._seq, event if seq is None else None)

    async def _record(self, event: Event) -> None:
        if isinstance(event, Handoff):
            self._seen.handoffs.append(event)
        elif isinstance(event, Turn) and self._monitor:
            await self._monitor.record(event, self._seen)

    async def _run(self, stream: AsyncGenerator[Event, None], request: Request | None) -> None:
        async def watch(request: Request) -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            self.lose_client()

        watcher = asyncio.create_task(watch(request)) if request else None
        try:
            async with aclosing(stream):
                async for event in stream:
                    await self._record(event)
                    self._pass_on(event)
        except Exception as error:
            if not isinstance(error, SwarmError | HttpError):
                log_failure("A turn failed unexpectedly")
            self._queue.put_nowait(HttpError.of(error))
            if self._seen.saved:
                await self._record(Turn(thread_id=self.chat.thread_id, status="failed", agent=None))
        finally:
            if watcher:
                watcher.cancel()


@dataclass
class RunningTurns:
    limit: int
    live: Live = field(default_factory=Live)
    admit: Admit | None = None
    _running: set[RunningTurn] = field(default_factory=set)
    monitor: Monitor | None = field(default=None, kw_only=True)

    def __iter__(self) -> Iterator[RunningTurn]:
        return iter(self._running)

    @property
    def room(self) -> int:
        return self.limit - len(self._running)

    def of(self, thread_id: str) -> list[RunningTurn]:
        return [running for running in self._running if running.chat.thread_id == thread_id]

    def check_capacity(self) -> None:
        if self.room <= 0:
            message = f"The server is running its limit of {self.limit} turns. Try again shortly."
            raise HttpError(429, "too_many_turns", message, {"retry-after": "1"})

    def start(
        self,
        chat: Chat,
        stream: AsyncGenerator[Event, None],
        request: Request | None = None,
        *,
        staff: bool = False,
        admit: Admit | None = None,
    ) -> RunningTurn:
        """Without a `request`, the turn outlives any connection. An end user cannot cancel one that is `staff`'s."""
        self.check_capacity()
        if (user := customer_of(chat)) and sum(customer_of(one.chat) == user for one in self) >= CUSTOMER_TURNS:
            raise HttpError(
                429, "too_many_turns", "Please wait for the answers to your other chats.", {"retry-after": "1"}
            )
        running = RunningTurn(chat, stream, request, self.live, staff, admit or self.admit, self.monitor)
        self._set_running(self._running | {running})
        running.task.add_done_callback(lambda _: self._set_running(self._running - {running}))
        return running

    def _set_running(self, running: set[RunningTurn]) -> None:
        self._running = running
        if self.monitor:
            self.monitor.running.set(len(running))

    async def drain(self, engine: Engine, grace: float) -> None:
        """Let turns and background calls end. Those that have not after `grace` seconds are left for another server."""
        engine.stop_summaries()
        for patience in (grace, 10):
            if tasks := [one.task for one in self._running] + [one.task for one in engine.running]:
                await asyncio.wait(tasks, timeout=patience)
            for running in tuple(engine.running):
                running.cancel(resume=True)
