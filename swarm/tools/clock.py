"""The time in a city, a country or a time zone."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from swarm.errors import ToolError
from swarm.tools.places import Place, atlas, key, land_zone, zone_table

_HERE = {"", "here", "local", "now", "current", "my location", "current location"}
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


def get_time(place: Annotated[str, "A city, country or time zone. Empty for the user's own time."] = "") -> str:
    """Get the current time and date in a place."""
    return time_in(place, datetime.now(UTC))


def time_in(place: str, moment: datetime) -> str:
    """What the clocks of a place show at a moment."""
    text = re.sub(r"(?i)(^|\s+)((standard|daylight|summer)\s+)?(time\s*zone|time)$", "", place.strip())
    name = key(text)
    if name in _HERE:
        return f"The local time is {_reading(moment, None)}."
    if offset := _OFFSET.fullmatch(text):
        zone = _fixed_zone(*offset.groups())
        return _sentence(str(zone), moment, zone)
    for zone_name, spoken in _SPOKEN_ZONES.items():
        if name in map(key, spoken.split(",")):
            return _sentence(text if zone_name == "UTC" else f"{text} ({zone_name})", moment, ZoneInfo(zone_name))
    if "/" in text and (exact := _zones().get(text.lower().replace(" ", "_"))):
        return _sentence(exact, moment, ZoneInfo(exact))

    found = atlas().find(text)
    if land := land_zone(text, found):
        return _sentence(f"{text} ({land})", moment, ZoneInfo(land))
    if found:
        return _clocks(found, moment) + found.caveat
    if other := _other_zone(name):
        return _sentence(f"{text} ({other})", moment, ZoneInfo(other))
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
    """The zone of a place too small for the list of cities, if it has a zone or a country to itself."""
    countries = {area.country for area in atlas().areas.get(name, [])}
    zones = [row[2] for row in zone_table("zone.tab") if row[0] in countries]
    if len(zones) == 1:
        return zones[0]
    return next((zone for zone in _zones().values() if key(zone.rpartition("/")[2]) == name), None)


def _clocks(place: Place, moment: datetime) -> str:
    first_cities = {}
    for city in place.cities:
        offset = moment.astimezone(ZoneInfo(city.zone)).utcoffset()
        if offset not in first_cities:
            first_cities[offset] = city
    if len(first_cities) == 1:
        return _sentence(place.label, moment, ZoneInfo(place.cities[0].zone))
    lines = [f"{city.name}: {_reading(moment, ZoneInfo(city.zone))}" for city in first_cities.values()]
    return "\n".join([f"{place.label} has several time zones.", *lines])


def _sentence(label: str, moment: datetime, zone: tzinfo) -> str:
    return f"The time in {label} is {_reading(moment, zone)}."


def _reading(moment: datetime, zone: tzinfo | None) -> str:
    local = moment.astimezone(zone)
    offset = f"{local:%z}"
    return f"{local:%H:%M} on {local:%A}, {local.day} {local:%B %Y} (UTC{offset[:3]}:{offset[3:5]})"
