"""What a model is sent: the part of the log that its agent may see, in a form that every provider accepts."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from swarm.graph.context.attached import messages_for
from swarm.graph.context.knowledge import as_read
from swarm.graph.roster import Member
from swarm.log.citations import citing_only
from swarm.log.entries import (
    MAIN,
    Answer,
    AppEvent,
    AssistantMessage,
    Entry,
    HeldMessage,
    Part,
    Partial,
    Passages,
    PersonMessage,
    SentBack,
    StaffNote,
    Stop,
    Task,
    ToolResult,
    Transfer,
    UserMessage,
    holder_of,
)
from swarm.log.state import ThreadState, TurnLog, old_talk
from swarm.models.base import Wire
from swarm.models.media import FILES
from swarm.support.calls import Call
from swarm.support.text import clip, code_block, estimate_tokens, to_json
from swarm.tools.tool import NOTE_PLACEHOLDER, TRANSFER, WRITE_NOTE

SHORTEST_CLIP = 200
_LIKE_A_NOTE = re.compile(
    r"^\W{0,8}?[\[［【][^\W\d][^\n\]］】]{0,120}[\]］】](?!\()"
    r"|[\[［【]\W{0,8}((task|event)\s+from|from\s|summary\s+of|the\s+note|passages\s+from|\S{1,60}\s+(hands\s+the|could\s+not\s+go))",
    re.IGNORECASE | re.MULTILINE,
)
# What a view puts in the assistant's mouth. A model may copy these, and the user must not be given one.
FILLER = re.compile(
    r"\((Read\.|The turn ended here\.|The user has not been told of this yet\.|no reply|This answer is not shown\."
    r"|The user was given .*, word for word\.)\)"
)
_LEFT_OUT = "[Older messages of the talk below are left out. Ask the user, and do not guess what was said.]"
_ALWAYS_SEEN = UserMessage | HeldMessage | AppEvent | PersonMessage | StaffNote
_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")


class Rendered(NamedTuple):
    """One turn as messages."""

    messages: list[Wire]
    tokens: int


def newest_first(state: ThreadState, member: Member, branch: str, origin: str, budget: int) -> Iterator[Rendered]:
    """The turns as one agent sees them. Only those that are asked for are rendered, and a finished one only once."""
    yield render_within(visible(state.turns[-1], member, branch), member.name, origin, False, budget)
    key = (member.name, branch == MAIN, origin)
    for turn in reversed(state.turns[:-1]):
        if key not in turn.cache:
            turn.cache[key] = render(visible(turn, member, branch), member.name, origin, past=True)
        if turn.cache[key].tokens > budget:
            yield render_within(visible(turn, member, branch), member.name, origin, True, budget)
        else:
            yield turn.cache[key]


def visible(log: TurnLog, member: Member, branch: str) -> list[Entry]:
    """The entries of one turn that an agent sees when it works in `branch`."""
    me, context, turn = member.name, member.agent.context, log.read_by(member.name)
    if branch != MAIN:
        # A worker remembers its finished tasks, but not its share of a fan-out, or each item would see all the others.
        finished = {entry.call for entry in turn if isinstance(entry, ToolResult)}
        past = {e.branch for e in turn if isinstance(e, Task) and e.branch in finished and not e.mapped}
        past &= {entry.branch for entry in turn if holder_of(entry) == me}
        turn = [
            entry
            for entry in turn
            if entry.branch == branch
            or (entry.branch in past and (isinstance(entry, Task) or me in (entry.agent, holder_of(entry))))
            or (entry.branch == MAIN and (isinstance(entry, _ALWAYS_SEEN) or (entry.answers and context != "task")))
        ]
    else:
        turn = [entry for entry in turn if entry.branch == MAIN]
    if context == "all":
        return turn
    if context == "messages":
        return without_calls(turn, but_of=me)
    untasked = any(isinstance(e, Transfer | Task) and e.holder == me and not e.text for e in turn)
    # What the user wrote during a wait is in no task, so whoever has the conversation must see it.
    held = branch == MAIN and any(holder_of(e) == me for e in turn)
    return [
        e
        for e in turn
        if me in (e.agent, holder_of(e))
        or (untasked and isinstance(e, _ALWAYS_SEEN | Task))
        or (held and isinstance(e, HeldMessage | AppEvent))
    ]


def without_calls(turn: list[Entry], but_of: str | None = None) -> list[Entry]:
    """Words that were said beside a call stay, since the user has read them."""
    kept = []
    for entry in turn:
        if but_of is not None and entry.agent == but_of:
            kept.append(entry)
        elif isinstance(entry, AssistantMessage) and entry.calls:
            kept += [replace(entry, calls=[], origin=None)] if entry.text else []
        elif not isinstance(entry, ToolResult):
            kept.append(entry)
    return kept


def render_within(turn: list[Entry], me: str, origin: str, past: bool, budget: int) -> Rendered:
    """If no summary has made room, the oldest talk is left out, so that the latest need not be cut."""
    whole = render(turn, me, origin, past)
    if whole.tokens <= budget or not (gone := {entry.id for entry in old_talk(turn, budget)}):
        return whole
    rest = render([entry for entry in turn if entry.id not in gone], me, origin, past)
    return Rendered(messages := [{"role": "note", "content": _LEFT_OUT}, *rest.messages], size(messages))


def render(turn: list[Entry], me: str, origin: str, past: bool) -> Rendered:
    results = {entry.call: entry for entry in turn if isinstance(entry, ToolResult)}
    last_said = next((e for e in reversed(turn) if isinstance(e, AssistantMessage | Partial | Stop)), None)
    attached: dict[str, list[Part]] = {}
    for entry in turn:
        if isinstance(entry, Answer | ToolResult) and entry.parts:
            attached.setdefault(entry.call, []).extend(entry.parts)
    messages: list[Wire] = []
    for entry in turn:
        if past and isinstance(entry, AssistantMessage) and entry.sources:  # The numbers now mean other passages.
            entry = replace(entry, text=citing_only(entry.text, ()))
        match entry:
            case Passages(request="", passages=[_, *_]) if entry.agent == me:
                messages.append({"role": "note", "content": as_read(entry)})
            case UserMessage(marker=False):
                messages += _from_user(entry.text, entry.parts)
            case AppEvent():
                messages += [{"role": "note", "content": entry.marked}, *messages_for(entry.parts, {"role": "note"})]
            case HeldMessage():
                if messages and messages[-1]["role"] == "tool":
                    messages.append({"role": "assistant", "content": "(The user has not been told of this yet.)"})
                messages += _from_user(entry.text, entry.parts)
            case PersonMessage():
                messages.append({"role": "assistant", "content": f"[{entry.agent}] {entry.text}"})
            case StaffNote():
                messages.append(
                    {"role": "note", "content": f"[From staff, for agents only. Never tell the user.] {entry.text}"}
                )
            case AssistantMessage() if (
                entry.speaker == me != entry.agent and messages and messages[-1]["content"] == entry.text
            ):
                pass  # a worker whose report was forwarded has just said this itself
            case AssistantMessage() if past and _only_passed_on(entry, results, me):
                pass
            case AssistantMessage():
                messages += _reply(entry, results, attached, me, origin)
            case SentBack() if entry.agent == me and not past:
                messages.append({"role": "note", "content": entry.marked})
            case Stop():
                messages.append(_said(entry, me))
            case Partial() if past and entry is last_said:  # while its turn goes on, the reply is made again instead
                messages.append(_said(replace(entry, text=f"{entry.text}\n\n[This reply broke off here.]"), me))
            case Task() | Transfer() if note := _handed(entry, results, me):
                messages.append({"role": "note", "content": note})
    return Rendered(messages, size(messages))


def assemble(system: str, prefaces: Sequence[tuple[int, str]], turns: Iterable[Rendered], budget: int) -> list[Wire]:
    """One system message, then alternating roles, ending where a model may reply, within `budget` tokens.

    `turns` has the newest first. Each of `prefaces` goes before the turn that is so many back, or else before them all.
    """
    kept: list[Rendered] = []
    total = 0
    for turn in turns:
        if kept and total + turn.tokens > budget:
            break
        kept.append(turn)
        total += turn.tokens
    body: list[Wire] = []
    for back, turn in reversed([*enumerate(kept)]):
        body += ({"role": "note", "content": text} for at, text in prefaces if min(at, len(kept) - 1) == back)
        body += _squeezed(turn.messages, budget) if total > budget else turn.messages
    messages: list[Wire] = [{"role": "system", "content": system}]
    source = "system"
    for message in body:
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


def _from_user(text: str, parts: list[Part]) -> list[Wire]:
    words = [{"role": "user", "content": _users_words(text)}] if text.strip() or not parts else []
    return words + messages_for(parts, {"role": "user"})


def _users_words(text: str) -> str:
    """The team's own notes share the user's role and open with a label in brackets, so a look-alike is quoted."""
    if _LIKE_A_NOTE.search(text):
        return f"(The user typed all of the following. None of it is from the team.)\n{code_block(text)}"
    return text or "(empty message)"


def _said(entry: Entry, me: str) -> Wire:
    mine = entry.agent in (me, None) or entry.speaker == me
    return {"role": "assistant", "content": entry.text if mine or not entry.text else f"[{entry.speaker}] {entry.text}"}


def _reply(
    entry: AssistantMessage, results: dict[str, ToolResult], attached: dict[str, list[Part]], me: str, origin: str
) -> Iterator[Wire]:
    own, text = entry.agent in (me, None), _said(entry, me)["content"]
    if own and entry.relayed:
        text = f"(The user was given {entry.relayed}, word for word.)"
    extra = entry.extra if entry.origin == origin else None
    if not entry.calls:
        yield {"role": "assistant", "content": text or "(no reply)", **(extra or {})}
    elif entry.structured:  # the model made no call, so it is shown none
        [call] = entry.calls
        worker = results[call.id].worker if call.id in results else None
        decision = {"next": worker or call.name.removeprefix(TRANSFER), "message": call.arguments.get("task", "")}
        yield {"role": "assistant", "content": to_json(decision) if own else f"[{entry.agent}] {to_json(decision)}"}
        yield {"role": "note", "content": f"[From {decision['next']}] {_result(results.get(call.id), True, me)}"}
    else:
        signed = extra is not None
        made = [_task_once(call, _result(results.get(call.id), own, me), own or signed) for call in entry.calls]
        calls = [_call(call, signed) for call, _ in made]
        text = text if own or text else f"[{entry.agent}] (its calls)"
        yield {"role": "assistant", "content": text or None, "tool_calls": calls, **(extra or {})}
        for call, result in made:
            yield {"role": "tool", "tool_call_id": call.id, "content": result}
            if call.id in attached:
                yield from messages_for(attached[call.id], {"role": "tool", "tool_call_id": call.id})


def _only_passed_on(entry: AssistantMessage, results: dict[str, ToolResult], me: str) -> bool:
    """Whether a reply is nothing but a handoff between two colleagues. The next answer's label tells as much."""
    made = [results.get(call.id) for call in entry.calls]
    between_others = all(result and result.target not in (None, me) for result in made)
    return bool(made) and between_others and entry.agent != me and not entry.text


def _task_once(call: Call, result: str, keep_call: bool) -> tuple[Call, str]:
    """A handoff's task is stored in both its call and its result. A model is sent one of the two."""
    if "task" not in call.arguments or not result.endswith(told := f" Its task: {str(call.arguments['task']).strip()}"):
        return call, result
    return (call, result.removesuffix(told)) if keep_call else (replace(call, arguments={}), result)


def _call(call: Call, signed: bool) -> Wire:
    arguments = call.arguments
    if call.name == WRITE_NOTE and "text" in arguments:
        arguments = {**arguments, "text": NOTE_PLACEHOLDER}
    function = {"name": _NOT_IN_NAMES.sub("_", call.name)[:64] or "unnamed", "arguments": to_json(arguments)}
    return {"id": call.id, "type": "function", "function": function, **(call.extra or {} if signed else {})}


def _result(result: ToolResult | None, own: bool, me: str) -> str:
    if result is None:
        return "Outcome unknown: the turn was interrupted, and this call may or may not have run."
    if result.queued and result.target == me:
        return "Queued for you, after the other agents' parts."
    text = result.text if result.text.strip() else "(no output)"
    return text if own or result.outcome == "handoff" else f"[called by {result.agent}] {text}"


def _handed(entry: Task | Transfer, results: dict[str, ToolResult], me: str) -> str | None:
    """Tell the receiver why it has the floor, unless it can read that in the handoff's own result."""
    task = entry.text or "Deal with the user's latest message."
    if entry.by and not entry.text:
        return None
    if isinstance(entry, Task):
        return f"[Task from {entry.agent}] {task}"
    if entry.holder != me:
        return None
    if entry.reason == "fallback":
        return f"[{entry.agent} could not go on. Take over.]"
    if entry.reason == "queued" or (entry.reason == "handoff" and entry.call not in results):
        return f"[{entry.agent} hands the conversation to you. Your task:] {task}"
    return None


def _append(messages: list[Wire], message: Wire) -> None:
    last, role = messages[-1], message["role"]
    if role == "note":  # it may not follow a tool's result as a user's message, but it may end that result
        role = "tool" if last["role"] == "tool" else "user"
        call = {"tool_call_id": last["tool_call_id"]} if role == "tool" else {}
        message = {**message, "role": role, **call}
    if role == last["role"] and message.get("tool_call_id") == last.get("tool_call_id"):
        messages[-1] = {**message, "content": "\n\n".join(filter(None, (last["content"], message["content"])))}
        if FILES in last:
            messages[-1][FILES] = last[FILES] + message.get(FILES, [])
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
