"""OpenAI and Azure: the conversation on each wire, and how the wire is chosen."""

import os

import pytest

from swarm import open_chat
from swarm.models.providers.openai_address import usual_api
from tests.models.providers.conversation import FOLLOW_UP, QUESTION, REQUESTS, converse
from tests.models.providers.openai_rules import Refusal
from tests.models.providers.openai_service import KEY, OpenAI


@pytest.fixture
def openai():
    with OpenAI() as server:
        os.environ |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}
        yield server


@pytest.fixture
def azure():
    with OpenAI({"older": "gpt-5.4", "newer": "gpt-6", "gpt-6": "gpt-6"}) as server:
        yield server


def send(text, model):
    with open_chat("assistant", thread="t", model=model, db="threads.db", fast_routing=False) as chat:
        return chat.send(text)


@pytest.mark.parametrize(
    ("model", "wire"),
    [
        ("gpt-5.4-mini", "chat"),
        ("gpt-6", "responses"),
        ({"name": "gpt-5.4", "api": "responses"}, "responses"),
        ({"name": "gpt-5.6", "stream": False}, "responses"),
    ],
)
def test_the_conversation_at_openai(openai, model, wire):
    first, _ = converse("threads.db", model)
    assert (openai.wires, openai.refusals) == ([wire] * REQUESTS, [])
    assert (first.input_tokens, first.cached_tokens, first.output_tokens) == (300, 180, 30)
    assert "api-key" not in openai.requests[0].headers


@pytest.mark.parametrize(
    ("name", "version", "path"),
    [
        ("older", None, "/openai/v1/chat/completions"),
        ("gpt-6", None, "/openai/v1/responses"),
        ("older", "2024-10-21", "/openai/deployments/older/chat/completions"),
        ("gpt-6", "2025-04-01-preview", "/openai/responses"),
        ("gpt-6", "2024-10-21", "/openai/v1/responses"),
    ],
)
def test_the_conversation_with_azures_variables(azure, name, version, path):
    os.environ |= {"AZURE_OPENAI_ENDPOINT": azure.url, "AZURE_OPENAI_API_KEY": KEY}
    os.environ |= {"OPENAI_API_VERSION": version} if version else {}
    converse("threads.db", f"azure:{name}")
    assert ([request.path for request in azure.requests], azure.refusals) == ([path] * REQUESTS, [])
    assert "authorization" not in azure.requests[0].headers


def test_a_deployments_url_from_the_portal_finds_its_wire(azure):
    url = f"{azure.url}/openai/deployments/newer/chat/completions?api-version=2025-04-01-preview"
    os.environ |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": KEY}
    converse("threads.db", "any-name")
    assert azure.wires[:4] == ["chat", "responses", "responses", "responses"]
    assert all(request.query == {"api-version": "2025-04-01-preview"} for request in azure.requests)


def test_a_deployment_that_does_not_exist_is_not_looked_for_on_the_other_wire(azure):
    os.environ |= {"AZURE_OPENAI_ENDPOINT": azure.url, "AZURE_OPENAI_API_KEY": KEY}
    assert "does not exist" in send(QUESTION, "azure:gpt-7").error
    assert azure.wires == ["responses"]


def test_the_wire_that_a_name_implies():
    newer = ["gpt-5.6", "gpt-5.10-mini", "gpt-6", "gpt-7.1", "gpt-5-pro", "o3-pro", "gpt-5.1-codex-max", "codex-mini"]
    others = ["gpt-5.5", "gpt-4o", "gpt-35-turbo", "gpt-oss-120b", "gemini-3-pro", "openai/gpt-6", "deepseek-v4-pro"]
    assert [name for name in newer + others if usual_api(name) == "responses"] == newer


def test_a_gateway_without_responses_gets_chat_completions(openai):
    openai.has_responses = False
    assert send(QUESTION, "gpt-5.1-codex").reply == "It is 391."
    assert openai.wires == ["responses", "chat", "chat", "chat"]


def test_a_model_that_works_on_neither_wire_gives_both_reasons(openai):
    openai.has_responses = False
    error = send(QUESTION, "gpt-6").error
    assert "use /v1/responses" in error
    assert "Invalid URL" in error
    assert openai.wires == ["responses", "chat"]


@pytest.mark.parametrize(("api", "other"), [("chat", "responses"), ("responses", "chat")])
def test_a_wire_that_was_set_is_obeyed_and_its_refusal_says_to_change_it(openai, api, other):
    openai.has_responses = False
    assert f'change that to "{other}"' in send(QUESTION, {"name": "gpt-6", "api": api}).error
    assert openai.wires == [api]


@pytest.mark.parametrize("apis", [("chat", "responses"), ("responses", "chat")])
def test_a_thread_may_change_wires(openai, apis):
    turns = zip((QUESTION, FOLLOW_UP), apis, strict=True)
    replies = [send(text, {"name": "gpt-5.4", "api": api}).reply for text, api in turns]
    assert (replies, openai.refusals) == (["It is 391.", "It is 782."], [])


def test_reasoning_returns_after_a_restart_just_before_what_it_led_to(openai):
    converse("threads.db", "gpt-6")
    body = openai.requests[-1].body
    call = ["reasoning", "function_call", "function_call_output"]
    own = ["reasoning", "message", "message", *call]
    assert [item["type"] for item in body["input"]][-9:] == [*call, *own]
    assert (body["input"][-5]["phase"], body["store"]) == ("final_answer", False)
    assert {tool["strict"] for tool in body["tools"]} == {False}


def test_reasoning_from_another_key_is_left_out_and_new_reasoning_is_kept(openai):
    send(QUESTION, "gpt-6")
    os.environ["OPENAI_API_KEY"] = openai.key = "key-of-another-organisation"
    assert send(FOLLOW_UP, "gpt-6").reply == "It is 782."
    assert len(openai.refusals) == 1
    assert [item["type"] for item in openai.requests[-1].body["input"]].count("reasoning") == 1


def test_a_model_that_does_not_reason_is_not_asked_for_reasoning_again(openai):
    assert send(QUESTION, {"name": "gpt-4.1", "api": "responses"}).reply == "It is 391."
    assert len(openai.refusals) == 1


def test_settings_keep_their_meaning_on_the_responses_api(openai):
    extra = {"reasoning_effort": "low", "reasoning": {"summary": "auto"}, "service_tier": "flex"}
    assert send(QUESTION, {"name": "gpt-6", "max_tokens": 999, "extra_body": extra}).status == "done"
    body = openai.requests[0].body
    assert (body["max_output_tokens"], body["service_tier"]) == (999, "flex")
    assert body["reasoning"] == {"effort": "low", "summary": "auto"}


def test_max_tokens_gets_the_name_that_the_endpoint_asks_for(openai):
    assert send(QUESTION, {"name": "gpt-5.4", "max_tokens": 999}).status == "done"
    assert openai.requests[-1].body["max_completion_tokens"] == 999


def test_an_organisation_that_may_not_stream_gets_whole_replies(openai):
    openai.script.append(Refusal("Your organization must be verified to stream this model.", "stream"))
    assert send(QUESTION, "gpt-6").reply == "It is 391."
    assert "stream" not in openai.requests[-1].body
