"""Whatever a model replies, the user gets an answer or a plain reason, and the next turn works."""

from itertools import count

import pytest

from tests.helpers.provider import Answer, hand, tool
from tests.helpers.rig import outcomes, results


@pytest.mark.parametrize(
    "arguments",
    [
        *("{euros: 12}", '{"euros": 12', "[12]", "12", '{"euros": 1}{"euros": 2}', '{"euros": NaN}', "[" * 5000),
        *('{"euros": "twelve"}', '{"euros": true}', '{"euros": 1.5}', '{"euros": null}', '{"euros": 1e999}', ""),
        *('{"euros": 1, "to": "me"}', '{"euros": [1]}', '{"\\ud800\\u0000": 1}'),
    ],
    ids=lambda text: text[:24],
)
def test_bad_arguments_never_run_and_the_model_may_try_again(chat, provider, effects, arguments):
    provider.script(front=[hand("money")], money=[tool("pay", arguments), tool("pay", euros=3)])
    assert chat.send("Pay 3").status == "done"
    assert (outcomes(chat), effects()) == (["refused", "ok"], ["pay 3"])


def test_arguments_that_can_mean_only_one_thing_are_taken(desk, effects):
    desk.plan([tool("pay", euros="12"), tool("pay", '"{\\"euros\\": 13}"'), tool("pay", euros=10**30)])
    desk.send()
    assert sorted(effects()) == [f"pay {10**30}", "pay 12", "pay 13"]


def test_an_invented_tool_is_refused_with_what_is_allowed(desk, effects):
    desk.plan([tool(name) for name in ("teleport", "functions.pay", "付款", "", "x" * 300, "write_note")])
    assert desk.send().status == "done"
    assert outcomes(desk.chat) == ["refused"] * 6
    assert all("You may call" in text and "pay" in text for _, text in results(desk.chat))
    assert not effects()
    desk.still_works()


@pytest.mark.parametrize("routing", ["swarm", "supervisor"])
def test_a_colleagues_tool_is_never_run(desk, effects):
    desk.plan(tool("locate", parcel="7"))
    desk.send()
    assert (outcomes(desk.chat), effects()) == (["refused"], [])


def test_an_empty_reply_is_asked_again(desk):
    desk.plan(Answer(""), Answer(" \n"), "Here I am.")
    assert desk.send().reply == "Here I am."


def test_a_reply_that_is_only_the_agents_own_label_is_empty(chat, provider):
    provider.script(front=["[front]  ", "[front] Hello."])
    assert chat.send("Hi").reply == "Hello."


def test_a_model_that_stays_silent_gives_a_plain_reason(desk):
    desk.rule = lambda seen: Answer("")
    turn = desk.send()
    assert (turn.status, turn.model_calls) == ("failed", 3)
    assert "empty" in turn.error
    desk.still_works()


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "transfer_to_money", "arguments": {}}</tool_call>',
        'One moment.\n<tool_call>{"name": "transfer_to_money", "arguments": {}}</tool_call>',
        '{"name": "transfer_to_money", "arguments": {}}',
        '```json\n{"name": "transfer_to_money", "parameters": {}}\n```',
        "[TOOL_CALLS]transfer_to_money{}",
        "<|tool_calls_section_begin|>functions.transfer_to_money:0",
    ],
)
def test_a_call_written_as_text_is_not_an_answer(chat, provider, text):
    provider.script(front=[text, "Hello."])
    assert chat.send("Hi").reply == "Hello."


@pytest.mark.parametrize("text", ["Qwen wraps calls in <tool_call> tags.", '{"name": "Ada", "arguments": 3}'])
def test_an_answer_may_talk_about_calls(chat, provider, text):
    provider.script(front=[text])
    assert chat.send("Hi").reply == text


def test_the_same_call_three_times_withdraws_the_tools(desk, effects):
    desk.rule = lambda seen: "pay" in seen.tools and tool("pay", euros=1)
    turn = desk.send()
    assert (turn.status, turn.reply, len(effects())) == ("done", f"{desk.worker} speaking", 3)
    assert not desk.seen[-1].tools
    desk.still_works()


def test_two_calls_in_alternation_are_a_loop_too(desk, effects):
    turns = count()
    desk.rule = lambda seen: "pay" in seen.tools and tool("pay", euros=next(turns) % 2)
    assert desk.send().status == "done"
    assert len(effects()) == 5


def test_a_model_that_calls_regardless_ends_the_turn_as_limited(desk, effects):
    desk.rule = lambda seen: seen.agent == desk.worker and tool("pay", euros=1)
    turn = desk.send()
    assert (turn.status, len(effects())) == ("limited", 3)
    assert "same result 3 times" in turn.reply
    desk.still_works()


def test_a_last_call_that_gives_nothing_usable_is_limited_too(desk):
    desk.rule = lambda seen: seen.agent == desk.worker and (tool("pay", euros=1) if seen.tools else Answer(""))
    assert desk.send().status == "limited"


def test_calls_that_never_repeat_stop_at_the_budget(desk):
    sums = count()
    desk.open(limits={"model_calls": 6})
    desk.rule = lambda seen: "pay" in seen.tools and tool("pay", euros=next(sums))
    assert desk.send().reply == f"{desk.worker} speaking"
    assert len(desk.seen) == (5 if desk.routing == "swarm" else 6)


def test_calls_beyond_the_width_of_one_reply_are_refused(desk, effects):
    desk.open(limits={"fan_out": 3})
    desk.plan([tool("pay", euros=n) for n in range(5)])
    desk.send()
    assert sorted(effects()) == ["pay 0", "pay 1", "pay 2"]
    assert outcomes(desk.chat).count("refused") == 2


def test_characters_that_a_database_cannot_hold_are_replaced(desk):
    desk.plan("nul \0 half \ud83d whole 🙂\u2028end")
    assert desk.send("mine \0 \udc00").reply == "nul \ufffd half \ufffd whole 🙂\u2028end"
    desk.still_works()
