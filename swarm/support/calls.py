"""A tool call, its id, and what model calls cost: the parts that models, tools and the log all handle."""

import os
import random
import string
from dataclasses import dataclass, field
from typing import Any

_ALPHANUMERIC = string.ascii_letters + string.digits
# Ids need not be secret, and os.urandom would release the GIL for each one, which is slow under load.
_RANDOM = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_RANDOM.seed)


def new_id() -> str:
    """Nine letters and digits: the only form of call id that every provider accepts."""
    return "".join(_RANDOM.choices(_ALPHANUMERIC, k=9))


@dataclass(slots=True)
class Call:
    """`raw` holds arguments that were not a JSON object. `extra` is what the provider wants back with the call."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=new_id)
    raw: str | None = None
    extra: dict[str, Any] | None = None


@dataclass(slots=True)
class Usage:
    """What some model calls cost. None means unknown. `counted` totals the tokens, estimating unknown counts."""

    calls: int = 0
    input: int | None = 0
    output: int | None = 0
    cost: float | None = 0.0
    counted: int = 0
    counted_cost: float = 0.0
    cached: int | None = 0

    def __add__(self, other: "Usage") -> "Usage":
        def plus(left: Any, right: Any) -> Any:
            return None if left is None or right is None else left + right

        return Usage(*(plus(getattr(self, name), getattr(other, name)) for name in self.__slots__))
