"""A thread's events, for a client that follows it."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from swarm.events import Event, Turn
from swarm.log import entries
from swarm.log.entries import BLOCKED_MESSAGE, Entry
from swarm.log.state import ThreadState
from swarm.log.stored import EntryRow, timestamp
from swarm.log.views.audience import CUSTOMER, Audience, Level
from swarm.log.views.reading import attachments_of, outcome_of, rows_for
from swarm.runtime.runtime import Runtime
from swarm.server.access.caller import Caller, Role
from swarm.server.access.ownership import audience_of
from swarm.server.api.prose import Prose
from swarm.server.live import Live, News
from swarm.server.openapi.shapes import NOT_SENT, type_of
from swarm.support.background import in_thread
from swarm.support.errors import NotFound
from swarm.support.text import to_json

KEEP_ALIVE_SECONDS = 15
Shown = dict[str, Any]


@dataclass
class Feed:
    """Reads a thread on from the position `after`. A thread that the caller may not read is not found."""

    runtime: Runtime
    thread_id: str
    after: int
    view: Role
    caller: Caller
    prose: Prose | None = None
    _audience: Audience = CUSTOMER
    _created: float | None = None
    _told: dict[str, int] = field(default_factory=dict)  # the position of each branch's latest event

    def read(self, upto: int | None = None) -> list[Shown]:
        row = self.runtime.store.get(self.thread_id)
        if row and not self.caller.may_read(row):
            raise NotFound(f'There is no thread "{self.thread_id}" of yours.')
        created, last = (row.created, row.last_seq) if row else (None, 0)
        was_deleted = self._created not in (None, created) or self.after > last
        self._created, self._audience = created, audience_of(self.runtime, self.view, row).at_most(Level.DETAILS)
        if was_deleted:
            self.after, self._told = last, {}
            return [{"type": "undo"}]
        last = min(last, upto or last)
        if not row or last <= self.after:
            return []
        rows = self.runtime.store.entries(self.thread_id, after=self.after)
        found = list(self._events_in(rows_for(self._audience, [one for one in rows if one.seq <= last])))
        self.after = last
        self._told |= {shown.get("branch", ""): shown["seq"] for shown in found if shown["type"] != "note"}
        return self._parsed(found)

    async def follow(self, live: Live) -> AsyncGenerator[Shown | None, None]:
        """Every event from here on, until the server stops. None says that it is time for a keep-alive."""
        news, clock = News(), asyncio.get_running_loop().time
        with live.following(self.runtime.store, self.thread_id) as queue:
            quiet_until = clock() + KEEP_ALIVE_SECONDS
            while not live.closed:
                behind = not news.unsaved or (news.seq or 0) > self.after
                saved = await in_thread(partial(self.read, news.seq)) if behind else []
                unsaved = self.unsaved(news)
                if unsaved and self.prose:
                    unsaved = await in_thread(partial(self._parsed, unsaved))
                for shown in (*saved, *unsaved):
                    yield shown
                    quiet_until = clock() + KEEP_ALIVE_SECONDS
                while True:
                    try:
                        async with asyncio.timeout_at(quiet_until):
                            news = await queue.get()
                        break
                    except TimeoutError:
                        yield None
                        quiet_until = clock() + KEEP_ALIVE_SECONDS

    def unsaved(self, news: News) -> list[Shown]:
        """Streamed text is left out if the saved message that holds it has been sent already."""
        event = news.unsaved and self._created is not None and self._audience.event(news.unsaved)
        if not event or self._told.get(getattr(event, "branch", ""), 0) > (news.seq or 0):
            return []
        return [as_dict(event)]

    def _parsed(self, found: list[Shown]) -> list[Shown]:
        return list(map(self.prose.add_to, found)) if self.prose else found

    def _events_in(self, rows: Sequence[EntryRow]) -> Iterator[Shown]:
        state = ThreadState()
        for row in rows:
            state.apply(entry := row.entry)
            if row.seq <= self.after:
                continue
            if isinstance(entry, entries.End):
                told: Iterable[Event] = [outcome_of(self.thread_id, [*state.entries, entry], row.seq)]
            else:
                told = state.events_of(entry, row.seq)
            for shown in (*_input_events(entry), *map(as_dict, told)):
                yield (
                    shown
                    | _extra_fields(entry, shown, self._audience.is_staff)
                    | (_from_earlier(entry, shown, rows) if self._audience.is_staff else {})
                    | {"seq": row.seq, "time": timestamp(row.at)}
                )


def as_dict(event: Event) -> Shown:
    if isinstance(event, Turn):
        return {"type": "turn", **event.as_dict()}
    names = (one.name for one in fields(event) if one.name not in NOT_SENT)
    return {"type": type_of(type(event)), **{name: getattr(event, name) for name in names}}


def _input_events(entry: Entry) -> list[Shown]:
    """What users and staff did, and a reply that was cut off. The caller of `Chat.stream` already knows these."""
    match entry:
        case entries.AppEvent():
            return [{"type": "event", "text": entry.text} | ({"tool": entry.tool} if entry.call else {})]
        case entries.UserMessage(marker=False) | entries.HeldMessage():
            return [{"type": "user", "text": entry.text} | ({"blocked": True} if entry.blocked_by else {})]
        case entries.Resumed() if entry.text:
            return [{"type": "user", "text": entry.text}]
        case entries.Notice() if entry.withheld:
            return [{"type": "user", "text": BLOCKED_MESSAGE, "blocked": True}]
        case entries.Answer() if entry.value is not None:
            return [{"type": "user", "text": entry.value if isinstance(entry.value, str) else to_json(entry.value)}]
        case entries.StaffNote():
            return [{"type": "note", "text": entry.text, "for_agents": isinstance(entry, entries.AgentNote)}]
        case entries.Partial() if not entry.branch:
            return [{"type": "partial", "agent": entry.agent, "text": entry.text}]
        case entries.Undo():
            return [{"type": "undo"}]
    return []


def _from_earlier(entry: Entry, shown: Shown, rows: Sequence[EntryRow]) -> Shown:
    """Who approved a call, and where the messages begin that a person's reply does not answer."""
    if shown["type"] == "tool_call":
        answers = (row.entry for row in rows if isinstance(row.entry, entries.Answer) and row.entry.value is None)
        return next(({"approved_by": one.by} for one in answers if one.call == shown["id"]), {})
    if isinstance(entry, entries.PersonMessage) and entry.unread_since:
        unread = (row.seq for row in rows if getattr(row.entry, "since", 0) == entry.unread_since)
        return next(({"unread_from": seq} for seq in unread), {})
    return {}


def _extra_fields(entry: Entry, shown: Shown, staff: bool) -> Shown:
    marks: Shown = {"human": True} if isinstance(entry, entries.PersonMessage) else {}
    if shown["type"] in ("user", "shown") or (shown["type"] == "tool_result" and (staff or shown["outcome"] == "ok")):
        marks |= attachments_of(entry)
    if not staff:
        return marks
    private = {"by": entry.by, "blocked_by": entry.blocked_by}
    private["withheld" if entry.blocked_by else "private_reason"] = entry.withheld
    return marks | {name: value for name, value in private.items() if value}
