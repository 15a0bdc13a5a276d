"""What is recorded about a turn or a thread as a whole."""

from dataclasses import dataclass, field
from typing import Any

from swarm.log.entries.base import Entry
from swarm.pauses import Pauses


@dataclass(slots=True, kw_only=True)
class Resumed(Entry):
    """A request to finish the turn came with an idempotency key. `digest` tells it from other requests.

    With a text, it is the user's plain yes or no, and may have no key.
    """

    kind = "resumed"
    key: str = ""
    digest: str = ""


@dataclass(slots=True, kw_only=True)
class Spent(Entry):
    """The usage of a step that ended with no reply."""

    kind = "spent"


@dataclass(slots=True, kw_only=True)
class Summary(Entry):
    """Stands for every turn before the one that starts with the entry `upto`. The `barred` agents do not get it.

    With `through`, it also stands for that turn's talk up to and including that entry: see `talk.foldable`.
    """

    kind = "summary"
    upto: str = ""
    through: str = ""
    barred: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class SetValues(Entry):
    """The caller changed the thread's values: with a request, or `assigned` them by themselves.

    `timezone_hint` is the zone that the sender's browser named. It is not one of the values.
    """

    kind = "set"
    assigned: bool = False
    timezone_hint: str | None = None
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class End(Entry):
    """How a turn stood when it stopped running. `pending` is what the caller was shown of its pauses.

    `wait` is its row in the inbox, if it waits for staff. It is `unattended` if the mailbox or staff set it going,
    so that no request of the user's was waiting for what it said. `version` is that of the team that ran it.
    """

    kind = "end"
    version: str = ""
    unattended: bool = False
    status: str = "cancelled"
    error: str | None = None
    pending: Pauses = field(default_factory=Pauses)
    wait: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Undo(Entry):
    kind = "undo"
    turn: int = 0
