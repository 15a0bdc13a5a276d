"""What a caller may ask of a thread."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from swarm.documents.attachments import Attachment
from swarm.support.errors import UsageError
from swarm.support.text import clean

MAX_MESSAGE_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Send:
    """`history` is put before the message as if it had happened, and its last agent holds the thread.

    With `resend`, the text of an unfinished last turn is taken for a second try, and carries that turn on.
    """

    text: str
    key: str | None = None
    history: Sequence[Mapping[str, Any]] = ()
    resend: bool = False
    attach: Sequence[Attachment] = ()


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


@dataclass(frozen=True)
class StaffReply:
    """A person answers, hands the thread on, or both. `after` is the position up to which they had read it."""

    operator: str
    text: str = ""
    hand_to: str | None = None
    task: str = ""
    after: int | None = None
    key: str | None = None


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


TurnRequest = Send | Finish | StaffReply
Request = TurnRequest | Switch | Assign | UndoTurn | Note | TakeOver


def digest_of(request: TurnRequest) -> str:
    """What tells one request from another under the same idempotency key."""
    match request:
        case Send():
            return digest_of_message(request.text, [file.without_keys().digest for file in request.attach])
        case Finish():
            return _digest([request.approve, request.decisions, request.answer])
        case StaffReply():
            return _digest({"reply": [request.text, request.hand_to, request.task]})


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


def named(operator: object) -> str:
    if not isinstance(operator, str) or not 0 < len(operator.strip()) <= 100:
        raise UsageError("An operator's name is 1 to 100 characters.")
    return operator


def checked_key(key: object) -> str | None:
    if key is not None and not isinstance(key, str):
        raise UsageError(f"An idempotency key is text, not {type(key).__name__}.")
    return key or None
