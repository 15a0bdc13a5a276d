import re
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.support.errors import ToolError
from swarm.tools.builtin import calculate

ANSWERS = {
    "0.1 + 0.2": "0.3",
    "25*4+10 =": "110",
    "1/3*3": "1",
    "2/3": "0.666666666667 (rounded)",
    "-2^2": "-4",
    "2**3**2": "512",
    "2^-2": "0.25",
    "-7 // 2": "-4",
    "10 % 3": "1",
    "10 % -3": "-2",
    "15% of 80": "12",
    "80 * 15%": "12",
    "200 + 10%": "220",
    "200 - 10% - 10%": "162",
    "10% + 5%": "0.15",
    "100 + 10% of 50": "105",
    "100 + 50 * 10%": "105",
    "20 percent off $80": "64",
    "1,234,567.5 × 2 ÷ 5": "493827",
    "sqrt(1,000,000)": "1000",
    "max(1,200)": "200",
    "sum([1, 2, 3])": "6",
    "mean(1, 2, 6) + median(1, 2, 6)": "5",
    "2² + 1½": "5.5",
    "2 ½ * 2": "5",
    "-1 1/2 + 1": "-0.5",
    "3,5 * 2": "7",
    "12,5% of 80": "10",
    "0,125 * 8": "1",
    "€1.234,50 - €234,50": "1000",
    "1.500 * 0,5": "750",
    "1,500 * 0.5": "750",
    "$1,500 * 3": "4500",
    "1 000 000 / 4": "250000",
    "1\u202f234,5 + 1": "1235.5",
    "1'000 * 2": "2000",
    "1,23,456 + 1": "123457",
    "max(100,200,300)": "300",
    "3bn / 2.5k": "1200000",
    "log(8) / log(2)": "3",
    "math.log(1)": "0",
    "cos(0 rad)": "1",
    "3 x 4": "12",
    "0x10 + 0b11": "19",
    "1.5 million / 3": "500000",
    "3(4 + 5)": "27",
    "2pi": "6.28318530718 (rounded)",
    "math.sqrt(2)": "1.41421356237 (rounded)",
    "√0.04": "0.2",
    "(-8)^(1/3)": "-2",
    "floor(sqrt(2)^2)": "2",
    "sin(30°)": "0.5",
    "sin(pi)": "0",
    "sqrt(2)*sqrt(3) - sqrt(6)": "0",
    "degrees(atan(1))": "45",
    "log(1000, 10) + ln(e) + log2(8)": "7",
    "round(2.5) + round(1.005, 2)": "4.01",
    "5! + comb(5, 2) + perm(5, 2) + gcd(12, 18) + lcm(4, 6)": "168",
    "2^100": str(2**100),
    "10^30 + 1": str(10**30 + 1),
    "2^10000": "1.99506311688e+3010 (rounded)",
    "1e300 * 1e300": "1e+600",
    "1e-30 / 4": "2.5e-31",
    "exp(-1000)": "5.07595889755e-435 (rounded)",
    "10^15 / 3": "333333333333333.3333 (rounded)",
    "1000 * (1 + 0.05/365)^(365*30)": "4481.22868852 (rounded)",
    "(1 + 1e-500)^1e500": "2.71828182846 (rounded)",
    "(-1)^(10^100 + 1)": "-1",
}
RUNAWAYS = [
    "9**9**9",
    "0.5^9^9",
    "pow(9, 10^9)",
    "2^2^2^2^2^2",
    "1.0000001^1e30",
    "1e999999999",
    "1e-99999999999999999999999",
    "(10^9)!",
    "((9!)!)!",
    "comb(10^9, 10^8)",
    "perm(10^999, 3000)",
    "exp(exp(exp(9)))",
    "cosh(1e9000)",
    "round(1, 10^9)",
    "root(9, 1e-99)",
    "9^9999 * 9^9999",
    "lcm(2^30000, 3^20000)",
]


@pytest.mark.parametrize(("expression", "answer"), ANSWERS.items())
def test_sums_are_right_as_people_write_them(expression, answer):
    assert calculate(expression) == answer


@pytest.mark.parametrize(
    ("expression", "answers"),
    [
        ("1,234 + 1", ["1235 if 1,234 means 1234", "2.234 if 1,234 means 1.234"]),
        ("round(1.500 * 3)", ["5 if 1.500 has a decimal point", "4500 if 1.500 means 1500"]),
        ("sum(1,200, 3,400)", ["4600 if commas group thousands", "604 if commas end arguments"]),
        ("sin 30", ["-0.988031624093 (rounded) if angles are in radians", "0.5 if angles are in degrees"]),
        ("arcsin(1)", ["1.57079632679 (rounded) if angles are in radians", "90 if angles are in degrees"]),
        ("tan(90)", ["-1.99520041221 (rounded) if angles are in radians", "No result if angles are in degrees"]),
        ("log(100)", ["4.60517018599 (rounded) if log is the natural logarithm", "2 if log is to base 10"]),
    ],
)
def test_what_can_be_read_in_two_ways_gets_both_results(expression, answers):
    assert calculate(expression).splitlines() == answers


@pytest.mark.parametrize("expression", RUNAWAYS)
def test_a_runaway_is_refused(expression):
    with pytest.raises(ToolError, match="too large or too small"):
        calculate(expression)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("", "empty"),
        ("1+" * 600 + "1", "too long"),
        ("(" * 500, "nested too deeply"),
        ("-" * 900 + "1", "nested too deeply"),
        ("1/0", "divides by zero"),
        ("0^-1", "divides by zero"),
        ("tan(pi/2)", "undefined"),
        ("1/sin(pi)", "undefined"),
        ("sqrt(-1)", "not a real number"),
        ("ln(0)", "not defined"),
        ("asin(2)", "not defined"),
        ("2.5!", "whole numbers"),
        ("5!!", "out of place"),
        ("sqr(4)", 'Did you mean "sqrt"'),
        ("pow(2)", "cannot take 1 argument"),
        ("2x + 1", '"x" is not a number'),
        ("1,5 + 2.5", "do not fit together"),
        ("6/2(1+2)", "Add brackets"),
        ("1/2pi", "Add brackets"),
        ("$5 + €3", "different currencies"),
        ("1:30 + 0:45", "out of place"),
        ("1 2", "out of place"),
        ("(1 + 2", "ends too soon"),
        ("__import__('os')", "cannot be read"),
    ],
)
def test_what_has_no_answer_says_why(expression, message):
    with pytest.raises(ToolError, match=message):
        calculate(expression)


@settings(deadline=None)
@given(*[st.decimals(-(10**6), 10**6, places=3)] * 3)
def test_decimal_arithmetic_is_exact(a, b, c):
    assert Fraction(calculate(f"{a:.4f} * {b} - {c}")) == Fraction(a) * Fraction(b) - Fraction(c)


PIECES = [*"0129.,()+-*/^%!e ²½٣", "pi", "sqrt", "log(", "tan", "comb(", "atan2(", "1e9999", " of ", "0x", "°"]


@pytest.mark.slow
@settings(deadline=None, max_examples=300)
@given(st.text(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gets_a_number_or_a_tool_error(text):
    try:
        assert re.match(r"-?\d|No result", calculate(text))
    except ToolError as error:
        assert str(error).endswith((".", "?"))


def test_the_manuals_table_is_true():
    manual = (Path(__file__).parents[3] / "docs/reference/tools.md").read_text("utf-8").partition("## calculate")[2]
    rows = re.findall(r"^\| `(.+)` \| `(.+)` \|$", manual, re.MULTILINE)
    assert rows
    assert [(expression, calculate(expression)) for expression, _ in rows] == rows
