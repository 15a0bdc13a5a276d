"""The end of a thread, and how much of it a client that only sends messages has been given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from swarm import events
from swarm.log.entries import (
    MAIN,
    Answer,
    Apology,
    AppEvent,
    AssistantMessage,
    End,
    Entry,
    Pause,
    PersonMessage,
    Resumed,
    Started,
    Stop,
    Wait,
    is_users_message,
)
from swarm.log.stored import EntryRow, load
from swarm.log.views.reading import last_end, sources_of, turns_in
from swarm.pauses import Pauses
from swarm.server.access.caller import Caller
from swarm.storage.rows import CLOSED, PAUSED, ThreadRow, check_id, read_thread_end
from swarm.storage.store import LAST, Store
from swarm.support.errors import NotFound

# Starts each idempotency key that the server makes up for a client.
KEY_PREFIX = "client:"


@dataclass(frozen=True)
class Recent:
    """The end of a thread, as it stood when it was read. `posted` are the messages that wait in its mailbox."""

    row: ThreadRow
    rows: list[EntryRow]
    posted: list[Entry] = field(default_factory=list)

    @classmethod
    def read(cls, store: Store, thread_id: str, caller: Caller, before: int = LAST) -> "Recent | None":
        """It goes back to the client's last request, and to the last answer that it got `before` a position."""
        turns, posted = 1, list[Entry]()
        while found := read_thread_end(store.database.read, check_id(thread_id), turns):
            if not caller.owns(found[0]):
                raise NotFound(f'There is no thread "{thread_id}" of yours.')
            recent = cls(*found, posted)
            if turns == 1 and not (recent.caught_up and recent.answered(before)):
                # The mail is read before the entries, so that a message that is served meanwhile is in one of them.
                posted = [load(one.body["entries"][0]) for one in store.mail(thread_id) if one.kind == "message"]
            elif (recent.request and recent.answered(before)) or turns >= recent.row.turns:
                return recent
            turns *= 4
        return None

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
    def client_calls(self) -> Pauses:
        return last_end(self.turn).pending.for_client if self.row.status in PAUSED else Pauses()

    @property
    def paused_at(self) -> int:
        """The position of the latest call that waits for the user or the client, or 0."""
        ids = self.pending.ids + self.client_calls.ids
        return max((row.seq for row in self.rows if isinstance(row.entry, Pause) and row.entry.call in ids), default=0)

    @cached_property
    def request(self) -> EntryRow | None:
        """The last thing that the client sent."""
        sent = (row for row in reversed(self.rows) if from_client(row.entry))
        return next((row for row in sent if not isinstance(row.entry, Answer)), None)

    @property
    def request_key(self) -> str:
        return key_of(self.request.entry) if self.request else ""

    @property
    def staff_came_last(self) -> bool:
        return bool(self._runs) and self._runs[-1].by_staff

    @property
    def only_words(self) -> bool:
        """Whether the last turn can be withdrawn and run again with nothing lost and nothing done twice."""
        acted = any(entry.by or isinstance(entry, Started | Pause | Wait | AppEvent) for entry in self.turn)
        return self.row.status in ("done", "limited") and not acted and self.caught_up

    @property
    def caught_up(self) -> bool:
        """Whether the last turn ended with an answer to the client, so that its next request has missed nothing."""
        return self.row.status in CLOSED and bool(self._runs) and self._runs[-1].answered

    def answered(self, before: int = LAST) -> int:
        """The position of the last answer that the client was waiting for, or 0."""
        return max((run.seq for run in self._runs if run.answered and run.seq <= before), default=0)

    def seen(self, before: int = LAST, key: str | None = None) -> int:
        """The position up to which the client had been given the thread, by requests other than that with `key`."""
        sent = (entry for entry in (*(row.entry for row in self.rows), *self.posted) if is_users_message(entry))
        told = (entry.told for entry in sent if entry.told <= before and not (key and entry.key == key))
        return max([self.answered(before), *told])

    def missed(self, after: int, before: int = LAST) -> list[events.Message]:
        """What was said between two positions while no request of the client's was waiting."""
        runs = (run for run in self._runs if run.by_staff or run.end.unattended)
        return [message for run in runs for message in run.messages if after < (message.seq or 0) <= before]

    @cached_property
    def _runs(self) -> list["_Run"]:
        runs, run, asked = [], _Run([]), False
        for row in self.rows:
            entry = row.entry
            asked |= from_client(entry) or getattr(entry, "by_client", False)
            run.by_staff |= bool(entry.by)
            run.messages += said_in([row])
            if isinstance(entry, End):
                runs.append(replace(run, end=entry, seq=row.seq, by_staff=run.by_staff and not asked))
                run, asked = _Run([], by_staff=entry.wait.get("kind") not in (None, "failure")), False
        return [*runs, replace(run, by_staff=run.by_staff and not asked)] if asked or run.messages else runs


@dataclass
class _Run:
    """The entries that one request added, up to the `end` at the position `seq`."""

    messages: list[events.Message]
    end: End = field(default_factory=End)
    seq: int = 0
    by_staff: bool = False

    @property
    def answered(self) -> bool:
        return self.end.status in (*CLOSED, *PAUSED) and not (self.by_staff or self.end.unattended)


def said_in(rows: Sequence[EntryRow]) -> list[events.Message]:
    """What the user is told in these entries."""
    return [
        events.Message(
            agent=entry.speaker or "",
            text=entry.text,
            answer=entry.answers or isinstance(entry, PersonMessage | Apology),
            sources=sources_of([entry]),
            seq=row.seq,
        )
        for row in rows
        if isinstance(entry := row.entry, AssistantMessage | Stop | PersonMessage | Apology)
        if entry.text and entry.branch == MAIN
    ]


def from_client(entry: Entry) -> bool:
    if isinstance(entry, Resumed):
        return entry.key.startswith(KEY_PREFIX)
    if isinstance(entry, Answer):
        return entry.value is not None and not entry.by
    return is_users_message(entry)


def key_of(entry: Entry) -> str:
    return getattr(entry, "key", None) or ""
