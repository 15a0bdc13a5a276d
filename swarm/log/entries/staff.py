"""What staff do."""

from dataclasses import dataclass

from swarm.log.entries.base import Entry


@dataclass(slots=True, kw_only=True)
class Wait(Entry):
    """A person has the branch, from the time `since`. It is `unasked` if they took it over."""

    kind = "wait"
    since: float = 0
    unasked: bool = False


@dataclass(slots=True, kw_only=True)
class Joined(Entry):
    """An operator took over a paused turn at the time `since`, and has it until its last call is decided."""

    kind = "joined"
    since: float = 0


@dataclass(slots=True, kw_only=True)
class PersonMessage(Entry):
    """What a person wrote to the user. `unread_since` is when the first message came that they had not read."""

    kind = "person"
    unread_since: float = 0


@dataclass(slots=True, kw_only=True)
class StaffNote(Entry):
    """What a person wrote for staff alone. It is no part of the thread's state, so no model can be sent it."""

    kind = "private_note"
    key: str | None = None


@dataclass(slots=True, kw_only=True)
class AgentNote(StaffNote):
    """A note that its author sent to the agents too."""

    kind = "staff_note"


@dataclass(slots=True, kw_only=True)
class HandOn(Entry):
    """A person has finished, or without `by` the thread went back to a calling team. It ends the branch."""

    kind = "hand_on"


@dataclass(slots=True, kw_only=True)
class Label(Entry):
    """A verdict on the turn that starts with the entry `turn`: whether it was good, and who `should` have it."""

    kind = "label"
    turn: str = ""
    good: bool | None = None
    should: str | None = None
