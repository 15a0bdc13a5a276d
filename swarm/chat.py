"""A conversation with a team: the one path that every turn takes."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from swarm import background
from swarm.errors import NotFound, UsageError
from swarm.events import Event, Turn
from swarm.files import load_env
from swarm.models.choose import LOCAL, Choice, choose
from swarm.record import clean
from swarm.secrets import remember_keys
from swarm.team.load import as_team, load_team, reference_to
from swarm.team.settings import Routing, routing_named
from swarm.team.spec import Team
from swarm.threads.reading import entry_of, last_end, messages_in, outcome_of, turns_in
from swarm.threads.rows import CLOSED, ThreadRow, check_id
from swarm.threads.store import Store, new_thread_id
from swarm.threads.writer import writing

if TYPE_CHECKING:
    from swarm.engine import Engine, Rehearsal, Run

MAX_MESSAGE_CHARACTERS = 1_000_000
Decisions = Mapping[str, bool | str | Mapping[str, Any]]
T = TypeVar("T")


def open_chat(
    team: Team | str | os.PathLike[str] | None = None,
    *,
    thread: str | None = None,
    model: Any = None,
    db: str | os.PathLike[str] | None = None,
    routing: str | None = None,
    fast_routing: bool | None = None,
    values: Mapping[str, Any] | None = None,
) -> "Chat":
    """Open a saved thread, or a new one. What is left out comes from the thread, the settings or the team file.

    `db` is a SQLite file, a postgresql:// URL or ":memory:". `values` are for tools and conditions to read.
    """
    load_env()
    store = Store(db)
    try:
        chat = Chat._open(store, team, thread, model, routing, fast_routing, values)
        chat._setup.engine()
    except BaseException:
        store.database.close()
        raise
    return chat


@dataclass
class Setup:
    """A team and how to run it. The engine is built on first use, since LangGraph is slow to import."""

    team: Team
    routing: Routing
    model: Any = None
    fast_routing: bool | None = None
    _engine: "Engine | None" = None
    _building: threading.Lock = field(default_factory=threading.Lock)

    def choices(self) -> list[Choice]:
        """The models of the team's own agents, the entry's first."""
        agents = sorted(self.team.agents, key=lambda agent: agent.name != self.team.entry)
        found = (choose(agent.model, (self.team,), self.model) for agent in agents if agent.graph is None)
        return list({choice.name: choice for choice in found}.values())

    @cached_property
    def embedded(self) -> bool:
        """Whether any of those is the embedded model."""
        return any(choice.provider == LOCAL for choice in self.choices())

    def engine(self) -> "Engine":
        with self._building:
            if self._engine is None:
                from swarm.engine import Engine
                from swarm.graph.routings import seat_team

                self._engine = Engine(seat_team(self.team, self.routing, self.model, self.fast_routing))
        return self._engine


class Chat:
    """One thread. Get one from `open_chat`. The blocking methods also work inside a running event loop."""

    def __init__(
        self,
        setup: Setup,
        store: Store,
        thread_id: str,
        values: Mapping[str, Any] | None = None,
        owner: str | None = None,
    ) -> None:
        self.thread_id = check_id(thread_id)
        self._setup, self._store, self._owner = setup, store, owner
        self._values = dict(values or {})
        self._rehearsal: Rehearsal | None = None
        self._working: set[asyncio.Task[Any]] = set()
        self._parent: Chat | None = None

    @classmethod
    def _open(
        cls,
        store: Store,
        team: Any,
        thread: str | None,
        model: Any,
        routing: str | None,
        fast_routing: bool | None,
        values: Mapping[str, Any] | None = None,
    ) -> "Chat":
        remember_keys()
        thread = new_thread_id() if thread is None else check_id(thread)
        row = store.get(thread)
        if team is None and row and row.team:
            try:
                team = load_team(row.team)
            except UsageError as error:
                raise UsageError(f"{error} This is the thread's own team; name another with --team.") from error
        team = as_team(team)
        setup = Setup(team, routing_named(routing or (row and row.routing) or team.routing), model, fast_routing)
        setup.choices()
        return cls(setup, store, thread, values)

    @property
    def agent(self) -> str:
        """Who holds the thread."""
        row, team = self._store.get(self.thread_id), self._setup.team
        holds = row and self._setup.routing == "swarm" and any(agent.name == row.agent for agent in team.agents)
        return row.agent if holds and row and row.agent else team.entry

    @property
    def pending(self) -> list[dict[str, Any]]:
        """The calls that wait for a decision, as in `Turn.pending`."""
        row = self._store.get(self.thread_id)
        if not row or row.status != "needs_approval":
            return []
        return list(last_end(turns_in(self._store.entries(self.thread_id, last_turns=1))[-1])["pending"])

    def history(self) -> list[dict[str, Any]]:
        """Every message of the thread, as `swarm threads export` gives them."""
        return messages_in(self._store.entries(self.thread_id))

    def stream(self, text: str) -> AsyncGenerator[Event, None]:
        """Send a message, and yield what happens. The last event is the Turn. To stop reading cancels the turn."""
        return self._send(text)

    def stream_finish(
        self, *, approve: bool | None = None, decisions: Decisions | None = None
    ) -> AsyncGenerator[Event, None]:
        """Carry an interrupted, failed or paused turn on.

        `approve` decides every pending call. `decisions` decides them by id: True, False, a reason for saying no, or
        the arguments with which to run the call.
        """
        if not isinstance(approve, bool | None):
            raise UsageError(f"approve is True or False, not {approve!r:.80}.")
        return self._events(lambda run: run.finish(approve, decisions or {}))

    async def asend(self, text: str) -> Turn:
        return await _last(self.stream(text))

    async def afinish(self, *, approve: bool | None = None, decisions: Decisions | None = None) -> Turn:
        return await _last(self.stream_finish(approve=approve, decisions=decisions))

    def send(self, text: str) -> Turn:
        return self._wait(self.asend(text))

    def finish(self, *, approve: bool | None = None, decisions: Decisions | None = None) -> Turn:
        return self._wait(self.afinish(approve=approve, decisions=decisions))

    def cancel(self) -> None:
        """End the running turn as "cancelled". Safe from any thread."""
        for task in tuple(self._working):
            self._working.discard(task)  # a second cancellation would cut its tidying short
            task.get_loop().call_soon_threadsafe(task.cancel)

    def switch(self, agent: str) -> None:
        """Give the thread to an agent by hand."""
        self._wait(self._locked(lambda run: run.switch(agent)))

    def undo(self) -> str:
        """Withdraw the last turn, and return its message. What its tools did stays done."""
        return self._wait(self._locked(lambda run: run.writer.undo()))[0].text

    def fork(self, at: int | None = None, to: str | None = None) -> "Chat":
        """A new thread with the first `at` turns, or all of them. It shares this chat's database connection."""
        fork = Chat(self._setup, self._store, self._store.fork(self.thread_id, at, to).thread_id, owner=self._owner)
        fork._parent = self
        return fork

    def close(self) -> None:
        if self._parent is None:
            self._store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _send(
        self, text: str, history: Sequence[Mapping[str, Any]] = (), repeatable: bool = False, key: str | None = None
    ) -> AsyncGenerator[Event, None]:
        """`history` is put before the message as if it had happened, and its last agent holds the thread.

        A `repeatable` message may be a client's second try. If it has the last turn's `key`, or the text of an
        unfinished last turn, that turn is carried on or its result given again.
        """
        check_message(text)

        async def send(run: "Run") -> Turn:
            status = run.writer.row.status
            unfinished = status not in (*CLOSED, "needs_approval")
            if repeatable and run.writer.row.turns and (key or unfinished):
                [last] = turns_in(await run.writer.entries(last_turns=1))
                same_text, first_key = last[0].text == clean(text), last[0].data.get("key")
                if key and key == first_key and not same_text:
                    raise UsageError("That idempotency key has been used with another message.")
                if same_text and (key or None) == first_key:
                    return await run.finish(None, {}) if unfinished else outcome_of(self.thread_id, last)
            if history:
                await run.writer.append([entry_of(message).dump() for message in history], status="done")
            return await run.send(text, key)

        return self._events(send)

    async def _locked(self, work: Callable[["Run"], Awaitable[T]]) -> T:
        engine = self._setup._engine or await background.in_thread(self._setup.engine)
        from swarm.engine import Run

        team = self._setup.team
        new = ThreadRow(self.thread_id, team=reference_to(team), routing=self._setup.routing, owner=self._owner or "")
        async with writing(self._store, new) as writer:
            if self._owner not in (None, writer.row.owner):
                raise NotFound(f'There is no thread "{self.thread_id}" of yours.')
            return await work(Run(engine, writer, rehearsal=self._rehearsal, values=self._values))

    async def _events(self, work: Callable[["Run"], Awaitable[Turn]]) -> AsyncGenerator[Event, None]:
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        runs: list[Run] = []

        def begin(run: "Run") -> Awaitable[Turn]:
            run.listener = queue.put_nowait
            runs.append(run)
            return work(run)

        task = asyncio.create_task(self._locked(begin))
        task.add_done_callback(lambda _: queue.put_nowait(None))
        self._working.add(task)
        try:
            while event := await queue.get():
                yield event
        finally:
            if task in self._working:
                self._working.discard(task)
                task.cancel()
            await asyncio.wait([task])
        if task.cancelled():
            so_far = runs[0].outcome() if runs else Turn(thread_id=self.thread_id, status="cancelled", agent=None)
            too_late = so_far.status in CLOSED
            yield so_far if too_late else replace(so_far, status="cancelled", pending=[], error=None)
        else:
            yield task.result()

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = background.start(work)
        try:
            return future.result()
        except KeyboardInterrupt:
            self.cancel()
            future.exception()
            raise


def check_message(text: object) -> None:
    if not isinstance(text, str):
        raise UsageError(f"A message is text, not {type(text).__name__}.")
    if not text.strip():
        raise UsageError("The message is empty.")
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise UsageError(f"The message is longer than the limit of {MAX_MESSAGE_CHARACTERS:,} characters.")


async def _last(stream: AsyncGenerator[Event, None]) -> Turn:
    async with aclosing(stream):
        [turn] = [event async for event in stream if isinstance(event, Turn)]
    return turn
