"""The part of a text that shows why a search found it."""

from bisect import bisect_left

from swarm.support.terms import fold

_STEP = 1000


def excerpt(text: str, query: str, before: int, length: int) -> tuple[str, str]:
    """About `length` characters around the first word of the query that the text holds, and that word as written."""
    start, end = next(filter(None, (_span(text, word) for word in fold(query).split())), (0, 0))
    first = max(start - before, 0) if len(text) > length else 0
    last = max(first + length, end)
    return "…" * (first > 0) + text[first:last] + "…" * (last < len(text)), text[start:end]


def _span(text: str, word: str) -> tuple[int, int] | None:
    """Folding changes lengths, so a position in the folded text is none in the text. Slices are folded instead."""
    reach = 2 * _STEP + len(word)
    low = next((at for at in range(0, len(text), _STEP) if word in fold(text[at : at + reach])), None)
    if low is None:
        return None
    end = low + bisect_left(range(low, low + reach), True, key=lambda at: word in fold(text[low:at]))
    start = low + bisect_left(range(low, end), True, key=lambda at: word not in fold(text[at:end])) - 1
    while end < len(text) and not fold(text[end]):  # The last letter keeps its accents.
        end += 1
    return start, end
