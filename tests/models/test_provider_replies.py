"""What providers send."""

import json

import pytest

from swarm import events
from swarm.models import retry
from tests.helpers.provider import TOKENS_IN, Answer, delta, hand, tool
from tests.helpers.rig import desk_team, watch


def fragment(arguments, name=None, **keys):
    return delta(tool_calls=[{**keys, "function": {"name": name, "arguments": arguments}}])


@pytest.fixture
def at_money(chat):
    chat.switch("money")
    return chat


ONE, TWO = '{"euros": 1}', '{"euros": 2}'
TWO_CALLS = {
    "all at index 0": [fragment(ONE, "pay", index=0, id="a"), fragment(TWO, "pay", index=0, id="b")],
    "no index and no id": [fragment(ONE, "pay"), fragment(TWO, "pay")],
    "one id for both": [fragment(ONE, "pay", index=0, id="a"), fragment(TWO, "pay", index=1, id="a")],
    "a new id on each fragment": [
        *(fragment(ONE[:5], "pay", index=0, id="a"), fragment(ONE[5:], index=0, id="b")),
        *(fragment("", "pay", index=1, id="c"), fragment(TWO, index=1, id="d")),
    ],
    "the name on each fragment": [
        fragment(part, "pay", index=n, id=f"c{n}") for n, text in enumerate([ONE, TWO]) for part in (text[:5], text[5:])
    ],
    "a new id and the name on each fragment": [
        fragment(part, "pay", index=n, id=f"c{n}{at}")
        for n, text in enumerate([ONE, TWO])
        for at, part in enumerate(("", text[:5], text[5:]))
    ],
    "interleaved": [
        *(fragment(ONE[:5], "pay", index=0, id="a"), fragment(TWO[:5], "pay", index=1, id="b")),
        *(fragment(ONE[5:], index=0), fragment(TWO[5:], index=1)),
    ],
    "objects for arguments": [fragment({"euros": n}, "pay", index=n) for n in (1, 2)],
}


@pytest.mark.parametrize("habit", TWO_CALLS)
def test_calls_are_put_together_however_they_are_cut_up(at_money, provider, effects, habit):
    provider.script(money=[Answer(chunks=[*TWO_CALLS[habit], delta("stop")])])
    at_money.send("Pay")
    assert sorted(effects()) == ["pay 1", "pay 2"]
    assert len(at_money.history()[1]["tool_calls"]) == 2


@pytest.mark.parametrize("finish", [None, "length", "content_filter", "error"])
def test_no_call_of_a_reply_that_was_cut_off_is_run(desk, effects, finish):
    desk.plan(Answer(calls=[tool("pay", euros=1), tool("pay", '{"euros": 12')], finish=finish), tool("pay", euros=1200))
    assert desk.send().status == "done"
    assert effects() == ["pay 1200"]


def test_half_an_answer_is_withdrawn_and_its_usage_is_unknown(desk):
    desk.plan(Answer("The total is 12", finish=None), "The total is 1200.")
    seen = watch(desk.chat.stream("Total?"))
    assert (seen[-1].reply, seen[-1].input_tokens) == ("The total is 1200.", None)
    assert ["cut off" in event.reason for event in seen if isinstance(event, events.Retry)] == [True]


def test_a_connection_that_drops_in_the_body_is_tried_again(chat, provider):
    provider.script(front=[Answer("Half", finish=None, headers={"content-length": 9999, "connection": "close"})])
    assert chat.send("Hi").reply == "front speaking"


@pytest.mark.parametrize(("finish", "words"), [("length", "length limit"), ("content_filter", "content filter")])
def test_an_answer_that_keeps_being_cut_says_so(desk, finish, words):
    desk.rule = lambda seen: seen.agent == desk.worker and Answer("It begins", finish=finish)
    turn = desk.send()
    assert turn.status == "limited"
    assert turn.reply.startswith("It begins")
    assert words in turn.reply


def test_usage_in_every_chunk_is_counted_once(chat, provider):
    usages = [{"usage": {"prompt_tokens": 100, "completion_tokens": n}} for n in (1, 2, 3)]
    provider.script(front=[Answer(chunks=[*(delta(content="a") | usage for usage in usages), delta("stop")])])
    turn = chat.send("Hi")
    assert (turn.input_tokens, turn.output_tokens) == (100, 3)


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": "9"}])
def test_usage_that_is_not_reported_is_unknown_for_that_turn_only(chat, provider, usage):
    provider.script(front=[hand("shop")], shop=[Answer(chunks=[delta("stop", content="Hi") | {"usage": usage}])])
    turn = chat.send("Hi")
    assert (turn.status, turn.input_tokens, turn.output_tokens, turn.cost) == ("done", None, None, None)
    assert chat.send("Again").input_tokens == TOKENS_IN


@pytest.mark.parametrize(
    "broken",
    [
        Answer(chunks=[delta(content="Hal"), {"error": {"message": "Overloaded", "code": 502}}]),
        Answer(chunks=[{"choices": [{"delta": {}, "finish_reason": "error", "error": {"message": "Gone"}}]}]),
        Answer(chunks=['event: error\ndata: {"error": "Overloaded"}']),
        Answer(chunks=[delta(content="Hal"), 'data: {"choices": [{"del', delta("stop")]),
        Answer(chunks=[{"choices": "none"}, delta("stop")]),
        *(Answer(raw=body) for body in ('{"error": {"message": "Busy"}}', "<html>Hello</html>", "", "{}", "null")),
    ],
)
def test_an_error_or_nonsense_under_status_200_is_tried_again(chat, provider, broken):
    provider.script(front=[broken])
    turn = chat.send("Hi")
    assert (turn.reply, turn.model_calls) == ("front speaking", 2)


@pytest.mark.parametrize("streams", [True, False])
def test_a_whole_body_is_read_whether_or_not_a_stream_was_asked_for(opened, provider, streams):
    whole = {"choices": [{"message": {"content": None, "tool_calls": [hand("shop")]}, "finish_reason": "stop"}]}
    provider.script(front=[Answer(raw="\n\n" + json.dumps(whole, indent=1))])
    assert opened(desk_team(models={"test-model": {"stream": streams}})).send("Hi").agent == "shop"
    assert provider.requests[0].body.get("stream", False) == streams


def test_keep_alives_are_skipped(chat, provider):
    provider.script(front=[Answer(chunks=[": PROCESSING", "", delta(), delta(content="Hi"), ": x", delta("stop")])])
    assert chat.send("Hi").reply == "Hi"


@pytest.mark.parametrize("alive", [": keep-alive", "", delta(content="")])
def test_keep_alives_alone_do_not_hold_a_turn_open(opened, provider, alive):
    provider.rule = lambda seen: Answer(chunks=[*[alive] * 3000, delta("stop", content="Late")], pace=0.01)
    turn = opened(desk_team(models={"test-model": {"timeout": 0.2, "retry_seconds": 0}})).send("Hi")
    assert "no reply came in 0.2 seconds" in turn.error


def test_a_reply_that_trickles_has_a_total_deadline(opened, provider, monkeypatch):
    monkeypatch.setattr(retry, "REPLY_SECONDS", 0.3)
    provider.rule = lambda seen: Answer("word " * 3000, pace=0.01)
    assert opened(desk_team(models={"test-model": {"timeout": 0.3, "retry_seconds": 0}})).send("Hi").status == "failed"


def test_a_reply_without_end_is_given_up_on(chat, provider, monkeypatch):
    monkeypatch.setattr("swarm.models.openai.wire.MAX_REPLY_CHARACTERS", 100)
    provider.script(front=["word " * 50])
    assert "ran past 100 characters" in chat.send("Hi").error


@pytest.mark.parametrize(
    "chunks",
    [
        [delta(reasoning_content="Hmm"), delta(content="Hi 🙂")],
        [delta(reasoning="Hmm"), delta(content="Hi 🙂")],
        [delta(content=part) for part in ("\n<thi", "nk>Hmm</th", "ink>", "\n\n", "Hi 🙂")],
        [delta(content=[{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "Hi 🙂"}])],
    ],
)
def test_reasoning_is_no_part_of_the_answer(chat, provider, chunks):
    provider.script(front=[Answer(chunks=[*chunks, delta("stop")])])
    seen = watch(chat.stream("Hi"))
    assert "".join(event.text for event in seen if isinstance(event, events.Text)) == seen[-1].reply == "Hi 🙂"


def test_an_emoji_whose_halves_come_in_two_chunks_is_whole(chat, provider):
    provider.script(front=[Answer(chunks=[delta(content="Hi \ud83d"), delta("stop", content="\ude42")])])
    assert chat.send("Hi").reply == "Hi 🙂"
