"""Reading clock times as people write them."""

import re
from datetime import date, datetime, time, timedelta

from swarm.support.errors import ToolError
from swarm.support.text import shorten
from swarm.tools.builtin.dates import MAX_LENGTH, MONTH, NotADate, in_digits, read_date

_SPELLINGS = {
    r"(?<=\d)t(?=\d)": " ",
    r"\b(at )?(around|about) ": "at ",
    r"\b(12 )?(noon|midday)\b": "12pm",
    r"\b12 midnight\b": "midnight",
    r"\btonight\b": "today night",
    r"\blast night\b": "yesterday night",
    r"\bthis (?=morning|afternoon|evening)": "today ",
    r"(?<![\d:./-])(\d{1,2}) (15|30|45)(?= ?[ap]\.?m\b|$| in the)": r"\1:\2",
    r"\b(a )?quarter (?=past|after|to|before)": "15 minutes ",
    r"\bhalf (?=past)": "30 minutes ",
    r"\b(20|25) to\b": r"\1 minutes to",  # "5 to 6" and "10 to 11" may be ranges.
}
_PART_OF_DAY = re.compile(r"\b(?:in the |at )?(morning|afternoon|evening|night)\b")
_MINUTES_FROM = re.compile(r"\b(?:at )?([0-5]?\d) (?:(?:min(?:ute)?s? )?(past|after)|min(?:ute)?s? (?:to|before)) ")
_HOUR, _MINUTE = r"(?<![\d:./-])(?P<hour>\d{1,2})", r"(?P<minute>[0-5]\d)"
_MARKED_CLOCKS = (
    rf"{_HOUR}(?:[:.]?{_MINUTE})?(?::\d\d)? ?(?P<half>[ap])(?:\.?m\b\.?|$)",
    rf"{_HOUR}[:h]{_MINUTE}(?::\d\d(?:\.\d+)?)?(?![\d:])(?: ?(?:h|hrs|hours)\b)?",
    rf"{_HOUR}{_MINUTE} ?(?:h|hrs|hours)\b",
    rf"{_HOUR}(?:h| ?o['’]?clock)\b",
    rf"(?<=\bat ){_HOUR}(?:\.?{_MINUTE})?(?![\w./-])",
)
_BARE_CLOCK = rf"{_HOUR}(?:\.?{_MINUTE})?(?![\w./-])"
_TWENTY_FOUR_HOUR = re.compile(r"^0|\dh|\d{4}|:\d\d:|h(ou)?rs")
# The hours, counted from the start of the day, that each part of it may cover. A night runs into the next day.
_HOURS = {"morning": range(13), "afternoon": range(12, 21), "evening": range(15, 25), "night": range(16, 30)}


def read_times(text: str, today: date) -> list[datetime]:
    """Each clock time that the text may name. It is today unless the text also names a date."""
    words = in_digits(" ".join(text[: 2 * MAX_LENGTH].lower().split())).strip(" ,?!")
    for spoken, plain in _SPELLINGS.items():
        words = re.sub(spoken, plain, words)
    part, words = _take(_PART_OF_DAY, words)
    minutes_from, words = _take(_MINUTES_FROM, words, leaving=" at ")
    try:
        hours, minute, rest = _hours(words, part and part[1])
        day = datetime.combine(read_date(rest, today), time())
        if minutes_from:
            minute += int(minutes_from[1]) * (1 if minutes_from[2] else -1)
        return [day + timedelta(hours=hour, minutes=minute) for hour in hours]
    except (NotADate, ValueError, OverflowError):
        raise ToolError(
            f'"{shorten(text, 40)}" is not a clock time. Write one time, on a day that exists and with no place, '
            "as in 3pm, 15:30 or 9am on 5 March."
        ) from None


def _take(pattern: str | re.Pattern[str], words: str, leaving: str = " ") -> tuple[re.Match[str] | None, str]:
    found = re.search(pattern, words)
    return found, f"{words[: found.start()]}{leaving}{words[found.end() :]}".strip() if found else words


def _hours(words: str, part: str | None) -> tuple[list[int], int, str]:
    """The hours that may be meant, the minute, and the words for the date."""
    midnight, rest = _take(r"\bmidnight\b", words)
    if midnight:
        rest = re.sub(r"\bat\b", "", rest).strip()
        # Midnight on Friday may be at its start or its end.
        return [0, 24] if rest not in ("", "today") and part in (None, "morning") else [24], 0, rest

    has_date = re.search(MONTH, words) or len(re.findall(r"\d[\d.]*", words)) > 1
    patterns = _MARKED_CLOCKS if has_date else (*_MARKED_CLOCKS, _BARE_CLOCK)
    clock, rest = next((taken for pattern in patterns if (taken := _take(pattern, words))[0]), (None, ""))
    if not clock or re.search(r"\d(:\d| ?[ap]\.?m\b)", rest):
        raise ValueError("no time, or two")
    hour, minute, half = int(clock["hour"]), int(clock.groupdict().get("minute") or 0), clock.groupdict().get("half")
    if (hour, minute) > (24, 0) or (half == "a" and hour > 12):
        raise ValueError("no such time")
    if half and hour <= 12:
        hours = [hour % 12 + (12 if half == "p" else 0)]
    elif hour > 12 or (not part and (_TWENTY_FOUR_HOUR.search(clock[0]) or re.search(r"\d{4}-\d", rest))):
        hours = [hour]
    else:
        hours = [hour % 12, hour % 12 + 12]
    if part and not (hours := [one for one in (*hours, hours[0] + 24) if one in _HOURS[part]]):
        raise ValueError("not in that part of the day")
    return hours, minute, re.sub(r"\bat\b", "", rest)
