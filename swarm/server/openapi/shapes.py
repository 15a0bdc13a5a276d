"""The shapes of the answers, for /openapi.json. A field that some audience or some case lacks is not required."""

import re
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Literal, NotRequired, Union, get_args

from pydantic import create_model
from typing_extensions import TypeAliasType, TypedDict

from swarm import events

NOT_SENT = ("seq", "artifact", "data")  # of an event's fields
Object = dict[str, Any]
Status = Literal[events.Status, "running", "abandoned"]


def _shape(name: str, /, **required: Any) -> Any:
    return create_model(name, **required)


def _list_of(name: str, item: Any, **more: Any) -> Any:
    return _shape(name, object=Literal["list"], data=list[item], **more)


class Attachment(TypedDict):
    digest: str
    media_type: str
    name: str


class Source(TypedDict):
    """A passage that the text cites as [number]."""

    number: int
    title: str
    url: str | None
    file: str
    passage: str


class Element(TypedDict):
    """A part of parsed Markdown. `tag` is HTML's, and a string is text."""

    tag: str
    children: "list[Element | str]"
    href: NotRequired[str]
    start: NotRequired[int]
    align: NotRequired[str]


class PendingCall(TypedDict, total=False):
    """A call that waits for a decision or, if it has a `question`, for an answer. One that is `run_by` the
    client waits for its result."""

    id: str
    agent: str
    tool: str
    arguments: Object
    description: str
    question: str
    approver: Literal["operator"]
    run_by: Literal["client"]
    markdown: list[Element]


class ThreadMessage(TypedDict):
    role: str
    content: str | None
    agent: str | None
    turn: int
    time: str
    attachments: NotRequired[list[Attachment]]
    sources: NotRequired[list[Source]]
    tool_calls: NotRequired[list[Object]]
    tool_call_id: NotRequired[str]
    human: NotRequired[bool]
    by: NotRequired[str]


class Mail(TypedDict):
    id: str
    kind: Literal["message", "event", "timer", "background"]
    text: str
    due: NotRequired[str]
    tool: NotRequired[str]
    attachments: NotRequired[list[Attachment]]


class ThreadSummary(TypedDict):
    thread_id: str
    title: str
    agent: str | None
    turns: int
    status: Status
    routing: str | None
    created: str
    updated: str
    user: NotRequired[str]
    match: NotRequired[str]
    matched: NotRequired[str]
    forked_from: NotRequired[str]


class Thread(ThreadSummary):
    seq: int
    messages: list[ThreadMessage]
    pending: list[PendingCall]
    mailbox: list[Mail]
    values: NotRequired[Object]
    hand_to: NotRequired[list[str]]
    facts_lost_on_delete: NotRequired[list[str]]


class WaitingThread(ThreadSummary):
    waits_for: Literal["human", "approval", "failure", "feedback"]
    since: str
    answered: bool
    claimed_by: str | None
    last_message: str
    bad_feedback: str | None
    pending: list[PendingCall]
    fallback_at: str | None
    fallback_due: bool
    error: str | None


class TeamAgent(TypedDict):
    name: str
    description: str
    human: bool
    tools: list[str]


class Team(TypedDict):
    """A customer gets only `name`, `user`, `memory` and `attachments`."""

    name: str
    memory: bool
    attachments: Object
    user: NotRequired[str]
    routing: NotRequired[str]
    entry: NotRequired[str]
    ring: NotRequired[list[str]]
    agents: NotRequired[list[TeamAgent]]
    edges: NotRequired[list[dict[Literal["source", "target", "label"], str]]]
    operator: NotRequired[bool]
    tokens: NotRequired[bool]


def type_of(kind: type) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", kind.__name__).lower()


def _fields_of(kind: Any) -> dict[str, Any]:
    found = {one.name: one.type for one in fields(kind) if one.name not in NOT_SENT}
    exact = {"pending": list[PendingCall], "sources": list[Source]}
    return {name: exact.get(name, hint) for name, hint in found.items()}


_PARSED = {"markdown": (list[Element], None)}
_ADDED: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("text", "partial", "shown"), _PARSED),
    "message": {**_PARSED, "unread_from": (int, None)},
    "tool_call": {"approved_by": (str, None)},
}


def _event(name: str, /, **required: Any) -> Any:
    saved = {"seq": (int, None), "time": (str, None), "attachments": (list[Attachment], None)}
    return _shape(
        f"{name.title().replace('_', '')}Event", type=Literal[name], **required, **saved, **_ADDED.get(name, {})
    )


_EVENTS = (
    *(_event(type_of(kind), **_fields_of(kind)) for kind in get_args(events.Event)),
    _event("user", text=str, blocked=(bool, False)),
    _event("event", text=str, tool=(str, None)),
    _event("note", text=str, for_agents=bool),
    _event("partial", agent=str | None, text=str),
    _event("undo"),
)
if TYPE_CHECKING:
    ThreadEvent: Any
else:
    ThreadEvent = TypeAliasType("ThreadEvent", Union[_EVENTS])  # noqa: UP007
Turn = _shape("Turn", **_fields_of(events.Turn))

Threads = _list_of("Threads", ThreadSummary, has_more=bool, next_cursor=str | None)
Inbox = _list_of("Inbox", WaitingThread, has_more=bool, operator=str, counts=dict[str, int], newest=str | None)
ThreadContext = _shape(
    "ThreadContext",
    in_inbox=bool,
    claimed_by=str | None,
    feedback=list[Object],
    facts=list[Object],
    threads=list[ThreadSummary],
)
Claim = _shape("ThreadClaim", thread_id=str, claimed_by=str | None)
Events = _list_of("Events", ThreadEvent)
_Trace = _shape(
    "Trace",
    turn=int,
    status=Status,
    steps=list[Object],
    pending=list[PendingCall],
    **dict.fromkeys(("seconds", "working_seconds", "waiting_seconds"), float),
    waiting_since=(str, None),
    copied=(bool, False),
    label=(Object, None),
    feedback=(Object, None),
    versions=(list[str], None),
    attachments=(list[Attachment], None),
)
Traces = _list_of("Traces", _Trace)
_Fact = _shape("Fact", id=str, fact=str, thread_id=str | None, turn=int | None, time=str, owner=(str, None))
Facts = _list_of("Facts", _Fact, owners=(list[str], None))
Accepted = _shape("Accepted", thread_id=str, queued=(bool, False))
EventAccepted = _shape("EventAccepted", thread_id=str, id=str)
Deleted = _shape("Deleted", thread_id=str, deleted=Literal[True])
Cancelled = _shape("Cancelled", cancelled=bool, reason=(str, None))
SavedValues = _shape("SavedValues", values=Object)
Labelled = _shape("Labelled", turn=int)
Rated = _shape("Rated", thread_id=str, turn=int)
Taken = _shape("Taken", taken=bool)
Forgotten = _shape("Forgotten", facts=int)
Erased = _shape("Erased", threads=int, facts=int, items=int, may_be_incomplete=(bool, False))
Health = _shape("Health", status=Literal["ok"])
_COUNTS = "threads turns failures to_people model_calls unpriced_turns"
Stats = _shape(
    "Stats",
    since=str,
    until=str,
    **dict.fromkeys(_COUNTS.split(), int),
    **dict.fromkeys(("input_tokens", "output_tokens", "cached_tokens"), int | None),
    statuses=dict[str, int],
    share_to_people=float | None,
    feedback=Object,
    versions=list[Object],
    seconds=dict[str, float | None],
    cost=float | None,
    known_cost=float,
    known_tokens=dict[str, int],
    handoffs=list[Object],
)
Visitor = _shape("Visitor", token=str)
Claimed = _shape("Claimed", threads=list[str])
SignInWays = _shape("SignInWays", openid=bool)
SignInAttempt = _shape("SignInAttempt", url=str, attempt=str)
Session = _shape("Session", token=str, expires_in=int)

# Other protocols have specifications of their own, so only their outline is here.
Model = _shape("Model", id=str, object=Literal["model"], created=int, owned_by=str)
Models = _list_of("Models", Model)
_Reply = _shape(
    "Reply",
    role=Literal["assistant"],
    content=str | None,
    name=str | None,
    refusal=(str, None),
    annotations=(list[Object], None),
)
_Choice = _shape("Choice", index=int, message=_Reply, finish_reason=str)
Completion = _shape(
    "Completion",
    id=str,
    object=Literal["chat.completion"],
    created=int,
    model=str,
    choices=list[_Choice],  # type: ignore[valid-type]
    usage=dict[str, int] | None,
    swarm=Turn,
)
ModelResponse = _shape(
    "ModelResponse",
    id=str,
    object=Literal["response"],
    created_at=int,
    model=str,
    status=Literal["completed", "incomplete"],
    output=list[Object],
    usage=Object | None,
    swarm=Turn,
)
AgentCard = _shape("AgentCard", name=str, description=str, version=str, supportedInterfaces=list[Object])
RpcAnswer = _shape("RpcAnswer", jsonrpc=Literal["2.0"], id=(Any, None), result=(Any, None), error=(Object, None))
