"""What a paused turn waits for. `Turn.pending`, JSON and the stored format hold the same as plain dicts."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from swarm.support.text import to_json


@dataclass(frozen=True, kw_only=True)
class PausedCall:
    """`tool` and `arguments` are None where the reader may not see them."""

    id: str
    agent: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    for_operator: bool = False

    def as_dict(self) -> dict[str, Any]:
        """The arguments are a copy, which a caller may edit and send back."""
        shown = {"id": self.id, "agent": self.agent, "tool": self.tool, "arguments": deepcopy(self.arguments)}
        shown["approver"] = "operator" if self.for_operator else None
        return {key: value for key, value in shown.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Approval(PausedCall):
    """The call runs only after a yes."""

    description: str = ""

    def __str__(self) -> str:
        return self.description or f"{self.tool} {to_json(self.arguments or {})}"

    @property
    def sentence(self) -> str:
        """The request as a customer reads it. Without a description, it has the tool's name and every argument."""
        details = f", with {_in_words(self.arguments)}" if self.arguments else ""
        return self.description or f"Shall I go ahead and {_spaced(self.tool or 'continue')}{details}?"

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | ({"description": self.description} if self.description else {})


@dataclass(frozen=True, kw_only=True)
class Question(PausedCall):
    """The call has asked something, and goes on with the answer."""

    question: str = ""

    def __str__(self) -> str:
        return self.question

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"question": self.question}


@dataclass(frozen=True, kw_only=True)
class ClientCall(PausedCall):
    """The tool is one that the client brought. The client runs it, and the turn goes on with its result."""

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"run_by": "client"}


AnyPause = Approval | Question | ClientCall


class Pauses(tuple[AnyPause, ...]):
    """The calls that one turn waits for, in the order in which they paused."""

    @classmethod
    def from_dicts(cls, pending: Iterable[Mapping[str, Any]]) -> "Pauses":
        return cls(map(_from_dict, pending))

    def as_dicts(self) -> list[dict[str, Any]]:
        return [call.as_dict() for call in self]

    @property
    def ids(self) -> list[str]:
        return [call.id for call in self]

    @property
    def approvals(self) -> list[Approval]:
        return [call for call in self if isinstance(call, Approval)]

    @property
    def question(self) -> Question | None:
        """The one that the next message answers."""
        return next((call for call in self if isinstance(call, Question)), None)

    @property
    def for_client(self) -> "Pauses":
        return Pauses(call for call in self if isinstance(call, ClientCall))

    @property
    def for_customer(self) -> "Pauses":
        """Those that the customer is asked about."""
        return Pauses(call for call in self if not (call.for_operator or isinstance(call, ClientCall)))

    @property
    def for_operator(self) -> "Pauses":
        return Pauses(call for call in self if call.for_operator)


def _spaced(name: str) -> str:
    return re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def _in_words(value: Any, nested: bool = False) -> str:
    """Text that is more than one word is quoted, so that no argument can pass for the rest of the sentence."""
    if isinstance(value, dict | list) and value:
        if named := isinstance(value, dict):
            labels = {key: _spaced(key) if key.isidentifier() else to_json(key) for key in value}
            parts = [f"{label} {_in_words(value[key], True)}" for key, label in labels.items()]
        else:
            parts = [_in_words(item, True) for item in value]
        listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
        return f"({listed})" if nested and (named or len(parts) > 1) else listed
    if isinstance(value, str):
        return value if re.fullmatch(r"[\w#@./:+-]+", value) else to_json(value)
    return "yes" if value is True else "no" if value is False else "none" if value in (None, [], {}) else str(value)


def _from_dict(call: Mapping[str, Any]) -> AnyPause:
    common = {key: call[key] for key in ("id", "agent", "tool", "arguments") if key in call}
    common["for_operator"] = call.get("approver") == "operator"
    if call.get("run_by") == "client":
        return ClientCall(**common)
    if "question" in call:
        return Question(question=call["question"], **common)
    return Approval(description=call.get("description", ""), **common)
