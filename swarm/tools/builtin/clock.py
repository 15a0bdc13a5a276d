"""The time in a city, a country or a time zone."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from swarm.support.errors import ToolError
from swarm.tools.builtin.dates import read_time, written
from swarm.tools.builtin.places import City, Place, atlas, key, region_zone, zone_table

_HERE = {"", "here", "local", "now", "current", "my location", "current location", "my", "me", "mine"}
_OFFSET = re.compile(r"(?:utc|gmt)?\s*([-+−])\s*(\d{1,2})(?::?([0-5]\d)|(\.\d{1,2}))?", re.IGNORECASE)
# People say "EST" all year round, so each of these stands for the clocks of a region and not for a fixed offset.
_SPOKEN_ZONES = {
    "UTC": "utc, gmt, z, greenwich mean, universal, coordinated universal",
    "America/New_York": "et, est, edt, eastern, east coast",
    "America/Chicago": "ct, cst, cdt, central",
    "America/Denver": "mt, mst, mdt, mountain",
    "America/Los_Angeles": "pt, pst, pdt, pacific, west coast",
    "America/Anchorage": "akst, akdt",
    "America/Halifax": "ast, adt, atlantic",
    "America/Sao_Paulo": "brt",
    "Pacific/Honolulu": "hst",
    "Pacific/Auckland": "nzst, nzdt",
    "Europe/London": "bst, british",
    "Europe/Lisbon": "wet, western european",
    "Europe/Berlin": "cet, cest, central european",
    "Europe/Athens": "eet, eest, eastern european",
    "Europe/Moscow": "msk",
    "Africa/Lagos": "wat",
    "Africa/Maputo": "cat",
    "Africa/Nairobi": "eat",
    "Africa/Johannesburg": "sast",
    "Asia/Karachi": "pkt",
    "Asia/Kolkata": "ist, indian",
    "Asia/Singapore": "sgt",
    "Asia/Hong_Kong": "hkt",
    "Asia/Seoul": "kst",
    "Asia/Tokyo": "jst",
    "Australia/Perth": "awst",
    "Australia/Adelaide": "acst, acdt",
    "Australia/Sydney": "aest, aedt, australian eastern",
}


class _Clocks(NamedTuple):
    """A place's zones, by the name to show for each. The user's own place has no label, and its zone is None."""

    label: str
    zones: dict[str, tzinfo | None]
    caveat: str

    @property
    def zone(self) -> tzinfo | None:
        return next(iter(self.zones.values()))


def get_time(place: Annotated[str, "A city, country or time zone. Empty for the user's own time."] = "") -> str:
    """Get the current time and date in a place."""
    return time_in(place, datetime.now(UTC))


def time_in(place: str, moment: datetime) -> str:
    """What the clocks of a place show at a moment."""
    clocks = _find_clocks(place, moment)
    if len(clocks.zones) > 1:
        lines = [f"{city}: {_reading(moment, zone)}" for city, zone in clocks.zones.items()]
        return "\n".join([f"{clocks.label} has several time zones.", *lines]) + clocks.caveat
    subject = f"time in {clocks.label}" if clocks.label else "local time"
    return f"The {subject} is {_reading(moment, clocks.zone)}.{clocks.caveat}"


def convert_time(
    time: Annotated[str, "Such as 3pm, 15:30 or 9am on 5 March."],
    from_place: Annotated[str, "Where it is that time. Empty for the user's own place."],
    to_place: Annotated[str, "Where the time is wanted. Empty for the user's own place."],
) -> str:
    """Convert a clock time in one place to the time in another."""
    return time_between(time, from_place, to_place, datetime.now(UTC))


def time_between(time: str, from_place: str, to_place: str, now: datetime) -> str:
    """`now` is used to work out today's date in `from_place`."""
    source = _find_clocks(from_place, now)
    there = now.astimezone(source.zone)
    wall = read_time(time, there.replace(tzinfo=None))
    if not 1900 <= wall.year < 3000:
        raise ToolError("Times are converted only for the years 1900 to 2999. Give a date among those.")
    moment = wall.replace(tzinfo=source.zone).astimezone(UTC)
    # An area's clocks may agree today and differ on the day that is asked about.
    source, target = _find_clocks(from_place, moment), _find_clocks(to_place, moment)
    if len(source.zones) > 1:
        raise ToolError(
            f"{source.label} has several time zones. Name a city in it, such as {next(iter(source.zones))}."
        )
    given = _clock_and_day(wall, source.label)
    if moment.astimezone(source.zone).replace(tzinfo=None) != wall:
        raise ToolError(f"There is no {given}, because the clocks go forward then. Give an earlier or a later time.")
    if wall.replace(tzinfo=source.zone, fold=1).astimezone(UTC) != moment:
        given += " (the first time, before the clocks go back)"
    found = "; ".join(_clock_and_day(moment.astimezone(zone), label) for label, zone in target.zones.items())
    return f"{given} is {found}.{source.caveat}{target.caveat}"


def _clock_and_day(moment: datetime, label: str) -> str:
    twelve = f"{moment.hour % 12 or 12}:{moment:%M} {'am' if moment.hour < 12 else 'pm'}"
    return f"{moment:%H:%M} ({twelve}) on {written(moment)} in {label or 'local time'}"


def _find_clocks(place: str, moment: datetime) -> _Clocks:
    text = re.sub(r"(?i)(^|\s+)((standard|daylight|summer)\s+)?(time\s*zone|time)$", "", place.strip())
    name = key(text)
    if name in _HERE:
        return _one_clock("", None)
    if offset := _OFFSET.fullmatch(text):
        zone = _fixed_zone(*offset.groups())
        return _one_clock(str(zone), zone)
    for zone_name, spoken in _SPOKEN_ZONES.items():
        if name in map(key, spoken.split(",")):
            return _one_clock(text if zone_name == "UTC" else f"{text} ({zone_name})", ZoneInfo(zone_name))
    if "/" in text and (exact := _zones().get(text.lower().replace(" ", "_"))):
        return _one_clock(exact, ZoneInfo(exact))

    found = atlas().find(text)
    if region := region_zone(text, found):
        return _one_clock(f"{text} ({region})", ZoneInfo(region))
    if found:
        return _clocks_of(found, moment)
    if other := _other_zone(name):
        return _one_clock(f"{text} ({other})", ZoneInfo(other))
    raise atlas().not_found(text)


def _fixed_zone(sign: str, hours: str, minutes: str | None, fraction: str | None) -> timezone:
    offset = timedelta(minutes=round(60 * float(hours + (fraction or ""))) + int(minutes or 0))
    if offset > timedelta(hours=14 if sign == "+" else 12):
        raise ToolError("No time zone has that offset: they run from UTC-12 to UTC+14.")
    return timezone(offset if sign == "+" else -offset)


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in sorted(available_timezones())}


def _other_zone(name: str) -> str | None:
    """The zone of a place too small for the list of cities: a country with one zone, or a zone's namesake."""
    countries = {area.country for area in atlas().areas.get(name, [])}
    zones = [row[2] for row in zone_table("zone.tab") if row[0] in countries]
    if len(zones) == 1:
        return zones[0]
    return next((zone for zone in _zones().values() if key(zone.rpartition("/")[2]) == name), None)


def _clocks_of(place: Place, moment: datetime) -> _Clocks:
    first_cities: dict[timedelta | None, City] = {}
    for city in place.cities:
        first_cities.setdefault(moment.astimezone(ZoneInfo(city.zone)).utcoffset(), city)
    if len(first_cities) == 1:
        return _one_clock(place.label, ZoneInfo(place.cities[0].zone), place.caveat)
    return _Clocks(place.label, {city.name: ZoneInfo(city.zone) for city in first_cities.values()}, place.caveat)


def _one_clock(label: str, zone: tzinfo | None, caveat: str = "") -> _Clocks:
    return _Clocks(label, {label: zone}, caveat)


def _reading(moment: datetime, zone: tzinfo | None) -> str:
    local = moment.astimezone(zone)
    offset = f"{local:%z}"
    return f"{local:%H:%M} on {written(local)} (UTC{offset[:3]}:{offset[3:5]})"
