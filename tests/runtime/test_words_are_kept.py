"""Nothing that was said or promised vanishes."""

import pytest

from swarm import events
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import desk_team, results, watch


def forward(name):
    return tool("forward_message", agent=name)


def test_every_forwarded_report_reaches_the_user_once(opened, provider):
    provider.script(front=[[hand("shop"), hand("money")], [forward("shop"), forward("money"), forward("shop")]])
    chat = opened(routing="supervisor")
    assert chat.send("Both").reply == "shop speaking\n\nmoney speaking"
    assert chat.send("Thanks").status == "done"


def test_if_one_forward_is_wrong_the_turn_does_not_end_on_the_other(opened, provider):
    provider.script(front=[[hand("shop"), hand("money")], [forward("shop"), forward("parcels")]])
    assert opened(routing="supervisor").send("Both").reply == "front speaking"


def test_words_beside_a_call_are_in_the_turns_text_and_in_a_colleagues_view(opened, provider):
    provider.script(front=[Answer("It costs 200.", [hand("money")])])
    turn = opened(desk_team({"money": {"context": "messages"}})).send("Cancel")
    assert (turn.text, turn.reply) == ("It costs 200.\n\nmoney speaking", "money speaking")
    assert "[front] It costs 200." in provider.requests[-1].text


def test_what_the_user_saw_of_a_cancelled_answer_is_kept_and_shown_to_the_model(chat, provider):
    provider.script(front=[Answer("First " + "word " * 3000, pace=0.01)])
    seen = watch(chat.stream("Go"), lambda event: isinstance(event, events.Text) and chat.cancel())
    shown = "".join(event.text for event in seen if isinstance(event, events.Text))
    assert (seen[-1].text, chat.history()[-1]["content"], chat.history()[-1]["partial"]) == (shown, shown, True)
    chat.send("Go on")
    assert f"{shown}\n\n[This reply broke off here.]" in provider.requests[-1].text


def test_so_is_half_an_answer_before_a_failure(chat, provider):
    provider.rule = lambda seen: Answer("Half", finish=None)
    turn = chat.send("Go")
    assert (turn.status, turn.text) == ("failed", "Half")
    provider.rule = lambda seen: "Whole."
    assert chat.finish().text == "Whole."


def test_a_switch_tells_of_the_handoffs_and_the_pause_that_it_ends(chat, provider):
    provider.script(front=[[hand("money"), hand("shop", "socks")]], money=[tool("send_abroad", euros=1)])
    chat.send("Two things")
    paused, queued = chat.switch("parcels")
    assert paused.startswith("send_abroad waited for you")
    assert queued == 'The queued handoff to shop was dropped. The thread was given to parcels. Its task was "socks".'
    assert [chat.send(text).notices for text in ("Hello", "Again")] == [[paused, queued], []]


def test_a_queued_handoff_is_reported_once(chat, provider):
    provider.script(front=[[hand("money"), hand("shop")]], money=[refuse(400, "No")])
    chat.send("Two things")
    assert [len(chat.send(text).notices) for text in ("Hello", "Again")] == [1, 0]


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_no_fork_of_a_pause_says_that_its_call_may_have_run(desk, depth):
    desk.plan(tool("send_abroad", euros=1))
    desk.send()
    fork = desk.chat
    for _ in range(depth):
        fork = fork.fork()
    fork.send("Hello")
    assert results(fork)[0] == ("denied", "Not run: the user did not approve it, and moved on.")
    assert not any("unknown" in seen.text for seen in desk.provider.requests)
