"""The small parts of entries: calls, usage and ids, and text as it is stored, counted and cut."""

import json
import os
import random
import re
import string
from dataclasses import dataclass, field
from typing import Any

from swarm.secrets import redact

_ALPHANUMERIC = string.ascii_letters + string.digits
# An id is no secret. Asking the system for each would hand the interpreter to another thread every time.
_RANDOM = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_RANDOM.seed)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def new_id() -> str:
    """Nine letters and digits: the only form of call id that every provider accepts."""
    return "".join(_RANDOM.choices(_ALPHANUMERIC, k=9))


def clean(value: Any) -> Any:
    """Text, or JSON data, without keys and without the characters that a database or UTF-8 cannot hold."""
    if isinstance(value, str):
        return redact(value if value.isascii() and "\0" not in value else _UNSTORABLE.sub("\ufffd", value))
    if isinstance(value, dict):
        return {clean(key): clean(item) for key, item in value.items()}
    return [clean(item) for item in value] if isinstance(value, list | tuple) else value


def check_depth(value: Any, depth: int = 0) -> None:
    if depth > 64:
        raise ValueError("it is nested too deeply to be stored")
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            check_depth(item, depth + 1)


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
    """What some requests cost. None is unknown. `counted` is tokens again, estimated where they are unknown."""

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


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def estimate_tokens(text: str) -> int:
    """A token is about four ASCII characters, and about one character of a script that takes three bytes."""
    if text.isascii():
        return len(text) // 4 + 1
    return len(text) // 4 + (len(text.encode(errors="replace")) - len(text)) * 3 // 8 + 1


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def clip(text: str, characters: int) -> str:
    """The start and the end of a long text, with a note in place of the rest."""
    if len(text) <= characters:
        return text
    head, tail = characters * 3 // 4, characters // 4
    note = f"[truncated: {len(text) - head - tail:,} of {len(text):,} characters are left out here]"
    return f"{text[:head]}\n{note}\n{text[len(text) - tail :]}"


def code_block(text: str) -> str:
    """A text as a Markdown code block, so that nothing in it is taken for markup."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
