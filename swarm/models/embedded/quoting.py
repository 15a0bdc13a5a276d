"""Checks that a value came from the conversation, and finds the user's own spelling of it."""

import re
from difflib import SequenceMatcher

_FENCED = re.compile(r"```(?:[\w+#.-]*[ \t]*\r?\n)?(.*?)(?:\r?\n[ \t]*)?(?:```|\Z)", re.DOTALL)
_INLINE = re.compile(r"`([^`\n]+)`")
_WORD = re.compile(r"[^\W\d_]+|\d+")
# A closing sentence of plain words, on a line of its own.
_POSTSCRIPT = re.compile(r"\n\s*(?<=\n)(?:[A-Z][\w ,'’]*[.!?]|[A-Z][a-z]+(?: [a-z']+){2,}|[\w ,'’]+\?)\s*\Z")
_SIGN = re.compile(r"""[][(){}<>=+*/\\|&%#@$^~_;"]|\w\.\w""")
_JOINED = re.compile(r"\d+(?:[.:]\d+)+")
_IDENTIFIER = re.compile(r"\b(?:[a-z]+-?\d[a-z\d]*|\d+[a-z])\b")
_LINE_OF_CODE = re.compile(r"\n[ \t]*(?![A-Z][^\n]*[.?!:]\s*\n)\S")
_NUMERALS = "zero one two three four five six seven eight nine ten eleven twelve"
_MONTHS = "january february march april may june july august september october november december"
_FIGURES = [*enumerate(_NUMERALS.split()), *enumerate(_MONTHS.split(), 1)]
ADDRESS = re.compile(r"[\w.+'-]{1,64}@[\w.-]*\w")
ALIKE = 0.8


def flatten(text: str) -> str:
    """A text on one line."""
    return " ".join(text.split())


def sentences(text: str) -> list[str]:
    return [sentence for sentence in re.split(r"\n|(?<=[.!?])\s+(?=[A-Z])", text) if sentence.strip()]


def fenced(text: str) -> str | None:
    """The first Markdown code block, exactly."""
    block = _FENCED.search(text)
    return block[1] if block and block[1].strip() else None


def indented(text: str) -> bool:
    """Whether a text has an indented line, as code and reports on code do."""
    return re.search(r"\n[ \t]+\S", text) is not None


def marked(text: str) -> str | None:
    """The first code block, or else the longest stretch in backticks."""
    return fenced(text) or max(_INLINE.findall(text), key=len, default=None)


def starts(text: str) -> list[int]:
    """Where pasted material may begin: at a word, and no later than the first sign or line that prose does not have."""
    signs = [sign.end() for sign in (_SIGN.search(text), _LINE_OF_CODE.search(text)) if sign]
    if not signs and (colon := re.search(r"(?<=[:\n])\s*\S", text)):
        signs = [colon.end()]
    return [word.start() for word in re.finditer(r"(?<!\S)\S", text[: min(signs, default=0)])]


def ends(text: str) -> list[int]:
    """Where it may end: after a word, and no sooner than the last such sign."""
    last = max((sign.end() for sign in _SIGN.finditer(text)), default=0)
    return [word.end() for word in re.finditer(r"\S(?=\s|[.?!]*$)", text) if word.end() >= last]


def pasted(text: str, start: int) -> str | None:
    """The rest of a message from `start`, if that is set off by a colon or a line break, or runs over several lines."""
    before, rest = text[:start], text[start:]
    line = before[before.rfind("\n") + 1 :]
    if not line.strip() and (before or "\n" in rest):
        rest = line + rest
    elif not before.rstrip().endswith((":", "?")) and "\n" not in rest.strip():
        return None
    return _POSTSCRIPT.sub("", rest).rstrip("\r\n")


def verbatim(value: str, text: str) -> str | None:
    """The stretch of `text` that `value` is a copy or a slightly corrected copy of."""
    if value in text:
        return value
    if found := re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text, re.IGNORECASE):
        return found[0]
    blocks = SequenceMatcher(None, text, value, autojunk=False).get_matching_blocks()
    if not (blocks := [block for block in blocks if block.size > 1]):
        return None
    start, end = blocks[0].a, blocks[-1].a + blocks[-1].size
    while start and text[start - 1].isalnum():
        start -= 1
    while end < len(text) and text[end].isalnum():
        end += 1
    span = text[start:end]
    return span if SequenceMatcher(None, span.lower(), value.lower(), autojunk=False).ratio() >= ALIKE else None


def spans_of(text: str) -> list[str]:
    """Each run of one to four of a text's first words, without the punctuation around it."""
    found = list(re.finditer(r"[\w+](?:[^\s,;:()\"]*\w)?", text))[:80]
    return [text[first.start() : last.end()] for at, first in enumerate(found) for last in found[at : at + 4]]


def words(text: str) -> set[str]:
    """The words and numbers of a text, in lower case, with small numbers and months in figures too."""
    found = {word.lstrip("0") or "0" for word in _WORD.findall(text.casefold())}
    return found | {str(number) for number, name in _FIGURES if name in found}


def stems(text: str) -> set[str]:
    """The words that can tell one thing from another, without the ending of a plural."""
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.casefold()) if len(word) > 3}


def forms_of_codes(text: str) -> set[str]:
    """The form of each code in a text: that of "B12" and of "C7" is "A9", and that of "4471" is "9"."""
    codes = re.findall(r"\b(?:[A-Z]{1,4}\d+|\d+[A-Z]|\d{3,})\b", text)
    return {re.sub(r"\d+", "9", re.sub(r"[A-Z]", "A", code)) for code in codes}


def mentioned(value: object, text: str) -> bool:
    """Whether at least half of a value's words occur in a text, and every identifier such as "H52" in full."""
    spelt = str(int(value) if isinstance(value, float) and value.is_integer() else value).casefold()
    if isinstance(value, int | float):  # The 30 of "13:30" and of "$4.30" is no number of its own.
        text = _JOINED.sub(lambda found: found[0] if spelt in (found[0], found[0].rstrip("0")) else " ", text)
    codes = (re.sub(r"(?<=\d)(?=[a-z]$)", " ?", code) for code in _IDENTIFIER.findall(spelt))
    if not all(re.search(rf"\b{code}\b", text.casefold()) for code in codes):
        return False
    own = {word.lstrip("0") or "0" for word in _WORD.findall(spelt)}
    return bool(own) and 2 * len(own & words(text)) >= len(own)
