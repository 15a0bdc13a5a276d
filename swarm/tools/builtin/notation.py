"""From an expression as people write it to the calculator's own notation, once for each thing that it may mean."""

import re
import unicodedata
from collections.abc import Callable, Collection
from functools import partial

from swarm.support.errors import ToolError

_CURRENCIES = "$€£¥₹₩"
_SYMBOLS = {"×": "*", "·": "*", "⋅": "*", "÷": "/", "⁄": "/", "−": "-", "–": "-", "π": " pi ", "√": " sqrt "}
_SYMBOLS |= {"°": " deg ", "[": "(", "]": ")", "`": "", "’": "'"}
_WORDS = {
    r"\b(math|numpy|np)\.log\((?=[^(),]*\))": "ln(",
    r"\b(math|numpy|np)\.": "",
    r"\*\*|\bto the power of\b": "^",
    r"\bplus\b": "+",
    r"\bminus\b": "-",
    r"\btimes\b|\bmultiplied by\b|(?<=[\d)])\s*x\s*(?=[\d(])": "*",
    r"\bdivided by\b": "/",
    r"\s*\bper ?cent\b": "%",
    r"\bsquared\b": "^2",
    r"\bcubed\b": "^3",
    r"\bsquare root of\b": "sqrt ",
    r"(?<=\d)k\b": " thousand",
    r"(?<=\d) ?bn\b": " billion",
    r"(?<![\w.,/^])(\d+) (\d{1,2}/\d{1,2})(?![\d.,])": r"(\1+\2)",
    # With a space before the %, "7 % -2" is a remainder, not 7% minus 2.
    r"(?<=\s)%\s*(?=-[\d(])|\bmodulo\b": " mod ",
    r"[\s=?]+$": "",
}
_SPACED = re.compile(r"(?<![\w.])[1-9]\d{0,2}(?:[ ']\d{3})+(?!\d)")
_PUNCTUATED = re.compile(r"(?<![\w.,])\d+(?:[.,]\d+)+")
# India groups by twos before the last three. Nobody writes a whole number with three decimals, so 1,000 is a thousand.
_WITH_POINT = re.compile(r"(\d+|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?")
_WITH_COMMA = re.compile(r"(\d+|[1-9]\d{0,2}(\.\d{3})+)(,(?!000$)\d+)?")
_ANGLES = re.compile(r"(?<![a-z])((?:a|arc)?(?:sin|cos|tan)|atan2)(?![a-z]|2\()")
_LOG = re.compile(r"(?<![a-z])log(?![a-z]|(2|10)\b)")

Rewrite = Callable[[str], str]


def readings(expression: str, several: Collection[str]) -> dict[tuple[str, ...], str]:
    """Each reading, under what it assumes. `several` names the functions whose arguments are set apart by commas."""
    text = _normalise(expression)
    if len(set(text) & set(_CURRENCIES)) > 1:
        raise ToolError("The amounts are in different currencies. Ask the user for the rate, and convert them first.")
    calls = [call for call in re.finditer(r"([a-z][a-z0-9]*)\s*\(+", text) if call[1] in several]
    doubts = [_commas_among(calls, text) if calls and "," in text else _decimal_marks(text)]
    if _ANGLES.search(text) and not re.search(r"pi\b|tau\b|deg|rad", text):
        doubts.append({"angles are in radians": str, "angles are in degrees": partial(_ANGLES.sub, r"\1d ")})
    if _LOG.search(re.sub(r"log\([^(),]+,(?!\d{3}\b)[^(),]+\)", "", text)):
        doubts.append({"log is the natural logarithm": str, "log is to base 10": partial(_LOG.sub, "lg ")})
    found: dict[tuple[str, ...], str] = {(): text}
    for ways in doubts:
        found = {(*assumed, way): ways[way](reading) for assumed, reading in found.items() for way in ways}
    return {assumed: re.sub(f"[{_CURRENCIES}]", "", reading) for assumed, reading in found.items()}


def _normalise(text: str) -> str:
    # Superscripts and fractions are set apart first, or NFKC would make 2² into 22 and 1½ into 11/2.
    text = re.sub("[⁻⁰¹²³⁴-⁹]+", r"^(\g<0>)", text)
    text = re.sub(r"(?:(\d+)\s?)?([¼-¾⅐-⅞])", lambda match: f"({match[1] or 0}+{match[2]})", text)
    text = unicodedata.normalize("NFKC", text).translate(str.maketrans(_SYMBOLS)).lower()
    text = re.sub(r"(?<![\w.])0(x[0-9a-f]+|b[01]+|o[0-7]+)", lambda match: f"({int(match[0], 0)})", text)
    text = _SPACED.sub(lambda match: re.sub("[ ']", "", match[0]), text)
    for pattern, replacement in _WORDS.items():
        text = re.sub(pattern, replacement, text)
    return text


def _decimal_marks(text: str) -> dict[str, Rewrite]:
    """One number that can be read only one way, such as 0.5 or 1.234,5, settles the others."""
    numbers = _PUNCTUATED.findall(text)
    as_point = partial(_PUNCTUATED.sub, lambda number: number[0].replace(",", ""))
    as_comma = partial(_PUNCTUATED.sub, lambda number: number[0].replace(".", "").replace(",", "."))
    point, comma = (all(map(form.fullmatch, numbers)) for form in (_WITH_POINT, _WITH_COMMA))
    if point and comma and numbers and not re.search("[$£]", text):
        first = numbers[0]
        usual = f"{first} has a decimal point" if "." in first else f"{first} means {as_point(first)}"
        return {usual: as_point, f"{first} means {as_comma(first)}": as_comma}
    if not (point or comma):
        raise ToolError("The commas and points do not fit together. Write each number plainly, as in 1234.5.")
    return {"": as_point if point else as_comma}


def _commas_among(calls: list[re.Match[str]], text: str) -> dict[str, Rewrite]:
    """max(100,200) has two arguments, but sum(1,200, 3,400) may have two or four."""
    lists = {call.end() for call in calls if call[1] not in ("log", "round")}

    def joined(number: re.Match[str]) -> str:
        whole_list = number.start() in lists and text.startswith(")", number.end())
        return number[0].replace(",", "") if _WITH_POINT.fullmatch(number[0]) and not whole_list else number[0]

    grouped = partial(_PUNCTUATED.sub, joined)
    return {"": str} if grouped(text) == text else {"commas group thousands": grouped, "commas end arguments": str}
