"""Where nodes read the thread's state and add to its log, and how a run keeps its journal to itself."""

import hashlib
from abc import ABC, abstractmethod
from asyncio import Lock, Timeout
from collections.abc import Awaitable, Callable, Hashable, Sequence
from concurrent.futures import Future
from contextvars import Context, copy_context
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.runtime import Runtime

from swarm import events
from swarm.graph.langgraph_internals import is_reserved
from swarm.graph.requests import Cancellation
from swarm.log.calls_made import calls_made
from swarm.log.closing import unanswered
from swarm.log.entries import MAIN, AppEvent, Entry, Notice, Pause
from swarm.log.state import ThreadState
from swarm.log.stored import Stored, digests_in, dump, load
from swarm.support.calls import Call
from swarm.support.text import clean
from swarm.tools.tool import Memory, Thread, Timer

if TYPE_CHECKING:
    from swarm.graph.roster import Member
    from swarm.models.base import Model


class Work(NamedTuple):
    """What a turn does that may reach outside the process, other than asking a model. `call` is a tool's."""

    kind: Literal["tool", "on_enter", "graph", "fast routing", "knowledge"]
    agent: str
    branch: str = MAIN
    call: Call | None = None
    asked: tuple[str, ...] = ()  # what is looked up in the knowledge, after the messages before it


class Room(NamedTuple):
    """How many tokens of a member's request were left for the conversation."""

    tokens: int
    member: "Member"
    model: "Model"


Perform = Callable[[], Awaitable[list[Entry]]]


class Rehearsal(ABC):
    """A turn that is only measured. `route_only` ends it where the first work would start.

    `verdicts` are those of rules, which are kept apart so that no case depends on another.
    """

    route_only: bool
    verdicts: dict[int, bool]

    @abstractmethod
    def waits(self, pause: Pause) -> bool:
        """Whether the turn pauses here. If not, the call is denied, or its question goes unanswered."""

    @abstractmethod
    async def perform(self, journal: "Journal", work: Work, live: Perform) -> list[Entry]:
        """The entries that `live` gives, or those that stand in for them."""


class Mailbox(Protocol):
    """What a tool can leave for later."""

    def set_timers(self, timers: Sequence[Timer]) -> None:
        """They are saved with the journal's next commit."""

    async def start_job(
        self, begun: Entry, event: AppEvent, work: Callable[[list[Timer]], Awaitable[list[Entry]]]
    ) -> None:
        """Record `begun`, and start `work`. That gives `event` with its result, and adds its timers to the list."""


class Journal(ABC):
    """An entry is applied to the state when it is added, and announced only once it is saved.

    Entries are saved in the order in which they were added, so the live state is the one that a replay gives.
    """

    rehearsal: Rehearsal | None = None
    dependencies: Any = None
    store: Any = None  # LangGraph's BaseStore, for tools
    user: str | None = None
    memory: Memory | None = None  # the user's, if the thread has one
    instructions: Sequence[str] = ()  # the system messages that the graph's caller gave
    cancellation = Cancellation()
    mailbox: Mailbox | None = None  # None if the thread is not saved, so that nothing could be served later
    checks_output = True  # the team has output guardrails
    room: Room | None = None  # the least that any request of this run had
    in_graph_state = False  # the log lives in the graph's channels, so a pause must be LangGraph's interrupt

    def __init__(self, thread_id: str, state: ThreadState, seq: int = 0) -> None:
        self.thread_id, self.state, self.seq = thread_id, state, seq
        self.model_calls: set[Timeout] = set()  # the deadline of each that is running, by which a takeover ends it
        self.summarising = Lock()  # workers run side by side, and each summary must take in the one before
        self.ahead: dict[Hashable, Future[Any]] = {}  # lookups that began while the message was being judged
        self._blobs: dict[str, bytes] = {}
        self.unbilled = 0.0  # what the added entries cost, until that is counted against the user's limit
        self._unsaved: list[Stored] = []
        self._unannounced: list[events.Event] = []

    @property
    def wanted_by(self) -> str | None:
        """An operator who has asked for the thread while this turn ran."""
        return None

    @property
    def cache_key(self) -> str | None:
        """For a provider. A digest, because a thread's id may name its user, or be longer than providers allow."""
        return hashlib.sha256(self.thread_id.encode()).hexdigest()[:32] if self.thread_id else None

    def add(self, *entries: Entry, announce: bool = True) -> None:
        for given in entries:
            if isinstance(given, Notice) and given.detail and not self.checks_output:
                given = replace(given, text=f"{given.text} {given.detail}", detail="")
            # The state takes the entry as it will be stored: without keys, and with nothing that JSON would change.
            self._unsaved.append(stored := clean(dump(given)))
            self.state.apply(entry := load(stored))
            self.seq += 1
            self.unbilled += entry.usage.counted_cost if entry.usage else 0
            if announce:
                self._unannounced += self.state.events_of(entry, self.seq)

    def keep(self, data: bytes) -> str:
        """Hold an attachment's bytes until an entry that names them is saved. Returns their digest."""
        self._blobs[digest := hashlib.sha256(data).hexdigest()] = data
        return digest

    async def blob(self, digest: str) -> bytes | None:
        return self._blobs.get(digest)

    def drop_blobs(self) -> None:
        """A finished journal may wait long for the garbage collector, and these may be megabytes."""
        self._blobs.clear()

    def blobs_of(self, entries: list[Stored]) -> dict[str, bytes]:
        return (
            {digest: self._blobs[digest] for digest in digests_in(entries) & self._blobs.keys()} if self._blobs else {}
        )

    async def commit(self, status: str | None = None, checkpoint: str | None = None) -> None:
        """Save what has been added, in one transaction."""
        entries, news = self._unsaved, self._unannounced
        self._unsaved, self._unannounced = [], []
        if entries or status:
            await self.save(entries, status, checkpoint)
        for event in news:
            self.emit(event)

    async def record(self, *entries: Entry) -> None:
        self.add(*entries)
        await self.commit()

    async def perform(self, work: Work, live: Perform) -> list[Entry]:
        if not (rehearsal := self.rehearsal):
            return await live()
        entries = await rehearsal.perform(self, work, live)
        return [unanswered(one) if isinstance(one, Pause) and not rehearsal.waits(one) else one for one in entries]

    def thread(self, reader: str | None = None) -> Thread:
        """A copy, for a tool or a condition to read and change. `reader` is the agent whose code it is."""
        state = self.state
        values, messages = deepcopy(state.values), state.conversation(reader)
        calls = list(calls_made(state.turns[-1].read_by(reader)).values())
        return Thread(
            self.thread_id,
            values,
            dict(state.notes),
            messages,
            self.dependencies,
            self.user,
            None,
            calls,
            state.timezone,
        )

    @abstractmethod
    def emit(self, event: events.Event) -> None: ...

    @abstractmethod
    async def save(self, entries: list[Stored], status: str | None, checkpoint: str | None) -> None: ...

    @abstractmethod
    def update(self, last: bool = False) -> dict[str, Any]:
        """What a node returns for the graph's channels. `last` is true for the node that ends the run."""

    def job(self, **details: Any) -> dict[str, Any]:
        """The input of a node that is reached by Send."""
        return details


Node = Callable[[Any, Journal], Awaitable[Any]]


def isolated(**configurable: Any) -> Context:
    """A context that keeps the current run's tracing, store and stream, but not its journal or its checkpointer.

    Without it, a graph that is started inside a run would become a subgraph of that run.
    """
    config, context = ensure_config(), copy_context()
    own = {key: value for key, value in config.get("configurable", {}).items() if _is_callers(key, value)}
    kept = RunnableConfig(
        callbacks=config.get("callbacks"), tags=config.get("tags", []), configurable=own | configurable
    )
    context.run(var_child_runnable_config.set, kept)
    return context


def _is_callers(key: str, value: Any) -> bool:
    if isinstance(value, Runtime):
        return not isinstance(value.context, Journal)
    return key == "checkpoint_ns" or not is_reserved(key)  # The namespace labels the stream.
