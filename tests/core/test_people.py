"""A person is an agent, and an operator's approval is not the customer's to give or to cancel."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from conftest import until
from provider import Answer, hand, tool

from core.rig import agent, desk_team, outcomes
from swarm import Agent, Runtime, Team, build_graph, open_chat
from swarm.errors import Conflict, Forbidden, UsageError


def staffed(**keys):
    front, *others = (team := desk_team()).agents
    person = Agent("staff", description="A person.", human=True, handoffs=["money"], **keys)
    return replace(team, agents=[replace(front, handoffs=[*front.handoffs, "staff"]), *others, person])


def inbox():
    with Runtime() as runtime:
        return [(row["thread_id"], row["waits_for"], row["answered"]) for row in runtime.inbox()]


@pytest.fixture
def waiting(desk):
    def wait(**keys):
        desk.rule = lambda seen: seen.last["content"].endswith("A person!") and hand("staff")
        turn = desk.open(team=staffed(**keys)).send("A person!")
        assert (turn.status, turn.reply, inbox()) == (
            "needs_human",
            "A member of staff will answer you here.",
            [("t", "human", False)],
        )
        return desk.open(team=staffed(**keys))

    return wait


def test_while_a_person_has_the_thread_no_model_runs_and_the_next_agent_sees_all(waiting, desk, provider):
    chat = waiting()
    assert chat.send("Hello?").status == "needs_human"
    chat.note("Owes us money.", operator="kim")
    assert (chat.reply("I am here.", operator="kim").reply, inbox()) == ("I am here.", [("t", "human", True)])
    assert (chat.reply("The fee is waived.", operator="kim", hand_to="money").status, inbox()) == ("done", [])
    assert len(provider.requests) == 1
    desk.still_works()
    assert all(words in desk.seen[-1].text for words in ("Hello?", "Owes us money.", "The fee is waived."))
    assert "Owes" not in str([chat.history(staff=False), chat.events()])
    assert [m["by"] for m in chat.history() if m.get("human")] == ["kim", "kim"]


def test_a_hand_on_with_a_task_sets_the_next_agent_to_work(waiting, provider):
    chat = waiting()
    with pytest.raises(UsageError, match="can hand to"):
        chat.reply("Lost?", operator="kim", hand_to="shop")
    turn = chat.reply("One moment.", operator="kim", hand_to="money", task="Refund the fee")
    assert (turn.status, turn.reply.startswith("One moment.\n\n"), turn.reply.endswith("speaking")) == (
        "done",
        True,
        True,
    )
    assert "Refund the fee" in provider.requests[1].text
    assert "Lost?" not in str(chat.history())


def test_two_operators_cannot_answer_the_same_thing(waiting):
    chat = waiting()
    read = chat.events()[-1].seq
    chat.reply("Mine.", operator="kim", after=read)
    with pytest.raises(Conflict, match="kim has answered"):
        chat.reply("No, mine.", operator="lee", after=read)


def test_a_fallback_takes_over_after_the_wait(waiting, monkeypatch):
    chat = waiting(timeout=600, fallback="front")
    assert chat.finish().status == "needs_human"
    later = time.time() + 601
    monkeypatch.setattr("swarm.graph.people.time", type("Clock", (), {"time": lambda: later}))
    assert (chat.finish().status, inbox()) == ("done", [])


def test_the_inbox_follows_undo_fork_copy_and_delete(waiting):
    chat = waiting()
    chat.fork()
    with Runtime() as runtime, Runtime(db="other.db") as other:
        runtime.store.copy_to(other.store, "t")
        assert (len(inbox()), len(other.inbox())) == (1, 1)
        other.store.delete("t")
        chat.undo()
        assert (inbox(), other.inbox()) == ([], [])


def test_only_an_operator_decides_and_what_the_customer_wrote_meanwhile_is_served(desk, effects):
    desk.plan(tool("send_abroad", euros=9))
    turn = desk.open({"approver": "operator"}).send("Send 9")
    assert ("send_abroad" in turn.reply, "staff" in turn.reply, inbox()) == (False, True, [("t", "approval", False)])
    chat = desk.open({"approver": "operator"})
    assert chat.send("Any news?").status == "needs_approval"
    for verdict in ({"approve": True}, {"approve": False}, {"decisions": {turn.pending[0]["id"]: True}}):
        with pytest.raises(Forbidden):
            chat.finish(**verdict)
    assert (chat.finish(approve=True, operator="kim").status, len(effects()), inbox()) == ("done", 1, [])
    assert "Any news?" in desk.seen[-1].text


def test_an_operators_reason_is_private(desk, provider):
    desk.plan(tool("send_abroad", euros=9))
    chat = desk.open({"approver": "operator"})
    chat.finish(decisions={chat.send("Send 9").pending[0]["id"]: "Looks like fraud"}, operator="kim")
    assert "an operator on the staff said no" in desk.seen[-1].text
    assert "fraud" not in str([[seen.body for seen in provider.requests], chat.events(), chat.history(staff=False)])
    assert [(m["by"], m["private_reason"]) for m in chat.history() if "by" in m] == [("kim", "Looks like fraud")]


def test_an_operator_takes_a_thread_of_a_team_with_no_person_and_gives_it_back(desk):
    desk.plan(tool("send_abroad", euros=9))
    desk.send("Send 9")
    assert desk.chat.take_over(operator="kim")
    assert (outcomes(desk.chat)[0], desk.open().send("Well?").status) == ("denied", "needs_human")
    assert desk.chat.reply("Sent by hand.", operator="kim", hand_to="money").reply == "Sent by hand."
    desk.still_works()


def test_an_operator_takes_a_thread_while_its_model_is_silent(desk, provider, effects):
    hold = threading.Event()
    desk.plan(Answer(calls=[tool("pay", euros=1)], hold=hold))
    with ThreadPoolExecutor() as pool, open_chat(desk_team(), thread="t", routing=desk.routing) as operators:
        sent = pool.submit(desk.send, "Pay")
        until(lambda: desk.seen)
        assert operators.take_over(operator="kim")
        hold.set()
        assert (sent.result().status, effects(), inbox()) == ("needs_human", [], [("t", "human", False)])
        operators.reply("Done.", operator="kim", hand_to="front")
    desk.still_works()


def test_a_graph_that_is_run_directly_ends_its_run_at_a_person(provider):
    provider.script(front=[hand("staff")])
    assert build_graph(staffed()).compile().invoke({"messages": ["Hi"]})["active_agent"] == "staff"


@pytest.mark.parametrize(("keys", "words"), [({"prompt": "Hi"}, "no effect on a person"), ({"timeout": 5}, "both")])
def test_keys_that_a_person_cannot_obey_are_refused(keys, words):
    with pytest.raises(UsageError, match=words):
        Team([agent("a", handoffs=["b"]), Agent("b", human=True, **keys)])
