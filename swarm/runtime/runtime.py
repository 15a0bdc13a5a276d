"""A loaded team, which opens any number of threads."""

import asyncio
import logging
import os
from collections.abc import AsyncGenerator, Coroutine, Mapping
from typing import Any, Self

from swarm.events import Turn
from swarm.graph.requests import ServeMail
from swarm.runtime.chat import Chat
from swarm.runtime.engine import Engine
from swarm.runtime.open_thread import stream_of
from swarm.storage.backends.sqlite import MEMORY
from swarm.storage.erasing import erase_user
from swarm.storage.memory.facts import facts_of, forget_facts
from swarm.storage.queue import Show
from swarm.storage.rows import check_id
from swarm.storage.store import Store, new_thread_id
from swarm.support.errors import UsageError
from swarm.support.files import load_env
from swarm.support.secrets import redact_error, remember_keys
from swarm.team.load import as_team, load_team
from swarm.team.settings import routing_named
from swarm.team.spec import Team

Place = str | os.PathLike[str]


class Runtime(Engine):
    """A team with its models, its MCP sessions and its database, for a program that serves many threads.

    The arguments are those of `open_chat`.
    """

    def __init__(
        self,
        team: Team | Place | None = None,
        *,
        model: Any = None,
        db: Place | Store | None = None,
        routing: str | None = None,
        fast_routing: bool | None = None,
        dependencies: Any = None,
    ) -> None:
        loaded = as_team(team)
        remember_keys()
        store = db if isinstance(db, Store) else Store(db)
        super().__init__(loaded, store, routing_named(routing or loaded.routing), model, fast_routing, store is not db)
        self.dependencies = dependencies
        self.choices()

    def chat(
        self,
        thread: str | None = None,
        *,
        values: Mapping[str, Any] | None = None,
        owner: str | None = None,
        user: str | None = None,
        dependencies: Any = None,
    ) -> Chat:
        """A saved thread, or a new one. With an `owner`, a new thread is theirs, and another's is not found."""
        thread = new_thread_id() if thread is None else thread
        return Chat(self, thread, values, owner, dependencies=dependencies, user=user)

    def threads(self, *, owner: str | None = None, limit: int = 100, offset: int = 0) -> list[dict[str, Any]]:
        """The latest threads, of one owner or of all, as `swarm threads list --json` gives them."""
        return [row.as_dict() for row in self.store.recent(limit, owner, offset)]

    def inbox(
        self, *, show: Show = "all", operator: str = "", limit: int = 100, offset: int = 0
    ) -> list[dict[str, Any]]:
        """The threads that wait for staff, the oldest first. `show="mine"` needs the name of an `operator`."""
        return self.store.inbox(limit, offset, show, operator)

    async def serve_mail(self, *, max_turns: int = 16) -> AsyncGenerator[Turn, None]:
        """Serve the mail of all this team's threads as a server does, and yield each turn, until reading stops."""
        from swarm.runtime.mailbox.dispatcher import Dispatcher

        ended: asyncio.Queue[asyncio.Task[list[Turn]]] = asyncio.Queue()
        tasks: set[asyncio.Task[Any]] = set()

        async def turn_in(thread: str) -> list[Turn]:
            try:
                return [event async for event in stream_of(self.chat(thread), ServeMail()) if isinstance(event, Turn)]
            except Exception as error:  # The mail stays due, and other threads go on.
                logging.getLogger(__name__).warning("Mail could not be served: %s", redact_error(repr(error)))
                return []

        def start(work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
            tasks.add(task := asyncio.create_task(work))
            task.add_done_callback(tasks.discard)
            task.add_done_callback(ended.put_nowait)
            return task

        start(Dispatcher(self, lambda thread: start(turn_in(thread)), lambda: max_turns + 1 - len(tasks)).run())
        try:
            while not self.closed:
                for turn in (await ended.get()).result() or ():
                    yield turn
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def memories(self, user: str, *, owner: str | None = None) -> list[dict[str, Any]]:
        """What is remembered of a user, the oldest first: under one owner, or under all."""
        return facts_of(self.store.database, user, owner)

    def forget(self, user: str, fact_id: str | None = None, *, owner: str | None = None) -> int:
        """Erase one of a user's facts, or all of them. Returns how many went."""
        return forget_facts(self.store.database, user, owner, fact_id)

    def erase(self, user: str, *, owner: str | None = None) -> dict[str, int]:
        """Delete all that is stored of a user, and count their `threads`, `facts` and tools' `items`."""
        try:
            return erase_user(self.store, user, owner)
        finally:
            self.drop_deleted()

    def scratch(self) -> "Runtime":
        """The same compiled team on a database in memory, all of which is gone when it is closed."""
        copy = object.__new__(Runtime)
        Engine.__init__(copy, self.team, Store(MEMORY), self.routing, self.model, self.fast_routing, True)
        copy.compiled, copy.reference, copy.items_in = self.compile(), self.reference, self.items_in
        copy.dependencies, copy.keeps_threads = self.dependencies, False
        return copy

    def close(self) -> None:
        """Cancel the running turns, and close the database and the MCP sessions."""
        self.closed, running = True, tuple(self.running)
        for turn in running:
            turn.cancel(resume=True)
        for turn in running:
            turn.wait()
        self.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [turn.task for turn in self.running if turn.task.get_loop() is asyncio.get_running_loop()]
        self.close()
        if tasks:
            await asyncio.wait(tasks)


def open_chat(
    team: Team | Place | None = None,
    *,
    thread: str | None = None,
    model: Any = None,
    db: Place | None = None,
    routing: str | None = None,
    fast_routing: bool | None = None,
    values: Mapping[str, Any] | None = None,
    dependencies: Any = None,
    user: str | None = None,
) -> Chat:
    """Open a saved thread, or a new one. What is left out comes from the thread, the settings or the team file.

    `db` is a SQLite file, a postgresql:// URL or ":memory:". `values` are for tools and conditions to read.
    `dependencies` is any object that they need, and is never stored. `user` is whose thread it is, for memory.
    """
    load_env()
    store, runtime = Store(db), None
    try:
        runtime = runtime_for(store, thread, team, model, routing, fast_routing)
        runtime.owns_store = True
        runtime.compile()
        return Chat(runtime, thread or new_thread_id(), values, owns_engine=True, dependencies=dependencies, user=user)
    except BaseException:
        if runtime:
            runtime.close()
        store.database.close()
        raise


def runtime_for(
    store: Store, thread: str | None, team: Any, model: Any, routing: str | None, fast_routing: bool | None
) -> Runtime:
    """The runtime that a thread was saved with, where the caller names no other team or routing."""
    remember_keys()
    row = None if thread is None else store.get(check_id(thread))
    if team is None and row and row.team:
        try:
            team = load_team(row.team)
        except UsageError as error:
            raise UsageError(f"{error} This is the thread's own team; name another with --team.") from error
    return Runtime(
        team, model=model, db=store, routing=routing or (row.routing if row else None), fast_routing=fast_routing
    )
