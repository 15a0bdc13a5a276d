"""What a caller may ask of a thread."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from swarm.documents.attachments import Attachable, Attachment, read_all
from swarm.graph.plain_verdict import plain_verdict
from swarm.log.entries import Entry, Resumed, parts_in
from swarm.support.errors import Forbidden, UsageError
from swarm.support.text import clean

MAX_MESSAGE_CHARACTERS = 1_000_000
MAX_CUSTOMER_CHARACTERS = 20_000


@dataclass(frozen=True)
class FromClient:
    """The tools that a request brings, as in `ClientTools`, and by call id the results of those that it has run."""

    tools: Sequence[dict[str, Any]] = ()
    results: Mapping[str, str] = field(default_factory=dict)
    is_customer: bool = False


@dataclass(frozen=True)
class Send:
    """`history` is put before the message as if it had happened, and its last agent holds the thread.

    With `resend`, the text of an unfinished last turn is taken for a second try, and carries that turn on.
    `earlier` are further new messages, which came just before this one and are answered with it.
    A `detached` request has nobody waiting for it, so it is finished even if this process is not there to do it.
    `seen` is the position up to which the sender had read the thread, if they say. `told` is as in a UserMessage.
    A detached request that `waits` is like any other while its process lives: it waits for a busy thread, and a
    failure is its answer. Otherwise it is refused at once, to be posted, and its turn is retried.
    With `decides`, a plain yes or no decides the approvals that the sender has been shown. It is `sure` if `seen`
    is the sender's own word, so that a yes cannot be a repeat. `timezone_hint` is the zone of the sender's browser.
    """

    text: str
    key: str | None = None
    history: Sequence[Mapping[str, Any]] = ()
    resend: bool = False
    attach: Sequence[Attachment] = ()
    earlier: Sequence["Send"] = ()
    detached: bool = False
    seen: int | None = None
    told: int = 0
    waits: bool = False
    sure: bool = False
    decides: bool = False
    client: FromClient | None = None
    timezone_hint: str | None = None

    @classmethod
    def of(cls, text: str, attach: Sequence[Attachable] = (), key: str | None = None, **more: Any) -> "Send":
        """Read the files, and refuse what is no message."""
        files = read_all(attach)
        check_message(text, bool(files))
        return cls(text, checked_key(key), attach=files, **more)

    def from_customer(self) -> "Send":
        """The request as a customer may make it. Their own messages in a history are served as new ones."""
        if any(message.get("role") != "user" for message in self.history):
            raise Forbidden("A customer cannot supply a history. Name the thread, and the server keeps it.")
        earlier = [*(Send.of(one["content"], one.get("attach") or ()) for one in self.history), *self.earlier]
        _require_customer_sized([one.text for one in (*earlier, self)])
        return replace(self, history=(), earlier=earlier, decides=True)

    @property
    def is_plain_verdict(self) -> bool:
        return self.decides and not (self.attach or self.earlier) and plain_verdict(self.text) is not None


@dataclass(frozen=True)
class ServeMail:
    """Run one turn for what is due in the thread's mailbox."""


@dataclass(frozen=True)
class StopRetrying:
    """Cancel a turn that is waiting to be taken up again. Only an `operator` cancels what staff asked for."""

    operator: bool = False


@dataclass(frozen=True)
class GiveUp:
    """Cancel the turn that began with the entry `turn`, if it is paused. What waits in it is never run."""

    turn: str


@dataclass(frozen=True)
class Finish:
    """`approve` and `answer` hold only for `shown`: the calls that were waiting when the caller asked.

    The caller is `blind` if it has not read them. `operator` names the member of staff who asks, if one does.
    """

    approve: bool | None = None
    decisions: Mapping[str, Any] = field(default_factory=dict)
    answer: str | None = None
    key: str | None = None
    shown: frozenset[str] = frozenset()
    operator: str = ""
    blind: bool = False
    detached: bool = False
    waits: bool = False
    client: FromClient | None = None

    @classmethod
    def of(
        cls, approve: object, decisions: Mapping[str, Any] | None, answer: str | None, key: object, operator: str | None
    ) -> "Finish":
        if not isinstance(approve, bool | None):
            raise UsageError(f"approve is True or False, not {approve!r:.80}.")
        if answer is not None:
            check_message(answer)
        return cls(approve, decisions or {}, answer, checked_key(key), operator=operator or "")

    def from_customer(self) -> "Finish":
        if any(isinstance(verdict, Mapping) for verdict in self.decisions.values()):
            raise Forbidden("A customer can approve a call or decline it, but cannot change it.")
        _require_customer_sized([self.answer or "", *map(str, self.decisions.values())])
        return self

    @property
    def only_decides(self) -> bool:
        """Whether it says yes or no, and has no words for a model to read."""
        verdicts = [*self.decisions.values(), *([] if self.approve is None else [self.approve])]
        return bool(verdicts) and self.answer is None and all(isinstance(verdict, bool) for verdict in verdicts)


@dataclass(frozen=True)
class StaffReply:
    """A person answers, hands the thread on, or both. `after` is the position up to which they had read it.

    One who `hands_back` names no agent: the thread goes to the one that it came from, if it may.
    If that `settles` the matter, the customer's last message needs no answer. One who `closes` the thread does both,
    and is refused while a call waits or a message is unread.
    """

    operator: str
    text: str = ""
    hand_to: str | None = None
    task: str = ""
    after: int | None = None
    key: str | None = None
    hands_back: bool = False
    settles: bool = False
    closes: bool = False


@dataclass(frozen=True)
class Note:
    """For staff alone, unless it is `for_agents` too."""

    operator: str
    text: str
    key: str | None = None
    for_agents: bool = False


@dataclass(frozen=True)
class TakeOver:
    operator: str


@dataclass(frozen=True)
class Switch:
    agent: str


@dataclass(frozen=True)
class Assign:
    """Change the thread's values, and leave its last turn as it stands. None removes a value."""

    values: Mapping[str, Any]


@dataclass(frozen=True)
class UndoTurn:
    """With `at`, only if the thread still ends at that position. Only an `operator` withdraws staff's work."""

    at: int | None = None
    operator: str = ""


@dataclass
class Cancellation:
    """Set once a turn has been cancelled. No further tool starts then, and those that run have until `tools_until`.

    With `resume`, it is only this process that stops, so work that has been promised is left for another.
    """

    tools_until: float | None = None
    resume: bool = False

    def __bool__(self) -> bool:
        return self.tools_until is not None


TurnRequest = Send | Finish | StaffReply
Request = TurnRequest | Switch | Assign | UndoTurn | Note | TakeOver | ServeMail | StopRetrying | GiveUp


def digest_of(request: TurnRequest) -> str:
    """What tells one request from another under the same idempotency key."""
    match request:
        case Send():
            return digest_of_message(request.text, [file.without_keys().digest for file in request.attach])
        case Finish(client=FromClient(results=results)) if results:
            return _digest([request.approve, request.decisions, request.answer, results])
        case Finish():
            return _digest([request.approve, request.decisions, request.answer])
        case StaffReply():
            return _digest({"reply": [request.text, request.hand_to, request.task]})


def digest_of_entry(entry: Entry) -> str:
    """That of the request which was saved as this entry. Nothing is kept of a rewritten text, so for that it is ""."""
    if isinstance(entry, Resumed):
        return entry.digest
    if getattr(entry, "rewritten", False):
        return ""
    text = entry.withheld if entry.blocked_by else entry.text
    return digest_of_message(text, [part.digest for part in parts_in([entry])])


def digest_of_message(text: str, files: Sequence[str]) -> str:
    """`files` are the digests of its attachments."""
    return _digest({"text": clean(text), "files": list(files)} if files else clean(text))


def _digest(asked: object) -> str:
    return hashlib.sha256(json.dumps(asked, sort_keys=True, default=repr).encode()).hexdigest()[:32]


def check_message(text: object, has_files: bool = False) -> None:
    if not isinstance(text, str):
        raise UsageError(f"A message is text, not {type(text).__name__}.")
    if not text.strip() and not has_files:
        raise UsageError("The message is empty.")
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise UsageError(f"The message is longer than the limit of {MAX_MESSAGE_CHARACTERS:,} characters.")


def _require_customer_sized(texts: Sequence[str]) -> None:
    if sum(map(len, texts)) > MAX_CUSTOMER_CHARACTERS:
        raise UsageError(f"That is longer than the limit of {MAX_CUSTOMER_CHARACTERS:,} characters. Send it as a file.")


def named(operator: object) -> str:
    if not isinstance(operator, str) or not 0 < len(operator.strip()) <= 100:
        raise UsageError("An operator's name is 1 to 100 characters.")
    return operator


def checked_key(key: object) -> str | None:
    if key is not None and not isinstance(key, str):
        raise UsageError(f"An idempotency key is text, not {type(key).__name__}.")
    return key or None
