"""A length of time as it is typed, such as 90d."""

import re

from swarm.support.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_UNIT = "s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?"
_PART = rf"([0-9]{{1,9}}(?:\.[0-9]{{1,9}})?) ?({_UNIT}) ?"


def seconds_in(text: str) -> float:
    """A bare number is refused, because a wrong guess at its unit could delete the wrong threads."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([smhdw])", text.strip())
    if not found or not float(found[1]):
        raise UsageError(
            f"{text!r:.40} is not a period. Give a number above 0, of up to nine digits, and a unit: "
            "30m for minutes, 12h for hours, 90d for days or 2w for weeks."
        )
    return float(found[1]) * _SECONDS[found[2]]


def delay_in(text: str) -> float:
    """How long a timer runs, as in 90, 10 min or 1h30m. A bare number is seconds."""
    typed = text.strip().lower()
    typed += "s" * bool(re.fullmatch(r"[0-9.]+", typed))
    if not re.fullmatch(f"(?:{_PART})+", typed):
        raise UsageError(f"{text!r:.40} is not a period. Give seconds, or a number and a unit: 90, 10m, 2h, 1d, 1h30m.")
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(_PART, typed))
