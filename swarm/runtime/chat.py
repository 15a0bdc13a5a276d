"""A conversation with a team: where every turn starts."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

from swarm.documents.attachments import Attachable, read_all
from swarm.events import Event, Turn
from swarm.graph.requests import (
    Assign,
    Finish,
    Note,
    Request,
    Send,
    StaffReply,
    Switch,
    TakeOver,
    TurnRequest,
    UndoTurn,
    check_message,
    checked_key,
    named,
)
from swarm.log.state import ThreadState, merge
from swarm.log.stored import EntryRow, dump
from swarm.log.views.audience import CUSTOMER, STAFF
from swarm.log.views.reading import events_in, last_end, messages_in
from swarm.pauses import Pauses
from swarm.runtime.engine import Engine, Running
from swarm.storage.labels import label_for
from swarm.storage.rows import PAUSED, ThreadRow, check_id, check_user
from swarm.support import background
from swarm.support.errors import NotFound, OtherUser, ThreadBusy, UsageError
from swarm.team.resolved import require

if TYPE_CHECKING:
    from swarm.graph.journal import Rehearsal

Decisions = Mapping[str, bool | str | Mapping[str, Any]]
T = TypeVar("T")


class Chat:
    """One thread. Get one from `open_chat` or `Runtime.chat`. The blocking methods also work inside a running loop."""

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
        self._admit: Callable[[ThreadRow], Awaitable[None]] | None = None
        self._accepted: Callable[[int], None] = lambda seq: None

    @property
    def agent(self) -> str:
        """Who holds the thread."""
        row, team = self._row(), self._engine.team
        holds = row and self._engine.routing == "swarm" and any(agent.name == row.agent for agent in team.agents)
        return row.agent if holds and row and row.agent else team.entry

    @property
    def user(self) -> str | None:
        """Whose thread it is."""
        return (row.user if (row := self._row()) else None) or self._user

    @property
    def pending(self) -> list[dict[str, Any]]:
        """The calls that wait for a decision or an answer, as in `Turn.pending`."""
        return self.pauses.as_dicts()

    @property
    def pauses(self) -> Pauses:
        """The same as `pending`, as objects."""
        return self._show(self._pauses())

    @property
    def values(self) -> dict[str, Any]:
        """A copy of the thread's values."""
        state = ThreadState.replay(row.stored for row in self._rows())
        return merge(state.values, state.newly_given(self._values))

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Save values now, without a turn, over whatever tools have written. None removes one."""
        self._wait(self._serve(Assign(values), Running()))

    def history(self, staff: bool = True) -> list[dict[str, Any]]:
        """Every message, as `swarm threads export` gives them. With `staff=False`, what the user said and was told."""
        return messages_in(self._rows(), STAFF if staff else CUSTOMER)

    def attachment(self, digest: str) -> bytes:
        """The bytes of one of the `attachments` in `history`."""
        if self._row() and (data := self._store.blob(self.thread_id, digest)):
            return data
        raise NotFound(f'The thread "{self.thread_id}" has no attachment "{digest:.64}".')

    def events(self, after: int = 0) -> list[Event]:
        """The saved events whose `seq` is greater than `after`, whichever process made them."""
        return events_in(self.thread_id, self._rows(after=after), after)

    def stream(
        self,
        text: str,
        *,
        attach: Sequence[Attachable] = (),
        key: str | None = None,
        history: Sequence[Mapping[str, Any]] = (),
        resend: bool = False,
    ) -> AsyncGenerator[Event, None]:
        """Send a message, and yield what happens. The last event is the Turn. To stop reading cancels the turn.

        Each of `attach` is a path, bytes, or a name and bytes. With any, the text may be empty.
        A request with a `key` takes effect once, however often it is made. `history` is put before the message.
        With `resend`, the text of an unfinished last turn carries that turn on.
        """
        files = read_all(attach)
        check_message(text, bool(files))
        return self._events(Send(text, checked_key(key), history, resend, files), self._closings)

    def stream_finish(
        self,
        *,
        approve: bool | None = None,
        decisions: Decisions | None = None,
        answer: str | None = None,
        key: str | None = None,
        operator: str | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Carry an interrupted, failed or paused turn on.

        `approve` decides the calls that this chat last returned. `decisions` decides calls by id: True, False, a
        reason for saying no, or the arguments with which to run the call. `answer` answers a tool's question. Only
        with the name of an `operator` can it decide the calls that wait for one.
        """
        if not isinstance(approve, bool | None):
            raise UsageError(f"approve is True or False, not {approve!r:.80}.")
        if answer is not None:
            check_message(answer)
        return self._events(
            Finish(approve, decisions or {}, answer, checked_key(key), operator=operator or ""), self._closings
        )

    def asend(
        self, text: str, *, attach: Sequence[Attachable] = (), key: str | None = None
    ) -> Coroutine[Any, Any, Turn]:
        return _last(self.stream(text, attach=attach, key=key))

    def afinish(
        self,
        *,
        approve: bool | None = None,
        decisions: Decisions | None = None,
        answer: str | None = None,
        key: str | None = None,
        operator: str | None = None,
    ) -> Coroutine[Any, Any, Turn]:
        return _last(
            self.stream_finish(approve=approve, decisions=decisions, answer=answer, key=key, operator=operator)
        )

    def send(self, text: str, *, attach: Sequence[Attachable] = (), key: str | None = None) -> Turn:
        return self._wait(self.asend(text, attach=attach, key=key))

    def finish(
        self,
        *,
        approve: bool | None = None,
        decisions: Decisions | None = None,
        answer: str | None = None,
        key: str | None = None,
        operator: str | None = None,
    ) -> Turn:
        return self._wait(self.afinish(approve=approve, decisions=decisions, answer=answer, key=key, operator=operator))

    def stream_reply(
        self,
        text: str = "",
        *,
        operator: str,
        hand_to: str | None = None,
        task: str = "",
        after: int | None = None,
        key: str | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Answer as the person who has the thread, hand it on, or both.

        With `after`, the position up to which the thread was read, it is refused if a colleague has answered since.
        """
        if text or not hand_to:
            check_message(text)
        if task and not hand_to:
            raise UsageError("A task needs an agent to hand it to.")
        return self._events(StaffReply(named(operator), text, hand_to, task, after, checked_key(key)), self._closings)

    def reply(self, text: str = "", *, operator: str, **options: Any) -> Turn:
        return self._wait(_last(self.stream_reply(text, operator=operator, **options)))

    def note(self, text: str, *, operator: str, for_agents: bool = False, key: str | None = None) -> None:
        """Leave a note for staff. With `for_agents`, models read it too, and so could repeat it to the user."""
        check_message(text)
        self._require_turns()
        self._wait(self._serve(Note(named(operator), text, checked_key(key), for_agents), Running()))

    def take_over(self, *, operator: str) -> bool:
        """Give the thread to a person, unasked. False if a tool is still running, after which the person gets it."""
        self._require_turns()
        self._store.ask_for(self.thread_id, named(operator))
        try:
            self._wait(self._serve(TakeOver(operator), Running()))
        except ThreadBusy:
            return False
        return True

    def cancel(self) -> None:
        """End the running turn as "cancelled". Safe from any thread."""
        for running in tuple(self._running):
            running.cancel()

    def switch(self, agent: str) -> list[str]:
        """Give the thread to an agent by hand. Returns notices about what an unfinished turn has to give up."""
        return self._wait(self._serve(Switch(agent), Running()))  # type: ignore[no-any-return]

    def undo(self, *, at: int | None = None, operator: str | None = None) -> str:
        """Withdraw the last turn, and return its message. What its tools did stays done.

        With `at`, the position up to which the thread was read, it is refused if anything has happened since.
        Only an `operator` can withdraw a turn in which staff have a part.
        """
        request = UndoTurn(at, "" if operator is None else named(operator))
        return self._wait(self._serve(request, Running()))  # type: ignore[no-any-return]

    def label(self, turn: int | None = None, *, good: bool | None = None, agent: str | None = None) -> int:
        """Mark a turn, by default the last, good or bad, or say who should have served it. Returns its number."""
        from swarm.storage.writer import writing

        if agent is not None:
            require(agent, [member.name for member in self._engine.team.agents], "The label", "an agent")
        number, label = label_for(self._rows(), turn, good, agent)

        async def save() -> None:
            async with writing(self._store, ThreadRow(self.thread_id)) as writer:
                if writer.exists:  # A label changes no state, so the checkpoint still holds.
                    await writer.append([dump(label)], None, writer.row.checkpoint)

        self._wait(save())
        return number

    def fork(self, at: int | None = None, to: str | None = None) -> "Chat":
        """A new thread with the first `at` turns, or all of them. It shares this chat's database connection."""
        self._row()
        fork = self._store.fork(self.thread_id, at, to).thread_id
        return Chat(self._engine, fork, self._values, self._owner, dependencies=self._dependencies, user=self._user)

    def close(self) -> None:
        """Cancel the running turn, and any whose stream has not been read yet. Later use opens the database again."""
        self._closings, running = self._closings + 1, tuple(self._running)
        self.cancel()
        for turn in running:
            turn.wait()
        if self._owns_engine:
            self._engine.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [turn.task for turn in self._running if turn.task.get_loop() is asyncio.get_running_loop()]
        self.close()
        if tasks:
            await asyncio.wait(tasks)

    async def _events(
        self, request: TurnRequest, closings: int, rehearsal: "Rehearsal | None" = None
    ) -> AsyncGenerator[Event, None]:
        """The turn runs in a task of its own, so that it is always tidied up, whatever its reader does."""
        if closings != self._closings:
            raise UsageError("The chat was closed before this turn began, so nothing was sent.")
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        running = Running()
        running.task = asyncio.create_task(self._serve(request, running, queue.put_nowait, rehearsal))
        for holder in (self._running, self._engine.running):
            holder.add(running)

        def ended(_: object) -> None:
            for holder in (self._running, self._engine.running):
                holder.discard(running)
            if self._engine.release_wanted:
                self._engine.release()
            running.ended.set()
            queue.put_nowait(None)

        running.task.add_done_callback(ended)
        try:
            while event := await queue.get():
                yield event
        finally:
            if not running.task.done():
                running.cancel()
                await asyncio.wait([running.task])
        if running.task.cancelled():  # before its message was taken
            yield Turn(thread_id=self.thread_id, status="cancelled", agent=None)
        else:
            self._show(running.task.result().pauses)
            yield running.task.result()

    async def _serve(
        self,
        request: Request,
        running: Running,
        listener: Callable[[Event], None] = lambda event: None,
        rehearsal: "Rehearsal | None" = None,
    ) -> Any:
        if self._engine.closed:
            raise UsageError(f'This runtime is closed. Open the thread "{self.thread_id}" with another.')
        if isinstance(request, Finish):
            # Read before the wait for the lock: whatever pauses in the meantime is something that nobody has seen.
            waiting = frozenset((await background.in_thread(self._pauses)).ids)
            request = replace(request, shown=waiting & self._shown if self._shown else waiting, blind=not self._shown)
        if isinstance(request, StaffReply) and request.after is None and (row := await background.in_thread(self._row)):
            request = replace(request, after=row.last_seq)
        engine = self._engine
        compiled = engine.compiled or await background.in_thread(engine.compile)
        from swarm.runtime.turn import Run
        from swarm.storage.writer import writing

        new = ThreadRow(self.thread_id, team=engine.reference, routing=engine.routing, owner=self._owner or "")
        async with writing(self._store, replace(new, user=self._user or ""), getattr(request, "key", None)) as writer:
            self._check_owner(writer.row)
            if self._admit:
                await self._admit(writer.row)
            if self._user and not writer.row.user:
                await writer.give_to(self._user)
            run = Run(engine, compiled, writer, self._values, listener, running.stopped, rehearsal, self._dependencies)
            run.accepted = self._accepted
            return await run.serve(request)

    def _row(self) -> ThreadRow | None:
        if row := self._store.get(self.thread_id):
            self._check_owner(row)
        return row

    def _require_turns(self) -> None:
        if not ((row := self._row()) and row.turns):
            raise UsageError(f'The thread "{self.thread_id}" has no turns yet.')

    def _rows(self, last_turns: int | None = None, after: int = 0) -> list[EntryRow]:
        return self._store.entries(self.thread_id, last_turns, after=after) if self._row() else []

    def _check_owner(self, row: ThreadRow) -> None:
        if self._owner not in (None, row.owner):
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
            self.cancel()
            future.exception()
            raise


def rehearse(chat: Chat, request: TurnRequest, rehearsal: "Rehearsal") -> AsyncGenerator[Event, None]:
    """A turn that is only measured."""
    return chat._events(request, chat._closings, rehearsal)


def observe(chat: Chat, admit: Callable[[ThreadRow], Awaitable[None]] | None, accepted: Callable[[int], None]) -> None:
    """`admit` may refuse a request once the thread is locked. `accepted` gets the position at which it was saved."""
    chat._admit, chat._accepted = admit, accepted


def moved_to(engine: Engine, chat: Chat) -> Chat:
    """The same thread on another engine, with the values that are not saved yet."""
    return Chat(engine, chat.thread_id, chat._values, chat._owner, user=chat._user)


async def _last(stream: AsyncGenerator[Event, None]) -> Turn:
    async with aclosing(stream):
        [turn] = [event async for event in stream if isinstance(event, Turn)]
    return turn
