"""Card numbers. One figure in ten passes the Luhn check, so the issuer's prefix and the layout must fit as well."""

import re
from collections.abc import Iterator

from swarm.guardrails.labels import Labels

Span = tuple[int, int]

_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5[1-5]|2[2-7]|8[126]|97)\d{14}|3[47]\d{13}|3[0689]\d{12}(?:\d\d)?|(?:35|5[06-8]|6\d)\d{14,17}"
)
_GAP = r"(?:[ ./_*+~·•-]{1,8}+(?:\r?\n[ >]{0,8}+)?|\r?\n[ >]{0,8}+|\\n)\n?"
_ANY_GAP = r"(?:[^\w\0]|_){1,12}+"
_DIGITS = re.compile(r"\d+")
_UNBROKEN = re.compile(rf"(?<!\d)(?:\d{{13,19}}|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}})(?!\d)")
_FOURS = re.compile(rf"(?<!\d)\d{{4}}(?:{_GAP}\d{{4}}(?!\d)){{2,}}+(?:{_GAP}\d{{1,3}}(?!\d))?")
CELLS = re.compile(r"(?<!\d)(?<!\d[,;|\t])\d{4}( ?([,;|\t]) ?)\d{4}\1\d{4}\1\d{4}(?!\1?\d)")
_RUN = re.compile(rf"(?<!\d)\d++(?:{_GAP}\d++)++")
_LOOSE_RUN = re.compile(rf"(?<!\d)\d++(?:{_ANY_GAP}\d++)++")
_FRACTION = re.compile(r"(?<!\d)\d{1,3}\.$")


def cards_in(text: str, labels: Labels) -> Iterator[Span]:
    """The spans of card numbers. They may overlap."""
    for found in _UNBROKEN.finditer(text):
        start, end = found.span()
        if _passes_luhn(digits := digits_in(found[0])) and not _FRACTION.search(text, max(start - 5, 0), start):
            label = labels.at(start)
            if label.kind == "card" or (_is_card(digits) and label != ("reference", True)):
                yield start, end
    for found in _FOURS.finditer(text):
        yield from _in_fours(text, found, labels)
    for found in CELLS.finditer(text):
        if _is_card(digits_in(found[0])) and not _in_table(text, found):
            yield found.span()
    for found in _RUN.finditer(text):
        fits = 13 < len(found[0]) < 120 and _is_evenly_grouped(found[0]) and _is_card(digits_in(found[0]))
        if fits and labels.at(found.start()) != ("reference", True):
            yield found.span()
    for found in _LOOSE_RUN.finditer(text):
        if len(found[0]) > 13:
            yield from _after_label(text, found, labels)


def _in_fours(text: str, chain: re.Match[str], labels: Labels) -> list[Span]:
    """A card may stand next to other figures, such as its expiry date. In a table of figures, a few pass by chance."""
    groups, cards, at = [one.span() for one in _DIGITS.finditer(text, *chain.span())], [], 0
    while at + 4 <= len(groups):
        ends = [end for _, end in groups[at + 3 : at + 5]]
        if end := next((end for end in reversed(ends) if _is_card(digits_in(text[groups[at][0] : end]))), None):
            cards.append((groups[at][0], end))
        at += 4 if end else 1
    if len(groups) > 12 and len(cards) * 4 < len(groups) * 0.6:
        return [card for card in cards if labels.at(card[0]) == ("card", True)]
    is_long_reference = cards and len(digits_in(chain[0])) > 20 and labels.at(chain.start()) == ("reference", True)
    return [] if is_long_reference else cards


def _after_label(text: str, run: re.Match[str], labels: Labels) -> Iterator[Span]:
    """After a label such as "card", the digits may be spaced in any way."""
    digits, start = "", run.start()
    for group in _DIGITS.finditer(text, start, min(run.end(), start + 250)):
        if len(digits := digits + group[0]) > 19:
            return
        if _is_card(digits) and labels.at(start).kind == "card":
            yield start, group.end()


def _is_evenly_grouped(run: str) -> bool:
    """Whether the groups have regular sizes and separators, as when someone types one long number."""
    sizes, gaps = [len(group) for group in _DIGITS.findall(run)], set(_DIGITS.split(run)[1:-1])
    if len({gap for gap in gaps if "\n" not in gap}) > 1 or (gaps == {"."} and len(sizes) == 2):
        return False
    return len(set(sizes[:-1])) == 1 or all(size % 4 == 0 for size in sizes)


def _in_table(text: str, cells: re.Match[str]) -> bool:
    before = text[max(cells.start() - 500, 0) : cells.start()].split("\n")[-2:-1]
    after = text[cells.end() : cells.end() + 500].split("\n")[1:2]
    return any(line.count(cells[2]) >= 3 for line in before + after)


def digits_in(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def _is_card(digits: str) -> bool:
    if not (_ISSUED.fullmatch(digits) and _passes_luhn(digits)):
        return False
    is_barcode = len(digits) == 13 and sum(map(int, digits + digits[1::2] * 2)) % 10 == 0
    return not is_barcode


def _passes_luhn(digits: str) -> bool:
    doubled = digits[-2::-2].translate(str.maketrans("0123456789", "0246813579"))
    return digits[0] != "0" and sum(map(int, digits[::-2] + doubled)) % 10 == 0
