"""What agents do: calls, their pauses and results, handoffs and lookups."""

from dataclasses import dataclass, field
from typing import Any, Literal

from swarm.log.entries.base import MAIN, Entry, Outcome, Part, Reason
from swarm.pauses import AnyPause, Approval, ClientCall, Question


@dataclass(slots=True, kw_only=True)
class Started(Entry):
    """A call, or a `member` that is a compiled graph or a remote agent, is about to run. It is never started again.

    A remote agent's text holds the ids of its link and its context.
    """

    kind = "started"
    call: str = ""
    tool: str = ""
    member: bool = False


@dataclass(slots=True, kw_only=True)
class ToolResult(Entry):
    """The one result of a call.

    values, notes  The keys that the tool changed. None removes one.
    goto           The agent that a user's tool asked to hand off to, and `then` any others after it.
    artifact       Data for the caller, which no model sees.
    direct         It is the agent's answer.
    target         The agent that a handoff leads to; with `queued`, later on, for `task`.
    worker         Whose report this is. `answer` is the worker's last word, where the text holds more or less.
    guarded        A condition refused it.
    overdrawn      It was a handoff beyond the turn's limit.
    barred         The agents whose guardrails blocked the user's reason for a no.
    background     The call has only begun. Its real result will be an AppEvent.
    by_client      The client ran the tool, and sent this.
    """

    kind = "tool"
    call: str = ""
    tool: str = ""
    outcome: Outcome = "ok"
    seconds: float | None = None
    parts: list[Part] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    goto: str | None = None
    then: list[str] = field(default_factory=list)
    artifact: Any = None
    direct: bool = False
    target: str | None = None
    queued: bool = False
    task: str = ""
    worker: str | None = None
    author: str | None = None
    answer: str | None = None
    cut: bool = False
    guarded: bool = False
    overdrawn: bool = False
    background: bool = False
    by_client: bool = False
    barred: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class ShownResult(Entry):
    """The customer's copy of a result of a tool in `show`, as the output guardrails left it. No model reads it."""

    kind = "shown"
    tool: str = ""
    parts: list[Part] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class ClientTools(Entry):
    """The tools that a client brought, for the rest of the turn. Each has a `name`, `description` and `parameters`."""

    kind = "client_tools"
    tools: list[dict[str, Any]] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Pause(Entry):
    """A call waits, for as long as it takes. The text is its question, or a description for its approver.

    `answerer` says who may answer. `on_message` says what the user's next message does: it denies the call and
    starts a new turn, it is the answer, it is held until the call has been decided, or it gives up a client's call.
    In the user's approval and in a client's call, `arguments` are as the output guardrails left them.
    """

    kind = "pause"
    call: str = ""
    tool: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    needs: Literal["approval", "input", "result"] = "approval"
    answerer: Literal["user", "operator"] = "user"
    on_message: Literal["deny", "answer", "hold", "give_up"] = "deny"
    since: float = 0

    @property
    def shown(self) -> AnyPause:
        common: dict[str, Any] = {"id": self.call, "agent": self.agent, "tool": self.tool, "arguments": self.arguments}
        common["for_operator"] = self.answerer == "operator"
        if self.needs == "result":
            return ClientCall(**common)
        if self.needs == "input":
            return Question(question=self.text, **common)
        return Approval(description=self.text, **common)


@dataclass(slots=True, kw_only=True)
class Answer(Entry):
    """Lets a paused call go on: a yes, with `arguments` if they were edited, or the `value` that it asked for.

    A no is the call's result instead. `barred` names the agents whose guardrails blocked the value.
    """

    kind = "approval"
    call: str = ""
    tool: str = ""
    arguments: dict[str, Any] | None = None
    value: Any = None
    parts: list[Part] = field(default_factory=list)
    barred: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Transfer(Entry):
    """`holder` takes over from `agent`. The text is its task, and `cause` what made an agent fall back."""

    kind = "transfer"
    holder: str = ""
    reason: Reason = "handoff"
    call: str | None = None
    cause: str = ""


@dataclass(slots=True, kw_only=True)
class Task(Entry):
    """Opens a branch in which `holder` works for `agent`. It is `mapped` if it is one item of a fan-out."""

    kind = "task"
    holder: str = ""
    parent: str = MAIN
    mapped: bool = False


@dataclass(slots=True, kw_only=True)
class Suspended(Entry):
    """A compiled agent was interrupted. It goes on from `checkpoint` once the pauses that follow are answered.

    Each of `interrupts` names the calls that stand for it. `told` and `done` are ids of its own messages.
    """

    kind = "suspended"
    checkpoint: str = ""
    interrupts: list[dict[str, Any]] = field(default_factory=list)
    told: list[str] = field(default_factory=list)
    done: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Changed(Entry):
    """Code other than a tool changed the thread's values or notes, as part of a turn.

    `entered` names the agent whose `on_enter` has run.
    """

    kind = "changed"
    entered: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Passages(Entry):
    """What an agent was shown of its knowledge: for the entry `request`, or else for a search of its own.

    The text is the query. Each of `passages` has a `number`, `title`, `url`, `file` and `passage`.
    """

    kind = "passages"
    request: str = ""
    passages: list[dict[str, Any]] = field(default_factory=list)
    failed: bool = False


@dataclass(slots=True, kw_only=True)
class Failure(Entry):
    """A model gave no usable reply."""

    kind = "failure"
