"""One shape for every kind of tool: functions, LangChain tools and MCP tools."""

import re
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Literal, NamedTuple, Protocol

from swarm.support.calls import new_id
from swarm.support.errors import ToolError, UsageError
from swarm.tools.arguments import Mender, validate

TRANSFER = "transfer_to_"
FORWARD, WRITE_NOTE, SEND_NOTE = PROTOCOL_TOOLS = ("forward_message", "write_note", "send_note")
NOTE_PLACEHOLDER = "(the text is in the note)"  # what models see of an earlier write_note
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
MAX_EVENT_CHARACTERS, MAX_TIMER_SECONDS = 30_000, 3653 * 86400
Arguments = dict[str, Any]


class OutcomeUnknown(ToolError):
    """A call was sent and no answer came, so it may have taken effect."""


class Timer(NamedTuple):
    """An event for the time `due`, or for at once if that is 0. Without a text, it cancels the timer with its id."""

    id: str
    text: str = ""
    due: float = 0

    @classmethod
    def of(cls, text: str, after: float | timedelta, name: str | None = None) -> "Timer":
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_EVENT_CHARACTERS:
            raise UsageError(f"An event is a text of 1 to {MAX_EVENT_CHARACTERS:,} characters.")
        seconds = after.total_seconds() if isinstance(after, timedelta) else after
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds <= MAX_TIMER_SECONDS:
            raise UsageError(f"after is a number of seconds from 0 to ten years, not {after!r:.40}.")
        return cls(name or new_id(), text, time.time() + seconds if seconds else 0)


@dataclass
class Thread:
    """What a tool or a condition knows of its thread. A model can neither see nor set it.

    What a tool changes in `values` or `notes` is saved with its result. `messages` holds the user's messages and the
    answers that are still in context, each with `role`, `content` and `agent`. `dependencies` is never stored.
    `calls` holds this turn's tool calls, each with `agent`, `tool`, `arguments`, `outcome` and `result`.
    `user` is whose thread it is, or None. `timers` holds what this call has asked for with `notify`.
    `timezone` is the user's zone, or None if only this machine's is known.
    """

    id: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    messages: list[dict[str, Any]] = field(default_factory=list)
    dependencies: Any = field(default=None, repr=False, compare=False)
    user: str | None = None
    timers: list[Timer] | None = field(default_factory=list, repr=False, compare=False)
    calls: list[dict[str, Any]] = field(default_factory=list)
    timezone: tzinfo | None = field(default=None, repr=False, compare=False)

    def now(self) -> datetime:
        """The date and time where the user is."""
        return datetime.now(UTC).astimezone(self.timezone)

    def notify(self, text: str, after: float | timedelta = 0) -> str:
        """Wake the agent with an event, after this turn or in `after` seconds. Returns the timer's id."""
        return self._ask_for(Timer.of(text, after))

    def cancel_timer(self, timer_id: str) -> None:
        """Nothing happens if it has already fired."""
        self._ask_for(Timer(str(timer_id)))

    def _ask_for(self, timer: Timer) -> str:
        if self.timers is None:
            raise UsageError("Only a tool can set or cancel a timer, and only in a thread that ringswarm saves.")
        self.timers.append(timer)
        return timer.id


class Memory(Protocol):
    """One user's facts. Every method blocks."""

    ranked: bool  # `recall` has had to choose among them

    def remember(self, fact: str) -> None: ...

    def forget(self, fact: str) -> str: ...

    def recall(self, request: str, tokens: int) -> tuple[dict[str, float], str]: ...


@dataclass(frozen=True)
class CallScope:
    """What LangChain's conventions may ask about the call that is running. `state` builds a LangGraph-style state."""

    id: str = "call"
    state: Callable[[], dict[str, Any]] = lambda: {"messages": []}
    memory: Memory | None = None
    search_knowledge: Callable[[str], Awaitable[str]] | None = None
    timezone: tzinfo | None = None


current_call: ContextVar[CallScope] = ContextVar("current_call", default=CallScope())  # noqa: B039 - it is frozen


@dataclass(frozen=True)
class Tool:
    """`parameters` is a JSON schema. `checker` replaces it as the test of arguments, and raises ToolError.

    `access` says whether it may read, or also change, the thread's values and notes.
    With `direct`, its result is the agent's answer.
    """

    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[Arguments, Thread], Awaitable[Any]]
    checker: Callable[[Arguments], Any] | None = None
    source: Any = None
    access: Literal["read", "write"] | None = None
    direct: bool = False

    def mended(self, arguments: Arguments) -> Arguments:
        """The arguments without the slips that have one meaning, such as a list or a number sent as text."""
        return dict(Mender(self.parameters).mend(arguments, self.parameters))

    def check(self, arguments: Arguments) -> None:
        """Raises ToolError unless the arguments, once mended, are good."""
        mender = Mender(self.parameters)
        mended = mender.mend(arguments, self.parameters)
        # Reading "12" as 12 forgives a slip. Reading true as 1, as pydantic does, would invent an amount.
        if mender.faults:
            raise ToolError("; ".join(mender.faults[:8]))
        if self.checker:
            self.checker(mended)
        else:
            validate(mended, self.parameters)


def schema(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """A tool as chat-completions endpoints take it."""
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def handoff_target(item: Any) -> str | None:
    """The agent that a tool made by `langgraph_swarm.create_handoff_tool` leads to."""
    metadata = getattr(item, "metadata", None)
    return metadata.get("__handoff_destination") if isinstance(metadata, dict) else None
