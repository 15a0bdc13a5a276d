"""Phone numbers. Almost any figure is valid in some country, so its label and its layout must fit as well."""

import re
from collections.abc import Iterator
from functools import cache

import phonenumbers
from phonenumbers import PhoneMetadata, PhoneNumber, PhoneNumberFormat, ValidationResult

from swarm.guardrails.cards import Span, digits_in
from swarm.guardrails.labels import Label, Labels

# The countries whose national numbers are found without a label. With a label or a "+", every country's are.
_WITH_ZERO = ("GB", "DE", "FR", "IN", "AU", "JP", "IT", "NL", "CH", "SE", "TR", "ZA", "KR", "ID", "NG", "CN")
_WITHOUT_ZERO = ("US", "CA", "ES", "IT", "BR", "MX", "IN", "CN", "RU", "PL", "PT")
_RUN = re.compile(
    r"""(?=[\d+(][\d ()+./\r\n-]{6})(?<!\d)(?:\(?\+\ ?|\()?\d++
        (?:(?:\ ?\)\ ?[.-]?\ ?|[ .-]?\(\ ?(?=\d{1,5}\ ?\))|\ ?[/-]\ ?(?!\n)|-\r?\n|\.|\ \ ?)\d++)*+""",
    re.VERBOSE,
)
_WORD = re.compile(r"[(+]*\d[^ /]*")
_DIGITS = re.compile(r"\d+")
_NORTH_AMERICAN = re.compile(r"(?:1[ .-]?)?(?:\(\d{3}\)[ .-]?|\d{3}(?:[ ./]| ?- ?))\d{3}(?:[ .]| ?-\s{0,2})\d{4}")
_LABEL_AFTER = re.compile(r" (?:is my |\()(?:phone|mobile|cell|number)", re.IGNORECASE)
_DECIMAL = re.compile(r"\+?(?:0|[1-9]\d*)\.\d{1,6}|(?:0|[1-9]\d{0,2})\.\d+")
_RANGE = re.compile(r"[1-9][\d .]*0 ?- ?[1-9][\d .]*0|(?:19|20)\d\d ?[/-] ?(?:19|20)\d\d")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:(?:\.\d{3})+|(?: \d{3})* 000)")
_ONE_AMOUNT = re.compile(r"[1-9]\d{0,2}(?: \d{3})+(?:\.\d+)?")
_CURRENCY = r"[$€£¥₹₽]|\b(?:usd|eur|gbp|chf|jpy|inr|cny|cad|aud|sek|pln)\b"
_NOT_AFTER = re.compile(rf"(?:(?<!\d )(?:{_CURRENCY}) ?|#|[a-z]-?)\Z", re.IGNORECASE)
_NOT_BEFORE = re.compile(
    rf" ?(?:(?:{_CURRENCY})(?! ?\d)|%|[元円원]|(?:euros?|dollars?|pounds|yen|rupees|kr|zł|kg|km|bytes|units|people)\b)"
    r"|(?!x\d|ext)-?[a-z](?<!-[a-z])",
    re.IGNORECASE,
)


def phones_in(text: str, labels: Labels) -> Iterator[Span]:
    for run in _RUN.finditer(text):
        if len(run[0]) < 7 or _DECIMAL.fullmatch(run[0]):
            continue
        label = labels.at(run.start())
        if not label.sure and _LABEL_AFTER.match(text, run.end()):
            label = Label("phone", True)
        if len(run[0]) < 40 and _fits(text, *run.span(), label) and _is_phone(run[0], label):
            yield _balanced(text, *run.span())
        elif (" " in run[0] or "/" in run[0]) and (label.kind == "phone" or not _ONE_AMOUNT.fullmatch(run[0])):
            yield from _among_figures(text, run, label)


def _among_figures(text: str, run: re.Match[str], label: Label) -> Iterator[Span]:
    """Phone numbers inside a longer run of figures. Each needs a label, or a clear start such as + or 0."""
    words, at = [word.span() for word in _WORD.finditer(text, *run.span())], 0
    named = label.kind == "phone" and len(words) <= 24
    while at < len(words):
        start, first = words[at][0], text[slice(*words[at])]
        marked = first[0] in "+(" or named or (first[0] == "0" and len(words) <= 12)
        for count in range(min(7, len(words) - at) if marked else int(len(first) > 9), 0, -1):
            end = words[at + count - 1][1]
            if _fits(text, start, end, label) and _is_phone(text[start:end], Label() if at or named else label, False):
                yield _balanced(text, start, end)
                at += count - 1
                break
        at += 1
    if label == ("phone", True) and 15 <= len(digits_in(run[0])) <= 30 and not any(map(run[0].count, "-.(+")):
        yield run.span()  # two numbers, with nothing to show where the first ends


def _fits(text: str, start: int, end: int, label: Label) -> bool:
    """False if the surrounding text makes the figure an amount or part of a code."""
    if _NOT_BEFORE.match(text, end):
        return False
    escaped = text[max(start - 2, 0) : start] in ("\\n", "\\t")
    return (
        escaped
        or text[start] in "+("
        or label == ("phone", True)
        or not _NOT_AFTER.search(text, max(start - 5, 0), start)
    )


def _balanced(text: str, start: int, end: int) -> Span:
    """Without the bracket of "(2025550143)"."""
    return start + (text[start] == "(" and ")" not in text[start:end]), end


def _is_phone(written: str, label: Label, alone: bool = True) -> bool:
    groups = _DIGITS.findall(written)
    digits = "".join(groups)
    if not 7 <= len(digits) <= 17 or _DECIMAL.fullmatch(written):
        return False
    if written.count(")") > written.count("(") or (
        (first := _NORTH_AMERICAN.match(written)) and written[first.end() :][:1] == " "
    ):
        return False  # The match includes a neighbouring figure.
    is_amount = _RANGE.fullmatch(written) or _THOUSANDS.fullmatch(written)
    if label == ("phone", True):
        return len(digits) <= 14 or (digits.startswith("00") and _is_international(digits[2:], True)) or "+" in written
    if "+" in written:
        return label != ("amount", True) and _is_international(digits, not alone or len(digits) < 10)
    if label.kind in ("reference", "amount") and ")" not in written and (label.sure or len(groups) == 1):
        return False
    if _NORTH_AMERICAN.fullmatch(written.lstrip("(") if ")" not in written else written):
        return True
    if is_amount:
        return False
    if digits.startswith("00"):
        return len(digits) > 10 and _is_international(digits[2:], True)
    if label.kind == "phone" and (len(groups) > 1 or len(digits) > 7) and len(digits) <= 13:
        return len(digits) < 9 or any(_numbers(digits, _WITH_ZERO + _WITHOUT_ZERO)) or _is_international(digits, True)
    if not 9 <= len(digits) <= 13:
        return False
    if digits[0] == "0":
        laid_out = len(groups[0]) > 1 if len(groups) > 1 else len(digits) in (10, 11)
        return laid_out and any(_numbers(digits, _WITH_ZERO))
    if len(groups) == 1:
        return any(_numbers(digits, ("US", "CA", "CN") if digits[0] == "1" and len(digits) == 11 else ("US", "CA")))
    return any(_is_laid_out_as(number, groups) for number in _numbers(digits, _WITHOUT_ZERO))


def _is_international(digits: str, strictly: bool) -> bool:
    try:
        number = phonenumbers.parse(f"+{digits}")
    except phonenumbers.NumberParseException:
        return False
    if strictly:
        return phonenumbers.is_valid_number(number)
    return phonenumbers.is_possible_number_with_reason(number) == ValidationResult.IS_POSSIBLE


def _numbers(digits: str, regions: tuple[str, ...]) -> Iterator[PhoneNumber]:
    """The valid numbers that these digits dial in those countries. `parse` would take ten times as long."""
    for region in regions:
        code, trunk, lengths = _plan(region)
        national = digits.removeprefix(trunk) if trunk == "0" or len(digits) > 10 else digits
        if len(national) in lengths:
            number = PhoneNumber(code, int(national), italian_leading_zero=national[0] == "0" or None)
            if phonenumbers.is_valid_number_for_region(number, region):
                yield number


@cache
def _plan(region: str) -> tuple[int, str, tuple[int, ...]]:
    plan = PhoneMetadata.metadata_for_region(region)
    assert plan and plan.country_code and plan.general_desc
    return plan.country_code, plan.national_prefix or "", tuple(plan.general_desc.possible_length)


def _is_laid_out_as(number: PhoneNumber, groups: list[str]) -> bool:
    usual = _DIGITS.findall(phonenumbers.format_number(number, PhoneNumberFormat.INTERNATIONAL))[1:]
    if [len(group) for group in groups] == [3, 3, 3]:
        return (
            number.country_code in (34, 48, 351)
            and phonenumbers.number_type(number) == phonenumbers.PhoneNumberType.MOBILE
        )
    if number.country_code == 1:
        return len(groups) == 2 and len(groups[0]) == 3
    return len(usual) > 1 and usual in (groups, groups[1:])
