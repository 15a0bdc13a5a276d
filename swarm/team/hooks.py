"""The user's code that runs around an agent's work: its prompt, guardrails, hooks and the type of its answer."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from swarm.guardrails import ClaimsCheck, Rule, no_false_claims, redact
from swarm.support.errors import UsageError
from swarm.support.files import read_text
from swarm.team.loading.references import resolve
from swarm.team.settings import RuleSettings, check

Function = Callable[..., Any]
Guardrail = Function | Rule


@dataclass(frozen=True)
class Hooks:
    """What a team or an agent may declare. In `a | b`, the hooks of `a` come first, and so wrap those of `b`.

    `claims` is declared among the output guardrails. It is kept apart because it hides no data, as those may.
    """

    input: tuple[Guardrail, ...] = ()
    output: tuple[Guardrail, ...] = ()
    around_model: tuple[Function, ...] = ()
    around_tool: tuple[Function, ...] = ()
    claims: tuple[ClaimsCheck, ...] = ()

    def __or__(self, other: "Hooks") -> "Hooks":
        return Hooks(*(unique((*getattr(self, key.name), *getattr(other, key.name))) for key in fields(self)))


@dataclass(frozen=True)
class OwnCode:
    """The code that an agent may declare but a team may not, with its references resolved."""

    prompt: str | Function = ""
    on_enter: Function | None = None
    output: Any = None
    approve_if: dict[str, Function] = field(default_factory=dict)


def unique(items: Iterable[Any]) -> tuple[Any, ...]:
    """The items without repeats, in order. They need not be hashable."""
    kept: list[Any] = []
    for item in items:
        kept += [] if item in kept else [item]
    return tuple(kept)


def hooks_of(owner: Any, folder: Path, prefix: str) -> Hooks:
    """`owner` is a Team or an Agent."""
    inputs, outputs = (owner.guardrails.get(side, ()) for side in ("input", "output"))
    if any(map(_checks_claims, inputs)):
        raise UsageError(
            f'{prefix}guardrails.input has "{no_false_claims.name}", which checks replies. Move it to output.'
        )
    checks = [
        tuple(_guardrail(item, folder, f"{prefix}guardrails.{side}") for item in items if not _checks_claims(item))
        for side, items in (("input", inputs), ("output", outputs))
    ]
    model, tool = (
        tuple(function_at(item, folder, prefix + key, first, "thread", "proceed") for item in getattr(owner, key))
        for key, first in (("around_model", "request"), ("around_tool", "call"))
    )
    return Hooks(checks[0], checks[1], model, tool, (no_false_claims,) if any(map(_checks_claims, outputs)) else ())


def _checks_claims(item: Any) -> bool:
    return item in (no_false_claims, no_false_claims.name)


def own_code_of(agent: Any, folder: Path, where: str) -> OwnCode:
    gates = agent.approve_if.items()
    return OwnCode(
        prompt_at(agent.prompt, folder, f"{where}.prompt"),
        None if agent.on_enter is None else function_at(agent.on_enter, folder, f"{where}.on_enter", "thread"),
        _output(agent.output, folder, f"{where}.output"),
        {tool: function_at(one, folder, f"{where}.approve_if.{tool}", "arguments", "thread") for tool, one in gates},
    )


def function_at(reference: Any, folder: Path, where: str, *parameters: str) -> Function:
    """A function that can be called with these parameters."""
    found: Function = resolve(reference, folder, where)
    if not callable(found):
        raise UsageError(f"{where} should be a function, not {found!r:.80}.")
    try:
        inspect.signature(found).bind(*parameters)
    except TypeError as error:
        raise UsageError(f"{where} should be a function f({', '.join(parameters)}), but: {error}.") from None
    except ValueError:  # a built-in that does not tell its signature
        pass
    return found


def _guardrail(item: Any, folder: Path, where: str) -> Guardrail:
    if isinstance(item, Mapping):
        check(item, RuleSettings, where, RuleSettings)
        item = Rule(**item)
    if isinstance(item, Rule):
        if not item.rule.strip():
            raise UsageError(f"{where} has a rule with no words.")
        return item
    if isinstance(item, str) and ":" not in item:
        if item != "redact":
            raise UsageError(
                f'{where} names "{item}". Use "redact", "no_false_claims", "file.py:name" or {{ rule = "..." }}.'
            )
        return redact
    return function_at(item, folder, where, "text", "thread")


def prompt_at(given: Any, folder: Path, where: str) -> str | Function:
    if isinstance(given, str):
        return given
    if isinstance(given, Mapping) and set(given) == {"file"} and isinstance(given["file"], str | Path):
        try:
            return read_text(folder / given["file"])
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from error
    if callable(given) or (isinstance(given, Mapping) and set(given) == {"function"}):
        return function_at(given if callable(given) else given["function"], folder, where, "thread")
    raise UsageError(f'{where} should be text, {{ file = "..." }} or {{ function = "..." }}, not {given!r:.80}.')


def _output(reference: Any, folder: Path, where: str) -> Any:
    if (kind := resolve(reference, folder, where)) is None:
        return None
    try:
        if inspect.isroutine(kind) or isinstance(kind, Mapping):
            raise TypeError("it is not a type")
        TypeAdapter(kind).json_schema()
    except (PydanticUserError, TypeError, ValueError, NameError) as error:
        raise UsageError(
            f"{where} should be a type that pydantic can validate: {str(error).splitlines()[0]}"
        ) from error
    return kind
