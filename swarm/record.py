"""The entry: one thing that happened in a thread. All that is known of a thread is computed from its entries.

This is the stored format, so a field or a kind may be added but never renamed or given a new meaning.
"""

import json
import random
import re
import string
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from swarm.secrets import redact

Kind = Literal[
    "user",  # starts a turn
    "assistant",  # a model's reply: calls, or without them an answer
    "tool",  # the result of a call
    "transfer",  # `holder` takes over from `agent`; data.reason says why
    "task",  # opens a branch, in which `holder` works for `agent`
    "approval",  # a yes to `call`, with data.arguments if they were edited
    "started",  # `call` is about to run; stored, but never part of the live state
    "stop",  # a limit ended the work; the text says so to the user
    "failure",  # a model gave no usable reply
    "spent",  # the usage of a step that was interrupted
    "notice",  # something that the user was told
    "summary",  # stands for every entry before data.upto
    "set",  # the program changed per-thread values
    "end",  # how a turn stood when it stopped running; stored only
    "undo",  # withdraws turn data.turn; stored only
]
# "unknown": it was started and its result never came. "handoff" and "report" answer the team's own tools.
Outcome = Literal["ok", "error", "refused", "denied", "unknown", "handoff", "report"]
MAIN = ""
_ALPHANUMERIC = string.ascii_letters + string.digits
_RANDOM = random.SystemRandom()
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def new_id() -> str:
    """Nine letters and digits: the only form of call id that every provider accepts."""
    return "".join(_ALPHANUMERIC[byte % 62] for byte in _RANDOM.randbytes(9))


def clean(value: Any) -> Any:
    """Text, or JSON data, without keys and without the characters that a database or UTF-8 cannot hold."""
    if isinstance(value, str):
        return redact(_UNSTORABLE.sub("\ufffd", value))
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


@dataclass(slots=True)
class Entry:
    """`line` is MAIN, or the id of the delegation whose branch this belongs to."""

    kind: Kind
    text: str = ""
    agent: str | None = None
    line: str = MAIN
    id: str = field(default_factory=new_id)
    calls: list[Call] = field(default_factory=list)
    call: str | None = None
    tool: str | None = None
    outcome: Outcome | None = None
    holder: str | None = None
    usage: Usage | None = None
    seconds: float | None = None
    data: dict[str, Any] = field(default_factory=dict)

    @property
    def answers(self) -> bool:
        return self.kind == "stop" or (self.kind == "assistant" and not self.calls)

    @property
    def speaker(self) -> str | None:
        """Whose words these are. A supervisor that forwards an answer is not its author."""
        return self.data.get("author", self.agent)

    def dump(self) -> dict[str, Any]:
        stored = _present(self)
        if self.calls:
            stored["calls"] = [_present(call) for call in self.calls]
        if self.usage:
            stored["usage"] = [getattr(self.usage, name) for name in Usage.__slots__]
        return clean(stored)  # type: ignore[no-any-return]

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Entry":
        entry = cls(**stored)
        if entry.calls:
            entry.calls = [Call(**call) for call in stored["calls"]]
        if entry.usage:
            entry.usage = Usage(*stored["usage"])
        return entry


def _present(item: Call | Entry) -> dict[str, Any]:
    values = ((name, getattr(item, name)) for name in item.__slots__)
    return {name: value for name, value in values if value or name == "name" or (name == "raw" and value == "")}


def total_usage(entries: Iterable[Entry]) -> Usage:
    return sum((entry.usage for entry in entries if entry.usage), Usage())


def conversation(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """The user's messages and the answers to them."""
    return [
        {"role": "user", "content": entry.text, "agent": None}
        if entry.kind == "user"
        else {"role": "assistant", "content": entry.text, "agent": entry.speaker}
        for entry in entries
        if entry.line == MAIN and (entry.kind == "user" or entry.answers)
    ]


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def estimate_tokens(text: str) -> int:
    """A token is about four ASCII characters, and about one character of a script that takes three bytes."""
    if text.isascii():
        return len(text) // 4 + 1
    return len(text) // 4 + (len(text.encode(errors="replace")) - len(text)) * 3 // 8 + 1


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
