"""A transcript as turns, and as the messages that are exported."""

from collections.abc import Iterable, Mapping
from typing import Any

from swarm.events import Status, Turn
from swarm.record import MAIN, Entry, total_usage
from swarm.threads.rows import EntryRow, timestamp


def by_turn(rows: Iterable[EntryRow]) -> list[list[EntryRow]]:
    turns: dict[int, list[EntryRow]] = {}
    for row in rows:
        if row.turn:
            turns.setdefault(row.turn, []).append(row)
    return list(turns.values())


def turns_in(rows: Iterable[EntryRow]) -> list[list[Entry]]:
    return [[row.entry for row in turn] for turn in by_turn(rows)]


def last_end(turn: list[Entry]) -> dict[str, Any]:
    """The status, error and pending calls with which the turn last stopped. Empty if it never has."""
    return next((entry.data for entry in reversed(turn) if entry.kind == "end"), {})


def finished_as(turn: list[Entry]) -> Status:
    cut = (
        e.kind == "stop" or e.data.get("dropped") or (e.answers and e.data.get("cut")) for e in turn if e.line == MAIN
    )
    return "limited" if any(cut) else "done"


def outcome_of(thread_id: str, turn: list[Entry]) -> Turn:
    end, usage = last_end(turn), total_usage(turn)
    return Turn(
        thread_id=thread_id,
        status=end.get("status", "cancelled"),
        agent=next((entry.holder for entry in reversed(turn) if entry.holder and entry.line == MAIN), None),
        reply="\n\n".join(entry.text for entry in turn if entry.answers and entry.line == MAIN),
        path=path_of(turn),
        model_calls=usage.calls,
        input_tokens=usage.input,
        output_tokens=usage.output,
        cached_tokens=usage.cached,
        cost=round(usage.cost, 10) if usage.cost is not None and usage.counted else None,
        pending=end.get("pending", []),
        error=end.get("error"),
        notices=[entry.text for entry in turn if entry.kind == "notice"],
    )


def path_of(turn: Iterable[Entry]) -> list[str]:
    """The agents in the order in which they took the floor."""
    path: list[str] = []
    waiting = set()
    for entry in turn:
        if entry.holder and entry.data.get("reason") not in ("hand_back", "user"):
            if entry.kind == "task" or path[-1:] != [entry.holder]:
                path.append(entry.holder)
        elif entry.kind == "tool" and "worker" in entry.data:
            waiting.add(entry.line)
        elif entry.kind == "assistant" and entry.line in waiting:
            waiting.remove(entry.line)
            path.append(entry.agent or "")
    return path


def entry_of(message: Mapping[str, Any]) -> Entry:
    agent = message.get("agent") if message["role"] == "assistant" else None
    return Entry(message["role"], message["content"], agent, holder=agent)


def messages_in(rows: Iterable[EntryRow]) -> list[dict[str, Any]]:
    messages, number = [], 0
    for row in rows:
        entry = row.entry
        if entry.kind not in ("user", "assistant", "stop", "tool"):
            continue
        number += entry.kind == "user"
        role = "assistant" if entry.kind == "stop" else entry.kind
        agent = entry.agent if entry.kind == "tool" else entry.speaker
        message: dict[str, Any] = {"role": role, "content": entry.text, "agent": agent, "turn": number}
        if entry.calls:
            message["tool_calls"] = [
                {"id": call.id, "name": call.name, "arguments": call.arguments if call.raw is None else call.raw}
                for call in entry.calls
            ]
        if entry.kind == "tool":
            message |= {"tool_call_id": entry.call, "tool": entry.tool, "outcome": entry.outcome}
        if entry.line != MAIN:
            message["branch"] = entry.line
        messages.append(message | {"time": timestamp(row.at)})
    return messages
