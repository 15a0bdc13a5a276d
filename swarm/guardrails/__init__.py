"""The guardrails that come with ringswarm, and what one of your own returns to change a text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any

__all__ = ["Rewrite", "Rule", "no_false_claims", "redact", "streams"]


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


class Streaming(partial[Any]):
    """A guardrail that can judge the start of a text. `settled` says how many of its characters."""

    settled: Callable[[str], int]


def _whole_sentences(text: str) -> int:
    return max((found.end() for found in re.finditer(r"[.!?]\s|[\n。]", text)), default=0)


def streams(settled: Callable[[str], int] = _whole_sentences) -> Callable[[Callable[..., Any]], Streaming]:
    """Marks an output guardrail as able to judge a reply while it is written, by default after each sentence.

    `settled` gets the text so far, and returns the length of the start whose verdict no later text can change.
    """

    def mark(function: Callable[..., Any]) -> Streaming:
        update_wrapper(guardrail := Streaming(function), function)
        guardrail.settled = settled
        return guardrail

    return mark


def _settled_for_redact(text: str) -> int:
    from swarm.guardrails.settled import settled_length

    return settled_length(text)


@streams(_settled_for_redact)
def redact(text: str, thread: Any = None) -> bool | Rewrite:
    """Removes card numbers, email addresses and phone numbers."""
    from swarm.guardrails.personal_data import without_personal_data  # phonenumbers takes time to import

    said = thread.messages[-2:] if thread else []
    question = next((one["content"] for one in reversed(said) if one["role"] == "assistant"), "")
    clean = without_personal_data(text, question)
    return clean == text or Rewrite(clean)
