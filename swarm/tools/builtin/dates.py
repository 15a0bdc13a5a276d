"""Counting days on the calendar."""

from datetime import datetime, timedelta
from typing import Annotated

from swarm.support.errors import ToolError
from swarm.tools.builtin.date_text import read_date, written

_Date = Annotated[str, "Such as today, 5 March or 2027-03-05."]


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
