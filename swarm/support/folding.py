"""Comparing and shortening text in any script."""

import re
import unicodedata

# Only the marks that writers leave out: Latin, Greek and Cyrillic accents, and Hebrew and Arabic vowel points.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670]")
# Unicode does not decompose these.
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th", "’": "'"}
)


def fold(text: str) -> str:
    """The text without case, accents or differences of width. The result is stored: see `terms.py` before a change."""
    if text.isascii():
        return text.lower()
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def shorten(text: str, limit: int) -> str:
    """The text on one line, cut if need be at the end of a sentence, or else of a word."""
    line = " ".join(text.split())
    if len(line) <= limit:
        return line
    head = line[:limit]
    if (stop := max(head.rfind(". "), head.rfind("。"))) > limit // 2:
        return head[: stop + 1]
    return (head[:space] if (space := head.rfind(" ")) > limit // 2 else head) + "…"
