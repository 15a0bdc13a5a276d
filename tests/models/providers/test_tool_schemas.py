"""Valid JSON Schema that providers refuse is sent in a form that they take."""

from typing import NamedTuple

import pytest
from jsonschema import Draft202012Validator
from langchain_core.tools import StructuredTool

from swarm import Agent, Team, open_chat
from swarm.models.providers.tool_schema import portable
from tests.helpers.provider import tool
from tests.models.providers.bedrock import Bedrock
from tests.models.providers.claude import Anthropic
from tests.models.providers.compatible import Azure, Mistral
from tests.models.providers.conversation import Move
from tests.models.providers.gemini import Gemini
from tests.models.providers.ollama import Ollama

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
BY_ID = {"properties": {"kind": {"const": "id"}, "id": NUMBER}, "required": ["kind", "id"]}
BY_NAME = {"properties": {"kind": {"const": "name"}, "name": TEXT}, "required": ["kind", "name"]}


class Place(NamedTuple):
    name: str
    height: float


def sent(parameters):
    [shown] = portable([{"type": "function", "function": {"name": "f", "parameters": parameters}}])
    Draft202012Validator.check_schema(shown["function"]["parameters"])
    return shown["function"]["parameters"]


def route(start: tuple[float, float], stops: list[Place] | None = None) -> str:
    """Plan a route."""
    return f"from {start}"


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"type": ["array", "null"]}, {"type": ["array", "null"], "items": {}}),
        ({"anyOf": [{"type": "array", "items": True}]}, {"anyOf": [{"type": "array", "items": {}}]}),
        (
            {"type": "array", "items": [TEXT, NUMBER], "additionalItems": False},
            {"type": "array", "prefixItems": [TEXT, NUMBER], "items": {"anyOf": [TEXT, NUMBER]}, "maxItems": 2},
        ),
        (TEXT | {"pattern": r"^\p{L}+$"}, TEXT),
        ({"minimum": 0, "exclusiveMinimum": True, "exclusiveMaximum": False}, {"exclusiveMinimum": 0}),
        *((same, same) for same in (TEXT | {"pattern": "^a"}, {"type": "object", "default": {"type": "array"}})),
    ],
)
def test_a_parameter_keeps_its_meaning_in_a_form_that_is_taken(given, shown):
    assert sent({"properties": {"items": given}}) == {"type": "object", "properties": {"items": shown}}


@pytest.mark.parametrize(
    ("given", "names", "required"),
    [
        ({"oneOf": [BY_ID, BY_NAME]}, ["kind", "id", "name"], ["kind"]),
        ({"allOf": [BY_ID, {"properties": {"note": TEXT}}]}, ["kind", "id", "note"], ["kind", "id"]),
        ({"properties": {"a": TEXT, "b": TEXT}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, ["a", "b"], []),
        ({"$ref": "#/$defs/A", "$defs": {"A": BY_ID | {"allOf": [{"$ref": "#"}]}}}, ["kind", "id"], ["kind", "id"]),
        ({"not": {"required": ["a"]}}, [], []),
    ],
)
def test_the_top_of_a_schema_is_one_plain_object(given, names, required):
    shown = sent(given)
    assert shown.keys() - {"$defs"} == {"type", "properties", "required", "description"}
    assert (list(shown["properties"]), shown["required"]) == (names, required)


def test_arguments_are_still_held_to_the_tools_own_schema(provider):
    schema = {"type": "object", "properties": {}, "oneOf": [BY_ID, BY_NAME]}
    find = StructuredTool(name="find", description="Find.", args_schema=schema, func=lambda **given: f"found {given}")
    provider.script(clerk=[tool("find", kind="id"), tool("find", kind="id", id=7)])
    with open_chat(Team([Agent("clerk", prompt="<clerk>", tools=[find])])) as chat:
        chat.send("Find it")
    assert "oneOf" not in provider.requests[0].body["tools"][0]["function"]["parameters"]
    assert [seen.last["content"].split()[0] for seen in provider.requests[1:]] == ["Not", "found"]


def test_a_tuple_has_items(provider):
    provider.script(clerk=[tool("route", start=[1, 2])])
    with open_chat(Team([Agent("clerk", prompt="<clerk>", tools=[route])])) as chat:
        chat.send("Go")
    assert provider.requests[0].body["tools"][0]["function"]["parameters"]["properties"]["start"]["items"] == NUMBER
    assert provider.requests[1].last["content"] == "from (1.0, 2.0)"


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Anthropic, Azure, Bedrock, Gemini, Mistral, Ollama])
def test_every_client_takes_tuples(serve, kind):
    service = serve(kind, Move(tool="route", arguments={"start": [1, 2]}), Move("Done."))
    with open_chat(Team([Agent("clerk", prompt="Go.", tools=[route])]), model=service.model, db=":memory:") as chat:
        turn = chat.send("Go")
    assert (turn.error, turn.reply) == (None, "Done.")
    assert "from (1.0, 2.0)" in str(service.requests[-1])
