"""What a client sends is used, or it is told that it was not."""

# ruff: noqa: F811

import json

import openai
import pytest

from tests.helpers.front_desk import Window, done, replica  # noqa: F401
from tests.helpers.provider import tool

HELLO = {"role": "user", "content": "Hello"}
UNUSED = "These parts of the request were not used: {}."
NO_TAKER = "The request's tools were not offered, because no agent of the team has client_tools = true."


def agui(server, *messages, **more):
    lines = server.post("/agui", {"threadId": "t", "runId": "r", "messages": messages, **more}).text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]


def test_a_completion_names_what_had_no_effect(replica, provider):
    create = replica().client().chat.completions.create
    usual = {"n": 1, "tools": [], "logprobs": False, "modalities": ["text"], "tool_choice": "auto", "stop": None}
    assert create(model="swarm", messages=[HELLO], **usual).swarm["notices"] == []
    messages = [{"role": "system", "content": "Order K-204 is late."}, HELLO]
    tools = [{"type": "function", "function": {"name": "page"}}, {"type": "custom", "custom": {"name": "x"}}]
    *_, last = create(model="swarm", messages=messages, temperature=0, tools=tools, tool_choice="required", stream=True)
    names = 'system messages, temperature, tool_choice, tools of the type "custom"'
    assert last.swarm["notices"] == [UNUSED.format(names), NO_TAKER]
    assert "page" not in provider.requests[-1].tools


def test_a_response_names_what_had_no_effect_and_what_was_not_found(replica):
    create = replica().client().responses.create
    items = [{"type": "reasoning", "id": "rs_1", "summary": []}, HELLO]
    response = create(
        model="swarm", input=items, instructions="Be brief.", text={"verbosity": "low"}, metadata={"a": "b"}
    )
    assert response.swarm["notices"] == [UNUSED.format('instructions, text.verbosity, items of the type "reasoning"')]
    assert (response.instructions, response.metadata, response.store) == (None, {"a": "b"}, True)
    with pytest.raises(openai.NotFoundError, match="resp_gone") as refusal:
        create(model="swarm", input="Hello", previous_response_id="resp_gone")
    assert refusal.value.param == "previous_response_id"


def test_a_response_and_its_events_fit_the_client_s_own_types(replica):
    events = list(replica().client().responses.create(model="swarm", input="Hello", stream=True))
    for event in events:
        type(event).model_validate(event.to_dict())
    assert (events[0].response.completed_at, events[-1].response.completed_at > 0) == (None, True)


def test_an_agui_run_names_what_had_no_effect(replica):
    given = {"context": [{"description": "Page", "value": "Cart"}], "state": {}, "forwardedProps": {"theme": "dark"}}
    events = agui(replica(), HELLO | {"id": "1"}, tools=[{"name": "page", "description": ""}], **given)
    told = [event["value"]["text"] for event in events if event.get("name") == "notice"]
    assert told == events[-1]["result"]["notices"] == [UNUSED.format("context, forwardedProps.theme"), NO_TAKER]


@pytest.mark.parametrize("protocol", ["completions", "agui"])
def test_an_edit_is_answered_anew_also_if_a_guardrail_rewrote_the_message(replica, provider, done, protocol):
    server = replica(guardrails={"input": ["redact"]})
    provider.rule = lambda seen: f"About {seen.last['content'][:3]}"

    def say(text):
        if protocol == "agui":
            return agui(server, {"id": "1", "role": "user", "content": text})[-1]["result"]["text"]
        return Window(server, "c").say(text)

    texts = ["Red, to ann@example.com", "Tan, to ann@example.com", "Tan, to ann@example.com", "Red", "Tan"]
    assert [say(text) for text in texts] == [f"About {text[:3]}" for text in texts]
    assert server.said("c" if protocol == "completions" else "t")[::2] == [
        *("Red, to [email address]", "Tan, to [email address]", "Red", "Tan")
    ]


def test_an_edited_answer_to_a_question_is_not_taken_for_a_repeat(replica, provider, done):
    window = Window(replica(guardrails={"input": ["redact"]}), "c")
    provider.script(front=[tool("seat"), "Seated.", "That is another seat."])
    window.say("A seat")
    assert [window.say("12A, ann@example.com"), window.regenerate()] == ["Seated."] * 2
    del window.messages[-2:]
    assert window.say("14C, ann@example.com") == "That is another seat."
