"""The real langchain-anthropic and LangSmith clients, against stand-ins on loopback."""

import json
import os
import re

import pytest

from swarm import open_chat
from tests.helpers.common import DESK, KEY
from tests.helpers.provider import hand, refuse, tool
from tests.helpers.rig import desk_team
from tests.helpers.stand_in import StandIn

THOUGHT = [
    {"type": "thinking", "thinking": "", "signature": ""},
    {"type": "thinking_delta", "thinking": "Hmm."},
    {"type": "signature_delta", "signature": "sig-1"},
]


def words(text):
    return [{"type": "text", "text": ""}, {"type": "text_delta", "text": text}]


def use(name, arguments=""):
    start = {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": {}}
    return [start, {"type": "input_json_delta", "partial_json": arguments}]


def message(*blocks, stop="end_turn"):
    start = {"id": "msg", "type": "message", "role": "assistant", "model": "claude", "content": []}
    events = [{"type": "message_start", "message": {**start, "usage": {"input_tokens": 40, "output_tokens": 1}}}]
    for index, (block, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events += [{"type": "content_block_stop", "index": index}] * bool(stop)
    if stop:
        usage = {"input_tokens": 40, "output_tokens": 7}
        events += [{"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}, {"type": "message_stop"}]
    return 200, "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)


def error(status, text):
    return status, "application/json", json.dumps({"type": "error", "error": {"type": "error", "message": text}})


@pytest.fixture
def claude():
    """Runs a turn of the desk team on these replies, and gives it with the requests."""
    replies = []
    with StandIn(lambda path, body: replies.pop(0)) as server:
        os.environ |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_URL": server.url, "ANTHROPIC_API_KEY": KEY}

        def run(*planned, text="Hi", **agents):
            replies.extend(planned)
            with open_chat(desk_team(agents), model="anthropic:claude-test", db=":memory:") as chat:
                return chat.send(text), [json.loads(body) for body in server.bodies]

        yield run


def test_a_turn_runs_on_anthropic_with_its_thinking_sent_back(claude, effects):
    paying = message(words("Paying."), use("pay", '{"euros": 3}'), stop="tool_use")
    turn, sent = claude(message(THOUGHT, use("transfer_to_money"), stop="tool_use"), paying, message(words("Paid.")))
    assert (turn.reply, turn.input_tokens, turn.output_tokens, effects()) == ("Paid.", 120, 21, ["pay 3"])
    assert [one["role"] for one in sent[-1]["messages"]] == ["user", "assistant", "user", "assistant", "user"]
    thinking, *_, call = sent[-1]["messages"][1]["content"]
    assert thinking == {"type": "thinking", "thinking": "Hmm.", "signature": "sig-1"}
    assert sent[-1]["messages"][2]["content"][0]["tool_use_id"] == call["id"]
    assert "temperature" not in sent[0]


@pytest.mark.parametrize("stop", ["max_tokens", None])
@pytest.mark.parametrize("block", [use("pay", '{"euros": 12'), words("It is 12")], ids=["call", "text"])
def test_a_reply_that_was_cut_off_is_asked_for_again(claude, effects, block, stop):
    turn, _ = claude(message(use("transfer_to_money")), message(block, stop=stop), message(words("Whole.")))
    assert (turn.reply, effects()) == ("Whole.", [])


@pytest.mark.parametrize("fault", [error(529, "Overloaded"), error(400, "prompt is too long: 9 tokens > 8 maximum")])
def test_an_outage_or_an_overflow_is_retried_in_one_place(claude, fault):
    turn, sent = claude(fault, message(words("Hello.")), text="word " * 2000)
    assert (turn.reply, turn.model_calls, len(sent)) == ("Hello.", 2, 2)


def test_an_error_in_mid_stream_is_retried(claude):
    status, kind, text = message(words("Hal"), stop=None)
    broken = f"{text}event: error\ndata: {error(529, 'Overloaded')[2]}\n\n"
    assert claude((status, kind, broken), message(words("Whole.")))[0].reply == "Whole."


def test_a_bad_key_is_not_retried_or_shown(claude):
    turn, sent = claude(error(401, f"invalid x-api-key {KEY}"))
    assert (turn.status, len(sent), KEY in turn.error) == ("failed", 1, False)
    assert "ANTHROPIC_API_KEY" in turn.error


def test_defaults_that_a_model_refuses_are_left_out(claude):
    refusals = [error(400, "cache_control is unknown"), error(400, "Thinking may not be on when tool_choice is any")]
    replies = [message(use("transfer_to_shop")), message(words("Socks."))]
    turn, sent = claude(*refusals, *replies, front={"route_only": True})
    assert turn.reply == "Socks."
    parts = [("cache_control" in json.dumps(body), "tool_choice" in body) for body in sent[:3]]
    assert parts == [(True, True), (False, True), (False, False)]


@pytest.mark.parametrize("tracing", [True, False])
def test_langsmith_gets_runs_named_by_agent_and_no_key_only_when_it_is_asked_to(swarm, provider, tracing):
    provider.script(front=[refuse(500, f"Bad {KEY}"), hand("money")], money=[tool("pay", euros=1)])
    with StandIn(lambda path, body: (200, "application/json", "{}")) as smith:
        os.environ |= {"LANGSMITH_ENDPOINT": smith.url, "LANGSMITH_API_KEY": "lsv2-a-key-for-the-stand-in"}
        os.environ |= {"LANGSMITH_TRACING": "true"} if tracing else {}
        assert swarm.json("ask", f"My key is {KEY}", "--team", DESK)["reply"] == "money speaking"
    traced = "".join(smith.bodies)
    models = re.findall(r'"name":\s*"(\w+)"[^{}]*"run_type":\s*"llm"', traced)
    assert (set(models), bool(smith.bodies)) == ({"front", "money"} if tracing else set(), tracing)
    assert KEY not in traced
    assert "lsv2-a-key" not in traced
