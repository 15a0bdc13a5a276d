"""Threads, transcripts, traces and usage, for people to read."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from swarm.log.entries import Entry
from swarm.record import Usage
from swarm.terminal.output import exact_json, one_line, safe
from swarm.threads.rows import ThreadRow, fold
from swarm.threads.trace import describe, show_arguments

CUT_SHORT = "This answer was cut short."


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> Table:
    drawn = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headings))
    for heading in headings:
        drawn.add_column(Text(safe(heading)), justify="right" if heading in right else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(cell if isinstance(cell, Text) else Text(safe(str(cell))) for cell in row))
    return drawn


def ago(moment: float) -> str:
    seconds = time.time() - moment
    return f"{duration(seconds)} ago" if seconds >= 60 else "just now"


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def count(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def money(cost: float | None) -> str:
    return "unknown" if cost is None else f"{cost:.4f}"


def thread_table(rows: Iterable[ThreadRow]) -> Table:
    states = {
        "needs_approval": " (paused)",
        "needs_input": " (paused)",
        "needs_human": " (with a person)",
        "failed": " (failed)",
        "running": " (unfinished)",
        "cancelled": " (unfinished)",
    }
    cells = (
        (row.thread_id, ago(row.updated), row.agent or "", row.turns, row.title + states.get(row.status, ""))
        for row in rows
    )
    return table(["thread", "updated", "agent", "turns", "title"], cells, ["turns"])


def snippet(text: str, words: str) -> str:
    """The part of a message around the first of the words."""
    at = max(fold(text).find(next(iter(fold(words).split()), "")) - 30, 0)
    return ("…" if at else "") + one_line(text[at:], 100)


def call_in_words(call: dict[str, Any]) -> str:
    """A pending call, exactly, and then its description."""
    exact = f"{call['tool']} {exact_json(call['arguments'])}"
    return f"{exact}: {' '.join(call['description'].split())}" if call.get("description") else exact


def marks_of(message: dict[str, Any]) -> str:
    """In brackets, what sets a message apart from the conversation between the user and the agents."""
    marks = ["a person"] if message.get("human") else []
    marks += [f"blocked by {message['blocked']}"] if "blocked" in message else []
    marks += ["staff only"] if "blocked" in message or message["role"] == "note" else []
    marks += [f"by {message['by']}"] if "by" in message else []
    return f"({one_line(', '.join(marks), 400)})" if marks else ""


def print_messages(console: Console, messages: Iterable[dict[str, Any]], tools: bool = True) -> None:
    from swarm.terminal.display import print_answer

    for message in messages:
        indent = "    " if "branch" in message else "  "
        marks = f" {marks_of(message)}".rstrip()
        if message["role"] == "user":
            console.print(Text.assemble("\n", (f"you{marks} › ", "bold"), safe(message["content"])))
        elif message["role"] == "note":
            console.print(Text.assemble((f"note{marks} › ", "bold"), safe(message["content"])), style="yellow")
        elif message["role"] == "assistant" and message["content"] and "branch" not in message:
            print_answer(console, one_line(message["agent"] or "") or "assistant", message["content"], marks)
            if message.get("partial"):
                console.print(CUT_SHORT, style="dim")
        elif tools and message["role"] == "tool" and message["outcome"] != "handoff":
            console.print(f"{indent}{message['outcome']}{marks}: {one_line(message['content'], 200)}", style="dim")
            if "private_reason" in message:
                console.print(f"{indent}private reason (staff only): {safe(message['private_reason'])}", style="yellow")
        for call in message.get("tool_calls", ()) if tools else ():
            arguments = call["arguments"] if isinstance(call["arguments"], str) else show_arguments(call["arguments"])
            console.print(indent + one_line(f"• {message['agent']}: {call['name']}({arguments})", 200), style="dim")


def print_traces(console: Console, traces: Iterable[dict[str, Any]]) -> None:
    def rows(steps: list[dict[str, Any]], depth: int) -> Iterable[tuple[object, ...]]:
        for step in steps:
            what, detail = describe(step)
            if "private_reason" in step:
                detail = f"private reason (staff only): {detail}"
            elif step["kind"] == "staff_note" or step.get("withheld"):
                detail = f"(staff only) {detail}"
            tokens = f"{count(step['input_tokens'])} + {count(step['output_tokens'])}" if "input_tokens" in step else ""
            line = Text.assemble("  " * depth + one_line(what, 160), (f"  {one_line(detail, 120)}", "dim"))
            yield line, tokens, f"{step['seconds']:.2f} s" if "seconds" in step else ""
            yield from rows(step.get("steps", []), depth + 1)

    for trace in traces:
        console.print(f"\nTurn {trace['turn']}: {one_line(trace['user'])}", style="bold")
        console.print(table(["step", "tokens", "time"], rows(trace["steps"], 0), ["tokens", "time"]))
        cost = f" · cost {money(trace['cost'])}" if trace["cost"] else ""
        console.print(
            f"{trace['status']} · {' → '.join(trace['path'])} · {plural(trace['model_calls'], 'model call')} · "
            f"{count(trace['input_tokens'])} + {count(trace['output_tokens'])} tokens{cost} · {trace['seconds']:.2f} s",
            style="dim",
        )


def usage_table(entries: Iterable[Entry]) -> Table:
    used: dict[str, Usage] = defaultdict(Usage)
    for entry in entries:
        if entry.usage:
            used[entry.agent or "(summaries)"] += entry.usage
    rows = [*used.items(), ("(total)", sum(used.values(), Usage()))]
    headings = ["agent", "model calls", "input tokens", "output tokens", "cost", "cached input"]
    cells = ((who, u.calls, count(u.input), count(u.output), money(u.cost), count(u.cached)) for who, u in rows)
    return table(headings, cells, headings[1:])
