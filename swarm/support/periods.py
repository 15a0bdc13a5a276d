"""A length of time as it is typed, such as 90d."""

import re

from swarm.support.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def seconds_in(text: str) -> float:
    """A bare number is refused, because a wrong guess at its unit could delete the wrong threads."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([smhdw])", text.strip())
    if not found or not float(found[1]):
        raise UsageError(
            f"{text!r:.40} is not a period. Give a number above 0, of up to nine digits, and a unit: "
            "30m for minutes, 12h for hours, 90d for days or 2w for weeks."
        )
    return float(found[1]) * _SECONDS[found[2]]
