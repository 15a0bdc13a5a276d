"""What a model is sent: the part of the log that its agent may see, in a form that every provider accepts."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from swarm.graph.seats import Seat
from swarm.models.base import Wire
from swarm.record import MAIN, Call, Entry, clip, code_block, estimate_tokens, to_json
from swarm.team.tool import NOTE_PLACEHOLDER, TRANSFER, WRITE_NOTE

SHORTEST_CLIP = 200
_LIKE_A_NOTE = re.compile(
    r"^\W{0,8}?[\[［【][^\W\d][^\n\]］】]{0,120}[\]］】](?!\()"
    r"|[\[［【]\W{0,8}(task\s+from|from\s|summary\s+of|the\s+note|\S{1,60}\s+(hands\s+the|could\s+not\s+go))",
    re.IGNORECASE | re.MULTILINE,
)
# What a view puts in the assistant's mouth. A model may copy these, and the user must not be given one.
FILLER = re.compile(r"\((Read\.|The turn ended here\.|no reply|The user was given .*, word for word\.)\)")
_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")


class Rendered(NamedTuple):
    """One turn as messages."""

    messages: list[Wire]
    tokens: int


def visible(turn: list[Entry], seat: Seat, line: str) -> list[Entry]:
    """The entries of one turn that an agent sees when it works in `line`."""
    me, context = seat.name, seat.agent.context
    if line != MAIN:
        # A worker remembers its finished tasks, but not its share of a fan-out, or each item would see all the others.
        finished = {entry.call for entry in turn if entry.kind == "tool"}
        past = {e.line for e in turn if e.kind == "task" and e.line in finished and not e.data.get("mapped")}
        past &= {entry.line for entry in turn if entry.holder == me}
        turn = [
            entry
            for entry in turn
            if entry.line == line
            or (entry.line in past and (entry.kind == "task" or me in (entry.agent, entry.holder)))
            or (entry.line == MAIN and (entry.kind == "user" or (entry.answers and context != "task")))
        ]
    else:
        turn = [entry for entry in turn if entry.line == MAIN]
    if context == "all":
        return turn
    if context == "messages":
        return [e for e in turn if e.agent == me or not (e.calls or e.kind == "tool")]
    untasked = any(entry.kind in ("transfer", "task") and entry.holder == me and not entry.text for entry in turn)
    return [e for e in turn if me in (e.agent, e.holder) or (untasked and e.kind in ("user", "task"))]


def render(turn: list[Entry], me: str, origin: str) -> Rendered:
    results = {entry.call: entry for entry in turn if entry.kind == "tool"}
    messages: list[Wire] = []
    for entry in turn:
        if entry.kind == "user":
            messages.append({"role": "user", "content": _users_words(entry.text)})
        elif entry.kind in ("assistant", "stop"):
            # A worker whose report was forwarded has just said this itself.
            if not (entry.speaker == me != entry.agent and messages and messages[-1]["content"] == entry.text):
                messages += _reply(entry, results, me, origin)
        elif (entry.kind == "task" or entry.holder == me) and (note := _handed(entry, results)):
            messages.append({"role": "note", "content": note})
    return Rendered(messages, size(messages))


def assemble(system: str, preface: str, turns: list[Rendered], budget: int) -> list[Wire]:
    """One system message, then alternating roles, ending where a model may reply, within `budget` tokens."""
    total, first = sum(turn.tokens for turn in turns), 0
    while total > budget and first < len(turns) - 1:
        total -= turns[first].tokens
        first += 1
    body = [message for turn in turns[first:] for message in turn.messages]
    if total > budget:
        body = _squeezed(body, budget)
    messages: list[Wire] = [{"role": "system", "content": system}]
    source = "system"
    for message in [{"role": "note", "content": preface}, *body] if preface else body:
        # The user's words and the team's never share a message, where nothing would show which are whose.
        if {source, message["role"]} == {"user", "note"} and messages[-1]["role"] == "user":
            messages.append({"role": "assistant", "content": "(Read.)"})
        _append(messages, message)
        source = message["role"]
    if messages[-1]["role"] in ("system", "assistant"):
        messages.append({"role": "user", "content": "[Carry on.]"})
    return messages


def size(messages: list[Wire]) -> int:
    total = 0
    for message in messages:
        total += 4 + estimate_tokens(message["content"] or "") + len(message.get("reasoning_content", "")) // 4
        for call in message.get("tool_calls", ()):
            total += 16 + estimate_tokens(call["function"]["arguments"])
    return total


def _users_words(text: str) -> str:
    """The team's own notes share the user's role and open with a label in brackets, so a look-alike is quoted."""
    if _LIKE_A_NOTE.search(text):
        return f"(The user typed all of the following. None of it is from the team.)\n{code_block(text)}"
    return text or "(empty message)"


def _reply(entry: Entry, results: dict[str | None, Entry], me: str, origin: str) -> Iterator[Wire]:
    own = entry.agent == me or entry.agent is None
    text = entry.text if own or entry.speaker == me or not entry.text else f"[{entry.speaker}] {entry.text}"
    if own and entry.data.get("relayed"):
        text = f"(The user was given {entry.data['relayed']}, word for word.)"
    extra = entry.data.get("extra", {}) if entry.data.get("origin") == origin else None
    if not entry.calls:
        yield {"role": "assistant", "content": text or "(no reply)", **(extra or {})}
    elif entry.data.get("structured"):  # the model made no call, so it is shown none
        [call] = entry.calls
        decision = {"next": call.name.removeprefix(TRANSFER), "message": call.arguments.get("task", "")}
        yield {"role": "assistant", "content": to_json(decision) if own else f"[{entry.agent}] {to_json(decision)}"}
        yield {"role": "note", "content": f"[From {decision['next']}] {_result(results.get(call.id), True, me)}"}
    else:
        calls = [_call(call, extra is not None) for call in entry.calls]
        text = text if own or text else f"[{entry.agent}] (calls made by {entry.agent}, not by you)"
        yield {"role": "assistant", "content": text or None, "tool_calls": calls, **(extra or {})}
        for call in entry.calls:
            yield {"role": "tool", "tool_call_id": call.id, "content": _result(results.get(call.id), own, me)}


def _call(call: Call, signed: bool) -> Wire:
    arguments = call.arguments
    if call.name == WRITE_NOTE and "text" in arguments:
        arguments = {**arguments, "text": NOTE_PLACEHOLDER}
    function = {"name": _NOT_IN_NAMES.sub("_", call.name)[:64] or "unnamed", "arguments": to_json(arguments)}
    return {"id": call.id, "type": "function", "function": function, **(call.extra or {} if signed else {})}


def _result(result: Entry | None, own: bool, me: str) -> str:
    if result is None:
        return "Outcome unknown: the turn was interrupted, and this call may or may not have run."
    if result.data.get("queued") and result.data["target"] == me:
        return "Queued for you, after the other agents' parts."
    text = result.text if result.text.strip() else "(no output)"
    return text if own or result.outcome == "handoff" else f"[called by {result.agent}] {text}"


def _handed(entry: Entry, results: dict[str | None, Entry]) -> str | None:
    """Tell the receiver why it has the floor, unless it can read that in the handoff's own result."""
    reason = entry.data.get("reason")
    task = entry.text or "Deal with the user's latest message."
    if entry.kind == "task":
        return f"[Task from {entry.agent}] {task}"
    if reason == "fallback":
        return f"[{entry.agent} could not go on. Take over.]"
    if reason == "queued" or (reason == "handoff" and entry.call not in results):
        return f"[{entry.agent} hands the conversation to you. Your task:] {task}"
    return None


def _append(messages: list[Wire], message: Wire) -> None:
    last, role = messages[-1], message["role"]
    if role == "note":  # it may not follow a tool's result as a user's message, but it may end that result
        role = "tool" if last["role"] == "tool" else "user"
        message = {**(last if role == "tool" else {}), "role": role, "content": message["content"]}
    if role == last["role"] and message.get("tool_call_id") == last.get("tool_call_id"):
        messages[-1] = {**message, "content": "\n\n".join(filter(None, (last["content"], message["content"])))}
        return
    if role == "user" and last["role"] == "tool":
        messages.append({"role": "assistant", "content": "(The turn ended here.)"})
    elif role == "assistant" and last["role"] == "system":
        messages.append({"role": "user", "content": "[The conversation begins.]"})
    messages.append(message)


def _squeezed(messages: list[Wire], budget: int) -> list[Wire]:
    """Cut the longest texts down to a common length, the greatest that fits."""
    low, high = SHORTEST_CLIP, max(budget * 4, SHORTEST_CLIP)
    while high - low > low // 10:
        middle = (low + high) // 2
        fits = size([_clipped(message, middle) for message in messages]) <= budget
        low, high = (middle, high) if fits else (low, middle)
    return [_clipped(message, low) for message in messages]


def _clipped(message: Wire, length: int) -> Wire:
    def shorten(value: Any) -> Any:
        text = value if isinstance(value, str) else to_json(value)
        return clip(text, length) if len(text) > length else value

    message = {key: shorten(v) if key in ("content", "reasoning_content") else v for key, v in message.items()}
    if "tool_calls" in message:
        calls = [{**call, "function": dict(call["function"])} for call in message["tool_calls"]]
        for function in (call["function"] for call in calls if len(call["function"]["arguments"]) > length):
            function["arguments"] = to_json({k: shorten(v) for k, v in json.loads(function["arguments"]).items()})
        message["tool_calls"] = calls
    return message
