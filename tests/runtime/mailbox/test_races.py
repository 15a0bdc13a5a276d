"""What two processes do to one mailbox at the same moment, and writes whose fate is not known."""

import threading
import time
from contextlib import contextmanager

import pytest
from langgraph.types import interrupt

from swarm import Agent, Runtime, Team, Thread
from swarm.runtime.mailbox import jobs, recovery
from swarm.storage.writer import Writer
from swarm.support.errors import StorageError
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import agent, solo, watch


def said(chat, role="user"):
    return [message["content"] for message in chat.history() if message["role"] == role]


def test_a_message_that_is_posted_again_while_it_is_being_checked_is_stored_once(provider):
    def posts_it_again(text, thread):
        if again:
            threading.Thread(target=again.pop()).start()
            while not other.mailbox():
                time.sleep(0.01)
        return True

    with Runtime(solo(guardrails={"input": [posts_it_again]})) as runtime, Runtime(solo()) as replica:
        again, other = [lambda: other.post("Hello", key="k")], replica.chat("t")
        (chat := runtime.chat("t")).send("Hello", key="k")
        assert (chat.serve_mail(), said(chat)) == ([], ["Hello"])


def test_the_same_words_after_other_mail_are_a_new_message(provider):
    provider.script(clerk=[refuse(400, "No")])
    with Runtime(solo()) as runtime:
        chat = runtime.chat("t")
        assert chat.send("Yes").status == "failed"
        chat.post("No")
        watch(chat.stream("Yes", resend=True))
        assert said(chat) == ["Yes", "No", "Yes"]


def test_a_timer_that_is_being_served_is_not_said_to_be_cancelled(provider):
    cancelled = []

    def cancels(text, thread):
        cancelled.extend(chat.cancel_timer(timer) for timer in timers)
        return True

    with Runtime(solo(guardrails={"input": [cancels]})) as runtime:
        chat, timers = runtime.chat("t"), []
        chat.send("Hello")
        timers.append(chat.post_event("Follow up.", after=0.001))
        time.sleep(0.01)
        chat.send("Again")
        assert (cancelled, said(chat, "event")) == ([False], ["Follow up."])


def test_a_result_whose_commit_was_not_acknowledged_arrives_once(provider, monkeypatch):
    go, served = threading.Event(), threading.Event()

    def export(thread: Thread):
        go.wait(10)
        thread.notify("Follow up.")
        return "Exported."

    provider.script(clerk=[tool("export")])
    with Runtime(Team([agent("clerk", tools=[export], background=["export"])])) as runtime:
        (chat := runtime.chat("t")).send("Export it")
        transaction = runtime.store.database.transaction

        @contextmanager
        def unacknowledged(write=False):
            with transaction(write) as sql:
                yield sql
            if write:
                monkeypatch.setattr(runtime.store.database, "transaction", transaction)
                chat.serve_mail()
                served.set()
                raise StorageError("The connection was lost.")

        monkeypatch.setattr(runtime.store.database, "transaction", unacknowledged)
        monkeypatch.setattr(jobs, "RETRY_SECONDS", 0)
        go.set()
        assert served.wait(10)
        for job in tuple(runtime.running):
            job.wait()
        chat.serve_mail()
        assert said(chat, "event") == ["Exported.", "Follow up."]


def test_a_kill_while_a_message_joins_a_wait_does_not_hold_mail_up_until_the_fallback(provider, monkeypatch):
    append = Writer.append

    async def dies_before_the_end(writer, entries, status, *more):
        if status == "needs_human":
            raise StorageError("Killed.")
        await append(writer, entries, status, *more)

    staff = Agent("staff", description="A person.", human=True, timeout=3600, fallback="clerk")
    provider.script(clerk=[hand("staff")])
    with Runtime(Team([agent("clerk", handoffs=["staff"]), staff])) as runtime:
        chat = runtime.chat("t")
        assert chat.send("A person, please").status == "needs_human"
        with monkeypatch.context() as patch:
            patch.setattr(Writer, "append", dies_before_the_end)
            chat.send("Hello?")
        chat.post("Anyone?")
        chat.serve_mail()
        assert (chat.mailbox(), said(chat)[-1]) == ([], "Anyone?")


@pytest.mark.parametrize("failure", [refuse(400, "No"), Answer(status=500, raw="{}")], ids=["given up", "retrying"])
def test_a_blocked_message_does_not_serve_the_one_that_failed_before_it(provider, monkeypatch, failure):
    monkeypatch.setattr(recovery, "MOST_LASTING_FAILURES", 1)
    provider.rule = lambda seen: failure
    with Runtime(solo(guardrails={"input": [lambda text, thread: text != "Rude"]})) as runtime:
        (chat := runtime.chat("t")).post("Where is my order?")
        assert chat.serve_mail()[-1].status == "failed"
        for _ in range(2):
            assert chat.send("Rude").status == "blocked"
            assert [row["waits_for"] for row in runtime.inbox()] == ["failure"]
        provider.rule = lambda seen: None
        assert (chat.send("Sorry").status, runtime.inbox()) == ("done", [])


def test_a_posted_answer_is_not_overtaken_by_a_message_that_is_sent(provider):
    def ask():
        return f"Chose {interrupt('Which colour?')}"

    provider.script(clerk=[tool("ask")])
    with Runtime(solo(ask)) as runtime:
        (chat := runtime.chat("t")).send("A shirt")
        chat.post("Red")
        assert chat.send("And socks").status == "done"
        assert (said(chat, "tool"), said(chat)[-1], chat.mailbox()) == (["Chose Red"], "And socks", [])
