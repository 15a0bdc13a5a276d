"""Arithmetic on fractions: exact where possible, with size limits so that no step takes unbounded time or memory."""

import math
import statistics
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

from swarm.support.errors import ToolError, nearest

MAX_DIGITS = 10_000
_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_MAX_FACTORIAL = 3248

_ALIASES = {"average": "mean", "avg": "mean", "fabs": "abs"}
_ALIASES |= {f"arc{name}{unit}": f"a{name}{unit}" for name in ("sin", "cos", "tan") for unit in ("", "d")}
_ALIASES |= {"ncr": "comb", "choose": "comb", "npr": "perm", "power": "pow"}
_REAL = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "ln", "degrees", "radians")


def out_of_range() -> ToolError:
    return ToolError(f"The result is too large or too small to work out: the limit is {MAX_DIGITS:,} digits.")


class Arithmetic:
    """Operations at one precision. `exact` stays true until one of them has to round."""

    def __init__(self, digits: int) -> None:
        from mpmath.ctx_mp import MPContext

        self._mp: Any = MPContext()  # type: ignore[no-untyped-call]
        self._mp.dps = digits
        self._noise = Fraction(1, 10 ** (digits - 10))
        self.exact = True
        # By name: the fewest arguments, the most arguments, and the implementation.
        self.functions: dict[str, tuple[int, float, Callable[..., Fraction | int]]] = {
            **{name: (1, 1, lambda x, name=name: self._real(name, x)) for name in _REAL},
            "sqrt": (1, 1, lambda x: self.power(x, Fraction(1, 2))),
            "cbrt": (1, 1, lambda x: self.power(x, Fraction(1, 3))),
            "root": (2, 2, lambda x, n: self.power(x, 1 / n)),
            "pow": (2, 2, self.power),
            "log": (1, 2, lambda *values: self._real("log", *values)),
            "lg": (1, 2, lambda x, base=Fraction(10): self._real("log", x, base)),
            "log2": (1, 1, lambda x: self._real("log", x, Fraction(2))),
            "log10": (1, 1, lambda x: self._real("log", x, Fraction(10))),
            "atan2": (2, 2, lambda y, x: self._real("atan2", y, x)),
            "hypot": (2, 2, lambda x, y: self.power(self.checked(x * x + y * y), Fraction(1, 2))),
            "abs": (1, 1, abs),
            "floor": (1, 1, math.floor),
            "ceil": (1, 1, math.ceil),
            "round": (1, 2, _round),
            "factorial": (1, 1, lambda n: _arrangements(n, n)),
            "perm": (2, 2, _arrangements),
            "comb": (2, 2, _combinations),
            "gcd": (2, math.inf, lambda *values: math.gcd(*map(_whole, values))),
            "lcm": (2, math.inf, lambda *values: reduce(_lcm, map(_whole, values))),
            "min": (1, math.inf, lambda *values: min(values)),
            "max": (1, math.inf, lambda *values: max(values)),
            "sum": (1, math.inf, self._sum),
            "mean": (1, math.inf, lambda *values: self._sum(*values) / len(values)),
            "median": (1, math.inf, lambda *values: statistics.median(values)),
        }
        for name in ("sin", "cos", "tan"):  # sind and asind are the same in degrees
            self.functions[f"{name}d"] = (1, 1, lambda x, name=name: self._real(name, self._real("radians", x)))
            self.functions[f"a{name}d"] = (1, 1, lambda x, name=name: self._real("degrees", self._real(f"a{name}", x)))
        self.functions["atan2d"] = (2, 2, lambda y, x: self._real("degrees", self._real("atan2", y, x)))
        self.functions |= {alias: self.functions[name] for alias, name in _ALIASES.items()}

    def constant(self, name: str) -> Fraction:
        constants = {"pi": +self._mp.pi, "e": +self._mp.e, "tau": 2 * self._mp.pi}
        if name not in constants:
            raise ToolError(f'"{name}" is not a number. Write only numbers, operators and functions, as in 2 * 3.5.')
        return self._fraction(constants[name])

    def call(self, name: str, values: list[Fraction]) -> Fraction:
        if name not in self.functions:
            raise ToolError(f'"{name}" is not a function. {nearest(name, self.functions)}')
        fewest, most, work = self.functions[name]
        if not fewest <= len(values) <= most:
            raise ToolError(f"{name} cannot take {len(values)} argument{'s' * (len(values) != 1)}.")
        return self.checked(Fraction(work(*values)))

    def checked(self, value: Fraction) -> Fraction:
        """The value, refused if it is out of range, and rounded if it has grown too long to keep exactly."""
        top, bottom = value.numerator.bit_length(), value.denominator.bit_length()
        if abs(top - bottom) > _MAX_BITS:
            raise out_of_range()
        if min(top, bottom) > _MAX_BITS // 4:
            value = self._fraction(self._float(value))
        # Without this, floor(sqrt(2)^2) could be 1.
        if not self.exact and abs(value - (whole := round(value))) < abs(value) * self._noise:
            return Fraction(whole)
        return value

    def power(self, base: Fraction, exponent: Fraction) -> Fraction:
        if base < 0:
            if exponent.denominator % 2 == 0:
                raise ToolError("The result is not a real number: a negative number has no even root.")
            return self.power(-base, exponent) * (-1 if exponent.numerator % 2 else 1)
        if base == 0 and exponent < 0:
            raise ZeroDivisionError
        if base in (0, 1):
            return base if exponent else Fraction(1)
        length = max(base.numerator.bit_length(), base.denominator.bit_length())
        if exponent.denominator == 1 and length * abs(exponent) <= 2 * _MAX_BITS:
            return self.checked(base**exponent.numerator)
        # log1p keeps a base that is very near 1 from being rounded to it.
        logarithm = self._mp.log1p(self._float(base - 1)) if base > 0.5 else self._mp.ln(self._float(base))
        logarithm *= self._float(exponent)
        if abs(logarithm) > _MAX_BITS:
            raise out_of_range()
        was_exact = self.exact
        result = self._fraction(self._mp.exp(logarithm))
        if was_exact and max(abs(exponent.numerator), exponent.denominator) <= 12 and length < 500:
            root = result.limit_denominator(10**40)
            if root**exponent.denominator == base**exponent.numerator:
                self.exact = True
                return root
        return self.checked(result)

    def _sum(self, *values: Fraction) -> Fraction:
        return reduce(lambda total, value: self.checked(total + value), values)

    def _real(self, name: str, *values: Fraction) -> Fraction:
        if name in ("exp", "sinh", "cosh", "tanh") and abs(values[0]) > _MAX_BITS:
            if name != "tanh":
                raise out_of_range()
            values = (Fraction(_MAX_BITS if values[0] > 0 else -_MAX_BITS),)
        result = getattr(self._mp, name)(*map(self._float, values))
        if (name == "log" and min(values) <= 0) or result.imag or not self._mp.isfinite(result):
            raise ToolError(f"{name} is not defined for that number.")
        return self._fraction(result)

    def _float(self, value: Fraction) -> Any:
        return self._mp.mpf(value.numerator) / value.denominator

    def _fraction(self, value: Any) -> Fraction:
        self.exact = False
        exponent = int(self._mp.frexp(value)[1])
        if abs(exponent) > _MAX_BITS:
            raise out_of_range()
        shift: int = self._mp.prec - exponent
        return int(self._mp.ldexp(value, shift)) / Fraction(2) ** shift


def _whole(value: Fraction) -> int:
    if value.denominator != 1:
        raise ToolError("That function needs whole numbers.")
    return value.numerator


def _round(value: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """Halves go away from zero, as on paper."""
    if abs(places) > MAX_DIGITS:
        raise out_of_range()
    scale = Fraction(10) ** _whole(places)
    return math.floor(abs(value) * scale + Fraction(1, 2)) / scale * (-1 if value < 0 else 1)


def _lcm(first: int, second: int) -> int:
    if (result := math.lcm(first, second)).bit_length() > _MAX_BITS:
        raise out_of_range()
    return result


def _counts(n: Fraction, k: Fraction) -> tuple[int, int]:
    if min(n, k) < 0:
        raise ToolError("That function needs whole numbers that are not negative.")
    return _whole(n), _whole(k)


def _arrangements(n: Fraction, k: Fraction) -> int:
    total, taken = _counts(n, k)
    if taken > total:
        return 0
    if taken > _MAX_FACTORIAL or taken * total.bit_length() > 2 * _MAX_BITS:
        raise out_of_range()
    return math.perm(total, taken)


def _combinations(n: Fraction, k: Fraction) -> int:
    total, taken = _counts(n, k)
    taken = min(taken, total - taken)
    if taken < 0:
        return 0
    # The result is at least (total / taken) ** taken.
    if taken and taken * ((total // taken).bit_length() - 1) > _MAX_BITS:
        raise out_of_range()
    return math.comb(total, taken)
