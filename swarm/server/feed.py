"""A thread's events, and how much of them an end user may see."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

from swarm import events
from swarm.background import in_thread
from swarm.errors import NotFound
from swarm.events import Event, Turn
from swarm.log import entries
from swarm.log.entries import BLOCKED_MESSAGE, Entry
from swarm.log.state import ThreadState
from swarm.record import to_json
from swarm.runtime import Runtime
from swarm.server.live import Live, News
from swarm.server.own_threads import is_ours
from swarm.threads.reading import messages_in, outcome_of
from swarm.threads.rows import EntryRow, ThreadRow, timestamp

KEEP_ALIVE_SECONDS = 15
_FOR_STAFF = entries.Wait | entries.HeldMessage | entries.PersonMessage | entries.StaffNote
Shown = dict[str, Any]


def for_user(turn: Turn) -> Turn:
    """Of a call that an operator decides, an end user learns only that there is one."""
    return replace(turn, pending=pending_for_user(turn.pending))


def pending_for_user(pending: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {"id": call["id"], "approver": "operator"} if call.get("approver") == "operator" else call for call in pending
    ]


def has_private_parts(runtime: Runtime, transcript: Iterable[Entry]) -> bool:
    """Whether the team or the thread has anything that is for staff alone."""
    seats = runtime.compile().roster.seats.values()
    agents = [*runtime.team.agents, *(seat.agent for seat in seats)]
    return (
        any(agent.human or agent.approver == "operator" for agent in agents)
        or any(seat.hooks.input or seat.hooks.output for seat in seats)
        or any(e.by or e.withheld or e.blocked_by or isinstance(e, _FOR_STAFF) or _for_operator(e) for e in transcript)
    )


def messages_for(runtime: Runtime, row: ThreadRow, rows: list[EntryRow], staff: bool) -> list[Shown]:
    """An end user gets the tool calls too, where nothing is for staff alone."""
    everything = staff or (is_ours(runtime, row) and not has_private_parts(runtime, (one.entry for one in rows)))
    return messages_in(rows, everything)


class Visibility:
    """With `names_only`, an end user sees which tools ran, and nothing that has not passed the output guardrails."""

    def __init__(self, runtime: Runtime, staff: bool) -> None:
        self.staff, self._seats = staff, runtime.compile().roster.seats
        self.names_only = any(seat.hooks.output for seat in self._seats.values())
        self.hidden_calls: set[str] = set()

    def of(self, event: Event) -> Event | None:
        """The event as this reader may see it, if at all."""
        if self.staff:
            return event
        match event:
            case Turn():
                return for_user(event)
            case events.Text() | events.Message() if event.branch:
                return None
            case events.Handoff() if self.names_only or self._operator_lets_through(event):
                return replace(event, task="")
            case events.Progress() if self.names_only or self.operator_decides(event.agent, event.tool):
                return None
            case events.ToolCall() | events.ToolResult() if self._is_hidden(event):
                return None
            case events.ToolCall() if self.names_only:
                return replace(event, arguments={})
            case events.ToolResult() if self.names_only or event.outcome == "report":
                return replace(event, text="", artifact=None)
        return event

    def operator_decides(self, agent: str, tool: str) -> bool:
        """Whether a call of this tool may wait for an operator."""
        if not (seat := self._seats.get(agent)):
            return False
        if seat.graph is not None:  # which of a compiled agent's tools interrupt is not known beforehand
            return seat.agent.approver == "operator"
        guards = [guard for (name, _), guard in seat.note_guards.items() if name == tool]
        guards += [seat.edges[tool].guard] if tool in seat.edges else []
        guards += [seat.guards[tool]] if tool in seat.guards else []
        return any(guard.by_operator for guard in guards)

    def _is_hidden(self, event: events.ToolCall | events.ToolResult) -> bool:
        return event.id in self.hidden_calls or self.operator_decides(event.agent, event.tool)

    def _operator_lets_through(self, handoff: events.Handoff) -> bool:
        edges = seat.edges.values() if (seat := self._seats.get(handoff.source)) else ()
        return any(edge.guard.by_operator and edge.target == handoff.target for edge in edges)


@dataclass
class Reader:
    """Reads a thread on from the position `after`. With an `owner`, another's thread is not found."""

    runtime: Runtime
    thread_id: str
    after: int
    visibility: Visibility
    owner: str | None = None
    _created: float | None = None
    _told: dict[str, int] = field(default_factory=dict)  # the position of each branch's latest event

    def read(self, upto: int | None = None) -> list[Shown]:
        row = self.runtime.store.get(self.thread_id)
        if row and self.owner not in (None, row.owner):
            raise NotFound(f'There is no thread "{self.thread_id}" of yours.')
        created, last = (row.created, row.last_seq) if row else (None, 0)
        was_deleted = self._created not in (None, created) or self.after > last
        self._created = created
        if was_deleted:
            self.after, self._told = last, {}
            return [{"type": "undo"}]
        last = min(last, upto or last)
        if not row or last <= self.after:
            return []
        self.visibility.names_only |= not is_ours(self.runtime, row)  # that team's guardrails are not known here
        rows = self.runtime.store.entries(self.thread_id, after=self.after)
        found = list(self._events_in(one for one in rows if one.seq <= last))
        self.after = last
        self._told |= {shown.get("branch", ""): shown["seq"] for shown in found if shown["type"] != "note"}
        return found

    def unsaved(self, news: News) -> list[Shown]:
        """Provisional text is left out once the message that it became has been told."""
        event = news.unsaved and self._created is not None and self.visibility.of(news.unsaved)
        if not event or self._told.get(getattr(event, "branch", ""), 0) > (news.seq or 0):
            return []
        return [as_dict(event)]

    def _events_in(self, rows: Iterable[EntryRow]) -> Iterator[Shown]:
        state, staff = ThreadState(), self.visibility.staff
        for row in rows:
            state.apply(entry := row.entry)
            if isinstance(entry, entries.Pause) and _for_operator(entry):
                self.visibility.hidden_calls.add(entry.call)
            if row.seq <= self.after:
                continue
            found = _own_events(entry, staff)
            if isinstance(entry, entries.End):
                told: Iterable[Event] = [outcome_of(self.thread_id, [*state.entries, entry], row.seq)]
            else:
                told = state.events_of(entry, row.seq)
            found += [as_dict(event) for event in map(self.visibility.of, told) if event]
            for shown in found:
                yield shown | _marks(entry, shown, staff) | {"seq": row.seq, "time": timestamp(row.at)}


async def follow(
    runtime: Runtime, thread_id: str, after: int, staff: bool, live: Live, owner: str | None = None
) -> AsyncGenerator[Shown | None, None]:
    """The events after a position, until the server stops. None asks for a keep-alive."""
    reader, news = Reader(runtime, thread_id, after, Visibility(runtime, staff), owner), News()
    clock = asyncio.get_running_loop().time
    with live.following(runtime.store, thread_id) as queue:
        quiet_until = clock() + KEEP_ALIVE_SECONDS
        while not live.closed:
            behind = not news.unsaved or (news.seq or 0) > reader.after
            saved = await in_thread(partial(reader.read, news.seq)) if behind else []
            for shown in (*saved, *reader.unsaved(news)):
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


def as_dict(event: Event) -> Shown:
    if isinstance(event, Turn):
        return {"type": "turn", **event.as_dict()}
    names = (one.name for one in fields(event) if one.name not in ("seq", "artifact", "data"))
    kind = re.sub(r"(?<=.)([A-Z])", r"_\1", type(event).__name__).lower()
    return {"type": kind, **{name: getattr(event, name) for name in names}}


def _own_events(entry: Entry, staff: bool) -> list[Shown]:
    """The events that `Chat.stream` lacks, since its caller is the one who brings them about."""
    match entry:
        case entries.UserMessage() | entries.HeldMessage():
            return [{"type": "user", "text": entry.text} | ({"blocked": True} if entry.blocked_by else {})]
        case entries.Notice() if entry.withheld:
            return [{"type": "user", "text": BLOCKED_MESSAGE, "blocked": True}]
        case entries.Answer() if entry.value is not None:
            return [{"type": "user", "text": entry.value if isinstance(entry.value, str) else to_json(entry.value)}]
        case entries.StaffNote() if staff:
            return [{"type": "note", "text": entry.text}]
        case entries.Undo():
            return [{"type": "undo"}]
    return []


def _marks(entry: Entry, shown: Shown, staff: bool) -> Shown:
    marks: Shown = {"human": True} if isinstance(entry, entries.PersonMessage) else {}
    with_files = shown["type"] in ("user", "tool_result") if staff else shown["type"] == "user" and not entry.blocked_by
    if with_files and (parts := entries.parts_in([entry])):
        marks["attachments"] = [{"digest": p.digest, "media_type": p.media_type, "name": p.name} for p in parts]
    if not staff:  # the task with which a person hands on is for the agent
        return marks | ({"task": ""} if entry.by and "task" in shown else {})
    private = {"by": entry.by, "blocked_by": entry.blocked_by}
    private["withheld" if entry.blocked_by else "private_reason"] = entry.withheld
    return marks | {name: value for name, value in private.items() if value}


def _for_operator(entry: Entry) -> bool:
    return isinstance(entry, entries.Pause) and entry.answerer == "operator"
