import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm import Thread, open_chat, testing
from swarm.support.errors import ToolError, UsageError
from tests.helpers.bundled import caller, data_folder  # noqa: F401

call = caller("support")


@pytest.fixture
def maya():
    thread = Thread()
    assert call("identify_customer", thread, email=" Maya@Example.com", postcode="10 115").endswith("Maya Okafor.")
    return thread


@pytest.mark.parametrize(("email", "postcode"), [("maya@example.com", "60614"), ("%", "%"), ("' OR 1 --", "")])
def test_both_email_and_postcode_must_match(email, postcode):
    thread = Thread()
    with pytest.raises(ToolError, match="No customer"):
        call("identify_customer", thread, email=email, postcode=postcode)
    assert thread.values == {}


def test_a_thread_keeps_its_customer(maya):
    with pytest.raises(ToolError, match="another customer"):
        call("identify_customer", maya, email="tomas@example.com", postcode="60614")
    assert [line[:10] for line in call("list_orders", maya).splitlines()] == ["Order 1001", "Order 1002", "Order 1003"]


@pytest.mark.parametrize("tool", ["get_order", "refund", "follow_up"])
def test_orders_are_closed_to_strangers_and_to_other_customers(maya, tool):
    with pytest.raises(ToolError, match="not identified"):
        call(tool, order_id=1001)
    for number in (1004, 9999, 10**30):
        with pytest.raises(ToolError, match=f"^This customer has no order {number}.$"):
            call(tool, maya, order_id=number)


def test_an_order_is_refunded_once_however_many_ask_at_once(maya):
    with ThreadPoolExecutor(6) as pool:
        tries = [pool.submit(call, "refund", maya, order_id=1001) for _ in range(6)]
    assert sum("already been refunded" in str(each.exception()) for each in tries) == 5
    assert ["$39.90" in each.result() for each in tries if not each.exception()] == [True]
    assert call("get_order", maya, order_id=1001).endswith("refunded.")


def test_an_unsent_order_is_cancelled_and_one_on_its_way_must_arrive_first(maya):
    call("refund", maya, order_id=1003)
    assert call("get_order", maya, order_id=1003) == "Order 1003: Wool blanket, $68.00, cancelled, refunded."
    with pytest.raises(ToolError, match="on its way"):
        call("refund", maya, order_id=1002)


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
def test_a_stranger_reaches_the_person_who_cannot_hand_them_past_the_sign_in(routing):
    model = testing.ScriptedModel(triage=[testing.transfer("staff"), "Who are you?"])
    with open_chat("support", model=model, db=":memory:", routing=routing) as chat:
        assert chat.send("A person, please.").status == "needs_human"
        for closed in ("orders", "billing"):
            with pytest.raises(UsageError, match="not identified"):
                chat.reply(operator="ann", hand_to=closed)
        assert chat.reply("Sign in first.", operator="ann", hand_to="triage").status == "done"
        assert chat.send("Fine.").reply == "Who are you?"


@pytest.mark.parametrize("agent", ["orders", "billing"])
def test_a_known_customer_goes_to_the_person_and_back(agent):
    model = testing.ScriptedModel({agent: [testing.transfer("staff"), "Here again."]})
    with open_chat("support", model=model, db=":memory:", values={"customer_id": 1}) as chat:
        chat.switch(agent)
        assert chat.send("A person, please.").path == [agent, "staff"]
        assert chat.reply(operator="ann", hand_to=agent).reply == "Here again."


def later(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def serving(routing, agent, *replies):
    """A model by which `agent` gives these replies, and then whoever has the thread passes an event on."""
    if routing == "single":
        return testing.ScriptedModel(triage=[*replies, "News."])
    if routing == "swarm":
        return testing.ScriptedModel({"triage": [testing.transfer(agent)], agent: [*replies, "News."]})
    return testing.ScriptedModel({"triage": [testing.transfer(agent, "Do it."), "Done.", "News."], agent: replies})


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
def test_the_bank_confirms_a_refund_later(routing, monkeypatch):
    model = serving(routing, "billing", testing.call("refund", order_id=1001), "Done.")
    with open_chat("support", model=model, db=":memory:", routing=routing, values={"customer_id": 1}) as chat:
        chat.send("Refund 1001.")
        assert chat.mailbox() == []
        assert chat.finish(approve=True).reply == "Done."
        assert chat.serve_mail() == []
        later(monkeypatch, 16)
        assert [turn.reply for turn in chat.serve_mail()] == ["News."]
    assert "has paid $39.90 for order 1001" in model.requests[-1].text


def test_a_follow_up_that_is_asked_for_again_moves(monkeypatch):
    asks = [testing.call("follow_up", order_id=1002, minutes=minutes) for minutes in (1, 5)]
    model = serving("swarm", "orders", *asks, "Done.")
    with open_chat("support", model=model, db=":memory:", values={"customer_id": 1}) as chat:
        chat.send("Check back on 1002.")
        later(monkeypatch, 120)
        assert chat.serve_mail() == []
        later(monkeypatch, 200)
        assert [turn.reply for turn in chat.serve_mail()] == ["News."]
    assert "follow-up on order 1002 (Desk lamp) is due" in model.requests[-1].text


def test_where_there_are_no_timers_nothing_is_promised(maya):
    maya.timers = None
    assert (
        call("refund", maya, order_id=1001) == "Refunded order 1001 (Electric kettle): $39.90. This is a sample shop."
    )
    with pytest.raises(ToolError, match="no follow-up"):
        call("follow_up", maya, order_id=1001)
    with pytest.raises(ToolError, match="from one minute"):
        call("follow_up", maya, order_id=1001, minutes=0)
