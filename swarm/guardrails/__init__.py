"""The guardrails that come with ringswarm, and what one of your own returns to change a text."""

from dataclasses import dataclass
from typing import Any

__all__ = ["Rewrite", "Rule", "no_false_claims", "redact"]


@dataclass(frozen=True)
class Rewrite:
    """Lets `text` through in place of the text that was checked, which is then neither stored nor sent."""

    text: str


@dataclass(frozen=True)
class Rule:
    """A rule in plain words, which a model judges. `refusal` is what the user gets when a text breaks it."""

    rule: str
    refusal: str = ""
    model: str | None = None


@dataclass(frozen=True)
class ClaimsCheck:
    """An output guardrail: a reply that claims an action which the thread does not show goes back to its agent."""

    name: str = "no_false_claims"


no_false_claims = ClaimsCheck()


def redact(text: str, thread: Any = None) -> bool | Rewrite:
    """Removes card numbers, email addresses and phone numbers."""
    from swarm.guardrails.personal_data import without_personal_data  # phonenumbers takes time to import

    said = thread.messages[-2:] if thread else []
    question = next((one["content"] for one in reversed(said) if one["role"] == "assistant"), "")
    clean = without_personal_data(text, question)
    return clean == text or Rewrite(clean)
