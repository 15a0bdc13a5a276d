"""How a `Chat` reaches its thread: who may, the lock, and the task in which a turn runs."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from swarm.events import Event, Turn
from swarm.graph.requests import Finish, Request, Send, ServeMail, StaffReply, StopRetrying, TurnRequest
from swarm.log.stored import EntryRow
from swarm.log.views.reading import last_end
from swarm.pauses import Pauses
from swarm.runtime.engine import Engine, Running
from swarm.storage.rows import PAUSED, ThreadRow, check_id, check_user
from swarm.support import background
from swarm.support.errors import NotFound, OtherUser, ThreadBusy, UsageError

if TYPE_CHECKING:
    from swarm.graph.journal import Rehearsal

BRIEF_WAIT_SECONDS = 0.1  # for a request that has another way to be served if the thread is busy
Admit = Callable[[ThreadRow], Awaitable[None]]
T = TypeVar("T")


class OpenThread:
    """The base of `Chat`. The functions below the class are for front ends, and are not public."""

    def __init__(
        self,
        engine: Engine,
        thread_id: str,
        values: Mapping[str, Any] | None = None,
        owner: str | None = None,
        owns_engine: bool = False,
        dependencies: Any = None,
        user: str | None = None,
    ) -> None:
        self._user = None if user is None else check_user(user)
        self._dependencies = engine.dependencies if dependencies is None else dependencies
        self.thread_id = check_id(thread_id)
        self._engine, self._store, self._owner, self._owns_engine = engine, engine.store, owner, owns_engine
        self._values = dict(values or {})  # until they have been saved
        self._shown: frozenset[str] = frozenset()  # the pending calls that this object last gave its caller
        self._running: set[Running] = set()
        self._closings = 0
        self._is_customer = False
        self._admit: Admit | None = None
        self._accepted: Callable[[int], None] = lambda seq: None

    def _stream(self, request: TurnRequest | ServeMail, rehearsal: "Rehearsal | None" = None) -> "Stream":
        return self._events(request, self._closings, rehearsal)

    async def _events(self, request: Request, closings: int, rehearsal: "Rehearsal | None") -> "Stream":
        """The turn runs in a task of its own, so that it is always tidied up, whatever its reader does."""
        if closings != self._closings:
            raise UsageError("The chat was closed before this turn began, so nothing was sent.")
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        running = Running(self.thread_id)
        task = self._engine.start(running, self._serve(request, running, queue.put_nowait, rehearsal))
        self._running.add(running)
        task.add_done_callback(lambda _: self._running.discard(running))
        task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
        finally:
            if not task.done():
                running.cancel(resume=True)
                await asyncio.wait([task])
        if task.cancelled():  # before its message was taken
            yield Turn(thread_id=self.thread_id, status="cancelled", agent=None)
        elif turn := task.result():
            self._show(turn.pauses)
            yield turn

    async def _serve(
        self,
        request: Request,
        running: Running | None = None,
        listener: Callable[[Event], None] = lambda event: None,
        rehearsal: "Rehearsal | None" = None,
    ) -> Any:
        self._require_open()
        self._engine.make_way()
        if self._is_customer and isinstance(request, Send | Finish):
            request = request.from_customer()
        if isinstance(request, Finish):
            # Read before the wait for the lock: whatever pauses in the meantime is something that nobody has seen.
            waiting = frozenset((await background.in_thread(self._pauses)).ids)
            request = replace(request, shown=waiting & self._shown if self._shown else waiting, blind=not self._shown)
        if isinstance(request, StaffReply) and request.after is None and not request.closes:
            row = await background.in_thread(self._row)
            request = replace(request, after=row.last_seq if row else None)
        engine, running = self._engine, running or Running()
        compiled = engine.compiled or await background.in_thread(engine.compile)
        from swarm.runtime.serving import serve
        from swarm.runtime.turn import Run
        from swarm.storage.writer import writing

        patience = BRIEF_WAIT_SECONDS if isinstance(request, ServeMail | StopRetrying) else None
        patience = 0 if isinstance(request, Send) and request.detached and not request.waits else patience
        try:
            async with writing(self._store, self._new_row(), getattr(request, "key", None), patience) as writer:
                self._check_owner(writer.row)
                if self._admit:
                    await self._admit(writer.row)
                if self._user and not writer.row.user:
                    await writer.give_to(self._user)
                run = Run(engine, compiled, writer, self._values, listener, running, rehearsal, self._dependencies)
                run.accepted = self._accepted
                result = await serve(run, request)
        except ThreadBusy:
            if isinstance(request, ServeMail | StopRetrying):
                return None
            if isinstance(request, Finish) and request.decisions:  # A colleague's decision may be what is running.
                from swarm.graph.checks.answers import require_undecided

                rows = await background.in_thread(lambda: self._rows(last_turns=1))
                require_undecided(request, [row.entry for row in rows], may_repeat=True)
            raise
        if writer.mail_waits:
            engine.wake(self.thread_id)
        return result

    async def _post(self, request: Send) -> None:
        self._require_open()
        self._engine.make_way()
        request = request.from_customer() if self._is_customer else request
        roster = (self._engine.compiled or await background.in_thread(self._engine.compile)).roster
        from swarm.runtime.mailbox.posting import post_message

        dependencies = await roster.dependencies.get() if self._dependencies is None else self._dependencies
        await post_message(self._store, roster, self._new_row(), request, self._values, dependencies, self._check_owner)
        self._values.clear()
        self._engine.wake(self.thread_id)

    def _new_row(self) -> ThreadRow:
        team, routing = self._engine.reference, self._engine.routing
        return ThreadRow(self.thread_id, team=team, routing=routing, owner=self._owner or "", user=self._user or "")

    def _row(self) -> ThreadRow | None:
        if row := self._store.get(self.thread_id):
            self._check_owner(row)
        return row

    def _rows(self, last_turns: int | None = None, after: int = 0) -> list[EntryRow]:
        return self._store.entries(self.thread_id, last_turns, after=after) if self._row() else []

    def _require_open(self) -> None:
        if self._engine.closed:
            raise UsageError(f'This runtime is closed. Open the thread "{self.thread_id}" with another.')

    def _require_turns(self) -> None:
        if not ((row := self._row()) and row.turns):
            raise UsageError(f'The thread "{self.thread_id}" has no turns yet.')

    def _check_owner(self, row: ThreadRow) -> None:
        if self._owner not in (None, row.owner) or (self._is_customer and row.user != self._user):
            raise NotFound(f'There is no thread "{self.thread_id}" of yours.')
        if self._user and row.user not in ("", self._user):
            raise OtherUser(f'The thread "{self.thread_id}" belongs to another user. Start a new thread.')

    def _pauses(self) -> Pauses:
        if not (row := self._row()) or row.status not in PAUSED:
            return Pauses()
        rows = (one for one in self._store.entries(self.thread_id, last_turns=1) if one.seq <= row.last_seq)
        return last_end([one.entry for one in rows]).pending

    def _show(self, pauses: Pauses) -> Pauses:
        self._shown = frozenset(pauses.ids)
        return pauses

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = background.start(work)
        try:
            return future.result()
        except KeyboardInterrupt:
            for running in runs_of(self):
                running.cancel()
            if self._running:
                future.exception()
            future.cancel()
            raise


Stream = AsyncGenerator[Event, None]
C = TypeVar("C", bound=OpenThread)


def stream_of(chat: OpenThread, request: TurnRequest | ServeMail, rehearsal: "Rehearsal | None" = None) -> Stream:
    """One turn for any request. `ServeMail` yields nothing if no mail can be served."""
    return chat._stream(request, rehearsal)


async def serve_request(chat: OpenThread, request: Request) -> Any:
    return await chat._serve(request)


async def post(chat: OpenThread, request: Send) -> None:
    await chat._post(request)


def as_customer(chat: C) -> C:
    """From now on the chat does only what a customer may, and finds no thread but its user's."""
    chat._is_customer = True
    return chat


def customer_of(chat: OpenThread) -> str | None:
    return chat._user if chat._is_customer else None


def runs_of(chat: OpenThread) -> tuple[Running, ...]:
    return tuple(chat._running)


def observe(chat: OpenThread, admit: Admit | None, accepted: Callable[[int], None]) -> None:
    """`admit` may refuse a request once the thread is locked. `accepted` gets the position at which it was saved."""
    chat._admit, chat._accepted = admit, accepted


async def last_turn(stream: AsyncGenerator[Event, None]) -> Turn:
    async with aclosing(stream):
        [turn] = [event async for event in stream if isinstance(event, Turn)]
    return turn
