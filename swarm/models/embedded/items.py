"""Which item of a tool's list the user means, when they name it in words: "the blue one", and not its number."""

import re
from collections.abc import Sequence
from typing import Any

from swarm.models.briefing import Briefing, Step
from swarm.models.embedded import quoting
from swarm.models.embedded.judging import Judge
from swarm.models.embedded.tool import Tool

REMEMBERED = 3  # The earlier turns in which a list or its item is looked for.


def items_in(text: str) -> list[str]:
    """The lines of a list, or the objects of one in JSON."""
    return [item for item in re.split(r"\n|(?<=}), ", text[:20_000]) if item.strip()]


def best_described(items: Sequence[str], text: str) -> list[str]:
    """The items that share the most words with a text: all of them, if it tells none apart."""
    own = _marks(text)
    shared = [len(own & _marks(item)) for item in items]
    return [item for item, count in zip(items, shared, strict=True) if count == max(shared)]


def lists(finder: Tool, tool: Tool, parameter: str) -> bool:
    """Whether one tool is named after what another's parameter stands for, as `list_loans` is after `loan_id`."""
    if finder.name == tool.name or parameter in finder.required or "enum" in tool.parameters[parameter]:
        return False
    meaning = f"{parameter} {tool.parameters[parameter].get('description', '')}"
    return bool(quoting.stems(finder.name) & quoting.stems(meaning))


def is_meant(judge: Judge, briefing: Briefing, request: str, finder: Tool, value: Any) -> bool:
    """Whether a value that the request does not spell out is that of the item that the user means."""
    past = briefing.history[-REMEMBERED:]
    seen = _latest(finder, [step for one in past for step in one.steps])
    if not (listing := _latest(finder, briefing.turn.steps) or seen):
        return False
    everything = items_in(listing.text)
    items = best_described(everything, request)
    earlier = (text for one in reversed(past) for text in (*(step.text for step in one.steps[-1:]), one.user))
    if len(items) > 1 and seen and judge.points_at_one(request):
        return any(quoting.mentioned(value, item) for item in items)
    for text in earlier if items == everything else ():
        if len(items) == 1:
            break
        named = [item for item in items if quoting.flatten(item) in quoting.flatten(text)]
        items = named or best_described(items, text)
    return len(items) == 1 and quoting.mentioned(value, items[0])


def _marks(text: str) -> set[str]:
    """The words, times and prices of a text."""
    return quoting.stems(text) | {figure.lstrip("0") for figure in re.findall(r"\d+[:.]\d\d", text)}


def _latest(finder: Tool, steps: Sequence[Step]) -> Step | None:
    return next((step for step in reversed(steps) if step.tool == finder.name and step.kind == "result"), None)
