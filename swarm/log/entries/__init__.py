"""The entries: each is one thing that happened in a thread. All that is known of a thread is computed from them.

This is the stored format, so a field or a kind may be added, but never renamed or given a new meaning.
"""

# The imports below are this package's interface.
# ruff: noqa: F401

from collections.abc import Iterable
from typing import TypeGuard

from swarm.log.entries.base import BLOCKED_MESSAGE, MAIN, Entry, Outcome, Part, Reason
from swarm.log.entries.bookkeeping import End, Resumed, SetValues, Spent, Summary, Undo
from swarm.log.entries.conversation import (
    Apology,
    AppEvent,
    AssistantMessage,
    HeldMessage,
    Notice,
    Partial,
    SentBack,
    Stop,
    UserMessage,
)
from swarm.log.entries.staff import AgentNote, HandOn, Joined, Label, PersonMessage, StaffNote, Wait
from swarm.log.entries.work import (
    Answer,
    Changed,
    ClientTools,
    Failure,
    Passages,
    Pause,
    ShownResult,
    Started,
    Suspended,
    Task,
    ToolResult,
    Transfer,
)
from swarm.support.calls import Call, Usage

KINDS: tuple[type[Entry], ...] = (
    Entry,
    *(UserMessage, HeldMessage, AssistantMessage, Partial, SentBack, AppEvent, Apology, Stop, Notice),
    *(Started, ToolResult, ShownResult, Pause, Answer, Transfer, Task, Suspended),
    *(Changed, ClientTools, Passages, Failure),
    *(Wait, Joined, PersonMessage, StaffNote, AgentNote, HandOn, Label),
    *(Resumed, Spent, Summary, SetValues, End, Undo),
)


def versions_in(turn: Iterable[Entry]) -> list[str]:
    """The versions of the team that served a turn, in order. A turn that paused may have several."""
    return list(dict.fromkeys(e.version for e in turn if isinstance(e, UserMessage | End) and e.version))


def holder_of(entry: Entry) -> str | None:
    """Who has the floor in the entry's branch from this entry on, if it changes that."""
    return entry.holder if isinstance(entry, UserMessage | AssistantMessage | Transfer | Task) else None


def is_users_message(entry: Entry) -> TypeGuard[UserMessage | HeldMessage]:
    return isinstance(entry, HeldMessage) or (isinstance(entry, UserMessage) and not entry.marker)


def opening_messages(turn: Iterable[Entry]) -> list[UserMessage | HeldMessage]:
    """The user's messages that a turn was started for. There are none if it was started for an event."""
    return [entry for entry in turn if is_users_message(entry) and not getattr(entry, "since", 0)]


def request_in(turn: Iterable[Entry]) -> str:
    """The words of the opening messages, without those that a guardrail kept from any agent."""
    return "\n".join(entry.text for entry in opening_messages(turn) if entry.text and not entry.barred)


def parts_in(entries: Iterable[Entry]) -> list[Part]:
    return [part for entry in entries for part in getattr(entry, "parts", ())]


def calls_in(entries: Iterable[Entry]) -> dict[str, Call]:
    return {call.id: call for entry in entries if isinstance(entry, AssistantMessage) for call in entry.calls}


def total_usage(entries: Iterable[Entry]) -> Usage:
    return sum((entry.usage for entry in entries if entry.usage), Usage())
