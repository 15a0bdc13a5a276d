"""What a function declares is shown to the model and enforced, and slips with one meaning are forgiven."""

from dataclasses import dataclass
from enum import Enum
from functools import partial, update_wrapper, wraps
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from langchain_core.tools import StructuredTool
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel, Field

from swarm.support.errors import UsageError
from tests.helpers.provider import tool
from tests.helpers.rig import solo


@pytest.fixture
def use(opened, provider):
    """Has a model call a tool with each set of arguments. Gives what the model was shown, and each result."""

    def use(function, *calls):
        replies = iter([lambda seen: [tool(*seen.tools, **arguments) for arguments in calls]])
        provider.rule = lambda seen: next(replies, lambda seen: "Done.")(seen) or "Done."
        chat = opened(solo(function), thread=None, values={"customer": "Ada"})
        chat.send("Go")
        shown = provider.requests[0].body["tools"][0]["function"]
        told = [message["content"] for message in provider.requests[-1].body["messages"] if message["role"] == "tool"]
        return shown, ["refused" if text.startswith("Not run. Bad arguments.") else text for text in told]

    return use


def test_a_field_gives_limits_defaults_and_another_name(use):
    def pay(
        euros: Annotated[int, Field(gt=0)] = Field(le=100, description="At most 100"),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        payer: Annotated[str, "Who pays"] = Field("me", alias="from"),
        zone: str = None,  # noqa: RUF013
    ):
        return [euros, tags, payer, zone]

    shown, told = use(pay, {"euros": 5000}, {"euros": 0}, {}, {"euros": 5, "zone": None}, {"euros": 6, "from": "Bo"})
    assert told == ["refused", "refused", "refused", '[5,[],"me",null]', '[6,[],"Bo",null]']
    properties = shown["parameters"]["properties"]
    assert properties["euros"] == {
        "description": "At most 100",
        "exclusiveMinimum": 0,
        "maximum": 100,
        "type": "integer",
    }
    assert properties["from"] == {"default": "me", "description": "Who pays", "type": "string"}


TYPED = """
from __future__ import annotations
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    import decimal as exact
    from not_installed import Receipt
    from swarm import Thread

def pay(euros: exact.Decimal, thread: Thread, runtime: ToolRuntime[Receipt]) -> Receipt:
    return f"{euros!r} {thread.values['customer']} {runtime.config['configurable']['customer']}"

def file(receipt: Receipt): ...
"""


def test_types_that_only_a_type_checker_imports_are_found_or_refused(use, tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    assert use(f"{tmp_path}/typed.py:pay", {"euros": "1.10"})[1] == ["Decimal('1.10') Ada Ada"]
    with pytest.raises(UsageError, match=r"""type of "receipt" cannot be found .*No module named 'not_installed'"""):
        solo(f"{tmp_path}/typed.py:file")


class Part(TypedDict):
    count: int
    parts: NotRequired[list["Part"]]


class Speed(Enum):
    FAST = 1


@dataclass
class Parcel:
    part: Part
    speed: Speed


def test_typed_dicts_dataclasses_and_enums_arrive_as_themselves(use):
    def post(parcel: Parcel):
        return f"{parcel.part} {parcel.speed.name}"

    good, bad = {"count": "1", "parts": '[{"count": 2}]'}, {"count": 1, "parts": [{}]}
    told = use(post, *({"parcel": {"part": part, "speed": "1"}} for part in (good, bad)))[1]
    assert told == ["{'count': 1, 'parts': [{'count': 2}]} FAST", "refused"]


def stock(shop: str, item: "str"):
    """Counts."""
    return f"{item}@{shop}"


class Shop:
    def __call__(self, item: str):
        """Counts."""
        return stock("north", item)

    async def count(self, item: str):
        """Counts."""
        return self(item)


def logged(function):
    return wraps(function)(lambda *given, **named: function(*given, **named))


NAMED = partial(stock, "north")
NAMED.__name__, NAMED.__doc__ = "north", "In the north."


@pytest.mark.parametrize(
    ("function", "name", "description"),
    [
        (NAMED, "north", "In the north."),
        (update_wrapper(partial(stock, "north"), stock), "stock", "Counts."),
        (Shop(), "Shop", "Counts."),
        (logged(Shop().count), "count", "Counts."),
    ],
)
def test_any_callable_has_its_own_name_and_description(use, function, name, description):
    shown, told = use(function, {"item": "tea"})
    assert (shown["name"], shown["description"], told) == (name, description, ["tea@north"])
    assert shown["parameters"]["properties"] == {"item": {"type": "string"}}


@pytest.mark.parametrize("wrap", [lambda function: function, langchain_tool], ids=["function", "decorator"])
@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    item (str): What to\n        look for.",
        "Parameters\n----------\nitem : str\n    What to look for.",
        ":param item: What to look for.",
    ],
    ids=["Google", "NumPy", "Sphinx"],
)
def test_a_docstring_describes_the_parameters(use, wrap, section):
    def find(item: str): ...

    find.__doc__ = f"Finds.\n\n{section}"
    assert use(wrap(find))[0]["parameters"]["properties"]["item"]["description"] == "What to look for."


class Line(BaseModel):
    counts: list[int]


def order(line: Line, note: str, urgent: bool = False, most: int | Literal["all"] = "all"):
    """Orders."""
    return [dict(line), note, urgent, most]


ORDERS = {
    "function": order,
    "decorator": langchain_tool(order),
    "schema": langchain_tool(args_schema=langchain_tool(order).args_schema.model_json_schema())(order),
}


@pytest.mark.parametrize("kind", ORDERS)
def test_slips_with_one_meaning_are_forgiven_and_no_others(use, kind):
    told = use(
        ORDERS[kind],
        {"line": '{"counts": "[1, \\"2\\"]"}', "note": "[1]", "urgent": "True", "most": "5"},
        {"line": {"counts": []}, "note": "null", "urgent": None},
        {"line": {"counts": [True]}, "note": ""},
        {"line": {"counts": "[true]"}, "note": ""},
        {"line": {"counts": ["NaN"]}, "note": ""},
        {"line": {"counts": []}, "note": None},
    )[1]
    assert told == ['[{"counts":[1,2]},"[1]",true,5]', '[{"counts":[]},"null",false,"all"]', *["refused"] * 4]


def test_a_pattern_that_python_cannot_read_is_left_to_the_tool(use):
    properties = {"name": {"type": "string", "pattern": r"^\p{L}+$"}, "code": {"type": "string", "pattern": "^[0-9]+$"}}
    schema = {"type": "object", "properties": properties}
    greet = StructuredTool(name="greet", description="Greets.", args_schema=schema, func=lambda name, code: name)
    assert use(greet, {"name": "Åse", "code": "1"}, {"name": "Åse", "code": "x"})[1] == ["Åse", "refused"]
