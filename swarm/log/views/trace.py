"""The decision trace: who held a turn, why it moved, what was called, and what each step cost."""

from collections.abc import Sequence
from typing import Any

from swarm.log.entries import (
    BLOCKED_MESSAGE,
    MAIN,
    AgentNote,
    Answer,
    Apology,
    AppEvent,
    AssistantMessage,
    Entry,
    Failure,
    HeldMessage,
    Joined,
    Label,
    Notice,
    Partial,
    Passages,
    Pause,
    PersonMessage,
    SentBack,
    StaffNote,
    Stop,
    Summary,
    Task,
    ToolResult,
    Transfer,
    UserMessage,
    calls_in,
    opening_messages,
    versions_in,
)
from swarm.log.stored import EntryRow, timestamp
from swarm.log.views.progress import PAUSED, status_now, working_and_waiting
from swarm.log.views.reading import attachments_of, by_turn, outcome_of
from swarm.support.calls import Call
from swarm.support.text import plural, to_json

_REASONS = {
    "handoff": "",
    "queued": "queued",
    "fast": "fast routing, no model call",
    "fallback": "fallback",
    "hand_back": "handed back",
    "takeover": "taken over",
}


def traces_in(
    thread_id: str,
    rows: Sequence[EntryRow],
    first: int = 1,
    feedback: Sequence[dict[str, Any]] = (),
    status: str | None = None,
    created: float = 0,
) -> list[dict[str, Any]]:
    """`status` and `created` are the thread's. Without a status, the last turn stands as it ended."""
    rated = {one["turn"]: {"feedback": {key: one[key] for key in one if key != "turn"}} for one in feedback}
    between = (row.entry for row in rows if not row.turn)
    labels = {one.turn: {"good": one.good, "agent": one.should} for one in between if isinstance(one, Label)}
    traces, turns = [], by_turn(rows)
    for number, turn in enumerate(turns, first):
        trace = {"turn": number, **_trace(thread_id, turn, labels), **rated.get(number, {})}
        trace |= _progress(turn, trace["status"], (status or trace["status"]) if turn is turns[-1] else None)
        traces.append(trace | ({"copied": True} if turn[0].at < created else {}))
    return traces


def _progress(rows: list[EntryRow], ended_as: str, of_thread: str | None) -> dict[str, Any]:
    working, waiting = working_and_waiting(rows)
    times = {"working_seconds": round(working, 3), "waiting_seconds": round(waiting, 3)}
    if (status := status_now(ended_as, of_thread)) != ended_as:
        return times | {"status": status, "pending": []}
    ends = [row.at for row in rows if row.stored["kind"] == "end"]
    return times | ({"waiting_since": timestamp(ends[-1])} if status in PAUSED else {})


def _trace(thread_id: str, rows: list[EntryRow], labels: dict[str, dict[str, Any]]) -> dict[str, Any]:
    entries = [row.entry for row in rows]
    calls = calls_in(entries)
    for entry in entries:
        if isinstance(entry, Answer) and entry.arguments is not None:
            calls[entry.call].arguments = entry.arguments
    steps: dict[str, list[dict[str, Any]]] = {MAIN: []}
    opening = opening_messages(entries)
    told = {entry.id for entry in opening if not (entry.blocked_by or entry.parts)}  # "user" has all there is to them
    for entry in entries:
        if entry.id in told or not (step := _step(entry, calls)):
            continue
        if isinstance(entry, Task):  # a worker's steps stay together, under its task
            steps[entry.parent].append(step | {"steps": steps.setdefault(entry.branch, [])})
        else:
            steps[entry.branch].append(step)
    # What closes an abandoned turn is written when the next one starts, and is no part of its time.
    ended = next((row for row in reversed(rows) if row.stored["kind"] == "end"), rows[-1])
    outcome = outcome_of(thread_id, entries).as_dict() | attachments_of(entries[0])
    if entries[0].id in labels:
        outcome["label"] = labels[entries[0].id]
    if versions := versions_in(entries):
        outcome["versions"] = versions
    user = "\n".join(entry.text for entry in opening) if opening else None
    return {**outcome, "user": user, "seconds": round(ended.at - rows[0].at, 3), "steps": steps[MAIN]}


def _step(entry: Entry, calls: dict[str, Call]) -> dict[str, Any] | None:
    step: dict[str, Any] = {"kind": entry.kind, "agent": entry.speaker, "text": entry.text}
    if not isinstance(entry, UserMessage):  # the turn itself names those of its first message
        step |= attachments_of(entry)
    if entry.by:
        step["by"] = entry.by
    if entry.withheld and not entry.blocked_by:
        step["private_reason"] = entry.withheld
    if entry.blocked_by:
        step |= {
            "blocked_by": entry.blocked_by,
            "withheld": "" if entry.withheld == BLOCKED_MESSAGE else entry.withheld,
        }
    if entry.usage:
        step |= {"input_tokens": entry.usage.input, "output_tokens": entry.usage.output}
    if isinstance(entry, AssistantMessage | ToolResult) and entry.seconds is not None:
        step["seconds"] = entry.seconds
    match entry:
        case AssistantMessage():
            names = [call.name for call in entry.calls if call.name]
            step |= {"sources": entry.sources} if entry.sources else {}
            return step | {"kind": "answer" if entry.answers else "model", "calls": names}
        case StaffNote():
            return step | {"kind": "staff_note", "for_agents": isinstance(entry, AgentNote)}
        case Notice():
            return step | {"text": f"{entry.text} {entry.detail}".strip()}
        case Transfer():
            return step | {
                "kind": "handoff",
                "to": entry.holder,
                "reason": entry.reason,
                "text": entry.text or entry.cause,
            }
        case Task():
            return step | {"kind": "handoff", "to": entry.holder, "reason": "delegation"}
        case ToolResult() if entry.outcome not in ("handoff", "report") and entry.call in calls:
            return step | {"tool": entry.tool, "arguments": calls[entry.call].arguments, "outcome": entry.outcome}
        case Answer() if entry.value is not None:
            return step | {"kind": "input", "tool": entry.tool, "text": to_json(entry.value)}
        case Answer():
            return step | {"tool": entry.tool} | ({} if entry.arguments is None else {"arguments": entry.arguments})
        case UserMessage() if entry.blocked_by:
            return step | {"kind": "blocked"}
        case AppEvent():
            return step | ({"tool": entry.tool, "outcome": entry.outcome} if entry.call else {})
        case Passages():
            return step | {"passages": entry.passages}
        case SentBack() if entry.text:
            return step | {"text": entry.reason, "blocked_by": "no_false_claims", "withheld": entry.text}
        case Apology() | Joined():
            return step
        case Stop() | Failure() | Summary() | Partial() | Pause(needs="input") | HeldMessage() | PersonMessage():
            return step
    return None


def describe(step: dict[str, Any]) -> tuple[str, str]:
    """A step in words: what happened, and the detail."""
    what, detail = _describe(step)
    return what + (f" (by {step['by']})" if "by" in step else ""), step.get("private_reason", detail)


def _describe(step: dict[str, Any]) -> tuple[str, str]:
    kind, agent = step["kind"], step["agent"] or ""
    if kind == "sent_back" and step.get("withheld"):
        return f"{agent}'s reply is sent back", f"{step['withheld']} ({step['text']})"
    if step.get("withheld") and step.get("blocked_by"):
        return f"{agent or 'the message'} is blocked by {step['blocked_by']}", step["withheld"]
    if kind == "handoff":
        reason = _REASONS.get(step["reason"], step["reason"])
        return f"{agent} → {step['to']}" + (f" ({reason})" if reason else ""), step["text"]
    if kind == "tool":
        outcome = "" if step["outcome"] == "ok" else f" {step['outcome']}"
        return f"{step['tool']}({show_arguments(step['arguments'])}){outcome}", step["text"]
    if kind == "passages":
        shown = ", ".join(f"[{one['number']}] {one['file'] or one['title']}" for one in step["passages"])
        return f"{agent} is shown {plural(len(step['passages']), 'passage')}", shown
    if kind == "approval":
        return f"{step['tool']} approved", f"with {show_arguments(step['arguments'])}" if "arguments" in step else ""
    if kind == "model":
        return f"{agent} calls {', '.join(dict.fromkeys(step['calls'])) or 'a tool'}", step["text"]
    verbs = {"answer": "answers", "stop": "is stopped", "failure": "fails"}
    verbs |= {"partial": "breaks off", "pause": "asks", "input": "is told"}
    verbs |= {"held": "the user adds", "person": "answers", "staff_note": "a note", "joined": "takes over"}
    verbs |= {"event": f"gets the result of {step['tool']}" if "tool" in step else "an event", "apology": "an apology"}
    return f"{agent} {verbs.get(kind, kind)}".strip(), step["text"]


def show_arguments(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={to_json(value)}" for name, value in arguments.items())
