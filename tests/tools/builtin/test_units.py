import subprocess
import sys

import pytest

from swarm.support.errors import ToolError
from swarm.tools.builtin import convert_units


@pytest.mark.parametrize(
    ("value", "source", "target", "sentence"),
    [
        (5, "Miles", "KM", "5 miles is 8.04672 kilometers."),
        (32, "°F", "degrees Celsius", "32 degrees Fahrenheit is 0 degrees Celsius."),
        (-40, "c", "f", "-40 degrees Celsius is -40 degrees Fahrenheit."),
        (1, "kg", "lbs", "1 kilogram is about 2.20462 pounds."),
        (12, "inches", "feet", "12 inches is 1 foot."),
        (2, "US cups", "US tbsp", "2 US cups is 32 US tablespoons."),
        (8, "US oz", "ML", "8 US fluid ounces is about 236.588 milliliters."),
        (1, "UK pint", "litres", "1 imperial pint is about 0.568261 liters."),
        (2, "gb", "MB", "2 gigabytes is 2,000 megabytes."),
        (1, "GiB", "bytes", "1 gibibyte is 1,073,741,824 bytes."),
        (80, "Mbps", "MB/s", "80 megabits per second is 10 megabytes per second."),
        (60, "mph", "kilometres per hour", "60 miles per hour is about 96.5606 kilometers per hour."),
        (100, "sq ft", "m²", "100 square feet is about 9.2903 square meters."),
        (250, "Cal", "kJ", "250 kilocalories is 1,046 kilojoules."),
        (250, "Calories", "kJ", "250 kilocalories is 1,046 kilojoules."),
        (250, "small calories", "J", "250 small calories is 1,046 joules."),
        (1, "U.S. gallon", "L", "1 US gallon is about 3.78541 liters."),
        (1, "gallon", "pints", "1 US gallon is 8 US pints."),
        (1, "metric cup", "ml", "1 metric cup is 250 milliliters."),
        (1, "imperial ton", "lb", "1 long ton is 2,240 pounds."),
        (2, "short tons", "lb", "2 US tons is 4,000 pounds."),
        (3, "MT", "kg", "3 metric tons is 3,000 kilograms."),
        (8, "oz", "gms", "8 ounces is about 226.796 grams."),
        (6, "'", '"', "6 feet is 72 inches."),
        (5, "us", "ms", "5 microseconds is 0.005 milliseconds."),
        (2, "years", "months", "2 years is 24 months."),
        (40, "mpg (UK)", "l/100km", "40 miles per imperial gallon is about 7.06202 liters per 100 km."),
        (40, "US mpg", "l/100km", "40 miles per US gallon is about 5.88036 liters per 100 km."),
    ],
)
def test_a_conversion_is_one_sentence(value, source, target, sentence):
    assert convert_units(value, source, target) == sentence


@pytest.mark.parametrize(
    ("value", "source", "target", "readings"),
    [
        (1, "gallon", "litres", ["US gallon is about 3.78541", "imperial gallon is 4.54609"]),
        (1, "ton", "kg", ["US ton is about 907.185", "long ton is about 1,016.05", "metric ton is 1,000"]),
        (8, "oz", "ml", ["US fluid ounces is about 236.588", "imperial fluid ounces is about 227.30"]),
        (1, "cup", "ml", ["US cup is about 236.588", "metric cup is 250"]),
        (1, "tbsp", "ml", ["US tablespoon is about 14.7868", "metric tablespoon is 15", "Australian tablespoon is 20"]),
        (30, "mpg", "L/100km", ["US gallon is about 7.84049", "imperial gallon is about 9.41603"]),
        (250, "calories", "kJ", ["kilocalories is 1,046", "small calories is 1.046"]),
        (1, "nm", "km", ["nanometer is 1e-12", "nautical mile is 1.852"]),
        (1, "barrel", "litres", ["oil barrel is about 158.987", "US barrel is about 119.24"]),
    ],
)
def test_a_unit_with_several_sizes_is_converted_as_each(value, source, target, readings):
    heading, *lines = convert_units(value, source, target).splitlines()
    assert "which unit is meant" in heading
    assert [reading in line for reading, line in zip(readings, lines, strict=True)] == [True] * len(readings)


def test_a_month_in_days_is_said_to_be_an_average():
    assert "30.4375 days. That is with the average year" in convert_units(1, "month", "days")


@pytest.mark.parametrize(
    "unit", ["", "metric mile", "dollars", "5 km", "m**9**9**9", "m^99999999", "print(1)", "m/" * 9000]
)
def test_only_a_unit_is_taken_as_a_unit(unit):
    with pytest.raises(ToolError, match="not a known unit"):
        convert_units(1, unit, "m")


@pytest.mark.parametrize(("source", "target"), [("cups", "grams"), ("bytes", "degrees"), ("C/s", "kg")])
def test_units_of_different_kinds_are_refused(source, target):
    with pytest.raises(ToolError, match="measure different things"):
        convert_units(1, source, target)


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 10**400])
def test_a_value_must_be_an_ordinary_number(value):
    with pytest.raises(ToolError, match="below 1e100"):
        convert_units(value, "m", "km")


def test_the_libraries_load_only_when_a_tool_needs_them():
    code = "import sys, swarm.tools.builtin; assert not {'pint', 'dateutil'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
