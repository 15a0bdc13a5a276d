"""What providers demand. The test provider refuses any request that breaks a rule common to several of them."""

import datetime
import os

import pytest

from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import desk_team

SIGNATURE = {"google": {"thought_signature": "sig-1"}}


def calling(seen):
    return [message for message in seen.body["messages"] if message.get("tool_calls")]


def signed(call):
    return {**call, "extra_content": SIGNATURE}


def test_results_follow_their_calls_in_order_under_fresh_ids(desk):
    desk.plan([{**tool("pay", euros=n), "id": name} for n, name in enumerate(["same", "same", "", None, "x" * 90])])
    desk.send()
    given = [m["content"] for m in desk.seen[-1].body["messages"] if m["role"] == "tool"]
    assert given[-5:] == [f"pay {n} went through" for n in range(5)]


def test_malformed_arguments_go_back_in_the_result_and_not_in_the_call(desk):
    desk.plan(tool("pay", "{euros: twelve}"))
    desk.send()
    assert calling(desk.seen[-1])[-1]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "{euros: twelve}" in desk.seen[-1].last["content"]


def test_a_turn_that_ended_on_a_result_is_closed_before_the_next_message(desk):
    desk.plan(tool("pay", euros=1), refuse(400, "No"))
    desk.send()
    desk.still_works()
    assert "pay 1 went through" in desk.seen[-1].text


@pytest.mark.parametrize(("style", "sent"), [("text", ["Hm.", None]), ("empty", ["Hm.", ""]), ("none", [None, None])])
def test_the_content_beside_calls_can_be_switched(opened, provider, style, sent):
    provider.script(front=[Answer("Hm.", [tool("a")]), tool("b")])
    opened(desk_team(models={"test-model": {"content_with_calls": style}})).send("Hi")
    assert [message["content"] for message in calling(provider.requests[-1])] == sent


def test_reasoning_and_signatures_return_across_handoffs_and_restarts(desk):
    calls = [signed(tool("pay", euros=1)), tool("pay", euros=2)]
    desk.plan(Answer(calls=calls, fields={"reasoning_content": "thought-1"}))
    assert "thought-1" not in desk.send().reply
    desk.still_works()
    [sent] = [message for message in calling(desk.seen[-1]) if len(message["tool_calls"]) == 2]
    assert sent["reasoning_content"] == "thought-1"
    assert [call.get("extra_content") for call in sent["tool_calls"]] == [SIGNATURE, None]


def test_reasoning_and_signatures_never_go_to_another_model(opened, provider):
    provider.script(front=[Answer(calls=[signed(hand("shop"))], fields={"reasoning_content": "thought-1"})])
    opened(desk_team({"shop": {"model": "other"}})).send("Socks")
    assert "thought-1" not in str(provider.requests[-1].body)
    assert "sig-1" not in str(provider.requests[-1].body)


def test_reasoning_details_return_naming_their_call(chat, provider):
    call = hand("shop")
    details = [{"type": "reasoning.encrypted", "id": call["id"], "data": "blob"}]
    provider.script(front=[Answer(calls=[call], fields={"reasoning_details": details})])
    chat.send("Socks")
    [sent] = calling(provider.requests[-1])
    assert sent["reasoning_details"] == [{**details[0], "id": sent["tool_calls"][0]["id"]}]


@pytest.mark.parametrize(
    ("lacks", "words"),
    [
        (lambda m: not m.get("reasoning_content"), "thinking is enabled but reasoning_content is missing"),
        (lambda m: "extra_content" not in m["tool_calls"][0], "Function call is missing a thought_signature"),
    ],
)
def test_another_models_calls_get_a_placeholder_where_one_is_demanded(opened, provider, lacks, words):
    provider.rule = lambda seen: any(map(lacks, calling(seen))) and refuse(400, words)
    provider.script(front=[hand("shop")])
    assert opened(desk_team({"shop": {"model": "other"}})).send("Socks").reply == "shop speaking"


def test_reasoning_is_left_out_for_a_provider_that_refuses_its_own(chat, provider):
    provider.rule = lambda seen: "reasoning_content" in str(seen.body) and refuse(400, "reasoning_content not allowed")
    provider.script(front=[Answer(calls=[hand("shop")], fields={"reasoning_content": "thought"})])
    assert chat.send("Socks").reply == "shop speaking"


@pytest.mark.parametrize("part", ["stream_options", "tool_choice"])
def test_an_optional_part_that_is_refused_is_sent_only_once(opened, provider, part):
    provider.rule = lambda seen: refuse(400, f"Unsupported: '{part}'") if part in seen.body else None
    provider.script(front=[hand("shop")])
    assert opened(desk_team({"front": {"route_only": True}})).send("Socks").reply == "shop speaking"
    assert [part in seen.body for seen in provider.requests] == [True, False, False]


def test_a_temperature_that_was_chosen_is_never_dropped(opened, provider):
    provider.rule = lambda seen: refuse(400, "Unsupported: 'temperature'")
    turn = opened(desk_team(models={"test-model": {"temperature": 0.7}})).send("Hi")
    assert (turn.status, len(provider.requests)) == ("failed", 1)


@pytest.mark.parametrize("limit", ["max_tokens", "max_completion_tokens"])
def test_a_models_settings_are_sent_as_they_are_named(opened, provider, limit):
    settings = {limit: 99, "extra_body": {"enable_thinking": False}}
    opened(desk_team(models={"test-model": settings})).send("Hi")
    body = {key: value for key, value in provider.requests[0].body.items() if key not in ("messages", "tools")}
    usual = {"model": "test-model", "stream": True, "stream_options": {"include_usage": True}}
    assert body == {**usual, limit: 99, "enable_thinking": False}


def test_a_body_that_is_not_json_fails_the_turn_and_says_why(opened):
    turn = opened(desk_team(models={"test-model": {"extra_body": {"on": datetime.date(2026, 1, 1)}}})).send("Hi")
    assert turn.status == "failed"
    assert "date" in turn.error


@pytest.mark.parametrize("path", ["/api/v3", "/api/v3/", "/api/v3/chat/completions"])
def test_the_base_path_is_used_as_it_is_given(opened, provider, monkeypatch, path):
    asked, handler = [], provider.RequestHandlerClass
    monkeypatch.setattr(handler, "log_request", lambda self, *_: asked.append(self.path))
    os.environ["OPENAI_BASE_URL"] = provider.url.replace("/v1", path)
    opened().send("Hi")
    assert asked == ["/api/v3/chat/completions"]


def test_the_account_variables_of_openais_client_are_sent(provider, chat, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: desk: north\nuser-agent: ours")
    chat.send("Hello")
    sent = {name.lower(): value for name, value in provider.requests[-1].headers.items()}
    names = ("openai-organization", "openai-project", "x-team", "user-agent")
    assert [sent[name] for name in names] == ["org-1", "proj-1", "desk: north", "ours"]
