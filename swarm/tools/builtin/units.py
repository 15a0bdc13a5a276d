"""Converting a measure to another unit, with Pint."""

import math
import re
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from swarm.support.errors import ToolError
from swarm.support.text import shorten

if TYPE_CHECKING:
    from pint import UnitRegistry

_MAX_LENGTH = 60
_SHOWN_DIGITS = 6
# What people mean by these, which Pint reads otherwise ("mb" is a millibarn) or not at all.
_EVERYDAY = {
    "c": "degC cup",
    "f": "degF",
    "k": "kelvin",
    "centigrade": "degC",
    "oz": "ounce fluid_ounce",
    "ounce": "ounce fluid_ounce",
    "fl_oz": "fluid_ounce",
    "st": "stone",
    "kilo": "kilogram",
    "gr": "gram",
    "gm": "gram",
    "mt": "metric_ton",
    "ltr": "liter",
    "tbs": "tablespoon",
    "kwh": "kilowatt_hour",
    "kw": "kilowatt",
    "mah": "milliampere_hour",
    "nm": "nanometer nautical_mile",
    "m": "meter minute",
    "sec": "second",
}
_SPELLED_OUT = {
    r"\bmpg\b": "mile/gallon",
    r"\b(kph|kmh|kmph)\b": "km/hour",
    r"\bmph\b": "mile/hour",
    r"\b([kmgt])bps\b": r"\1bit/second",
    r"\b100 ?(km|kilomet(er|re)s?)\b": "hundred_km",
    r"(\bdeg(ree)?s?[ _]?|[°º] ?)(?=(c|f|k|celsius|centigrade|fahrenheit|kelvin)$)": "",
    r"^['’′]$": "foot",
    r"^(\"|”|″|'')$": "inch",
    r"\b(food|large|dietary) calorie|(?-i:\bCal(orie)?(?=s?\b))": "kilocalorie",
    r"\bsmall calorie": "calorie",
    r"\b(uk|british)\b": "imperial",
    r"\bfeet\b": "foot",
    r" (per|an?) ": "/",
}
_DATA_PREFIXES = {"k": "kilo", "m": "mega", "g": "giga", "t": "tera", "p": "peta"}
_DATA_PREFIXES |= {"ki": "kibi", "mi": "mebi", "gi": "gibi", "ti": "tebi"}
_POWERS = {"square": 2, "sq": 2, "squared": 2, "²": 2, "2": 2, "cubic": 3, "cu": 3, "cubed": 3, "³": 3, "3": 3}
_FACTOR = re.compile(
    r"(?:(?P<before>square|sq|cubic|cu(?= ))[ _]?)?(?P<name>[a-zµμ°%][a-z_ -]*?)"
    r" ?(?:\^|\*\*)?(?P<after>[23²³]|squared|cubed)?",
    re.IGNORECASE,
)
_TWO_MEANINGS = {
    r"(?<!small )(?<!food )(?<!large )(?<!dietary )\b(cal|calorie|CAL|CALORIE)[sS]?\b": (
        "food calorie",
        "small calorie",
    ),
    r"^(nm|NM)$": ("nanometer", "nautical mile"),
    r"(?i)^(barrels?|bbl)$": ("oil barrel", "US barrel"),
}
# Pint's plain names are the US measures. These are the same names' meanings elsewhere.
_UK = {name: f"imperial_{name}" for name in ("gallon", "quart", "pint", "gill", "fluid_ounce", "bushel")}
_UK |= {name: f"metric_{name}" for name in ("cup", "tablespoon", "teaspoon")}
_UK |= {"ton": "long_ton", "hundredweight": "long_hundredweight"}
_SYSTEMS: dict[str, dict[str, str]] = {
    "us|usa|american|short": {},
    "uk|british|imperial|imp": _UK,
    "metric(?= (cup|t))": _UK | {"ton": "metric_ton"},
    "australian|au": _UK | {"ton": "metric_ton", "tablespoon": "Australian_tablespoon"},
}
_OWN_UNITS = {"hundred_km": "100 * kilometer", "metric_cup": "250 * ml", "metric_tablespoon": "15 * ml"}
_OWN_UNITS |= {"metric_teaspoon": "5 * ml", "Australian_tablespoon": "20 * ml"}
_LABELS = {"hundred_km": "100 km", "calorie": "small calorie"} | {name: f"US {name}" for name in (*_UK, "barrel")}
_CALENDAR = {"month", "year", "decade", "century", "millennium"}
_AVERAGES = " That is with the average year, of 365.25 days, and a twelfth of it as a month."
_TEMPERATURES = {"degree_Celsius", "degree_Fahrenheit", "kelvin", "degree_Rankine"}


class _Unit(NamedTuple):
    """One reading of a unit: Pint's names with their powers, each after the first being a divisor."""

    factors: tuple[tuple[str, int], ...]

    def in_pint(self) -> Any:
        first, *divisors = (_registry().Unit(name) ** power for name, power in self.factors)
        for divisor in divisors:
            first /= divisor
        return first

    def under(self, system: dict[str, str]) -> "_Unit":
        return _Unit(tuple((system.get(name, name), power) for name, power in self.factors))

    def label(self, plural: bool = True) -> str:
        words: list[str] = []
        for name, power in self.factors:
            word = _LABELS.get(name, name)
            word = _plural(word) if plural and not words else word
            words.append({1: "", 2: "square ", 3: "cubic "}[power] + word.replace("_", " "))
        return " per ".join(words)


def convert_units(
    value: float,
    from_unit: Annotated[str, "Such as miles, kg, cups or Fahrenheit."],
    to_unit: Annotated[str, "The unit wanted."],
) -> str:
    """Convert a length, weight, volume, temperature, speed or data size to another unit."""
    if not abs(value) < 1e100:
        raise ToolError("The value is too large, or is not a number. Give one below 1e100.")
    sentences: dict[str, str] = {}
    for one, other in product(_spellings(from_unit), _spellings(to_unit)):
        for system in _SYSTEMS.values():
            pairs = list(product(_readings(one, system), _readings(other, system)))
            results = ((*pair, result) for pair in pairs if (result := _convert(value, *pair)) is not None)
            if first := next(results, None):
                sentences.setdefault(_rounded(first[2]), _sentence(value, *first))
    if not sentences:
        source, target = _readings(from_unit, {})[0], _readings(to_unit, {})[0]
        raise ToolError(
            f"There is no way to convert {source.label()} to {target.label()}: they measure different things. "
            "Give two units of one kind, such as two weights or two volumes."
        )
    several = ["That depends on which unit is meant. Give the user each, or ask which."] if len(sentences) > 1 else []
    return "\n".join([*several, *sentences.values()])


def _sentence(value: float, source: _Unit, target: _Unit, result: float) -> str:
    given, found = f"{value:,.15g}", _rounded(result)
    about = "" if math.isclose(float(found.replace(",", "")), result, rel_tol=1e-12) else "about "
    sentence = f"{given} {source.label(given != '1')} is {about}{found} {target.label(found != '1')}."
    calendar = {any(name in _CALENDAR for name, _ in unit.factors) for unit in (source, target)}
    return sentence + (_AVERAGES if len(calendar) > 1 else "")


def _spellings(text: str) -> list[str]:
    for word, meanings in _TWO_MEANINGS.items():
        if re.search(word, text.strip()):
            return [re.sub(word, meaning, text.strip()) for meaning in meanings]
    return [text]


def _convert(value: float, source: _Unit, target: _Unit) -> float | None:
    from pint import PintError

    with suppress(PintError, ArithmeticError):
        quantity, wanted = _registry().Quantity(value, source.in_pint()), target.in_pint()
        # Pint gives bits and angles no dimension, so only their root units tell them apart.
        have, want = (_registry().get_root_units(unit)[1] for unit in (quantity.units, wanted))
        if have == want:
            result = float(quantity.to(wanted).magnitude)
            # Rounding noise would otherwise make 32°F a tiny fraction above 0°C.
            return round(result, 10) + 0.0 if target.factors[0][0] in _TEMPERATURES else result
        if have == want**-1 and len(source.factors) == len(target.factors) == 2:  # as with mpg and l/100km
            return float((1 / quantity).to(wanted).magnitude)
    return None


def _readings(text: str, system: dict[str, str]) -> list[_Unit]:
    """What the text may mean, likeliest first. `system` holds unless the text names its own."""
    words = " ".join(text[: _MAX_LENGTH + 1].replace(".", "").replace("℃", "C").replace("℉", "F").split())
    readings = _parse(words)
    for names, its_own in _SYSTEMS.items():
        bare = re.sub(rf"(?i)\(?\b({names})\b\)?", "", words)
        if bare != words and bare:
            readings, system = (readings, {}) if readings else (_parse(" ".join(bare.split())), its_own)
    if readings and len(text) <= _MAX_LENGTH:
        return [unit.under(system) for unit in readings]
    raise ToolError(
        f'"{shorten(text, 40)}" is not a known unit. Give a unit alone, with no number, as in miles, kg or km/h. '
        "Currencies are not converted."
    )


def _parse(words: str) -> list[_Unit]:
    """Pint gets single names only, since it evaluates longer text."""
    for short, long in _SPELLED_OUT.items():
        words = re.sub(short, long, words, flags=re.IGNORECASE)
    parts = words.split("/")
    return (
        [_Unit(factors) for factors in product(*(_factors(part.strip()) for part in parts))] if len(parts) <= 3 else []
    )


def _factors(text: str) -> list[tuple[str, int]]:
    from pint import PintError

    if not (parts := _FACTOR.fullmatch(text)):
        return []
    power = _POWERS.get((parts["before"] or parts["after"] or "").lower(), 1)
    name = re.sub(r"[ -]+", "_", parts["name"])
    lower = name.lower()
    guesses = (_EVERYDAY.get(lower) or _EVERYDAY.get(lower.removesuffix("s") if len(lower) > 2 else "", "")).split()
    if (data := re.fullmatch(r"([kmgtp]i?)(b|bit)s?", lower)) and data[1] in _DATA_PREFIXES:
        bits = data[2] == "bit" or (name[0].isupper() and name.endswith("b"))
        guesses.append(_DATA_PREFIXES[data[1]] + ("bit" if bits else "byte"))
    found = []
    # "ML" and "MG" are far more often millilitres and milligrams in capitals than their mega- namesakes.
    guesses += [lower] if name in ("ML", "MM", "MG") else [name, lower]
    for guess in guesses:
        with suppress(PintError):
            found.append(_registry().get_name(guess))
    return [(known, power) for known in dict.fromkeys(found) if known]


@cache
def _registry() -> "UnitRegistry[Any]":
    from pint import UnitRegistry

    registry: UnitRegistry[Any] = UnitRegistry()
    for name, size in _OWN_UNITS.items():
        registry.define(f"{name} = {size}")
    return registry


def _plural(name: str) -> str:
    if name.startswith("degree_"):
        return name.replace("degree", "degrees")
    if "_per_" in name:
        first, per, rest = name.partition("_per_")
        return _plural(first) + per + rest
    if name.endswith(("s", "z", "stone", "horsepower", "percent")):
        return name
    return {"foot": "feet", "inch": "inches", "century": "centuries"}.get(name, f"{name}s")


def _rounded(number: float) -> str:
    if number and not 1e-6 <= abs(number) < 1e15:
        return f"{number:.{_SHOWN_DIGITS}g}"
    digits = max(_SHOWN_DIGITS, len(str(int(abs(number)))))
    return f"{Decimal(f'{number:.{digits}g}'):,f}"
