"""Replacing card numbers, email addresses and phone numbers in a text. Every other character stays as it was."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from swarm.guardrails.cards import Span, cards_in
from swarm.guardrails.labels import Labels
from swarm.guardrails.phones import phones_in

_INVISIBLE = "\u200b"
_LETTER = r"[^\W_\u2e80-\U0010ffff]"  # of a script that puts spaces around an address
_LOCAL_PART = re.compile(rf"(?:(?:{_LETTER}|[_.%+-]|(?<=\w)'(?=\w)){{1,64}}|[\w.]{{1,64}})")
_DOMAIN = re.compile(rf"@(?:[^\W_][\w-]{{0,62}}\.){{1,8}}(?:(?:(?!\d){_LETTER}){{2,24}}|[^\W\d_]{{2,24}})")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?\b", re.IGNORECASE | re.ASCII)
_OTHER_FIGURES = re.compile(
    r"""(?=[\da-f])(?<![\d+])(?<!\d[./-])(?:
        (?:19|20)\d\d([./-])[01]?\d\1[0-3]?\d | [0-3]?\d([./-])[0-3]?\d\2(?:19|20)\d\d  # dates
      | [0-2]?\d:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?
      | (?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(?:25[0-5]|2[0-4]\d|1?\d?\d)               # IP addresses
      | [\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}                                        # UUIDs
      | 97[89]-\d{1,5}-\d{1,7}-\d{1,6}-\d                                               # ISBNs
      | 9[2-5]\d\d(?:\ \d{4}){4}\ \d\d                                                  # USPS parcels
    )(?!\d|[./-]\d{1,4}(?![\d:]))""",
    re.VERBOSE,
)


def without_personal_data(text: str, question: str = "") -> str:
    plain, gaps = plain_text(text)
    labels, found = Labels(plain, question), list[tuple[int, int, str]]()

    def take(spans: Iterable[Span], words: str = "") -> None:
        """Mask the spans, so that later searches skip them. With `words`, they are also replaced in the result."""
        nonlocal plain
        merged = _merged(spans)
        found.extend((start, end, words) for start, end in merged if words)
        plain = _replaced(plain, [(start, end, "\0" * (end - start)) for start, end in merged])

    take(_addresses(plain), "[email address]")
    take(_ibans(plain))
    take(one.span() for one in _OTHER_FIGURES.finditer(plain))
    take(cards_in(plain, labels), "[card number]")
    take(phones_in(plain, labels), "[phone number]")
    places = [(start + bisect_right(gaps, start), end + bisect_right(gaps, end - 1), by) for start, end, by in found]
    return _replaced(text, sorted(places))


def plain_text(text: str) -> tuple[str, list[int]]:
    """The text with plain digits and signs, and without invisible characters; and the place in it of each of those."""
    plain = text if text.isascii() else text.translate({ord(one): _plain(one) for one in set(text)})
    gaps = [found.start() - count for count, found in enumerate(re.finditer(_INVISIBLE, plain))]
    return re.sub(r"\r(?!\n)", "\n", plain.replace(_INVISIBLE, "")), gaps


def _plain(character: str) -> str:
    """The one ASCII character that a digit, a dash, a space or a full-width sign stands for."""
    if unicodedata.category(character) in ("Cf", "Mn", "Mc", "Me"):  # no width, or an accent that is written apart
        return _INVISIBLE
    if character.isdecimal():
        return str(int(character))
    if unicodedata.category(character) == "Pd" or character == "\u2212":
        return "-"
    usual = unicodedata.normalize("NFKC", character)
    return usual if len(usual) == 1 and usual.isascii() and unicodedata.category(character) != "No" else character


def _addresses(text: str) -> Iterator[Span]:
    for domain in _DOMAIN.finditer(text):
        before = text[max(domain.start() - 64, 0) : domain.start()]
        # Searching backwards from the "@" takes one try, and forwards one for each character.
        if local := _LOCAL_PART.match(before[::-1]):
            yield domain.start() - local.end(), domain.end()


def _ibans(text: str) -> Iterator[Span]:
    for found in _IBAN.finditer(text):
        written = found[0]
        while len(iban := written.replace(" ", "")) >= 15:  # the pattern may have taken in the next words
            if int("".join(str(int(one, 36)) for one in iban[4:] + iban[:4])) % 97 == 1:
                yield found.start(), found.start() + len(written)
                break
            written = written.rpartition(" ")[0]


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def _replaced(text: str, places: list[tuple[int, int, str]]) -> str:
    pieces, done = [], 0
    for start, end, words in places:
        pieces += [text[done:start], words]
        done = end
    return "".join(pieces) + text[done:]
