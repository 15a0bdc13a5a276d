"""The graph's state. The log of entries is the truth, and the other keys follow from what is added to it."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Annotated, Any, NotRequired

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langgraph.channels import EphemeralValue
from langgraph_swarm import SwarmState

from swarm.record import MAIN, Call, Entry, conversation, new_id
from swarm.team.tool import Thread

Stored = dict[str, Any]


def extend_log(log: list[Stored], added: list[Stored]) -> list[Stored]:
    """Append. A summary goes first, in place of the entries that it stands for."""
    log = [*log]
    for entry in added:
        if entry["kind"] == "summary":
            kept = next((at for at, old in enumerate(log) if old["id"] == entry["data"]["upto"]), 0)
            log[:kept] = [entry]
        else:
            log.append(entry)
    return log


def merge(held: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """None removes a key."""
    return {key: value for key, value in {**held, **changes}.items() if value is not None}


class Output(SwarmState):
    notes: Annotated[dict[str, str], merge]
    values: Annotated[dict[str, Any], merge]


class State(Output):
    """`swarm_line` is there only in the step for which the join node sets it."""

    swarm_log: Annotated[list[Stored], extend_log]
    swarm_line: NotRequired[Annotated[str, EphemeralValue]]


def changes(added: Iterable[Stored]) -> dict[str, Any]:
    """The update that adds these entries to the state."""
    update: dict[str, Any] = {"swarm_log": []}
    for entry in added:
        if entry["kind"] not in ("started", "end", "undo", "set"):
            update["swarm_log"].append(entry)
        if "holder" in entry and "line" not in entry:
            update["active_agent"] = entry["holder"]
        for key in ("notes", "values"):
            if key in entry.get("data", ()):
                update.setdefault(key, {}).update(entry["data"][key])
    return update


def replay(transcript: Iterable[Stored]) -> dict[str, Any]:
    """The state that these entries lead to."""
    update = changes(transcript)
    return {
        "swarm_log": extend_log([], update["swarm_log"]),
        "active_agent": update.get("active_agent"),
        "notes": merge({}, update.get("notes", {})),
        "values": merge({}, update.get("values", {})),
    }


def last_turn(log: Sequence[Stored]) -> list[Entry]:
    start = next((at for at in range(len(log) - 1, -1, -1) if log[at]["kind"] == "user"), len(log))
    return [Entry.load(entry) for entry in log[start:]]


def spoken(log: Iterable[Stored]) -> list[Stored]:
    return [entry for entry in log if entry["kind"] in ("user", "assistant", "stop") and "calls" not in entry]


def thread_of(state: Any, thread_id: str) -> Thread:
    """A copy, for a tool or a condition to read and change."""
    messages = conversation(map(Entry.load, spoken(state["swarm_log"])))
    return Thread(thread_id, deepcopy(state["values"]), dict(state["notes"]), messages)


def take_in(state: State, holder: str) -> list[Entry]:
    """The entries for messages that a caller or an enclosing graph has added since the graph last ran."""
    messages = state.get("messages", [])
    known = {entry["id"] for entry in state["swarm_log"]} if messages else set()
    start = next((at + 1 for at in range(len(messages) - 1, -1, -1) if messages[at].id in known), 0)
    entries = []
    call_ids: dict[str | None, str] = {}
    for message in messages[start:]:
        entry = Entry("user", str(message.text), id=message.id or new_id())
        if isinstance(message, AIMessage):
            entry.kind, entry.agent = "assistant", message.name
            entry.calls = [Call(call["name"], call["args"]) for call in message.tool_calls]
            call_ids |= {old["id"]: new.id for old, new in zip(message.tool_calls, entry.calls, strict=True)}
        elif isinstance(message, ToolMessage):
            entry.kind, entry.tool, entry.call = "tool", message.name, call_ids.get(message.tool_call_id)
            entry.outcome = "error" if message.status == "error" else "ok"
        elif not isinstance(message, HumanMessage):
            continue
        entries.append(entry)
    for entry in entries:
        entry.holder = holder if entry.kind == "user" else None
    return entries


def as_messages(added: Iterable[Stored]) -> list[AnyMessage]:
    """The main line as LangChain messages, for whoever runs the graph directly."""
    messages: list[AnyMessage] = []
    for entry in map(Entry.load, added):
        if entry.line == MAIN and entry.kind in ("assistant", "stop"):
            calls = [{"id": call.id, "name": call.name, "args": call.arguments} for call in entry.calls]
            messages.append(AIMessage(entry.text, id=entry.id, name=entry.speaker, tool_calls=calls))
        elif entry.line == MAIN and entry.kind == "tool":
            status = "success" if entry.outcome in ("ok", "handoff", "report") else "error"
            messages.append(
                ToolMessage(entry.text, id=entry.id, name=entry.tool, tool_call_id=entry.call, status=status)
            )
    return messages
