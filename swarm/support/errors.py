"""The errors. Each subclass of SwarmError says who is at fault: the user, a model, the database or a tool."""

from collections.abc import Iterable
from difflib import get_close_matches


class SwarmError(Exception):
    """Something went wrong. The message says what, where, and what to do."""


class UsageError(SwarmError):
    """A mistake in a team, a setting or an argument. Nothing was sent or stored."""


class NotReady(UsageError):
    """The team's own code failed before a turn could start."""


class NotFound(UsageError):
    """No such thread, or none that the caller may see."""


class Forbidden(UsageError):
    """Only an operator may do that."""


class OtherUser(Forbidden):
    """The thread belongs to another user."""


class Conflict(UsageError):
    """The thread has changed since the request was made, so the request no longer applies."""


class UnseenPause(Conflict):
    """A message would answer or deny a pause that its sender had not been shown."""


class AlreadyDecided(Conflict):
    """Somebody else was first to decide a call."""


class Claimed(Conflict):
    """A colleague has claimed the thread."""


class AmbiguousYes(Conflict):
    """An approval or an answer named no call, and could have been meant for an earlier pause."""

    cause = "Nothing was decided: this could be meant for an earlier request, so a yes must name its call."

    def __init__(self, calls: Iterable[str]) -> None:
        self.calls = list(calls)
        super().__init__(f"{self.cause} Read what waits now, and give its id in decisions: {', '.join(self.calls)}.")


class ModelError(SwarmError):
    """A model or its provider gave no usable reply."""


class ContextOverflow(ModelError):
    """A request was larger than the model's window."""


class StorageError(SwarmError):
    """The database could not be read or written."""


class ThreadBusy(StorageError):
    """Another writer holds the thread."""


class LimitReached(SwarmError):
    """The user has used all that they may for now. They can try again in `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = max(round(seconds), 1)


class MailboxFull(SwarmError):
    """The thread has too much unserved mail to take more."""


class ToolError(SwarmError):
    """A tool could not do its job. The model is given the message as it stands."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the closest valid name, or lists them all when none is close."""
    names = list(valid)
    lowered = {known.lower(): known for known in names}
    if close := get_close_matches(name[:200].lower(), lowered, n=1):
        return f'Did you mean "{lowered[close[0]]}"?'
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
