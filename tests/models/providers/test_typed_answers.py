"""An agent's `output` as each provider's own structured output."""

import json
import os

import pytest
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from swarm import Agent, Team, open_chat
from tests.models.providers.bedrock import Bedrock
from tests.models.providers.claude import Anthropic
from tests.models.providers.clients import found, get_tool_choice
from tests.models.providers.compatible import Azure, AzureResponses, DeepSeek, Groq, Mistral
from tests.models.providers.conversation import Move
from tests.models.providers.gemini import Gemini
from tests.models.providers.ollama import Ollama
from tests.models.providers.openai_rules import Refusal
from tests.models.providers.openai_service import KEY, OpenAI, function_call, message

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

JSON = '{"priority": 2}'
ANSWER, CALL = Move(JSON), Move(tool="get_tool_choice", arguments={})
PLACES = {
    Anthropic: "output_config.format.schema",
    Azure: "response_format.json_schema.schema",
    AzureResponses: "text.format.schema",
    Bedrock: "outputConfig.textFormat.structure.jsonSchema.schema",
    Gemini: "generationConfig.responseJsonSchema",
    Groq: "response_format.json_schema.schema",
    Mistral: "response_format.json_schema.schema",
    Ollama: "format",
}


class Ticket(BaseModel):
    priority: int


class Loose(BaseModel):
    priority: int = 1


class Tally(BaseModel):
    counts: dict[str, int]


@pytest.fixture
def openai(scratch):
    with OpenAI() as server:
        os.environ |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}
        yield server


def outputs(model, *, tools=False, output=Ticket, turns=1):
    clerk = Agent("clerk", prompt="File it.", tools=[get_tool_choice] if tools else [], output=output)
    with open_chat(Team([clerk]), model=model, db=":memory:", fast_routing=False) as chat:
        return [(turn := chat.send("It broke.")).error or turn.output for _ in range(turns)]


def fields_sent(service):
    """For each request, the fields of the schema in the provider's own place for one, or None."""

    def fields(part):
        for key in PLACES[type(service)].split("."):
            part = part and part.get(key)
        return list((json.loads(part) if isinstance(part, str) else part)["properties"]) if part else None

    return [fields(body) for body in service.requests]


def model_of(service, **settings):
    return {"name": service.model} | ({"api": "responses"} if isinstance(service, AzureResponses) else {}) | settings


@pytest.mark.parametrize("kind", PLACES)
def test_the_schema_is_sent_in_the_providers_own_form(serve, kind):
    service = serve(kind, ANSWER)
    assert outputs(model_of(service)) == [Ticket(priority=2)]
    assert (fields_sent(service), service.complaints) == ([["priority"]], [])


@pytest.mark.parametrize(
    ("kind", "name", "sent"),
    [
        *((kind, kind.model, ["priority"]) for kind in (Anthropic, Azure, AzureResponses, Bedrock, Gemini)),
        *((kind, kind.model, None) for kind in (Groq, Mistral, Ollama)),
        (Gemini, "google_genai:gemini-2.5-flash", None),
        (Bedrock, "bedrock_converse:openai.gpt-oss-120b-1:0", None),
    ],
)
def test_the_schema_goes_beside_tools_only_where_they_still_work(serve, kind, name, sent):
    service = serve(kind, CALL, ANSWER)
    assert outputs(model_of(service, name=name), tools=True) == [Ticket(priority=2)]
    assert (fields_sent(service), service.complaints) == ([sent, sent], [])
    assert "A hammer." in json.dumps(service.requests[-1])


@pytest.mark.parametrize(("tools", "sent"), [(False, [{"type": "json_object"}]), (True, [])])
def test_deepseek_uses_its_json_mode(serve, tools, sent):
    service = serve(DeepSeek, ANSWER)
    assert outputs(service.model, tools=tools) == [Ticket(priority=2)]
    assert found(service.requests, "response_format") == sent


@pytest.mark.parametrize("kind", [Anthropic, Bedrock])
def test_a_dict_is_not_sent_where_it_would_have_to_be_empty(serve, kind):
    service = serve(kind, Move('{"counts": {"nails": 3}}'))
    assert outputs(service.model, output=Tally) == [Tally(counts={"nails": 3})]
    assert fields_sent(service) == [None]


@pytest.mark.parametrize(
    ("kind", "status", "words"),
    [
        (Anthropic, 400, "output_config.format: Extra inputs are not permitted"),
        (Bedrock, 400, "This model doesn't support the outputConfig field."),
        (Gemini, 400, "Request contains an invalid argument."),
        (Groq, 400, "This model does not support response format `json_schema`."),
        (Ollama, 500, "invalid JSON schema in format"),
    ],
)
def test_a_refusal_is_paid_for_once(serve, kind, status, words):
    service = serve(kind, ANSWER, ANSWER)
    service.planned.append(service.error(status, words))
    assert outputs(service.model, turns=2) == [Ticket(priority=2)] * 2
    assert fields_sent(service) == [["priority"], None, None]


def test_a_refusal_for_another_reason_does_not_cost_the_schema(serve):
    service = serve(Mistral, ANSWER)
    service.planned += [service.error(400, "Something else is wrong.")] * 2
    error, output = outputs(service.model, turns=2)
    assert ("Something else is wrong" in error, output) == (True, Ticket(priority=2))
    assert fields_sent(service) == [["priority"], None, ["priority"]]


@pytest.mark.parametrize(("output", "strict"), [(Ticket, True), (Loose, False)])
@pytest.mark.parametrize(("name", "wire"), [("gpt-5.4", "chat"), ("gpt-6", "responses")])
@pytest.mark.parametrize("own_client", [False, True])
def test_openai_gets_the_schema_beside_tools_on_both_wires(openai, own_client, name, wire, output, strict):
    openai.script.append([message(JSON)])
    model = (
        ChatOpenAI(model=name, base_url=f"{openai.url}/v1", disable_streaming=wire != "chat") if own_client else name
    )
    assert outputs(model, tools=True, output=output) == [output(priority=2)]
    assert (openai.wires, openai.refusals) == ([wire], [])
    for request in openai.requests:
        wanted = request.body["response_format"]["json_schema"] if wire == "chat" else request.body["text"]["format"]
        assert (wanted["name"], wanted["strict"], [*wanted["schema"]["properties"]]) == ("answer", strict, ["priority"])


@pytest.mark.parametrize("tools", [False, True])
@pytest.mark.parametrize("own_client", [False, True])
def test_an_open_model_at_a_compatible_address_gets_the_schema_only_without_tools(openai, own_client, tools):
    openai.script.append([message(JSON)])
    model = ChatOpenAI(model="qwen3", base_url=f"{openai.url}/v1") if own_client else "qwen3"
    assert outputs(model, tools=tools) == [Ticket(priority=2)]
    assert ["response_format" in request.body for request in openai.requests] == [not tools]


@pytest.mark.parametrize("words", ["Invalid schema for response_format 'answer'.", "Bad request"])
def test_an_endpoint_that_refuses_one_schema_still_gets_another(openai, words):
    handoff = function_call("transfer_to_second", {})
    openai.script += [Refusal(words), [message(JSON)], [message(JSON)], [handoff], [message(JSON)]]
    first = Agent("first", prompt="File it.", description="Files.", output=Ticket, handoffs=["second"])
    second = Agent("second", prompt="File it.", description="Refiles.", output=Loose)
    with open_chat(Team([first, second]), model="gpt-5.4", db=":memory:", fast_routing=False) as chat:
        assert [chat.send("It broke.").output for _ in range(3)] == [Ticket(priority=2)] * 2 + [Loose(priority=2)]
    assert ["response_format" in request.body for request in openai.requests] == [True, False, False, False, True]
