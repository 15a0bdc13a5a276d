"""A yes covers only what was shown, and a request with a key takes effect once."""

import asyncio

import pytest

from swarm.support.errors import UsageError
from tests.helpers.provider import refuse, tool


@pytest.fixture
def paused(desk):
    desk.plan(tool("send_abroad", euros=5), tool("send_abroad", euros=5000), "Sent.")
    assert desk.chat.send("Send", key="message").status == "needs_approval"
    return desk.chat


def test_a_repeated_yes_gives_the_result_again_and_approves_nothing(desk, paused, effects):
    first, again = paused.finish(approve=True, key="k"), desk.open().finish(approve=True, key="k")
    assert (again, effects()) == (first, ["send_abroad 5"])
    paused.finish(approve=False)
    assert paused.finish(approve=True, key="k").reply == "Sent."


def test_a_double_click_approves_once(desk, paused, effects):
    async def both():
        clicks = (desk.open().afinish(approve=True) for _ in range(2))
        return await asyncio.gather(*clicks, return_exceptions=True)

    assert sorted(isinstance(result, UsageError) for result in asyncio.run(both())) == [False, True]
    assert effects() == ["send_abroad 5"]


def test_a_yes_for_what_somebody_else_has_decided_covers_nothing_new(desk, paused, effects):
    desk.open().finish(approve=True)
    with pytest.raises(UsageError, match="not what was shown"):
        paused.finish(approve=True)
    assert paused.pending[0]["arguments"] == {"euros": 5000}
    assert (paused.finish(approve=True).status, effects()) == ("done", ["send_abroad 5", "send_abroad 5000"])


def test_a_key_holds_for_an_earlier_turn(desk, effects):
    desk.plan(tool("pay", euros=1), "Paid.")
    first = desk.chat.send("Pay", key="k")
    desk.send("Thanks")
    assert (desk.open().send("Pay", key="k"), effects()) == (first, ["pay 1"])
    assert desk.chat.history()[-1]["turn"] == 2


def test_a_repeated_yes_carries_on_the_turn_that_failed_after_it(desk, effects):
    desk.plan(tool("send_abroad", euros=5))
    desk.send()
    desk.rule = lambda seen: refuse(400, "No")
    assert desk.chat.finish(approve=True, key="k").status == "failed"
    desk.rule = lambda seen: None
    assert (desk.chat.finish(approve=True, key="k").status, effects()) == ("done", ["send_abroad 5"])


def test_a_key_that_cannot_be_honoured_is_refused(paused, effects):
    paused.finish(approve=True, key="k")
    for other in (lambda: paused.finish(approve=False, key="k"), lambda: paused.finish(approve=True, key="message")):
        with pytest.raises(UsageError, match="another message or decision"):
            other()
    paused.send("Never mind", key="later")
    with pytest.raises(UsageError, match="moved on"):
        paused.send("Send", key="message")
    paused.undo()
    with pytest.raises(UsageError, match="undone"):
        paused.send("Never mind", key="later")
    assert effects() == ["send_abroad 5"]


def test_a_note_with_a_key_is_left_once(chat):
    chat.send("Hello", key="first")
    for _ in range(2):
        chat.note("Mind this one.", operator="kim", key="note")
    assert [message["content"] for message in chat.history() if message["role"] == "note"] == ["Mind this one."]
    with pytest.raises(UsageError, match="idempotency key has been used"):
        chat.note("Hello", operator="kim", key="first")
    with pytest.raises(UsageError, match="idempotency key has been used"):
        chat.send("Mind this one.", key="note")
