"""How much of a text that is still being written `redact` will treat the same way, whatever follows."""

import re
from bisect import bisect_right

from swarm.guardrails.cards import CELLS, digits_in
from swarm.guardrails.labels import REACH
from swarm.guardrails.personal_data import plain_text

FEWEST_DIGITS = 7  # of a phone number or a card
LOOK_AHEAD = 48  # characters after a figure, for its unit, a label, or the rest of an IBAN
_BETWEEN_DIGITS = r"(?:\\n|[\W_])*+"
_FIGURE = re.compile(rf"\d(?:{_BETWEEN_DIGITS}\d)*+")
_MAY_GO_ON = re.compile(rf"{_BETWEEN_DIGITS}\Z")
_BREAK = re.compile(r"(?<!\+)\s|[,!?。、]")  # No address holds one of these, and no number starts with one.
_OPENS_CELL = re.compile(r'(?<![^,;\t\n])"')


def settled_length(text: str) -> int:
    plain, gaps = plain_text(text)
    breaks = [0, *(found.end() for found in _BREAK.finditer(plain))]
    end = breaks[-1]
    for figure in reversed(list(_FIGURE.finditer(plain))):
        if figure.start() < end < _decided_at(plain, figure):
            end = breaks[bisect_right(breaks, figure.start()) - 1]
    return end + bisect_right(gaps, end - 1)


def _decided_at(text: str, figure: re.Match[str]) -> int:
    """How much of the text must be read to tell whether a figure is personal. It may be more than there is."""
    not_yet = len(text) + 1
    if _MAY_GO_ON.match(text, figure.end()):
        return not_yet
    if len(digits_in(figure[0])) < FEWEST_DIGITS:
        return 0
    # In a table, a figure's meaning depends on the rest of its row, and cells of four digits also on the next row.
    rows = 2 if CELLS.search(figure[0]) else int("\n" in text[: figure.end()])
    end = figure.end()
    for _ in range(rows):
        end = text.find("\n", end) + 1 or not_yet
    end = max(end, figure.end() + LOOK_AHEAD, REACH + 1)
    return not_yet if _OPENS_CELL.search(text, 0, end) else end  # A quoted cell may run over any number of lines.
