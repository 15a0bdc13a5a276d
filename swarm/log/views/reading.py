"""A transcript as turns, as events, and as the messages that are exported."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

from swarm.events import Event, Message, Status, Turn
from swarm.log.entries import (
    BLOCKED_MESSAGE,
    MAIN,
    AgentNote,
    Answer,
    Apology,
    AppEvent,
    AssistantMessage,
    End,
    Entry,
    HeldMessage,
    Notice,
    Partial,
    Pause,
    PersonMessage,
    Resumed,
    ShownResult,
    StaffNote,
    Stop,
    Task,
    ToolResult,
    Transfer,
    UserMessage,
    Wait,
    holder_of,
    parts_in,
    total_usage,
)
from swarm.log.state import ThreadState
from swarm.log.stored import EntryRow, dump, timestamp
from swarm.log.views.audience import STAFF, Audience
from swarm.pauses import Pauses
from swarm.support.text import to_json

WAITING = {
    "approval": "This waits for a decision by a member of staff. The answer will come here.",
    "human": "A member of staff will answer you here.",
}


def rows_for(audience: Audience, rows: Sequence[EntryRow]) -> Sequence[EntryRow]:
    """Whole turns, as an audience may see them."""
    if audience.is_staff:
        return rows
    shown = audience.entries([row.entry for row in rows])
    return [replace(row, stored=dump(entry)) for row, entry in zip(rows, shown, strict=True) if entry]


def by_turn(rows: Iterable[EntryRow]) -> list[list[EntryRow]]:
    turns: dict[int, list[EntryRow]] = {}
    for row in rows:
        if row.turn:
            turns.setdefault(row.turn, []).append(row)
    return list(turns.values())


def turns_in(rows: Iterable[EntryRow]) -> list[list[Entry]]:
    return [[row.entry for row in turn] for turn in by_turn(rows)]


def last_end(turn: list[Entry]) -> End:
    """How the turn last stopped. One that never has, because its process died, counts as cancelled."""
    return next((entry for entry in reversed(turn) if isinstance(entry, End)), End())


def finished_as(turn: list[Entry], pending: Pauses, with_person: bool) -> Status:
    if with_person and not pending:
        return "needs_human"
    turn = _since_staff(turn)
    if pending:
        return "needs_input" if pending.question or pending.for_client else "needs_approval"
    if any(entry.blocked_by and entry.answers for entry in turn):
        return "blocked"
    for entry in (entry for entry in turn if entry.branch == MAIN):
        match entry:
            case Stop() | Notice(dropped=True) | AssistantMessage(cut=True, calls=[]):
                return "limited"
    return "done"


def _since_staff(turn: list[Entry]) -> list[Entry]:
    """A turn that waits for staff, or for a client's tools, is several exchanges. This is the last of them."""
    starts = (at for at in range(len(turn) - 1, 0, -1) if _starts_exchange(turn[at]))
    return turn[next(starts, 0) :]


def _starts_exchange(entry: Entry) -> bool:
    if isinstance(entry, HeldMessage | AppEvent):
        return bool(entry.since)
    if isinstance(entry, ToolResult):
        return entry.by_client
    return isinstance(entry, PersonMessage) or (isinstance(entry, Wait) and entry.unasked)


def outcome_of(thread_id: str, turn: list[Entry], seq: int = 0) -> Turn:
    end, usage = last_end(turn), total_usage(turn)
    main = [entry for entry in turn if entry.branch == MAIN]
    kinds = AssistantMessage | Stop | Partial | PersonMessage
    said: list[Entry] = [entry for entry in _since_staff(turn) if entry.branch == MAIN and isinstance(entry, kinds)]
    last = next((entry for entry in reversed(turn) if not isinstance(entry, End)), None)
    if isinstance(last, Notice) and last.blocked_by:  # a blocked answer, or a blocked message to staff
        said = [Stop(text=last.text)]
    if isinstance(last, Apology):
        said.append(Stop(text=last.text))
    if end.wait.get("since") and end.wait["kind"] in WAITING and end.status != "needs_input":
        said.append(Stop(text=WAITING[end.wait["kind"]]))
    return Turn(
        thread_id=thread_id,
        status=cast(Status, end.status),
        agent=next(filter(None, map(holder_of, reversed(main))), None),
        reply="\n\n".join(entry.text for entry in said if entry.answers or isinstance(entry, PersonMessage)),
        text="\n\n".join(e.text for e in said if e.text and (e is said[-1] or not isinstance(e, Partial))),
        path=path_of(turn),
        model_calls=usage.calls,
        input_tokens=usage.input,
        output_tokens=usage.output,
        cached_tokens=usage.cached,
        cost=round(usage.cost, 10) if usage.cost is not None and usage.counted else None,
        pending=end.pending.as_dicts(),
        error=end.error,
        notices=[entry.text for entry in _since_staff(turn) if isinstance(entry, Notice)],
        output=typed.output if end.status == "done" and (typed := typed_answer(turn)) else None,
        sources=sources_of(said),
        seq=seq,
    )


def sources_of(said: Iterable[Entry | Message]) -> list[dict[str, Any]]:
    cited = {one["number"]: dict(one) for entry in said for one in getattr(entry, "sources", ())}
    return [cited[number] for number in sorted(cited)]


def typed_answer(turn: list[Entry]) -> AssistantMessage | None:
    return next((e for e in reversed(turn) if isinstance(e, AssistantMessage) and e.output is not None), None)


def path_of(turn: Iterable[Entry]) -> list[str]:
    """The agents in the order in which they took the floor."""
    path: list[str] = []
    heard_a_worker = set()
    for entry in turn:
        if isinstance(entry, Transfer) and entry.reason in ("hand_back", "user"):
            continue
        if holder := holder_of(entry):
            path += [holder] if isinstance(entry, Task) or path[-1:] != [holder] else []
        elif isinstance(entry, ToolResult) and entry.worker:
            heard_a_worker.add(entry.branch)
        elif isinstance(entry, AssistantMessage) and entry.branch in heard_a_worker:
            heard_a_worker.remove(entry.branch)
            path.append(entry.agent or "")
    return path


def events_in(thread_id: str, rows: Iterable[EntryRow], after: int) -> list[Event]:
    """The events that a reader of the live turns was given, but for provisional ones. `rows` start with a turn."""
    state, found = ThreadState(), list[Event]()
    for row in rows:
        state.apply(entry := row.entry)
        if row.seq > after and isinstance(entry, End):
            found.append(outcome_of(thread_id, [*state.entries, entry], row.seq))
        elif row.seq > after:
            found += state.events_of(entry, row.seq)
    return found


def messages_in(rows: Sequence[EntryRow], audience: Audience = STAFF) -> list[dict[str, Any]]:
    """The messages of whole turns. A compiled agent's own calls are left to the trace."""
    messages, number, inner = [], 0, set[str]()
    for row in rows_for(audience, rows):
        entry = row.entry
        number += isinstance(entry, UserMessage)
        if isinstance(entry, AssistantMessage) and entry.inner:
            inner |= {call.id for call in entry.calls}
            entry = replace(entry, calls=[]) if entry.text else Entry()
        if (message := _as_message(entry)) and message.get("tool_call_id") not in inner:
            branch = {"branch": entry.branch} if entry.branch != MAIN else {}
            head = {"role": "assistant", "content": entry.text, "agent": entry.speaker, "turn": number}
            message = head | message | branch | {"time": timestamp(row.at)} | attachments_of(entry)
            message |= {"sources": sources} if (sources := sources_of([entry])) else {}
            if audience.is_staff:
                messages += _for_staff(message, entry)
            elif message["content"] or message.keys() & {"attachments", "tool_calls", "tool_call_id"}:
                messages.append(message)
    return messages


def attachments_of(entry: Entry) -> dict[str, Any]:
    files = [{"digest": one.digest, "media_type": one.media_type, "name": one.name} for one in parts_in([entry])]
    return {"attachments": files} if files else {}


def _for_staff(message: dict[str, Any], entry: Entry) -> list[dict[str, Any]]:
    message |= {"by": entry.by} if entry.by else {}
    if not entry.blocked_by or not (entry.withheld or "attachments" in message):
        return [message | {"private_reason": entry.withheld} if entry.withheld else message]
    blocked = message | {"content": entry.withheld, "blocked": entry.blocked_by}
    return [blocked] if message["role"] == "user" else [blocked, message]


def _as_message(entry: Entry) -> dict[str, Any] | None:
    match entry:
        case UserMessage(marker=False) | HeldMessage():
            return {"role": "user"}
        case Resumed() if entry.text:
            return {"role": "user", "decision": True}
        case ShownResult():
            return {"role": "shown", "tool": entry.tool}
        case AppEvent():
            return {"role": "event"} | ({"tool": entry.tool, "outcome": entry.outcome} if entry.call else {})
        case PersonMessage():
            return {"role": "assistant", "human": True}
        case StaffNote():
            return {"role": "note", "for_agents": isinstance(entry, AgentNote)}
        case AssistantMessage() if any(call.name for call in entry.calls):
            made = ((call, call.arguments if call.raw is None else call.raw) for call in entry.calls if call.name)
            return {"tool_calls": [{"id": call.id, "name": call.name, "arguments": given} for call, given in made]}
        case Apology():
            return {"apology": True}
        case AssistantMessage() | Stop():
            return {"role": "assistant"}
        case Notice() if entry.withheld:
            return {"role": "user", "content": BLOCKED_MESSAGE}
        case Partial():
            return {"partial": True}
        case Pause(needs="input"):
            return {"question": entry.call}
        case Answer() if entry.value is not None:
            text = entry.value if isinstance(entry.value, str) else to_json(entry.value)
            return {"role": "user", "content": text, "agent": None, "answer": entry.call}
        case ToolResult():
            told = {"role": "tool", "tool_call_id": entry.call, "tool": entry.tool, "outcome": entry.outcome}
            return told if entry.artifact is None else told | {"artifact": entry.artifact}
    return None
