"""What `Chat.stream` yields. The last event is always the Turn.

`branch` is empty for the conversation itself, and otherwise tells apart the workers that run side by side.
Later releases may add events and fields, so ignore those that you do not know.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from swarm.pauses import Pauses

__all__ = [
    "Event",
    "Handoff",
    "Message",
    "Notice",
    "Progress",
    "Retry",
    "Shown",
    "Status",
    "Text",
    "ToolCall",
    "ToolResult",
    "Turn",
]

Status = Literal["done", "limited", "blocked", "failed", "needs_approval", "needs_input", "needs_human", "cancelled"]


@dataclass(frozen=True, kw_only=True)
class _Saved:
    """`seq` is the event's position in its thread, from which `Chat.events` can go on."""

    seq: int = field(default=0, compare=False)


@dataclass(frozen=True, kw_only=True)
class Text:
    """A piece of a reply, as it is written. It is provisional until its Message: a Retry withdraws it."""

    agent: str
    text: str
    branch: str = ""


@dataclass(frozen=True, kw_only=True)
class Message(_Saved):
    """The whole text of a reply, saved. `answer` is false for words said beside a tool call."""

    agent: str
    text: str
    answer: bool
    branch: str = ""
    sources: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Handoff(_Saved):
    """`reason` is "handoff", "queued", "delegation", "fast", "fallback", "hand_back" or "takeover"."""

    source: str
    target: str
    task: str
    reason: str
    branch: str = ""


@dataclass(frozen=True, kw_only=True)
class ToolCall(_Saved):
    """A tool is starting."""

    id: str
    agent: str
    tool: str
    arguments: dict[str, Any]
    branch: str = ""


@dataclass(frozen=True, kw_only=True)
class ToolResult(_Saved):
    """`outcome` is "ok", "error", "refused", "denied" or "unknown"; or "report", for a worker's answer.

    `artifact` is what a LangChain tool gave beside its text, as JSON data.
    """

    id: str
    agent: str
    tool: str
    text: str
    outcome: str
    seconds: float = 0
    branch: str = ""
    artifact: Any = None


@dataclass(frozen=True, kw_only=True)
class Shown(_Saved):
    """The result of a tool in `show`, for the customer. It has passed the output guardrails."""

    agent: str
    tool: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Progress:
    """What a running tool or a compiled agent wrote to LangGraph's stream writer, as `data` and as text. Not saved."""

    agent: str
    tool: str
    text: str
    data: Any = None
    branch: str = ""


@dataclass(frozen=True, kw_only=True)
class Retry:
    """A model is about to be asked again, after `wait` seconds. Drop the Text of the attempt that failed."""

    agent: str
    reason: str
    wait: float
    branch: str = ""


@dataclass(frozen=True, kw_only=True)
class Notice(_Saved):
    """Something that the user should know, and that no agent said."""

    text: str


@dataclass(frozen=True, kw_only=True)
class Turn(_Saved):
    """How a turn ended. `agent` holds the thread now. Tokens and cost are None when they are unknown.

    `reply` is its answers. `text` also has the words beside calls, and a reply that broke off.
    `cached_tokens` are the part of `input_tokens` that came from a prompt cache. `output_tokens` include thinking.
    Each of `pending` has the `id`, `agent`, `tool` and `arguments` of a call that waits for a decision, or
    that waits for the answer to its `question`. It may have a `description`, and `"approver": "operator"`.
    With `"run_by": "client"`, it waits for the result of a tool that the client brought.
    Each of `sources` is a passage that was shown and is cited: its `number`, `title`, `url`, `file` and `passage`.
    `output` is the validated answer of an agent that declares its type.
    """

    thread_id: str
    status: Status
    agent: str | None
    reply: str = ""
    text: str = ""
    path: list[str] = field(default_factory=list)
    model_calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cached_tokens: int | None = 0
    cost: float | None = None
    pending: list[dict[str, Any]] = field(default_factory=list)
    error: str | None = None
    notices: list[str] = field(default_factory=list)
    output: Any = None
    sources: list[dict[str, Any]] = field(default_factory=list)

    @property
    def pauses(self) -> Pauses:
        """The same as `pending`, as objects."""
        return Pauses.from_dicts(self.pending)

    def as_dict(self) -> dict[str, Any]:
        from pydantic_core import to_jsonable_python

        plain = replace(self, output=to_jsonable_python(self.output))
        return {key: value for key, value in asdict(plain).items() if key != "seq"}


Event = Text | Message | Handoff | ToolCall | ToolResult | Shown | Progress | Retry | Notice | Turn
