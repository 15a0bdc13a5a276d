"""The time in a city, a country or a time zone."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from swarm.support.errors import ToolError
from swarm.support.text import shorten
from swarm.support.timezones import OFFSET, zone_named, zone_names
from swarm.tools.builtin.dates import in_digits, written
from swarm.tools.builtin.places import City, Place, atlas, key, region_zone, zone_table
from swarm.tools.builtin.times import read_times
from swarm.tools.tool import current_call

_HERE = {"", "here", "local", "now", "current", "my location", "current location", "my", "me", "mine"}
_FROM_NOW = re.compile(r"(?:in )?(\d{1,4}(?:\.\d+)?|an?|half an) (h|min)(?:our|r|ute)?s?(?: from now| (ago))?")
_NEAR_DAY = re.compile(r"today|tonight|tomorrow|yesterday|last night|this (morning|afternoon|evening)", re.IGNORECASE)
# People say "EST" all year round, so each of these stands for the clocks of a region and not for a fixed offset.
# A word that stands more than once has each of those meanings.
_SPOKEN_ZONES = {
    "UTC": "utc, gmt, z, greenwich mean, universal, coordinated universal",
    "America/New_York": "et, est, edt, eastern, east coast",
    "America/Chicago": "ct, cst, cdt, central",
    "America/Denver": "mt, mst, mdt, mountain",
    "America/Phoenix": "mst",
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
    "Europe/Dublin": "ist, irish",
    "Asia/Jerusalem": "ist, idt",
    "Asia/Riyadh": "ast",
    "Asia/Dubai": "gst, gulf",
    "Asia/Dhaka": "bst",
    "Asia/Shanghai": "cst",
    "Asia/Singapore": "sgt",
    "Asia/Hong_Kong": "hkt",
    "Asia/Seoul": "kst",
    "Asia/Tokyo": "jst",
    "Australia/Perth": "awst",
    "Australia/Adelaide": "acst, acdt",
    "Australia/Sydney": "aest, aedt, australian eastern",
}


_ZONE_WORDS = "|".join(word.strip() for spoken in _SPOKEN_ZONES.values() for word in spoken.split(","))
_ZONE_IN_TIME = re.compile(
    rf"(?:(?<=\d)|\s)\(?((?:utc|gmt)[-+−][\d:]+|(?:{_ZONE_WORDS})(?: time)?"
    r"|(?<=:\d\d:\d\d)-\d\d:?\d\d|\+\d\d:?\d\d)\)?$",
    re.IGNORECASE,
)
_SEVERAL = "That has more than one meaning. Give the user each, or ask which they mean."


class _Clocks(NamedTuple):
    """A place's zones, by the name to show for each. The user's own place has no label. None is this machine's zone."""

    label: str
    zones: dict[str, tzinfo | None]

    @property
    def zone(self) -> tzinfo | None:
        return next(iter(self.zones.values()))


def get_time(place: Annotated[str, "A city, country or time zone. Empty for the user's own time."] = "") -> str:
    """Get the current time and date in a place."""
    return time_in(place, datetime.now(UTC))


def time_in(place: str, moment: datetime) -> str:
    """What the clocks of a place show at a moment."""
    return _each([_shown_by(clocks, moment) for clocks in _find_clocks(place, moment)])


def _shown_by(clocks: _Clocks, moment: datetime) -> str:
    if len(clocks.zones) > 1:
        lines = [f"{city}: {_reading(moment, zone)}" for city, zone in clocks.zones.items()]
        return "\n".join([f"{clocks.label} has several time zones.", *lines])
    subject = f"time in {clocks.label}" if clocks.label else "local time"
    return f"The {subject} is {_reading(moment, clocks.zone)}."


def _each(answers: list[str]) -> str:
    return answers[0] if len(answers) == 1 else "\n".join([_SEVERAL, *answers])


def convert_time(
    time: Annotated[str, "Such as 3pm, 15:30 or 9am on 5 March."],
    from_place: Annotated[str, "Where it is that time. Empty for the user's own place."],
    to_place: Annotated[str, "Where the time is wanted. Empty for the user's own place."],
) -> str:
    """Convert a clock time in one place to the time in another."""
    return time_between(time, from_place, to_place, datetime.now(UTC))


def time_between(time: str, from_place: str, to_place: str, now: datetime) -> str:
    """`now` is used to work out today's date in `from_place`."""
    named = _ZONE_IN_TIME.search(time.strip())
    if named:
        time, from_place = time.strip()[: named.start()], from_place if key(from_place) not in _HERE else named[1]
    answers: dict[tuple[datetime, str], str] = {}
    skipped = []
    for source in _meanings(from_place, now):
        for wall, given in _walls(time, source.zone, now):
            moment, said = wall.astimezone(UTC), _clock_and_day(wall, source.label)
            # An area's clocks may agree today and differ on the day that is asked about.
            zones = next(one.zones for one in _meanings(from_place, moment) if one.label == source.label)
            if len(zones) > 1:
                raise ToolError(
                    f"{source.label} has several time zones. Name a city in it, such as {next(iter(zones))}."
                )
            if named and all(_offsets(one, moment) != _offsets(source, moment) for one in _meanings(named[1], moment)):
                continue
            if moment.astimezone(source.zone).replace(tzinfo=None) != wall.replace(tzinfo=None):
                skipped.append(f"There is no {said}, because the clocks go forward then.")
                continue
            for target in _find_clocks(to_place, moment):
                found = "; ".join(_clock_and_day(moment.astimezone(zone), name) for name, zone in target.zones.items())
                answers.setdefault((moment, found), f"{said}{given} is {found}.")
    if not answers:
        other_zone = f'The zone in the time is not that of "{shorten(from_place, 40)}". Ask the user which they mean.'
        raise ToolError(f"{skipped[0]} Give an earlier or a later time." if skipped else other_zone)
    return _each([*answers.values(), *skipped])


def _walls(time: str, zone: tzinfo | None, now: datetime) -> Iterator[tuple[datetime, str]]:
    """Each time that may be meant, with a remark if the clocks show it twice."""
    words = in_digits(" ".join(time.lower().split()))
    if words in ("", "now", "right now"):
        yield now.astimezone(zone), ""
    elif (wait := _FROM_NOW.fullmatch(words)) and re.search("^in |from now|ago", words):
        count = {"a": 1, "an": 1, "half an": 0.5}.get(wait[1]) or float(wait[1])
        minutes = count * (60 if wait[2] == "h" else 1) * (-1 if wait[3] else 1)
        yield (now + timedelta(minutes=minutes)).astimezone(zone), ""
    else:
        # "Tomorrow" may be counted from the user's day, or from the day in that place.
        zones = [zone, current_call.get().timezone] if _NEAR_DAY.search(time) else [zone]
        for wall in sorted({wall for one in zones for wall in read_times(time, now.astimezone(one).date())}):
            if not 1900 <= wall.year < 3000:
                raise ToolError("Times are converted only for the years 1900 to 2999. Give a date among those.")
            first, second = (wall.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
            if first.timestamp() < second.timestamp():
                yield first, " (the first time, before the clocks go back)"
                yield second, " (the second time, after the clocks go back)"
            else:
                yield first, ""


def _clock_and_day(moment: datetime, label: str) -> str:
    twelve = f"{moment.hour % 12 or 12}:{moment:%M} {'am' if moment.hour < 12 else 'pm'}"
    return f"{moment:%H:%M} ({twelve}) on {written(moment)} in {label or 'local time'}"


def _find_clocks(place: str, moment: datetime) -> list[_Clocks]:
    """The place's meanings, without those whose clocks agree with a likelier one's."""
    distinct: dict[tuple[timedelta | None, ...], _Clocks] = {}
    for clocks in _meanings(place, moment):
        distinct.setdefault(_offsets(clocks, moment), clocks)
    return list(distinct.values())


def _offsets(clocks: _Clocks, moment: datetime) -> tuple[timedelta | None, ...]:
    return tuple(moment.astimezone(zone).utcoffset() for zone in clocks.zones.values())


def _meanings(place: str, moment: datetime) -> list[_Clocks]:
    text = re.sub(r"(?i)(^|\s+)((standard|daylight|summer)\s+)?(time\s*zone|time)$", "", place.strip())
    name = key(text)
    if name in _HERE:
        return [_one_clock("", current_call.get().timezone)]
    if (OFFSET.fullmatch(text) or "/" in text) and (zone := zone_named(text)):
        return [_one_clock(str(zone), zone)]
    if OFFSET.fullmatch(text):
        raise ToolError("No time zone has that offset: they run from UTC-12 to UTC+14.")
    if spoken := [known for known, words in _SPOKEN_ZONES.items() if name in map(key, words.split(","))]:
        return [_one_clock(text if known == "UTC" else f"{text} ({known})", ZoneInfo(known)) for known in spoken]

    found = atlas().find(text)
    if region := region_zone(text, found):
        return [_one_clock(f"{text} ({region})", ZoneInfo(region))]
    if found:
        return [_clocks_of(one, moment) for one in (found, *map(atlas().find, found.namesakes)) if one]
    if other := _other_zone(name):
        return [_one_clock(f"{text} ({other})", ZoneInfo(other))]
    raise atlas().not_found(text)


def _other_zone(name: str) -> str | None:
    """The zone of a place too small for the list of cities: a country with one zone, or a zone's namesake."""
    countries = {area.country for area in atlas().areas.get(name, [])}
    zones = [row[2] for row in zone_table("zone.tab") if row[0] in countries]
    if len(zones) == 1:
        return zones[0]
    return next((zone for zone in zone_names().values() if key(zone.rpartition("/")[2]) == name), None)


def _clocks_of(place: Place, moment: datetime) -> _Clocks:
    first_cities: dict[timedelta | None, City] = {}
    for city in place.cities:
        first_cities.setdefault(moment.astimezone(ZoneInfo(city.zone)).utcoffset(), city)
    if len(first_cities) == 1:
        return _one_clock(place.label, ZoneInfo(place.cities[0].zone))
    return _Clocks(place.label, {city.name: ZoneInfo(city.zone) for city in first_cities.values()})


def _one_clock(label: str, zone: tzinfo | None) -> _Clocks:
    return _Clocks(label, {label: zone})


def _reading(moment: datetime, zone: tzinfo | None) -> str:
    local = moment.astimezone(zone)
    offset = f"{local:%z}"
    return f"{local:%H:%M} on {written(local)} (UTC{offset[:3]}:{offset[3:5]})"
