"""Keeping a message from an agent whose guardrails blocked it, though its colleagues have read it."""

from collections.abc import Iterable
from dataclasses import replace

from swarm.log.entries import (
    BLOCKED_MESSAGE,
    Answer,
    AppEvent,
    AssistantMessage,
    Entry,
    HeldMessage,
    PersonMessage,
    StaffNote,
    Task,
    ToolResult,
    Transfer,
    UserMessage,
)

HIDDEN_ANSWER = "(This answer is not shown.)"


def barred_by(entry: Entry) -> Iterable[str]:
    """The agents that must not read an entry which the others do read."""
    has_users_words = isinstance(entry, UserMessage | HeldMessage | Answer | ToolResult)
    return entry.barred if has_users_words and not entry.blocked_by else ()  # type: ignore[attr-defined]


def without_request(entry: Entry) -> Entry:
    """An entry of a turn whose message was blocked. Tasks retell the message, so they go with it."""
    match entry:
        case UserMessage():
            return replace(entry, text=BLOCKED_MESSAGE, parts=[])
        case Transfer() | Task() | ToolResult(outcome="handoff") if not entry.by:
            return replace(entry, text="")
        case AssistantMessage(calls=[_, *_]):
            calls = [replace(call, arguments={}) if "task" in call.arguments else call for call in entry.calls]
            return replace(entry, calls=calls, extra={})
    return entry


def may_retell(turn: Iterable[Entry]) -> bool:
    """Whether agents wrote or did more in a turn than hand it on."""
    return any(
        (isinstance(entry, AssistantMessage) and (entry.text or any(call.arguments for call in entry.calls)))
        or (isinstance(entry, ToolResult) and entry.text)
        for entry in turn
    )


def without_colleagues(turn: list[Entry], agent: str) -> list[Entry]:
    """A turn for an agent that blocked a message in it or before it. Whoever read that message may repeat it.

    The agent keeps its own work, staff's words and the messages that it let through. It also keeps its tasks, which
    its guardrails have checked.
    """
    if turn and agent in barred_by(turn[0]):
        turn = [without_request(entry) for entry in turn]
    kept: list[Entry] = []
    for entry in turn:
        match entry:
            case HeldMessage() if agent in entry.barred:
                kept.append(replace(entry, text=BLOCKED_MESSAGE, parts=[]))
            case UserMessage() | HeldMessage() | PersonMessage() | StaffNote():
                kept.append(entry)
            case AppEvent() if not entry.call:
                kept.append(entry)
            case Transfer() | Task():
                kept.append(entry if entry.by or agent in (entry.holder, entry.agent) else replace(entry, text=""))
            case _ if entry.agent == agent:
                kept.append(entry)
            case _ if entry.answers:  # Without it, the request would look unanswered, and could be served twice.
                kept.append(AssistantMessage(text=HIDDEN_ANSWER, agent=entry.agent, branch=entry.branch, id=entry.id))
    return kept
