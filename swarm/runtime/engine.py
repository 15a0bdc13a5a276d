"""What all the threads of one loaded team share: its models, its MCP sessions, its graph and its store."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from swarm.graph.requests import Cancellation
from swarm.log.state import ThreadState
from swarm.models import embedded as local
from swarm.models.choose import Choice, choices_in
from swarm.storage.mail import team_name
from swarm.storage.remote_contexts import last_contact
from swarm.storage.rows import ThreadRow
from swarm.storage.store import Store
from swarm.support.background import ForkAware
from swarm.support.errors import ModelError
from swarm.team.load import reference_to
from swarm.team.settings import Routing
from swarm.team.spec import Team, folders_of
from swarm.team.version import version_of
from swarm.tools.mcp.servers import McpServers

if TYPE_CHECKING:
    from swarm.graph.roster import Roster

STOP_SECONDS = 10


@dataclass(frozen=True)
class Compiled:
    roster: "Roster"
    graph: Any


@dataclass(eq=False)
class Running:
    """The task of one turn, or without a `thread_id` of a background call or an early summary.

    A turn is `promised` if it is to be finished whoever waits for it, and `for_staff` if staff asked for it.
    A summary `gives_way` if its model serves one request at a time. The methods are safe from any thread.
    """

    thread_id: str | None = None
    promised: bool = False
    for_staff: bool = False
    is_summary: bool = False
    gives_way: bool = False
    task: "asyncio.Task[Any]" = field(init=False)
    cancellation: Cancellation = field(default_factory=Cancellation)
    ended: threading.Event = field(default_factory=threading.Event)

    def cancel(self, tool_seconds: float = 0, resume: bool = False) -> None:
        """Tools that are running get `tool_seconds` to end. With `resume`, a promised turn is left for another try."""
        cancellation, until = self.cancellation, time.monotonic() + tool_seconds
        if cancellation.tools_until is not None:  # A second `task.cancel` would cut its tidying short.
            cancellation.tools_until = min(cancellation.tools_until, until)
            return
        cancellation.tools_until, cancellation.resume = until, resume
        with suppress(RuntimeError):  # its loop has been closed
            self.task.get_loop().call_soon_threadsafe(self.task.cancel)

    def wait(self) -> None:
        """Block until it has ended, unless that needs this very thread."""
        loop = self.task.get_loop()
        with suppress(RuntimeError):
            if asyncio.get_running_loop() is loop:
                return
        if loop.is_running():
            self.ended.wait(STOP_SECONDS)


class Engine(ForkAware):
    """The graph is compiled on first use, since LangGraph is slow to import.

    `states` holds the state of recent threads, each with the id of the checkpoint that it equals.
    """

    def __init__(
        self, team: Team, store: Store, routing: Routing, model: Any, fast_routing: bool | None, owns_store: bool
    ) -> None:
        self.team, self.store, self.routing, self.model, self.fast_routing = team, store, routing, model, fast_routing
        self.version = version_of(team)  # now, before its files can be edited
        self.dependencies: Any = None  # the caller's, in place of the team's own
        self.items_in = store.database  # where tools' items are kept, also for a scratch copy
        self.states: dict[str, tuple[str, ThreadState]] = {}
        self.running: set[Running] = set()
        self.dispatchers: set[Callable[[str], object]] = set()  # each is told of a thread that has new mail
        self.keeps_threads = True
        self.in_repl = False
        self.compiled: Compiled | None = None
        self.closed = False
        self._unavailable: set[local.Weights] = set()
        self.owns_store, self.release_wanted = owns_store, False
        self._servers, self._compiling = McpServers(), threading.Lock()
        self.watch_forks()

    @cached_property
    def reference(self) -> str | None:
        """What a thread keeps, to find its team again."""
        return reference_to(self.team)

    def choices(self) -> list[Choice]:
        """The models of the team's agents and of nested teams, the entry's first."""
        found = choices_in(self.team, self.model, fallbacks=False)
        return list({choice.name: choice for choice in found}.values())

    @cached_property
    def embedded(self) -> list[local.Weights]:
        """The embedded model's weights that the team may run, with those of fallbacks and nested teams."""
        return list(dict.fromkeys(choice.weights for choice in choices_in(self.team, self.model) if choice.weights))

    @cached_property
    def first_choices(self) -> list[Choice]:
        """The models that answer while none fails, with those of nested teams."""
        return choices_in(self.team, self.model, fallbacks=False)

    @property
    def only_embedded(self) -> bool:
        return bool(self.embedded) and all(choice.weights for choice in self.first_choices)

    def prepare_models(self) -> None:
        """Download the embedded weights now, under a progress bar. The team can start without a fallback's."""
        for weights in self.embedded:
            try:
                if weights not in self._unavailable:
                    local.prepare(weights)
            except ModelError as error:
                if any(choice.weights == weights for choice in self.first_choices):
                    raise
                self._unavailable.add(weights)
                print(f"The fallback model {weights.name} is not set up. {error}", file=sys.stderr)

    def prepare_knowledge(self, quietly: bool = False) -> list[str]:
        """Index the team's folders now, with progress on standard error. Gives a sentence for each thing amiss."""
        if not folders_of(self.team):
            return []
        from swarm.knowledge.indexing import index_folders

        return [warning for folder in index_folders(self.team, quietly) for warning in folder.warnings]

    def warm_models(self) -> None:
        """Load the embedded weights that are in the cache, ahead of the first request."""
        for weights in self.embedded:
            local.chat_model(weights).warm()

    def compile(self, servers: McpServers | None = None) -> Compiled:
        """`servers` are the caller's to close, and take the place of the engine's own."""
        with self._compiling:
            if self.compiled is None:
                from swarm.graph.build import wire
                from swarm.graph.routing.compile import compile_team

                servers = servers or self._servers
                roster = compile_team(self.team, self.routing, self.model, self.fast_routing, servers=servers)
                roster.last_contact = partial(last_contact, self.store)
                self.compiled = Compiled(roster, wire(roster).compile(name=self.team.name))
        return self.compiled

    def owns(self, row: ThreadRow) -> bool:
        """Whether a thread is this team's, under this routing. The database may also hold those of others."""
        if row.routing != self.routing:
            return False
        if row.team and row.team == self.reference:
            return True
        roster = self.compile().roster
        return team_name(row.team) == team_name(self.reference) and row.agent in (None, roster.person, *roster.members)

    def start(self, running: Running, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        def ended(_: object) -> None:
            self.running.discard(running)
            if self.release_wanted:
                self.release()
            running.ended.set()

        running.task = asyncio.create_task(work)
        self.running.add(running)
        running.task.add_done_callback(ended)
        return running.task

    @property
    def summarises_early(self) -> bool:
        """Only a process that stays after a turn has the time."""
        return (self.in_repl or bool(self.dispatchers)) and not self.closed

    def stop_summaries(self) -> list[Running]:
        stopped = [running for running in tuple(self.running) if running.is_summary]
        for running in stopped:
            running.cancel()
        return stopped

    def make_way(self) -> None:
        """Free the embedded model for a request that has just come."""
        for running in tuple(self.running):
            if running.gives_way:
                running.cancel()

    def busy_threads(self) -> set[str | None]:
        return {running.thread_id for running in tuple(self.running)}

    def wake(self, thread_id: str) -> None:
        for dispatcher in tuple(self.dispatchers):
            with suppress(RuntimeError):  # its loop has been closed
                dispatcher(thread_id)

    def drop_deleted(self) -> None:
        """Let go of what is held in memory of threads that this process or another has deleted."""
        if (names := list(self.states)) and (gone := set(names) - set(self.store.positions(names))):
            self.store.database.fact_cache.clear()
            for name in gone:
                self.states.pop(name, None)

    def release(self) -> None:
        """Close the connections, as soon as no turn needs them. Reading a thread afterwards opens one again."""
        self.release_wanted = bool(self.running)
        if not self.release_wanted:
            self.states.clear()
            self._servers.close()
            if self.owns_store:
                self.store.database.close()

    def after_fork(self) -> None:
        self._compiling, self.running, self.dispatchers = threading.Lock(), set(), set()
