"""Threads, transcripts, traces and usage, for people to read."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from swarm.log.entries import Entry
from swarm.log.views.trace import describe, show_arguments
from swarm.pauses import Approval, Pauses
from swarm.storage.rows import ThreadRow
from swarm.support.calls import Usage
from swarm.support.text import plural
from swarm.terminal.output import exact_json, one_line, safe, source_lines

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


def seconds_to(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp() - time.time()


def count(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def tokens_in(figures: dict[str, Any]) -> str:
    return f"{count(figures['input_tokens'])} + {count(figures['output_tokens'])}"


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


def mailbox_table(waiting: Iterable[dict[str, Any]]) -> Table:
    def when(one: dict[str, Any]) -> str:
        if "due" in one:
            return f"in {duration(left)}" if (left := seconds_to(one["due"])) > 0 else "due"
        return "running" if one["kind"] == "background" else "waiting"

    rows = (
        (one["id"], one["kind"], when(one), one_line(": ".join(filter(None, [one.get("tool"), one["text"]])), 200))
        for one in waiting
    )
    drawn = table(["id", "kind", "when", "text"], rows)
    drawn.columns[0].no_wrap = True
    return drawn


def call_in_words(call: Approval) -> str:
    """A pending call, exactly, and then its description."""
    exact = f"{call.tool} {exact_json(call.arguments)}"
    return f"{exact}: {' '.join(call.description.split())}" if call.description else exact


def marks_of(message: dict[str, Any]) -> str:
    """In brackets, what sets a message apart from the conversation between the user and the agents."""
    marks = ["a person"] if message.get("human") else []
    marks += ["an automatic apology"] if message.get("apology") else []
    if message["role"] == "event":
        marks += [f"from {message['tool']}, {message['outcome']}"] if message.get("tool") else []
        marks += ["not shown to the customer"]
    marks += [f"blocked by {message['blocked']}"] if "blocked" in message else []
    if "blocked" in message or message["role"] == "note":
        marks += ["staff and agents only" if message.get("for_agents") else "staff only"]
    marks += [f"by {message['by']}"] if "by" in message else []
    return f"({one_line(', '.join(marks), 400)})" if marks else ""


def attachment_in_words(attachment: dict[str, Any]) -> str:
    return one_line(f"{attachment.get('name') or 'a file'} ({attachment['media_type']})", 300)


def print_messages(console: Console, messages: Iterable[dict[str, Any]], tools: bool = True) -> None:
    for message in messages:
        if parts := list(_message_parts(message, tools)):
            console.print(Group(*parts))


def _message_parts(message: dict[str, Any], tools: bool) -> Iterator[RenderableType]:
    from swarm.terminal.display.markdown import answer  # Markdown is slow to import, and most listings need none.

    indent = "    " if "branch" in message else "  "
    marks = f" {marks_of(message)}".rstrip()
    if message["role"] == "user":
        yield Text.assemble((f"\nyou{marks} › ", "bold"), safe(message["content"]))
    elif message["role"] == "note":
        yield Text.assemble((f"note{marks} › ", "bold"), safe(message["content"]), style="yellow")
    elif message["role"] == "event":
        yield Text.assemble((f"\nevent{marks} › ", "bold"), safe(message["content"]), style="cyan")
    elif message["role"] == "assistant" and message["content"] and "branch" not in message:
        yield answer(one_line(message["agent"] or "") or "assistant", message["content"], marks)
        yield from (Text(line, "dim") for line in source_lines(message.get("sources", ())))
        if message.get("partial"):
            yield Text(CUT_SHORT, "dim")
    elif tools and message["role"] == "tool" and message["outcome"] != "handoff":
        yield Text(f"{indent}{message['outcome']}{marks}: {one_line(message['content'], 200)}", "dim")
        if "private_reason" in message:
            yield Text(f"{indent}private reason (staff only): {safe(message['private_reason'])}", "yellow")
    for attachment in message.get("attachments", ()) if tools or message["role"] != "tool" else ():
        yield Text(f"{indent}attached: {attachment_in_words(attachment)}", "dim")
    for call in message.get("tool_calls", ()) if tools else ():
        arguments = call["arguments"] if isinstance(call["arguments"], str) else show_arguments(call["arguments"])
        yield Text(indent + one_line(f"• {message['agent']}: {call['name']}({arguments})", 200), "dim")


def print_traces(console: Console, traces: Iterable[dict[str, Any]]) -> None:
    for trace in traces:
        asked = "(for an event)" if trace["user"] is None else one_line(trace["user"])
        console.print(f"\nTurn {trace['turn']}{' (copied)' * ('copied' in trace)}: {asked}", style="bold")
        for attachment in trace.get("attachments", ()):
            console.print(f"attached: {attachment_in_words(attachment)}", style="dim")
        console.print(table(["step", "tokens", "time"], _step_rows(trace["steps"], 0), ["tokens", "time"]))
        for call in Pauses.from_dicts(trace["pending"]):
            if isinstance(call, Approval) and call.tool:
                console.print(Text(f"waits for approval: {one_line(call_in_words(call), 2000)}", "yellow"))
        cost = f" · cost {money(trace['cost'])}" if trace["cost"] else ""
        summary = (
            f"{trace['status']} · {' → '.join(trace['path'])} · {plural(trace['model_calls'], 'model call')} · "
            f"{tokens_in(trace)} tokens{cost} · {trace['working_seconds']:.2f} s"
        )
        waited = trace["waiting_seconds"] - (seconds_to(trace["waiting_since"]) if "waiting_since" in trace else 0)
        summary += f" working, {duration(waited)} waiting" if waited >= 1 else ""
        summary += f" · version {one_line(' → '.join(trace['versions']))}" if "versions" in trace else ""
        console.print(safe(summary), style="dim")
        if label := trace.get("label"):
            said = [] if label["good"] is None else ["good" if label["good"] else "bad"]
            said += [f"should be served by {one_line(label['agent'])}"] if label["agent"] else []
            console.print(f"label: {', '.join(said)}", style="yellow")
        if feedback := trace.get("feedback"):
            console.print(Text(f"feedback: {feedback_in_words(feedback)}", "yellow"))


def feedback_in_words(feedback: dict[str, Any]) -> str:
    return ", ".join(filter(None, ["good" if feedback["good"] else "bad", one_line(feedback["comment"], 2000)]))


def _step_rows(steps: list[dict[str, Any]], depth: int) -> Iterator[tuple[Text, str, str]]:
    for step in steps:
        what, detail = describe(step)
        if "private_reason" in step:
            detail = f"private reason (staff only): {detail}"
        elif step["kind"] == "staff_note" or step.get("withheld"):
            detail = f"(staff only) {detail}"
        tokens = tokens_in(step) if "input_tokens" in step else ""
        seconds = f"{step['seconds']:.2f} s" if "seconds" in step else ""
        width = 1000 if step["kind"] == "failure" else 120  # An error often ends with its cause.
        text = Text.assemble("  " * depth + one_line(what, 160), (f"  {one_line(detail, width)}", "dim"))
        yield text, tokens, seconds
        for attachment in step.get("attachments", ()):
            yield Text(f"{'  ' * depth}  attached: {attachment_in_words(attachment)}", "dim"), "", ""
        yield from _step_rows(step.get("steps", []), depth + 1)


def usage_table(entries: Iterable[Entry]) -> Table:
    used: dict[str, Usage] = defaultdict(Usage)
    for entry in entries:
        if entry.usage:
            used[entry.agent or "(summaries)"] += entry.usage
    rows = [*used.items(), ("(total)", sum(used.values(), Usage()))]
    headings = ["agent", "model calls", "input tokens", "output tokens", "cost", "cached input"]
    cells = ((who, u.calls, count(u.input), count(u.output), money(u.cost), count(u.cached)) for who, u in rows)
    return table(headings, cells, headings[1:])


def fact_table(facts: Iterable[dict[str, Any]]) -> Table:
    """A fact from a request that was not saved has no turn."""
    rows = (
        (
            one["id"],
            one["fact"],
            str(datetime.fromisoformat(one["time"]).astimezone().date()),
            f"{one['thread_id']}, turn {one['turn']}" if one["turn"] else "",
        )
        for one in facts
    )
    drawn = table(["id", "fact", "learnt", "from"], rows)
    drawn.columns[0].no_wrap = True
    return drawn
