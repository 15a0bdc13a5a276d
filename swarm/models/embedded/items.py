"""Which item of a tool's list the user means, when they name it in words: "the blue one", and not its number."""

import re
from collections.abc import Sequence

from swarm.models.briefing import Briefing, Step
from swarm.models.embedded import quoting
from swarm.models.embedded.judging import Judge
from swarm.models.embedded.tool import Tool

REMEMBERED = 3  # The earlier turns in which a list or its item is looked for.
FEW = 8  # items, for the model to read them all


def items_in(text: str) -> list[str]:
    """The lines of a list, or the objects of one in JSON."""
    return [item for item in re.split(r"\n|(?<=}), ", text[:20_000]) if item.strip()]


def best_described(items: Sequence[str], text: str) -> list[str]:
    """The items that share the most words with a text: all of them, if it tells none apart."""
    own = _marks(text)
    shared = [len(own & _marks(item)) for item in items]
    return [item for item, count in zip(items, shared, strict=True) if count == max(shared)]


def code_for(description: str, text: str, chosen: int) -> int:
    """Where a description numbers the choices ("1 is by post, 2 is by courier"), the one that a text names."""
    pieces = ((piece, re.findall(r"\d+", piece)) for piece in re.split(r"[,;.]\s|\n", description))
    codes = {piece: int(numbers[0]) for piece, numbers in pieces if len(numbers) == 1}
    values = sorted(codes.values())
    in_a_row = chosen in values and values == [*range(values[0], values[0] + len(values))]
    if not in_a_row or quoting.mentioned(chosen, text):
        return chosen
    named = [codes[piece] for piece in best_described([*codes], text)]
    return named[0] if len(named) == 1 else chosen


def lists(finder: Tool, tool: Tool, parameter: str) -> bool:
    """Whether one tool is named after what another's parameter stands for, as `list_loans` is after `loan_id`."""
    if finder.name == tool.name or parameter in finder.required or "enum" in tool.parameters[parameter]:
        return False
    meaning = f"{parameter} {tool.parameters[parameter].get('description', '')}"
    return bool(quoting.stems(finder.name) & quoting.stems(meaning))


def listing_of(briefing: Briefing, finder: Tool) -> Step | None:
    """The finder's latest result."""
    steps = [step for one in (*briefing.history[-REMEMBERED:], briefing.turn) for step in one.steps]
    return next((step for step in reversed(steps) if step.tool == finder.name and step.kind == "result"), None)


def meant(judge: Judge, briefing: Briefing, request: str, listing: Step) -> list[str]:
    """The items that the request may mean. If it tells none apart, the last turns may."""
    everything = items_in(listing.text)
    items = best_described(everything, request)
    is_seen = not any(step is listing for step in briefing.turn.steps)
    if is_seen and 1 < len(items) <= FEW and (one := judge.singles_out(items, request)):
        return [one]
    for past in reversed(briefing.history[-REMEMBERED:]) if items == everything else ():
        told = quoting.flatten(" ".join(step.text for step in past.steps[-1:]))
        items = best_described([item for item in items if quoting.flatten(item) in told] or items, past.user)
    return items


def _marks(text: str) -> set[str]:
    """The words, times and prices of a text."""
    return quoting.stems(text) | {figure.lstrip("0") for figure in re.findall(r"\d+[:.]\d\d", text)}
