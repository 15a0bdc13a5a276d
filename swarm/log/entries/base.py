"""What every entry has."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from swarm.support.calls import Usage, new_id

MAIN = ""
BLOCKED_MESSAGE = "(A message was blocked here.)"
# "unknown": it was started and its result never came. "handoff" and "report" answer the team's own tools.
Outcome = Literal["ok", "error", "refused", "denied", "unknown", "handoff", "report"]
Reason = Literal["handoff", "queued", "fast", "fallback", "hand_back", "user", "takeover"]


@dataclass(slots=True, kw_only=True)
class Part:
    """An attachment. Its `size` bytes are stored once, outside the entry, under their SHA-256 `digest`.

    tokens       What it costs a model that sees it, or 0 if none is shown more than its text.
    text         What agents read of a document. It is stored like the bytes, under `text_digest`.
    text_tokens  What its label and its text take in a view.
    clipped      The text is only the start and the end of the document's.
    """

    digest: str
    media_type: str
    name: str = ""
    size: int = 0
    tokens: int = 0
    text: str = field(default="", compare=False, repr=False)
    text_digest: str | None = None
    text_tokens: int = 0
    clipped: bool = False


@dataclass(slots=True, kw_only=True)
class Entry:
    """`branch` is MAIN, or the id of the delegation whose worker this belongs to.

    `withheld` is text that only staff may read, in whose place `text` stands. `blocked_by` names the guardrail, if one
    withheld it. `by` names the operator whose act this is.
    """

    kind: ClassVar[str] = "unknown"
    text: str = ""
    agent: str | None = None
    branch: str = MAIN
    id: str = field(default_factory=new_id)
    usage: Usage | None = None
    withheld: str = ""
    blocked_by: str = ""
    by: str = ""

    @property
    def answers(self) -> bool:
        """Whether this is a branch's last word, unless a queued handoff follows."""
        return False

    @property
    def speaker(self) -> str | None:
        return self.agent
