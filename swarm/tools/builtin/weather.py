"""The weather, from Open-Meteo. The place is found offline, so only coordinates are sent."""

import asyncio
from dataclasses import replace
from datetime import date
from typing import Annotated, Any

from swarm.support.errors import ToolError
from swarm.support.files import setting
from swarm.tools.builtin.places import City, atlas, region_zone
from swarm.tools.builtin.service import Service

_OPEN_METEO = Service("The weather service", "SWARM_WEATHER_URL", "https://api.open-meteo.com", "/v1/forecast")
_PAID_OPEN_METEO = replace(_OPEN_METEO, default_url="https://customer-api.open-meteo.com", key_parameter="apikey")
_MAX_DAYS = 16
# WMO weather interpretation codes.
_SKIES = {
    0: "clear sky",
    1: "mainly clear",
    2: "partly cloudy",
    3: "overcast",
    45: "fog",
    48: "freezing fog",
    51: "light drizzle",
    53: "drizzle",
    55: "dense drizzle",
    56: "light freezing drizzle",
    57: "dense freezing drizzle",
    61: "light rain",
    63: "rain",
    65: "heavy rain",
    66: "light freezing rain",
    67: "heavy freezing rain",
    71: "light snow",
    73: "snow",
    75: "heavy snow",
    77: "snow grains",
    80: "light showers",
    81: "showers",
    82: "violent showers",
    85: "light snow showers",
    86: "heavy snow showers",
    95: "thunderstorm",
    96: "thunderstorm with hail",
    99: "thunderstorm with heavy hail",
}
_CURRENT = ("weather_code", "temperature_2m", "relative_humidity_2m", "wind_speed_10m")
_DAILY = ("weather_code", "temperature_2m_min", "temperature_2m_max", "precipitation_probability_max")


async def get_weather(
    city: Annotated[str, "The city, with its state or country if the user gave one."],
    days: Annotated[int, "Days of forecast, counting today: 1 to 16."] = 3,
) -> str:
    """Get the weather in a city, now and for the next days."""
    found, label, caveat = await asyncio.to_thread(_locate, city)
    key = setting("OPEN_METEO_API_KEY") or ""
    data = await (_PAID_OPEN_METEO if key else _OPEN_METEO).request(
        query={
            "latitude": found.latitude,
            "longitude": found.longitude,
            "current": ",".join(_CURRENT),
            "daily": ",".join(_DAILY),
            "timezone": "auto",
            "forecast_days": min(max(days, 1), _MAX_DAYS),
        },
        key=key,
    )
    with _OPEN_METEO.reading():
        lines = [f"Weather in {label} (from Open-Meteo.com)", _now(data["current"]), *_forecast(data["daily"])]
    if days > _MAX_DAYS:
        lines.append(f"There is no forecast beyond {_MAX_DAYS} days.")
    return "\n".join(lines) + caveat


def _locate(text: str) -> tuple[City, str, str]:
    if not text.strip():
        raise ToolError("No city was given. Ask the user which city they mean.")
    place = atlas().find(text)
    if region_zone(text, place):
        raise ToolError(f"{text.strip()} is a region. Name a city in it.")
    if not place:
        raise atlas().not_found(text)
    city = place.cities[0]
    return city, atlas().label(city) if place.is_area else place.label, place.caveat


def _now(current: dict[str, Any]) -> str:
    code, temperature, humidity, wind = (current[name] for name in _CURRENT)
    return _line(
        "Now",
        _SKIES.get(code),
        temperature is not None and f"{round(temperature)}°C ({_fahrenheit(temperature)}°F)",
        humidity is not None and f"humidity {round(humidity)}%",
        wind is not None and f"wind {round(wind)} km/h",
    )


def _forecast(daily: dict[str, Any]) -> list[str]:
    lines = []
    for index, (when, code, low, high, chance) in enumerate(zip(*(daily[n] for n in ("time", *_DAILY)), strict=True)):
        day = date.fromisoformat(when)
        known = None not in (low, high)
        lines.append(
            _line(
                {0: "Today, ", 1: "Tomorrow, "}.get(index, "") + f"{day:%A} {day.day} {day:%B}",
                _SKIES.get(code),
                known and f"{round(low)} to {round(high)}°C ({_fahrenheit(low)} to {_fahrenheit(high)}°F)",
                chance is not None and f"{round(chance)}% chance of precipitation",
            )
        )
    return lines


def _line(title: str, *facts: str | bool | None) -> str:
    """Open-Meteo sends null for whatever its models do not cover."""
    return f"{title}: {', '.join(fact for fact in facts if isinstance(fact, str)) or 'no data'}."


def _fahrenheit(celsius: float) -> int:
    return round(celsius * 9 / 5 + 32)
