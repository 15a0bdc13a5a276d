"""A guard holds after an undo or a change of values, and for notes under single routing."""

import pytest

from swarm import Team, Thread
from tests.helpers.provider import tool
from tests.helpers.rig import agent, outcomes


def sign_in(thread: Thread):
    thread.values["customer"] = "ada"
    thread.notes["ledger"] = "the secret balance"


def sign_out(thread: Thread):
    del thread.values["customer"]


def refund():
    return "refunded"


def team(**guard):
    guard = guard or {"conditions": {"money": lambda thread: "customer" in thread.values}}
    money = agent("money", tools=[refund], writes=["ledger"], sends=["ledger"])
    return Team([agent("front", tools=[sign_in, sign_out], handoffs=["money", "shop"], **guard), money, agent("shop")])


@pytest.mark.parametrize(("target", "holder"), [("money", "front"), ("shop", "shop")])
def test_undoing_a_sign_in_withdraws_a_switch_that_rested_on_it(opened, provider, target, holder):
    provider.script(front=[tool("sign_in")])
    chat = opened(team())
    chat.send("Sign in")
    chat.switch(target)
    chat.undo()
    assert (chat.agent, chat.fork().agent, chat.send("Refund").path) == (holder, holder, [holder])


def test_a_switch_is_checked_again_with_the_values_of_the_next_message(opened):
    opened(team(), values={"customer": "ada"}).switch("money")
    turn = opened(team(), values={"customer": None}).send("Refund")
    assert turn.path == ["front"]
    assert "The way to money has closed" in turn.notices[0]


def test_a_tools_guard_is_checked_after_the_calls_before_it(opened, provider):
    provider.script(all=[[tool("sign_in"), tool("refund"), tool("sign_out"), tool("refund")]])
    chat = opened(team(), routing="single")
    chat.send("Go")
    assert sorted(outcomes(chat)) == ["ok", "ok", "ok", "refused"]


def test_under_single_routing_a_guarded_agents_notes_keep_its_condition(opened, provider):
    tries = [tool("write_note", name="ledger", text="forged"), tool("send_note", name="ledger")]
    provider.script(all=[tool("sign_in"), tool("sign_out"), *tries, "No.", tool("sign_in"), tries[1]])
    chat = opened(team(), routing="single")
    assert chat.send("Go").reply == "No."
    assert outcomes(chat) == ["ok", "ok", "refused", "refused"]
    assert ["secret" in seen.text for seen in provider.requests] == [False, True, False, False, False]
    assert chat.send("Sign in").reply == "the secret balance"


def test_under_single_routing_they_keep_its_approval_too(opened, provider):
    provider.script(all=[tool("sign_in"), tool("send_note", name="ledger"), tool("refund")])
    chat = opened(team(approve=["transfer_to_money"]), routing="single")
    assert chat.send("Go").pending[0]["tool"] == "send_note"
    chat.finish(approve=False)
    assert not any("secret" in seen.text for seen in provider.requests)
    chat.finish(approve=True)
    assert "secret" in provider.requests[-1].text
