"""From text to the terms that a search compares. Threads, facts, items and passages are all split here.

No database splits or folds text itself, so SQLite and PostgreSQL find the same in every script. Terms are stored:
a change to them, or to `fold`, needs a schema step that makes the stored ones again.
"""

import math
import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words, and Korean joins particles to them.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]+"
)
# Only the marks that writers leave out: Latin, Greek and Cyrillic accents, and Hebrew and Arabic vowel points.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670]")
# Unicode does not decompose these.
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th", "’": "'"}
)


def fold(text: str) -> str:
    """The text without case, accents or differences of width."""
    if text.isascii():
        return text.lower()
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


class _Spacing(dict[int, str]):
    """A table for `str.translate` that blanks punctuation and sets each unspaced character apart."""

    def __missing__(self, code: int) -> str:
        kept = chr(code) if unicodedata.category(chr(code))[0] in "LNM" else " "
        return self.setdefault(code, f" {kept} " if _UNSPACED.match(kept) else kept)


_SPACING = _Spacing()


def words_in(text: str) -> list[str]:
    """The folded words, in order. In a script without spaces, each character counts as a word."""
    return fold(text).translate(_SPACING).split()


def phrases_in(query: str) -> list[str]:
    """What to look for among `words_in` a text: words, and pairs of characters where a script has no spaces."""
    folded = fold(query)
    pairs = [words_in(pair) for run in _UNSPACED.findall(folded) for pair in _slices(run, 2) or [run]]
    return list(dict.fromkeys([*words_in(_UNSPACED.sub(" ", folded)), *map(" ".join, filter(None, pairs))]))


def substring_terms(folded: str) -> set[str]:
    """Terms for finding parts of words: a text has all the terms of each of its substrings.

    They stand for every three characters in a row, and for every one and two in a script without spaces. Each is a
    16-bit hash, so an index of them holds no text, needs no quoting, and always fits in a PostgreSQL tsvector.
    """
    return set().union(*map(_substring_terms_of_word, set(folded.split())))


def shares_held(terms: Iterable[str], texts: Sequence[str], least_total: float = 0) -> list[float]:
    """For each text, the share of the terms that it contains, from 0 to 1. Rare terms weigh more."""
    scores, total = [0.0] * len(texts), 0.0
    for term in terms:
        holders = [at for at, text in enumerate(texts) if term in text]
        weight = math.log(1 + len(texts) / max(len(holders), 1))
        total += weight
        for at in holders:
            scores[at] += weight
    total = max(total, least_total) or 1
    return [score / total for score in scores]


def _substring_terms_of_word(word: str) -> tuple[str, ...]:
    return (_cached_hashes if len(word) <= 20 else _hashes)(word)


def _hashes(word: str) -> tuple[str, ...]:
    short = [piece for run in _UNSPACED.findall(word) for piece in (*run, *_slices(run, 2))]
    return tuple(f"{zlib.crc32(piece.encode()) & 0xFFFF:x}" for piece in {*_slices(word, 3), *short})


_cached_hashes = lru_cache(maxsize=8192)(_hashes)


def _slices(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(len(text) - length + 1)]
