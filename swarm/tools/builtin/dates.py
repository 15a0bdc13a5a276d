"""Counting days, and reading dates and clock times as people write them."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Annotated

from swarm.support.errors import ToolError
from swarm.support.text import shorten

_Date = Annotated[str, "Such as today, 5 March or 2027-03-05."]
_MAX_LENGTH = 80
_NEAR_DAYS = {"": 0, "today": 0, "now": 0, "tonight": 0, "tomorrow": 1, "yesterday": -1}
_NEAR_DAYS |= {"day after tomorrow": 2, "day before yesterday": -2}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_HOLIDAYS = {
    r"christmas eve": "24 december",
    r"christmas( day)?": "25 december",
    r"new year'?s eve": "31 december",
    r"new year('?s)?( day)?": "1 january",
    r"valentine'?s( day)?": "14 february",
    r"halloween": "31 october",
}
_DISTANCE = re.compile(r"(?:in )?(\d{1,4}|a) (day|week|month|year)s?(?: (ago)| (from|after|before) (.+))?")
_NUMERIC = re.compile(r"(?<![\d/.-])(\d{1,2}) ?[/. -] ?(\d{1,2})(?!\d)")
_CLOCK = re.compile(
    r"(?:\bat )?(?<![\d:.])(?P<hour>\d{1,2})"
    r"(?:(?:[:.]?(?P<minute12>\d\d))?(?::\d\d)? ?(?P<half>[ap])\.?m\b\.?|[:h](?P<minute24>\d\d)(?::\d\d)?(?![\d:]))"
)


def days_between(start: _Date, end: _Date) -> str:
    """Count the days from one date to another."""
    today = datetime.now().date()
    first = read_date(start, today)
    last = read_date(end, today, earliest=first)
    count = (last - first).days
    if count < 0:
        return f"{written(last)} is {_days(-count)} before {written(first)}."
    return f"It is {_days(count)} from {written(first)} to {written(last)}."


def get_date(date: _Date, add_days: Annotated[int, "Days later, or negative for earlier."] = 0) -> str:
    """Get the weekday of a date, or the date some days later or earlier."""
    today = datetime.now().date()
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
    words = " ".join(re.sub(r"\b(the|on)\b", " ", text.lower().replace("’", "'")).split()).strip(" ,.?!")
    if len(words) <= _MAX_LENGTH:
        with suppress(ValueError, OverflowError):
            return _relative(words, today, earliest or today) or _calendar_day(words, today, earliest or today)
    raise ToolError(f'"{shorten(text, 40)}" is not a date. Give a day that exists, as in 2027-03-05, 5 March or today.')


def read_time(text: str, now: datetime) -> datetime:
    """The clock time that the text names, which is today unless it also names a date."""
    words = " ".join(text[: 2 * _MAX_LENGTH].lower().split())
    if words in ("", "now"):
        return now
    words = re.sub(r"(?<=\d)t(?=\d)", " ", words)
    words = re.sub(r" ?o['’]?clock", ":00", words)
    words = re.sub(r"\b(12 )?(noon|midday)\b", "12:00", re.sub(r"\b(12 )?midnight\b", "0:00", words))
    words = re.sub(r" in the morning", "am", re.sub(r" in the (afternoon|evening)", "pm", words))
    words = re.sub(r"(?<=\d) tonight", "pm", words)
    if bare := re.fullmatch(r"(\d{1,2})(?:\.?(\d\d))?", words):
        words = f"{bare[1]}:{bare[2] or '00'}"
    if clock := _CLOCK.search(words):
        hour, minute = int(clock["hour"]), int(clock["minute12"] or clock["minute24"] or 0)
        if clock["half"] and hour <= 12:
            hour = hour % 12 + (12 if clock["half"] == "p" else 0)
        if hour < 24 and minute < 60 and not (clock["half"] == "a" and hour > 12):
            with_date = f"{words[: clock.start()]} {words[clock.end() :]}"
            try:
                return datetime.combine(read_date(with_date, now.date()), time(hour, minute))
            except ToolError as error:
                raise ToolError(f"{error} Leave places and time zones out of the time.") from None
    raise ToolError(f'"{shorten(text, 40)}" is not a clock time. Write one as in 3pm, 15:30 or 9am on 5 March.')


def _relative(words: str, today: date, earliest: date) -> date | None:
    from dateutil.relativedelta import relativedelta

    if words in _NEAR_DAYS:
        return today + timedelta(_NEAR_DAYS[words])
    if distance := _DISTANCE.fullmatch(words):
        count = (1 if distance[1] == "a" else int(distance[1])) * (-1 if distance[3] or distance[4] == "before" else 1)
        days, months = {"day": (1, 0), "week": (7, 0), "month": (0, 1), "year": (0, 12)}[distance[2]]
        shift = relativedelta(days=count * days, months=count * months)
        start = read_date(distance[5] or "today", today, today if earliest == today else earliest - shift)
        return start + shift
    which, _, name = words.rpartition(" ")
    weekday = next((at for at, full in enumerate(_WEEKDAYS) if len(name) >= 3 and full.startswith(name)), None)
    starts = {"": earliest, "this": today, "next": today + timedelta(1), "last": today - timedelta(7)}
    if weekday is None or which not in starts:
        return None
    return starts[which] + timedelta((weekday - starts[which].weekday()) % 7)


def _calendar_day(words: str, today: date, earliest: date) -> date:
    from dateutil.parser import parse

    for holiday, its_date in _HOLIDAYS.items():
        words = re.sub(holiday, its_date, words)
    for which, year in (("last", today.year - 1), ("this", today.year), ("next", today.year + 1)):
        words = words.replace(f"{which} year", str(year))
    if words.startswith(("next ", "last ")):
        earliest = today + timedelta(1 if words.startswith("next") else -365)
        words = words.partition(" ")[2]
    # The parser fills in what is missing from its default, so two defaults show what the text really gave.
    one, other = (parse(words, default=base, ignoretz=True) for base in (datetime(2000, 1, 1), datetime(2004, 3, 2)))
    if (one.month, one.day) != (other.month, other.day):
        raise ValueError("no day or no month")
    _refuse_ambiguous(words)
    if one.year == other.year:
        return one.date()
    for year in range(earliest.year, earliest.year + 9):  # 29 February can be eight years away
        with suppress(ValueError):
            if (day := date(year, one.month, one.day)) >= earliest:
                return day
    raise ValueError("beyond the calendar")


def _refuse_ambiguous(words: str) -> None:
    if re.search(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|\d{4}[/. -]\d|\d{8}", words):
        return
    if (numbers := _NUMERIC.search(words)) and (first := int(numbers[1])) != (second := int(numbers[2])):
        with suppress(ValueError):  # a number over 12 can only be the day
            one, other = date(2000, second, first), date(2000, first, second)
            raise ToolError(f'"{words}" could be {first} {one:%B} or {second} {other:%B}. Write the month as a word.')
