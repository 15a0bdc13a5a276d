"""The guardrails that come with ringswarm, and what one of your own returns to change a text."""

import re
from dataclasses import dataclass
from typing import Any

__all__ = ["Rewrite", "Rule", "redact"]

_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[^\W_][\w-]{0,62}\.){1,8}[^\W\d_]{2,24}", re.IGNORECASE)
_ASCII_EMAIL = re.compile(_EMAIL.pattern, re.ASCII)  # for scripts that put no space around an address
_GAP = r"[ \t\u00a0\u202f.\u2010-\u2015-]"
_DIGIT_GROUPS = re.compile(rf"\d+(?:{_GAP}{{1,2}}\d+)*")
_PHONE = re.compile(
    rf"""(?<![a-zA-Z\d#$€£])(?<!\d[.,/:-])(?:
        \+\d(?:(?:{_GAP}|[()/]){{0,2}}\d){{7,14}}
      | (?:1{_GAP})?(?:\(\d{{2,5}}\){_GAP}?|\d{{3}}{_GAP})\d{{3,4}}{_GAP}\d{{4}}
      | \(?0[1-9](?:(?:{_GAP}|[)/]){{0,2}}\d){{7,10}}
      | 00[1-9](?:{_GAP}?\d){{8,13}}
      | \d{{3}}-\d{{4}}
      | \d{{10,11}}
    )(?![a-zA-Z\d]|[.,/:-]\d)""",
    re.VERBOSE,
)
_DATE = re.compile(r"\d\d?([./-])\d\d?\1(?:19|20)\d\d")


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


def redact(text: str, thread: Any = None) -> bool | Rewrite:
    """Removes card numbers, email addresses and phone numbers."""
    clean = _EMAIL.sub("[email address]", _ASCII_EMAIL.sub(_whole_address, text))
    clean = _DIGIT_GROUPS.sub(lambda found: _without_cards(found[0]), clean)
    clean = _PHONE.sub(lambda found: found[0] if _DATE.match(found[0]) else "[phone number]", clean)
    return clean == text or Rewrite(clean)


def _whole_address(found: re.Match[str]) -> str:
    """Leaves an address that starts with accented letters for the wider pattern."""
    before = found.string[max(found.start() - 1, 0) : found.start()]
    return found[0] if before.isalpha() and ord(before) < 0x2E80 else "[email address]"


def _without_cards(run: str) -> str:
    """A card's number may stand next to other figures, such as its expiry date."""
    groups, kept, end, first = list(re.finditer(r"\d+", run)), [], 0, 0
    while first < len(groups):
        digits, last = "", None
        for at in range(first, min(first + 19, len(groups))):
            digits += groups[at][0][:20]
            last = at if 13 <= len(digits) <= 19 and _passes_luhn(digits) else last
        if last is not None:
            kept += [run[end : groups[first].start()], "[card number]"]
            end, first = groups[last].end(), last
        first += 1
    return "".join(kept) + run[end:]


def _passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return int(digits[0]) != 0 and sum(number - 9 * (number > 9) for number in doubled) % 10 == 0
