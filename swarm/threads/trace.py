"""The decision trace: who held a turn, why it moved, what was called, and what each step cost."""

from typing import Any

from swarm.record import MAIN, Entry, to_json
from swarm.threads.reading import by_turn, outcome_of
from swarm.threads.rows import EntryRow

_REASONS = {
    "handoff": "",
    "queued": "queued",
    "fast": "fast routing, no model call",
    "fallback": "fallback",
    "hand_back": "handed back",
}


def traces_in(thread_id: str, rows: list[EntryRow], first: int = 1) -> list[dict[str, Any]]:
    return [{"turn": number, **_trace(thread_id, turn)} for number, turn in enumerate(by_turn(rows), first)]


def _trace(thread_id: str, rows: list[EntryRow]) -> dict[str, Any]:
    entries = [row.entry for row in rows]
    calls = {call.id: call for entry in entries for call in entry.calls}
    for edit in (entry for entry in entries if entry.kind == "approval" and "arguments" in entry.data):
        calls[edit.call or ""].arguments = edit.data["arguments"]
    steps: dict[str, list[dict[str, Any]]] = {MAIN: []}
    for entry in entries:
        if not (step := _step(entry, calls)):
            continue
        if entry.kind == "task":  # a worker's steps stay together, under its task
            steps[entry.data["parent"]].append(step | {"steps": steps.setdefault(entry.line, [])})
        else:
            steps[entry.line].append(step)
    # What closes an abandoned turn is written when the next one starts, and is no part of its time.
    ended = next((row for row in reversed(rows) if row.stored["kind"] == "end"), rows[-1])
    outcome = outcome_of(thread_id, entries).as_dict()
    return {**outcome, "user": entries[0].text, "seconds": round(ended.at - rows[0].at, 3), "steps": steps[MAIN]}


def _step(entry: Entry, calls: dict[str, Any]) -> dict[str, Any] | None:
    step: dict[str, Any] = {"kind": entry.kind, "agent": entry.speaker, "text": entry.text}
    if entry.usage:
        step |= {"input_tokens": entry.usage.input, "output_tokens": entry.usage.output}
    if entry.seconds is not None:
        step["seconds"] = entry.seconds
    if entry.kind == "assistant":
        return step | {"kind": "answer" if entry.answers else "model", "calls": [call.name for call in entry.calls]}
    if entry.kind in ("transfer", "task"):
        why = entry.text or entry.data.get("cause", "")
        return step | {
            "kind": "handoff",
            "to": entry.holder,
            "reason": entry.data.get("reason", "delegation"),
            "text": why,
        }
    if entry.kind == "tool" and entry.outcome not in ("handoff", "report") and entry.call in calls:
        return step | {"tool": entry.tool, "arguments": calls[entry.call].arguments, "outcome": entry.outcome}
    if entry.kind == "approval":
        return step | {"tool": entry.tool, **entry.data}
    return step if entry.kind in ("stop", "failure", "notice", "summary") else None


def describe(step: dict[str, Any]) -> tuple[str, str]:
    """A step in words: what happened, and the detail."""
    kind, agent = step["kind"], step["agent"] or ""
    if kind == "handoff":
        reason = _REASONS.get(step["reason"], step["reason"])
        return f"{agent} → {step['to']}" + (f" ({reason})" if reason else ""), step["text"]
    if kind == "tool":
        outcome = "" if step["outcome"] == "ok" else f" {step['outcome']}"
        return f"{step['tool']}({show_arguments(step['arguments'])}){outcome}", step["text"]
    if kind == "approval":
        return f"{step['tool']} approved", f"with {show_arguments(step['arguments'])}" if "arguments" in step else ""
    if kind == "model":
        return f"{agent} calls {', '.join(dict.fromkeys(step['calls']))}", step["text"]
    verb = {"answer": "answers", "stop": "is stopped", "failure": "fails"}.get(kind, kind)
    return f"{agent} {verb}".strip(), step["text"]


def show_arguments(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={to_json(value)}" for name, value in arguments.items())
