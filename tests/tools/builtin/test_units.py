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
        (2, "cups", "tbsp", "2 US cups is 32 US tablespoons."),
        (8, "oz", "ML", "8 US fluid ounces is about 236.588 milliliters."),
        (1, "UK pint", "litres", "1 imperial pint is about 0.568261 liters."),
        (2, "gb", "MB", "2 gigabytes is 2,000 megabytes."),
        (1, "GiB", "bytes", "1 gibibyte is 1,073,741,824 bytes."),
        (80, "Mbps", "MB/s", "80 megabits per second is 10 megabytes per second."),
        (60, "mph", "kilometres per hour", "60 miles per hour is about 96.5606 kilometers per hour."),
        (100, "sq ft", "m²", "100 square feet is about 9.2903 square meters."),
        (40, "mpg", "l/100km", "40 miles per US gallon is about 5.88036 liters per 100 km."),
    ],
)
def test_a_conversion_is_one_sentence(value, source, target, sentence):
    assert convert_units(value, source, target) == sentence


@pytest.mark.parametrize("unit", ["", "dollars", "5 km", "m**9**9**9", "m^99999999", "print(1)", "m/" * 9000])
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
