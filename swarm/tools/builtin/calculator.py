"""The calculator. It has its own parser, because Python's grammar cannot read 15% of 80, 5!, 2pi or 1,000."""

import re
from decimal import ROUND_HALF_UP, Context, Decimal, Inexact, InvalidOperation
from fractions import Fraction
from typing import Annotated

from swarm.support.errors import ToolError
from swarm.tools.builtin.arithmetic import MAX_DIGITS, Arithmetic, out_of_range
from swarm.tools.builtin.notation import readings

_MAX_LENGTH = 1000
_WORKING_DIGITS = 400
_SHOWN_DIGITS = 12
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_TAIL = r"(?:e[-+]?\d+)?"
_TOKEN = re.compile(rf"\s*((?:\d+(?:_\d+)*\.?\d*|\.\d+){_TAIL}|[a-z][a-z0-9]*|//|\S)")
_GROUPED = re.compile(rf"\s*([1-9]\d{{0,2}}(?:,\d{{3}})+(?!\d)(?:\.\d+)?{_TAIL})")
_OPERATOR_WORDS = ("of", "off", "mod")
_MAX_DEPTH = 60


def calculate(expression: Annotated[str, "Such as (2 + 3) * 4^2, 15% of 80 or sqrt(2)."]) -> str:
    """Work out an arithmetic expression exactly."""
    if not expression.strip():
        raise ToolError("The expression is empty. Write plain arithmetic, as in (2 + 3) * 4.5.")
    if len(expression) > _MAX_LENGTH:
        raise ToolError(f"The expression is too long: the limit is {_MAX_LENGTH:,} characters.")
    several = [name for name, (_, most, _) in Arithmetic(_WORKING_DIGITS).functions.items() if most > 1]
    found, results, errors = readings(expression, several), {}, []
    for assumed, text in found.items():
        try:
            results[assumed] = _work_out(text)
        except ToolError as error:
            errors.append(error)
    if not results:
        raise errors[0]
    if len(set(results.values())) == 1 and not errors:
        return next(iter(results.values()))
    lines = (f"{results.get(assumed, 'No result')} if {' and '.join(filter(None, assumed))}" for assumed in found)
    return "\n".join(lines)


def _work_out(expression: str) -> str:
    try:
        arithmetic = Arithmetic(_WORKING_DIGITS)
        value = Expression(expression, arithmetic).value()
        if arithmetic.exact:
            return _show(value, exact=True)
        finer = Expression(expression, Arithmetic(2 * _WORKING_DIGITS)).value()
    except ZeroDivisionError:
        raise ToolError("The result is undefined: it divides by zero.") from None
    # At double precision a correct value stays the same, rounding noise (sin(pi)) shrinks, and tan(pi/2) grows.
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


class Expression:
    """A recursive-descent parser that works the value out as it reads."""

    def __init__(self, text: str, arithmetic: Arithmetic) -> None:
        self._text = text
        self._maths = arithmetic
        self._position = 0
        self._depth = 0
        self._commas_separate = False

    def value(self) -> Fraction:
        result = self._sum()
        if self._peek():
            raise self._unexpected()
        return result

    def _match(self) -> re.Match[str] | None:
        grouped = None if self._commas_separate else _GROUPED.match(self._text, self._position)
        return grouped or _TOKEN.match(self._text, self._position)

    def _peek(self) -> str:
        return match[1] if (match := self._match()) else ""

    def _take(self, *tokens: str) -> str:
        """The next token, consumed, if it is one of these."""
        if (match := self._match()) and match[1] in tokens:
            self._position = match.end()
            return match[1]
        return ""

    def _unexpected(self) -> ToolError:
        problem = f'"{token[:20]}" is out of place' if (token := self._peek()) else "it ends too soon"
        return ToolError(f"The expression cannot be read: {problem}. Write plain arithmetic, as in (2 + 3) * 4.5.")

    def _operand_follows(self) -> bool:
        token = self._peek()
        return token not in _OPERATOR_WORDS and bool(re.match(r"[\w(]|\.\d", token))

    def _sum(self) -> Fraction:
        total, percentage = self._product()
        while sign := self._take("+", "-"):
            term, share = self._product()
            # As on a desk calculator, 200 + 10% is 220; but 10% + 5% is 15%.
            if share and not percentage:
                term *= total
            percentage = percentage and share
            total = self._maths.checked(total + term if sign == "+" else total - term)
        return total

    def _product(self) -> tuple[Fraction, bool]:
        """The value, and whether it is nothing but a percentage."""
        value = self._signed()
        percentage = self._text[: self._position].endswith("%")
        divided = False
        while True:
            operator = self._take("*", "/", "//", "%", *_OPERATOR_WORDS)
            # 2pi and 3(4 + 5) are products, but two numbers side by side are a mistake.
            if not operator and not re.match(r"[a-z(]", self._peek()):
                return value, percentage
            percentage = False
            other = self._signed()
            if divided and not operator:
                raise ToolError(
                    "That can be read in two ways, as 6/2(1+2) can. Add brackets: (6/2)(1+2) or 6/(2(1+2))."
                )
            divided = operator == "/"
            if operator == "/":
                value /= other
            elif operator == "//":
                value = Fraction(value // other)
            elif operator in ("%", "mod"):
                value %= other
            else:
                value = (1 - value if operator == "off" else value) * other
            value = self._maths.checked(value)

    def _signed(self) -> Fraction:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ToolError("The expression is nested too deeply.")
        if sign := self._take("+", "-"):
            value = self._signed() * (-1 if sign == "-" else 1)
        else:
            value = self._suffixed()
            if self._take("^"):
                value = self._maths.power(value, self._signed())
        self._depth -= 1
        return value

    def _suffixed(self) -> Fraction:
        value = self._atom()
        while True:
            start = self._position
            suffix = self._take("!", "%", "deg", "degrees", "rad", "radians", *_SCALES)
            if suffix == "!":
                if self._peek() in ("!", "="):
                    raise self._unexpected()
                value = self._maths.call("factorial", [value])
            elif suffix.startswith("deg"):
                value = self._maths.call("radians", [value])
            elif suffix.startswith("rad") and self._peek() != "(":
                continue
            elif suffix in _SCALES:
                value = self._maths.checked(value * _SCALES[suffix])
            elif suffix == "%" and not self._operand_follows():
                value = self._maths.checked(value / 100)
            else:
                self._position = start
                return value

    def _atom(self) -> Fraction:
        token = self._peek()
        if token == "(":
            return self._bracketed(several=False)[0]
        if not self._operand_follows() or not (token.isascii() or token[0].isdecimal()) or token == "_":
            raise self._unexpected()
        self._take(token)
        if not token[0].isalpha():
            return self._number(token)
        function = self._maths.functions.get(token)
        if self._peek() == "(" and token not in ("pi", "e", "tau"):
            return self._maths.call(token, self._bracketed(several=not function or function[1] > 1))
        return self._maths.call(token, [self._signed()]) if function else self._maths.constant(token)

    def _bracketed(self, several: bool) -> list[Fraction]:
        outer, self._commas_separate = self._commas_separate, several
        self._take("(")
        # A list as the only argument, as in sum([1, 2]).
        listed = several and re.match(r"\s*\([^()]*,[^()]*\)\s*\)", self._text[self._position :]) and self._take("(")
        values = [self._sum()]
        while several and self._take(","):
            values.append(self._sum())
        if not self._take(")") or (listed and not self._take(")")):
            raise self._unexpected()
        self._commas_separate = outer
        return values

    def _number(self, token: str) -> Fraction:
        try:
            number = Decimal(token.replace(",", ""))
        except InvalidOperation:
            raise out_of_range() from None
        if abs(number.adjusted()) > MAX_DIGITS:
            raise out_of_range()
        return self._maths.checked(Fraction(number))
