"""Citations such as [1] in an answer. Passages are numbered afresh in each turn, so a number holds only there."""

import re
from collections.abc import Container, Iterable
from typing import Any

from swarm.log.entries import Entry, Passages

_NUMBER = r"[1-9]\d{0,2}"
# Code comes first, so that `items[1]` is left alone. It may still be open at the end of a text that is streaming.
_CODE_OR_CITATION = re.compile(
    rf"(?P<ticks>`+)(?:.*?(?P=ticks)|.*)|(?P<gap> *)[\[【]\^?(?P<numbers>{_NUMBER}(?: ?[,–-] ?{_NUMBER})*)[\]】](?!\()",
    re.DOTALL,
)
_MAY_GO_ON = re.compile(r"(?: *[\[【][\^\d, –-]*[\]】]?| +|`+)\Z")


def shown_in(turn: Iterable[Entry]) -> dict[int, dict[str, Any]]:
    return {one["number"]: one for entry in turn if isinstance(entry, Passages) for one in entry.passages}


def cited_in(text: str) -> list[int]:
    return list(dict.fromkeys(number for found in _CODE_OR_CITATION.finditer(text) for number in _numbers(found)))


def places_in(text: str) -> list[tuple[int, int, int]]:
    """The number, start and end of each citation."""
    found = _CODE_OR_CITATION.finditer(text)
    return [(number, one.end("gap"), one.end()) for one in found for number in _numbers(one)]


def citing_only(text: str, numbers: Container[int]) -> str:
    """The text without its citations of other numbers. A list or a range becomes one pair of brackets for each."""

    def kept(found: re.Match[str]) -> str:
        if found["ticks"]:
            return found[0]
        marks = "".join(f"[{number}]" for number in _numbers(found) if number in numbers)
        return marks and found["gap"] + marks

    return _CODE_OR_CITATION.sub(kept, text)


def settled(text: str) -> str:
    """A streaming text without an end that may yet turn out to be a citation."""
    return text[: len(text) - len(found[0])] if (found := _MAY_GO_ON.search(text[-200:])) else text


def _numbers(found: re.Match[str]) -> list[int]:
    spans = [[int(end) for end in re.split("[–-]", part)] for part in (found["numbers"] or "").split(",") if part]
    return [number for span in spans for number in range(span[0], span[-1] + 1)]
