"""Counting days, and reading dates as people write them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Annotated

from swarm.support.errors import ToolError
from swarm.support.text import shorten
from swarm.tools.tool import current_call

_Date = Annotated[str, "Such as today, 5 March or 2027-03-05."]
MAX_LENGTH = 80
MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_NEAR_DAYS = {"": 0, "today": 0, "now": 0, "tonight": 0, "tomorrow": 1, "yesterday": -1}
_NEAR_DAYS |= {"day after tomorrow": 2, "day before yesterday": -2}
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_HOLIDAYS = {
    r"christmas eve": "24 december",
    r"christmas( day)?": "25 december",
    r"new year'?s eve": "31 december",
    r"new year('?s)?( day)?": "1 january",
    r"valentine'?s( day)?": "14 february",
    r"halloween": "31 october",
}
_SPANS = {"day": (1, 0), "week": (7, 0), "fortnight": (14, 0), "month": (0, 1), "year": (0, 12)}  # days and months
_DISTANCE = re.compile(rf"(?:in )?(\d{{1,4}}|a) ({'|'.join(_SPANS)})s?(?:'? time| (ago)| (from|after|before) (.+))?")
_NUMERIC = re.compile(r"(?<![\d/.-])(\d{1,2}) ?[/. -] ?(\d{1,2})(?!\d)")
_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)(?:day|s|sday|nesday|r|rs|rsday|urday)?\b")
_WHICH = {"last": -1, "this": 0, "next": 1}
_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_NUMBERS = {word: at for at, word in enumerate(f"{_SMALL} eighteen nineteen".split(), 1)}
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}


class NotADate(ToolError):
    """The text names no day at all. One that may name several gets a question instead."""


def days_between(start: _Date, end: _Date) -> str:
    """Count the days from one date to another."""
    today = _today()
    first = read_date(start, today)
    last = read_date(end, today, earliest=first)
    if last < first or (re.search(r"\d{4}", end) and re.search(MONTH, start.lower())):
        # A start that has no year is the last such day before the end.
        spans = (span for span in (6, 30, 364, 365) if last.toordinal() > span)
        first = next((day for span in spans if (day := read_date(start, today, last - timedelta(span))) <= last), first)
    count = (last - first).days
    if count < 0:
        return f"{written(last)} is {_days(-count)} before {written(first)}."
    return f"It is {_days(count)} from {written(first)} to {written(last)}."


def get_date(date: _Date, add_days: Annotated[int, "Days later, or negative for earlier."] = 0) -> str:
    """Get the weekday of a date, or the date some days later or earlier."""
    today = _today()
    start = read_date(date, today)
    try:
        day = start + timedelta(add_days)
    except OverflowError:
        raise ToolError("That date is outside the years 1 to 9999. Give a smaller add_days.") from None
    verb = "was" if day < today else "is"
    if not add_days:
        return f"{day.day} {day:%B} {day.year} {verb} a {day:%A}."
    return f"{_days(abs(add_days))} {'after' if add_days > 0 else 'before'} {written(start)} {verb} {written(day)}."


def _days(count: int) -> str:
    return "1 day" if count == 1 else f"{count:,} days"


def written(day: date) -> str:
    return f"{day:%A}, {day.day} {day:%B} {day.year}"


def read_date(text: str, today: date, earliest: date | None = None) -> date:
    """The day that the text names. With no year, it is the first such day from `earliest`, or else from today."""
    words = " ".join(
        re.sub(r"\b(the|on|(this )?(morning|afternoon|evening))\b", " ", text.lower().replace("’", "'")).split()
    ).strip(" ,.?!")
    words = re.sub(r"(\d{4}) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일]", r"\1-\2-\3", in_digits(words))
    if len(words) <= MAX_LENGTH:
        with suppress(ValueError, OverflowError):
            return _relative(words, today, earliest or today) or _calendar_day(words, today, earliest or today)
    raise NotADate(f'"{shorten(text, 40)}" is not a date. Give a day that exists, as in 2027-03-05, 5 March or today.')


def in_digits(words: str) -> str:
    """The text with its numbers up to ninety-nine in digits."""
    tens = rf"\b({'|'.join(_TENS)})(?:[ -]({'|'.join(list(_NUMBERS)[:9])}))?\b"
    words = re.sub(tens, lambda number: str(_TENS[number[1]] + _NUMBERS.get(number[2], 0)), words)
    return re.sub(rf"\b({'|'.join(_NUMBERS)})\b", lambda number: str(_NUMBERS[number[1]]), words)


def _today() -> date:
    return datetime.now(current_call.get().timezone).date()


def _which(words: str, *days: str) -> ToolError:
    return ToolError(f'"{words}" could be {" or ".join(days)}. Ask the user which they mean.')


def _relative(words: str, today: date, earliest: date) -> date | None:
    from dateutil.relativedelta import relativedelta

    if words in _NEAR_DAYS:
        return today + timedelta(_NEAR_DAYS[words])
    if distance := _DISTANCE.fullmatch(words):
        count = (1 if distance[1] == "a" else int(distance[1])) * (-1 if distance[3] or distance[4] == "before" else 1)
        days, months = _SPANS[distance[2]]
        shift = relativedelta(days=count * days, months=count * months)
        start = read_date(distance[5] or "today", today, today if earliest == today else earliest - shift)
        return start + shift
    if end := re.fullmatch(r"(?:end|last day) of (?:(last|this|next) )?(month|year)", words):
        later = _WHICH.get(end[1], 0)
        return today + (
            relativedelta(months=later, day=31) if end[2] == "month" else relativedelta(years=later, month=12, day=31)
        )
    if nth := re.fullmatch(r"(\d\d?)(?:st|nd|rd|th)(?: (?:of )?(last|this|next) month)?", words):
        if nth[2]:
            return (today + relativedelta(months=_WHICH[nth[2]])).replace(day=int(nth[1]))
        return next((day for at in range(62) if (day := earliest + timedelta(at)).day == int(nth[1])), None)
    return _weekday(words, today, earliest)


def _weekday(words: str, today: date, earliest: date) -> date | None:
    """Weeks start on Monday."""
    if not (named := _WEEKDAY.search(words)):
        return None
    which = " ".join(_WEEKDAY.sub("", words).replace(",", "").split()).removeprefix("of ")
    weekday = _WEEKDAYS.index(named[1])
    starts = {"": earliest, "this": today, "last": today - timedelta(7)}
    starts |= dict.fromkeys(("next", "coming", "this coming"), today + timedelta(1))
    nearest = [starts[which] + timedelta((weekday - starts[which].weekday()) % 7)] if which in starts else []
    # "Next Friday" is the first Friday to come for some people, and the Friday of next week for others.
    week = _WHICH.get(which.removesuffix(" week"))
    by_week = [] if week is None else [today + timedelta(7 * week + weekday - today.weekday())]
    days = sorted({*nearest, *by_week})
    if len(days) > 1:
        raise _which(words, *map(written, days))
    return days[0] if days else None


def _calendar_day(words: str, today: date, earliest: date) -> date:
    from dateutil.parser import parse
    from dateutil.relativedelta import relativedelta

    for holiday, its_date in _HOLIDAYS.items():
        words = re.sub(holiday, its_date, words)
    for which, year in (("last", today.year - 1), ("this", today.year), ("next", today.year + 1)):
        words = words.replace(f"{which} year", str(year))
    if words.startswith(("next ", "last ")):
        earliest = today + timedelta(1) if words.startswith("next") else today - relativedelta(years=1)
        words = words.partition(" ")[2]
    # The parser fills in what is missing from its default, so two defaults show what the text really gave.
    one, other = (parse(words, default=base, ignoretz=True) for base in (datetime(2000, 1, 1), datetime(2004, 3, 2)))
    if (one.month, one.day) != (other.month, other.day):
        raise ValueError("no day or no month")
    _refuse_ambiguous(words)
    day = one.date() if one.year == other.year else _first_from(earliest, one.month, one.day)
    if one.year == other.year and not re.search(r"\d{4}", words) and not -40 <= day.year - today.year <= 10:
        other_century = day.year + (100 if day.year < today.year else -100)
        raise _which(words, *(f"in {year}" for year in sorted([day.year, other_century])))
    if (named := _WEEKDAY.search(words)) and _WEEKDAYS.index(named[1]) != day.weekday():
        raise ToolError(f'"{words}" has the wrong weekday: that date is {written(day)}. Ask the user which they mean.')
    return day


def _first_from(earliest: date, month: int, day: int) -> date:
    for year in range(earliest.year, earliest.year + 9):  # 29 February can be eight years away
        with suppress(ValueError):
            if (found := date(year, month, day)) >= earliest:
                return found
    raise ValueError("beyond the calendar")


def _refuse_ambiguous(words: str) -> None:
    if re.search(MONTH, words) and re.search(r"(?<![\d:])\d\d?(st|nd|rd|th)? ?[-–/,] ?\d\d?\b(?!:| ?[ap]\.?m)", words):
        raise ValueError("two days, of which the parser would take one for the year")
    if re.search(rf"{MONTH}|\d{{4}}[/. -]\d|\d{{8}}", words):
        return
    if re.search(r"\d{6}", words):
        raise ValueError("the day, the month and the year may be in any order")
    if (numbers := _NUMERIC.search(words)) and (first := int(numbers[1])) != (second := int(numbers[2])):
        with suppress(ValueError):  # a number over 12 can only be the day
            one, other = date(2000, second, first), date(2000, first, second)
            raise _which(words, f"{first} {one:%B}", f"{second} {other:%B}")
