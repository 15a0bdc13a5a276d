"""What a client that only sends messages has missed: staff's replies, or an answer that it asks for again."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from swarm import events
from swarm.events import Event, Turn
from swarm.log.entries import (
    MAIN,
    Answer,
    AssistantMessage,
    End,
    Entry,
    HeldMessage,
    Pause,
    PersonMessage,
    Resumed,
    Started,
    Stop,
    UserMessage,
    Wait,
)
from swarm.log.stored import EntryRow
from swarm.log.views.reading import WAITING, last_end, outcome_of, turns_in
from swarm.pauses import Pauses
from swarm.runtime.chat import Chat
from swarm.server.clients.messages import paragraphs
from swarm.storage.rows import CLOSED, PAUSED, ThreadRow, check_id, read_thread_end
from swarm.storage.store import Store
from swarm.support.background import in_thread
from swarm.support.errors import NotFound, UsageError

Stream = AsyncGenerator[Event, None]
# Starts each idempotency key that the server makes up for a client.
KEY_PREFIX = "client:"
RECENT_TURNS = 3


@dataclass(frozen=True)
class Recent:
    """The end of a thread, as it stood when it was read."""

    row: ThreadRow
    rows: list[EntryRow]

    @classmethod
    def read(cls, store: Store, thread_id: str, owner: str, turns: int = 1) -> "Recent | None":
        if not (found := read_thread_end(store.database.read, check_id(thread_id), turns)):
            return None
        if found[0].owner != owner:
            raise NotFound(f'There is no thread "{thread_id}" of yours.')
        return cls(*found)

    @cached_property
    def turn(self) -> list[Entry]:
        return next(reversed(turns_in(self.rows)), [])

    @property
    def unfinished(self) -> bool:
        return self.row.status not in (*CLOSED, *PAUSED)

    @property
    def pending(self) -> Pauses:
        """The calls that wait for the user."""
        return last_end(self.turn).pending.for_customer if self.row.status in PAUSED else Pauses()

    @property
    def request(self) -> UserMessage | HeldMessage | Resumed | None:
        """The last thing that the client sent."""
        sent = (entry for entry in reversed(self.turn) if _from_client(entry))
        return next((entry for entry in sent if isinstance(entry, UserMessage | HeldMessage | Resumed)), None)

    @property
    def staff_came_last(self) -> bool:
        return bool(runs := _runs(self.rows)) and not runs[-1].asked

    @property
    def only_words(self) -> bool:
        """Whether the last turn can be withdrawn and run again with nothing lost and nothing done twice."""
        acted = any(entry.by or isinstance(entry, Started | Pause | Wait) for entry in self.turn)
        return self.row.status in ("done", "limited") and not acted

    @property
    def caught_up(self) -> bool:
        """Whether the last turn is one request and its answer, so that the next request has missed nothing."""
        ends = sum(isinstance(entry, End) for entry in self.turn)
        return self.row.status in CLOSED and ends == 1 and not any(entry.by for entry in self.turn)

    def missed(self) -> list[events.Message]:
        """What was said for staff after the last answer that the client got, and before its latest request."""
        runs = _runs(self.rows)
        asked = [at for at, run in enumerate(runs) if run.asked]
        if not asked:
            return []
        answered = max((at for at in asked[:-1] if runs[at].end.status in (*CLOSED, *PAUSED)), default=-1)
        return [said for run in runs[answered + 1 : asked[-1]] if run.by_staff for said in run.messages]

    def since_request(self) -> list[events.Message]:
        runs = _runs(self.rows)
        start = max((at for at, run in enumerate(runs) if run.asked), default=0)
        return [said for run in runs[start:] for said in run.messages]


@dataclass
class _Run:
    """The entries that one request added. It was `asked` for by the client, or came about through staff."""

    messages: list[events.Message]
    end: End
    asked: bool = False
    by_staff: bool = False


def _runs(rows: Sequence[EntryRow]) -> list[_Run]:
    runs, run = [], _Run([], End())
    for row in rows:
        entry = row.entry
        run.asked |= _from_client(entry)
        run.by_staff |= bool(entry.by)
        if isinstance(entry, AssistantMessage | Stop | PersonMessage) and entry.text and entry.branch == MAIN:
            answer = entry.answers or isinstance(entry, PersonMessage)
            run.messages.append(events.Message(agent=entry.speaker or "", text=entry.text, answer=answer, seq=row.seq))
        if isinstance(entry, End):
            runs.append(replace(run, end=entry, by_staff=run.by_staff and not run.asked))
            run = _Run([], End(), by_staff=bool(entry.wait))
    return [*runs, run] if run.asked or run.messages else runs


def _from_client(entry: Entry) -> bool:
    if isinstance(entry, Resumed):
        return entry.key.startswith(KEY_PREFIX)
    if isinstance(entry, Answer):
        return entry.value is not None and not entry.by
    return isinstance(entry, UserMessage | HeldMessage)


async def replayed(chat: Chat, store: Store, recent: Recent) -> Stream:
    """The answer to the client's last request, as it now stands. A turn that was cut short is carried on."""
    if recent.unfinished:
        with suppress(UsageError):  # it has ended in the meantime
            async with aclosing(chat.stream_finish()) as stream:
                async for event in stream:
                    yield event
            return
        now = await in_thread(lambda: Recent.read(store, chat.thread_id, recent.row.owner))
        recent = now or recent
    turn, said = outcome_of(chat.thread_id, recent.turn, recent.row.last_seq), recent.since_request()
    for message in said:
        yield message
    yield replace(turn, text=paragraphs(*(message.text for message in said), _wait_in(turn))) if said else turn


async def with_missed(
    stream: Stream, store: Store, thread_id: str, owner: str, caught_up: Callable[[], bool] = lambda: False
) -> Stream:
    """Puts staff's replies first. They are read once the request is saved, so that none can slip in unseen.

    `caught_up` says at that moment that there are none, which saves the read.
    """
    missed: list[events.Message] | None = None
    async with aclosing(stream):
        async for event in stream:
            if missed is None:
                read = partial(Recent.read, store, thread_id, owner, RECENT_TURNS)
                recent = None if caught_up() else await in_thread(read)
                for message in (missed := recent.missed() if recent else []):
                    yield message
            if isinstance(event, Turn):
                event = replace(event, text=paragraphs(*(message.text for message in missed), event.text))
            yield event


async def with_final_message(stream: Stream) -> Stream:
    """Adds a Message for what only the Turn says: a repeated answer, a refusal, or that staff are waited for."""
    said = False
    async with aclosing(stream):
        async for event in stream:
            said |= isinstance(event, events.Message) and event.branch == MAIN
            if isinstance(event, Turn) and event.status in (*CLOSED, *PAUSED):
                rest = _wait_in(event) if said else event.text
                if rest:
                    yield events.Message(agent=event.agent or "", text=rest, answer=True)
            yield event


def _wait_in(turn: Turn) -> str:
    return next((text for text in WAITING.values() if turn.status in PAUSED and turn.text.endswith(text)), "")
