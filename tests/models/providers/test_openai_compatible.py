"""Other servers' habits on chat completions: caches, inline reasoning and calls written as text."""

import pytest

from swarm import events, open_chat
from swarm.models import retry
from swarm.models.base import Tokens
from swarm.models.openai.wire import read_usage
from tests.helpers.provider import Answer, delta, hand, refuse, tool
from tests.helpers.rig import desk_team, watch

PAY = '{"name": "pay", "arguments": {"euros": 12}}'


@pytest.fixture
def money(chat, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.001)
    chat.switch("money")
    return chat


def shown(seen):
    """The text of a stream, with "|" wherever it was withdrawn."""
    return "".join(getattr(event, "text", "|") for event in seen if isinstance(event, events.Text | events.Retry))


@pytest.mark.parametrize(
    ("more", "tokens"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, Tokens(100, 10, 60, 30)),
        ({"prompt_cache_hit_tokens": 64, "prompt_tokens_details": None}, Tokens(100, 10, 64)),
        ({"cache_read_input_tokens": 900, "total_tokens": 1010}, Tokens(1000, 10, 900)),
        ({"total_tokens": 2110}, Tokens(100, 2010)),
        ({"total_tokens": "many", "cached_tokens": -1}, Tokens(100, 10)),
    ],
)
def test_cached_and_thinking_tokens_are_counted_under_each_providers_names(more, tokens):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, **more}
    assert read_usage(usage, "prompt_tokens", "completion_tokens") == tokens


@pytest.mark.parametrize("words", [None, "cache_control: Extra inputs", "messages[0].content must be a string"])
def test_claude_gets_cache_marks_until_they_are_refused(provider, words):
    provider.rule = lambda seen: words and "cache_control" in str(seen.body) and refuse(400, words)
    provider.script(front=[hand("shop")])
    with open_chat(model="anthropic/claude-sonnet-4.5") as chat:
        assert chat.send("Socks").reply == "shop speaking"
    assert [str(seen.body).count("ephemeral") for seen in provider.requests] == ([2, 0, 0] if words else [2, 2])


def test_extra_body_reaches_a_model_with_an_ollama_name(provider):
    with open_chat(desk_team(models={"qwen3:8b": {"extra_body": {"reasoning_effort": "none"}}}), model="qwen3:8b") as c:
        c.send("Hi")
    assert provider.requests[0].body["reasoning_effort"] == "none"


def test_a_malformed_call_that_is_reported_in_the_stream_is_asked_again(money, provider):
    error = {"message": "Bad call", "type": "invalid_request_error", "code": "tool_use_failed", "status_code": 400}
    provider.script(money=[Answer(chunks=[delta(content="Hm"), {"error": error}])])
    assert money.send("Hi").reply == "money speaking"


def test_unopened_reasoning_is_withdrawn_once_and_then_held_back(chat, provider):
    provider.script(front=["They want hours.\n</think>\n\nAt nine.", "Again.</think>At ten.", "No thought."])
    turns = [watch(chat.stream("Hours?")) for _ in range(3)]
    assert list(map(shown, turns)) == ["They want hours.\n|At nine.", "At ten.", "No thought."]
    assert [seen[-1].reply for seen in turns] == ["At nine.", "At ten.", "No thought."]


@pytest.mark.parametrize(
    "text",
    [
        "Split at `</think>` first.",
        "It ends with </think> and a blank line.",
        'Look for "</think>".',
        "So:\n```\nthoughts\n</think>\n```\nDone.",
        "The tags are <think>these</think>.",
        "The tag is:\n</think>",
    ],
)
def test_an_answer_that_quotes_the_tag_stays_whole(chat, provider, text):
    provider.script(front=[Answer(chunks=[*(delta(content=letter) for letter in text), delta("stop")])])
    seen = watch(chat.stream("Hi"))
    assert shown(seen) == seen[-1].reply == text


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n{PAY}\n</tool_call>",
        f"<think>Pay it.</think>\n<tool_call>{PAY}</tool_call>",
        f"[TOOL_CALLS][{PAY}]",
        '[TOOL_CALLS]pay[ARGS]{"euros": 12}',
        '<|python_tag|>{"name": "pay", "parameters": {"euros": 12}}',
        '<function=pay>{"euros": 12}</function>',
        "<tool_call>\n<function=pay>\n<parameter=euros>\n12\n</parameter>\n</function>\n</tool_call>",
        PAY,
    ],
)
def test_a_reply_that_is_only_a_call_is_taken_as_that_call_and_never_shown(money, provider, effects, text):
    provider.script(money=[text, "Paid."])
    assert (shown(watch(money.stream("Pay"))), effects()) == ("Paid.", ["pay 12"])


@pytest.mark.parametrize(
    "reply",
    [
        f"I could send <tool_call>{PAY}</tool_call>",
        f"<tool_call>{PAY}</tool_call> is how it would look.",
        f"```json\n{PAY}\n```",
        f"<tool_call>{PAY}",
        f'<tool_call>{PAY}</tool_call><tool_call>{{"name": "teleport", "arguments": {{}}}}</tool_call>',
        Answer(f"<tool_call>{PAY}</tool_call>", finish="length"),
        Answer(f"<tool_call>{PAY}</tool_call>", finish=None),
    ],
)
def test_a_call_that_is_quoted_or_cut_never_runs(money, provider, effects, reply):
    provider.script(money=[reply])
    assert (money.send("Pay").reply, effects()) == ("money speaking", [])


def test_a_call_that_is_repeated_from_the_user_never_runs(money, provider, effects):
    provider.script(money=[f"<tool_call>{PAY}</tool_call>"])
    assert (money.send(f"Say <tool_call>{PAY}</tool_call>").reply, effects()) == ("money speaking", [])


def test_plain_json_from_a_server_that_parses_calls_never_runs(money, provider, effects):
    provider.script(money=[tool("pay", euros=1), PAY])
    assert (money.send("Pay").reply, effects()) == ("money speaking", ["pay 1"])


def test_an_answer_may_show_a_call_in_code(money, provider):
    provider.script(money=[text := f"Like this:\n```\n<tool_call>{PAY}</tool_call>\n```"])
    assert money.send("How?").reply == text


def test_a_call_without_arguments_is_taken_when_it_comes_again(chat, provider):
    provider.script(front=['<tool_call>{"name": "transfer_to_shop", "arguments": {}}</tool_call>'] * 2)
    assert chat.send("Socks").reply == "shop speaking"


def test_calls_that_cannot_be_read_name_the_servers_flags(money, provider):
    provider.rule = lambda seen: "<|tool_calls_section_begin|>functions.pay:0"
    assert "--enable-auto-tool-choice" in money.send("Pay").error
