"""Reading the name of a time zone, such as a thread's value `timezone`."""

import re
from collections.abc import Mapping
from datetime import timedelta, timezone, tzinfo
from functools import cache
from typing import Any

from swarm.support.errors import UsageError

OFFSET = re.compile(r"(?:utc|gmt)?\s*([-+−])\s*(\d{1,2})(?::?([0-5]\d)|(\.\d{1,2}))?", re.IGNORECASE)
# The database has these without summer time, which is not what people who write them mean.
_MISLEADING = {"EST", "MST", "Factory"}


@cache
def zone_names() -> dict[str, str]:
    """The IANA names, each under its lower case."""
    from importlib.resources import files

    names = files("tzdata").joinpath("zones").read_text(encoding="utf-8").split()
    return {name.lower(): name for name in sorted(names) if name not in _MISLEADING}


def zone_named(name: object) -> tzinfo | None:
    """The zone with this IANA name or this offset from UTC, if there is one."""
    if not isinstance(name, str):
        return None
    if written := OFFSET.fullmatch(name.strip()):
        sign, hours, minutes, fraction = written.groups()
        offset = timedelta(minutes=round(60 * float(hours + (fraction or ""))) + int(minutes or 0))
        if offset > timedelta(hours=14 if sign == "+" else 12):
            return None
        return timezone(offset if sign == "+" else -offset)
    from zoneinfo import ZoneInfo

    known = zone_names().get(name.strip().lower().replace(" ", "_"))
    return ZoneInfo(known) if known else None


def check_timezone(values: Mapping[str, Any]) -> None:
    if (name := values.get("timezone")) is not None and not zone_named(name):
        raise UsageError(
            f'The value "timezone" is {name!r:.60}, which is not a time zone. '
            'Give an IANA name, such as "America/New_York", or an offset, such as "UTC+5:30".'
        )
