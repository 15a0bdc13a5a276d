"""Accepted work is finished, or goes to the inbox."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm import Runtime
from swarm.runtime.mailbox import recovery
from swarm.storage.store import Store
from tests.helpers.common import until
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import desk_team

BAD_KEY = refuse(401, "Bad key")


def inbox():
    with Store() as store:
        return [(row["waits_for"], row["answered"]) for row in store.inbox(None)]


def apologies(chat):
    return sum(message["content"] == recovery.APOLOGY for message in chat.history(staff=False))


def test_a_posted_message_is_tried_again_and_no_tool_runs_twice(database, chat, provider, effects):
    provider.script(front=[hand("money")], money=[tool("pay", euros=4), BAD_KEY, BAD_KEY, "Paid."])
    chat.post("Pay 4")
    assert [turn.status for turn in chat.serve_mail()] == ["failed", "failed", "done"]
    assert (effects(), inbox(), apologies(chat)) == (["pay 4"], [], 0)


def test_a_long_outage_puts_the_thread_in_the_inbox_until_it_is_served(database, chat, provider):
    seen_in_inbox = []
    provider.rule = lambda seen: seen_in_inbox.append(inbox()) or (len(provider.requests) <= 5 and BAD_KEY)
    chat.post("Hello")
    turns = chat.serve_mail()
    assert (turns[2].reply, turns[-1].reply, apologies(chat)) == (recovery.APOLOGY, "front speaking", 1)
    assert (seen_in_inbox[2:], inbox()) == ([[], *[[("failure", False)]] * 3], [])


def test_what_cannot_be_served_is_left_for_staff(chat, provider):
    provider.rule = lambda seen: refuse(400, "Never")
    chat.post("Hello")
    assert [turn.status for turn in chat.serve_mail()] == ["failed", "failed"]
    assert (inbox(), apologies(chat)) == ([("failure", False)], 1)
    chat.take_over(operator="ann")
    chat.reply("Here I am.", operator="ann")
    assert inbox() == [("human", True)]


def test_a_caller_that_waits_is_given_the_error_and_nothing_is_tried_again(chat, provider):
    provider.script(front=[BAD_KEY])
    assert chat.send("Hello").status == "failed"
    assert (chat.serve_mail(), inbox()) == ([], [])


def test_a_promised_turn_is_finished_before_later_mail(chat, provider):
    def fail_once(seen):
        if len(provider.requests) == 1:
            chat.post("Second")
            return BAD_KEY

    provider.rule = fail_once
    chat.post("First")
    assert [turn.status for turn in chat.serve_mail()] == ["failed", "done", "done"]
    assert [message["role"] for message in chat.history()] == ["user", "assistant"] * 2


@pytest.mark.parametrize("stop, served_later", [("close", 1), ("cancel", 0)])
def test_closing_leaves_a_promised_turn_for_another_and_cancelling_ends_it(chat, opened, provider, stop, served_later):
    provider.script(front=[Answer("Never heard.", hold=(release := threading.Event()))])
    chat.post("Hello")
    with ThreadPoolExecutor() as pool:
        turns = pool.submit(chat.serve_mail)
        until(lambda: provider.requests)
        getattr(chat, stop)()
        assert [turn.status for turn in turns.result()] == ["cancelled"]
    release.set()
    assert len(opened().serve_mail()) == served_later


def test_a_thread_stays_in_the_inbox_when_what_an_operator_approved_fails(database, desk, effects):
    desk.open(money={"approver": "operator"})
    desk.plan(tool("send_abroad", euros=9))
    desk.send()
    desk.rule = lambda seen: BAD_KEY
    assert desk.chat.finish(approve=True, operator="ann").status == "failed"
    assert inbox() == [("failure", False)]
    desk.rule = lambda seen: None
    assert [turn.status for turn in desk.chat.serve_mail()] == ["done"]
    assert (inbox(), effects()) == ([], ["send_abroad 9"])


def test_a_reply_answers_only_what_its_author_had_read(chat):
    chat.send("Hello")
    chat.take_over(operator="ann")
    read = chat.send("Are you there?").seq
    chat.send("It is urgent")
    chat.reply("I am here.", operator="ann", after=read)
    assert inbox() == [("human", False)]
    chat.reply("I will hurry.", operator="ann")
    assert inbox() == [("human", True)]


def test_mail_whose_dependencies_cannot_be_made_reaches_staff(provider, monkeypatch):
    def connect():
        raise OSError("The shop's database is away.")

    monkeypatch.setattr(recovery, "MOST_FAILURES", 3)
    with Runtime() as working, Runtime(desk_team(dependencies=connect)) as broken:
        working.chat("t").post("Hello")
        assert "database is away" in broken.chat("t").serve_mail()[-1].error
    assert inbox() == [("failure", False)]
