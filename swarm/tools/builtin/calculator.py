"""The calculator: exact where it can be, and plain about it where it rounds."""

from decimal import ROUND_HALF_UP, Context, Decimal, Inexact
from fractions import Fraction
from typing import Annotated

from swarm.support.errors import ToolError
from swarm.tools.builtin.arithmetic import Arithmetic
from swarm.tools.builtin.expression import Expression

_MAX_LENGTH = 1000
_WORKING_DIGITS = 400
_SHOWN_DIGITS = 12


def calculate(expression: Annotated[str, "Such as (2 + 3) * 4^2, 15% of 80 or sqrt(2)."]) -> str:
    """Work out an arithmetic expression exactly."""
    if not expression.strip():
        raise ToolError("The expression is empty. Write plain arithmetic, as in (2 + 3) * 4.5.")
    if len(expression) > _MAX_LENGTH:
        raise ToolError(f"The expression is too long: the limit is {_MAX_LENGTH:,} characters.")
    try:
        arithmetic = Arithmetic(_WORKING_DIGITS)
        value = Expression(expression, arithmetic).value()
        if arithmetic.exact:
            return _show(value, exact=True)
        finer = Expression(expression, Arithmetic(2 * _WORKING_DIGITS)).value()
    except ZeroDivisionError:
        raise ToolError("The result is undefined: it divides by zero.") from None
    # A true value stays put when the precision doubles. Rounding noise, as in sin(pi), shrinks; a pole grows.
    if abs(finer - value) * 10 ** (2 * _SHOWN_DIGITS) <= abs(finer):
        return _show(finer, exact=False)
    if abs(finer) * 10 ** (_WORKING_DIGITS // 2) < abs(value) < Fraction(1, 10**_SHOWN_DIGITS):
        return "0"
    raise ToolError("The result is undefined, or cannot be worked out accurately.")


def _show(value: Fraction, exact: bool) -> str:
    top, bottom = Decimal(value.numerator), Decimal(value.denominator)
    # A result that was rounded on the way is still shown whole if it comes out short, as sin(30°) does.
    context = Context(prec=_WORKING_DIGITS if bottom == 1 or not exact else 40)
    number = context.divide(top, bottom).normalize(context)
    if exact and not context.flags[Inexact]:
        return _digits(number)
    number = number.normalize(Context(prec=_WORKING_DIGITS - 20))
    whole_digits = number.adjusted() + 1
    # Large amounts keep their cents.
    shown = max(_SHOWN_DIGITS, whole_digits + 4) if whole_digits <= 21 else _SHOWN_DIGITS
    rounded = number.normalize(Context(prec=shown, rounding=ROUND_HALF_UP))
    return _digits(rounded) + ("" if rounded == number and not exact else " (rounded)")


def _digits(number: Decimal) -> str:
    few_zeros = -10 <= number.adjusted() < max(21, 2 * len(number.as_tuple().digits))
    whole = number.adjusted() < 21 or len(number.as_tuple().digits) > _SHOWN_DIGITS
    return f"{number:f}" if few_zeros and whole else f"{number:e}"
