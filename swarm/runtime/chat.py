"""A conversation with a team: where every turn starts."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing
from datetime import timedelta
from functools import partial
from typing import Any, Self

from swarm.documents.attachments import Attachable
from swarm.events import Event, Turn
from swarm.graph import requests
from swarm.graph.requests import Assign, Finish, Send, checked_key, named
from swarm.log.state import ThreadState, merge
from swarm.log.views.audience import CUSTOMER, STAFF
from swarm.log.views.reading import events_in, messages_in
from swarm.pauses import Pauses
from swarm.runtime.engine import Engine
from swarm.runtime.mailbox import listing
from swarm.runtime.open_thread import last_turn, runs_of
from swarm.runtime.staff_actions import StaffActions
from swarm.storage.rows import indexed_key
from swarm.support.background import in_thread
from swarm.support.errors import NotFound, UsageError
from swarm.tools.tool import Timer

JOB_POLL_SECONDS = 0.1
Decisions = Mapping[str, bool | str | Mapping[str, Any]]


class Chat(StaffActions):
    """One thread. Get one from `open_chat` or `Runtime.chat`. The blocking methods also work inside a running loop."""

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
        self._wait(self._serve(Assign(values)))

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
        request = partial(Send.of, text, attach, key, history=history, resend=resend)
        return self._stream_once_read(request) if attach else self._stream(request())

    async def _stream_once_read(self, request: Callable[[], Send]) -> AsyncGenerator[Event, None]:
        """Files are read off the event loop, which other turns share."""
        async with aclosing(self._stream(await in_thread(request))) as events:
            async for event in events:
                yield event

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
        return self._stream(Finish.of(approve, decisions, answer, key, operator))

    def asend(
        self, text: str, *, attach: Sequence[Attachable] = (), key: str | None = None
    ) -> Coroutine[Any, Any, Turn]:
        return last_turn(self.stream(text, attach=attach, key=key))

    def afinish(
        self,
        *,
        approve: bool | None = None,
        decisions: Decisions | None = None,
        answer: str | None = None,
        key: str | None = None,
        operator: str | None = None,
    ) -> Coroutine[Any, Any, Turn]:
        return last_turn(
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

    def post(self, text: str, *, attach: Sequence[Attachable] = (), key: str | None = None) -> None:
        """Save a message in the mailbox, even while a turn runs. A server or `serve_mail` answers it."""
        self._wait(self.apost(text, attach=attach, key=key))

    async def apost(self, text: str, *, attach: Sequence[Attachable] = (), key: str | None = None) -> None:
        await self._post(await in_thread(partial(Send.of, text, attach, key)))

    def post_event(self, text: str, *, after: float | timedelta = 0, key: str | None = None) -> str:
        """Save an event in the mailbox, for now or for `after` so many seconds. Returns its id."""
        from swarm.runtime.mailbox.posting import post_event

        timer = Timer.of(text, after, key := checked_key(key))
        post_event(self._store, self.thread_id, timer, key, self._check_owner)
        self._engine.wake(self.thread_id)
        return indexed_key(timer.id)

    def notify(self, text: str, *, after: float | timedelta = 0, key: str | None = None) -> Turn | None:
        """Post an event, and serve it if that is possible now. None if it is left in the mailbox."""
        self.post_event(text, after=after, key=key)
        return None if after else next(reversed(self.serve_mail()), None)

    def mailbox(self) -> list[dict[str, Any]]:
        """The messages, events, timers and background calls that wait, each with its `id`, `kind` and `text`."""
        return listing.waiting_in(self._store, self.thread_id) if self._row() else []

    def cancel_timer(self, timer_id: str) -> bool:
        """False if there is no such timer, or it has fired."""
        return bool(self._row()) and listing.cancel_timer(self._store, self.thread_id, timer_id)

    async def stream_mail(self, *, wait: bool = False) -> AsyncGenerator[Event, None]:
        """Serve all that is due in the mailbox. Each turn ends with a Turn. With `wait`, wait for background calls."""
        closings = self._closings
        while closings == self._closings:
            jobs = wait and any(one["kind"] == "background" for one in await in_thread(self.mailbox))
            last = None
            if await in_thread(partial(has_mail, self)):
                async with aclosing(self._stream(requests.ServeMail())) as stream:
                    async for last in stream:
                        yield last
            if getattr(last, "status", "") == "cancelled" or not (last or jobs):
                return
            await asyncio.sleep(0 if last else JOB_POLL_SECONDS)

    def serve_mail(self, *, wait: bool = False) -> list[Turn]:
        async def turns() -> list[Turn]:
            return [event async for event in self.stream_mail(wait=wait) if isinstance(event, Turn)]

        return self._wait(turns())

    def cancel(self) -> None:
        """End the running turn as "cancelled". Safe from any thread."""
        for running in runs_of(self):
            running.cancel()

    def switch(self, agent: str) -> list[str]:
        """Give the thread to an agent by hand. Returns notices about what an unfinished turn has to give up."""
        return self._wait(self._serve(requests.Switch(agent)))  # type: ignore[no-any-return]

    def undo(self, *, at: int | None = None, operator: str | None = None) -> str:
        """Withdraw the last turn, and return its message. What its tools did stays done.

        With `at`, the position up to which the thread was read, it is refused if anything has happened since.
        Only an `operator` can withdraw a turn in which staff have a part.
        """
        request = requests.UndoTurn(at, "" if operator is None else named(operator))
        return self._wait(self._serve(request))  # type: ignore[no-any-return]

    def feedback(self, good: bool, comment: str = "", *, turn: int | None = None) -> int:
        """Save what the customer thought of a turn, by default the last, even while one runs. Returns its number."""
        return self._wait(self.afeedback(good, comment, turn=turn))

    async def afeedback(self, good: bool, comment: str = "", *, turn: int | None = None) -> int:
        from swarm.runtime.feedback import give_feedback

        self._require_open()
        if not (row := await in_thread(self._row)):
            raise UsageError(f'The thread "{self.thread_id}" has no turns yet.')
        return await give_feedback(self._engine, row, turn, good, comment, self._dependencies, self._check_owner)

    def fork(self, at: int | None = None, to: str | None = None) -> "Chat":
        """A new thread with the first `at` turns, or all of them. It shares this chat's database connection."""
        self._row()
        fork = self._store.fork(self.thread_id, at, to).thread_id
        return Chat(self._engine, fork, self._values, self._owner, dependencies=self._dependencies, user=self._user)

    def close(self) -> None:
        """Cancel the running turn, and any whose stream has not been read yet. Later use opens the database again."""
        self._closings, running = self._closings + 1, runs_of(self)
        for turn in running:
            turn.cancel(resume=True)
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


def has_mail(chat: Chat) -> bool:
    """Whether `stream_mail` has anything to serve now."""
    return (row := chat._row()) is not None and listing.has_due_mail(chat._store, row)


def moved_to(engine: Engine, chat: Chat) -> Chat:
    """The same thread on another engine, with the values that are not saved yet."""
    return Chat(engine, chat.thread_id, chat._values, chat._owner, user=chat._user)
