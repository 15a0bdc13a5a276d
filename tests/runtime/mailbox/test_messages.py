"""Messages that come while a thread is busy."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager
from pathlib import Path

import pytest
from langgraph.types import interrupt

from swarm import Runtime, SwarmError
from swarm.runtime.mailbox import posting
from swarm.storage.store import Store
from tests.helpers.common import until
from tests.helpers.provider import Answer, refuse, tool
from tests.helpers.rig import results, solo


def said(chat):
    return [message["content"] for message in chat.history() if message["role"] == "user"]


@contextmanager
def busy(desk, **reply):
    """A turn whose model replies when the block ends."""
    release = threading.Event()
    desk.plan(Answer(hold=release, **reply))
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(desk.chat.send, "First")
        until(lambda: desk.seen)
        try:
            yield turn
        finally:
            release.set()


def slot() -> str:
    """Book a slot."""
    return f"booked {interrupt('When?')}"


def test_messages_that_wait_together_are_stored_in_order_and_answered_by_one_turn(database, desk):
    with busy(desk, text="One moment."):
        for text in ("Second", "Third", "Fourth"):
            desk.chat.post(text)
        assert [one["text"] for one in desk.chat.mailbox()] == ["Second", "Third", "Fourth"]
    desk.plan("All three.")
    assert [turn.reply for turn in desk.chat.serve_mail()] == ["All three."]
    assert (said(desk.chat), desk.chat.mailbox()) == (["First", "Second", "Third", "Fourth"], [])
    assert "Second\n\nThird\n\nFourth" in desk.seen[-1].text
    assert desk.chat.undo() == "Second\nThird\nFourth"


def test_a_message_that_is_sent_takes_the_posted_ones_with_it(database, chat, provider):
    chat.post("Posted first")
    assert chat.send("Sent second").status == "done"
    assert (said(chat), chat.mailbox(), len(provider.requests)) == (["Posted first", "Sent second"], [], 1)


def test_a_message_does_not_deny_an_approval_that_came_after_it(database, desk, effects):
    with busy(desk, calls=[tool("send_abroad", euros=9)]):
        desk.chat.post("Thanks")
    assert desk.chat.serve_mail() == [] and desk.chat.pending
    desk.chat.finish(approve=True)
    assert len(desk.chat.serve_mail()) == 1
    assert (effects(), said(desk.chat)) == (["send_abroad 9"], ["First", "Thanks"])


def test_a_message_that_follows_the_approval_denies_it_and_keeps_its_place(desk, effects):
    with busy(desk, calls=[tool("send_abroad", euros=9)]):
        desk.chat.post("Before")
    desk.chat.post("After")
    assert [turn.status for turn in desk.chat.serve_mail()] == ["done"]
    assert (effects(), said(desk.chat)) == ([], ["First", "Before", "After"])


def test_only_a_message_that_follows_a_question_answers_it(desk):
    desk.open(money={"tools": [slot], "approve": []})
    with busy(desk, calls=[tool("slot")]):
        desk.chat.post("It is for order 7", key="early")
    assert desk.chat.serve_mail() == []
    with pytest.raises(SwarmError, match="has asked something since"):
        desk.chat.send("It is for order 7", key="early")
    desk.chat.post("Morning")
    assert len(desk.chat.serve_mail()) == 2
    assert results(desk.chat) == [("ok", "booked Morning")]
    assert said(desk.chat) == ["First", "Morning", "It is for order 7"]


def test_a_caller_that_waited_for_the_lock_does_not_deny_what_paused_meanwhile(desk):
    with ThreadPoolExecutor() as pool:
        with busy(desk, calls=[tool("send_abroad", euros=9)]):
            second = pool.submit(desk.chat.send, "Second")
            threading.Event().wait(0.3)
        with pytest.raises(SwarmError, match="has asked something since"):
            second.result()
    assert desk.chat.pending and said(desk.chat) == ["First"]


def test_what_a_guardrail_removes_is_never_stored(opened, provider):
    chat = opened(solo(guardrails={"input": ["redact"]}))
    chat.post("My card is 4111 1111 1111 1111", attach=[("note.txt", b"Or 4111 1111 1111 1111")])
    assert not any(b"4111 1111" in path.read_bytes() for path in Path().glob("threads.db*") if path.is_file())
    chat.serve_mail()
    assert "note.txt" in provider.requests[-1].text and "4111" not in provider.requests[-1].text


def test_a_blocked_message_is_refused_and_the_others_are_answered(opened, provider):
    chat = opened(solo(guardrails={"input": [lambda text, thread: "rude" not in text or "Be kind."]}))
    chat.post("Something rude")
    chat.post("Where is my parcel?")
    [turn] = chat.serve_mail()
    assert (turn.reply, turn.notices) == ("clerk speaking", ["Be kind."])
    assert "rude" not in provider.requests[-1].text and "parcel" in provider.requests[-1].text
    chat.post("Something rude")
    assert [(turn.status, turn.reply) for turn in chat.serve_mail()] == [("blocked", "Be kind.")]


def test_a_message_is_not_accepted_while_its_rule_cannot_be_judged(opened, provider):
    chat = opened(solo(guardrails={"input": [{"rule": "Be kind."}]}))
    provider.rule = lambda seen: refuse(401, "Bad key")
    with pytest.raises(SwarmError, match="refused the key"):
        chat.post("Hello")
    assert chat.mailbox() == []


def test_a_key_makes_a_post_happen_once_before_and_after_it_is_served(database, chat):
    for _ in range(2):
        chat.post("Hello", key="k")
        chat.post("Hello", key="k")
        with pytest.raises(SwarmError, match="idempotency key"):
            chat.post("Something else", key="k")
        chat.serve_mail()
    assert said(chat) == ["Hello"]


def test_a_full_mailbox_refuses_more_and_keeps_what_it_has(chat, monkeypatch):
    monkeypatch.setattr(posting, "MOST_WAITING", 2)
    chat.post("One")
    chat.post("Two")
    with pytest.raises(SwarmError, match="limit of 2"):
        chat.post("Three")
    chat.serve_mail()
    assert said(chat) == ["One", "Two"]


def test_a_copy_has_the_mail_and_its_files_and_a_fork_has_none(database, chat, opened, provider, tmp_path):
    chat.send("Hello")
    chat.post("Read this", attach=[("note.txt", b"The code is 7731.")])
    assert chat.fork().mailbox() == []
    with Store() as source, Store(tmp_path / "copy.db") as target:
        source.copy_to(target, "t")
    assert len(opened(db=tmp_path / "copy.db").serve_mail()) == 1
    assert "7731" in provider.requests[-1].text


def test_a_runtime_serves_the_mail_of_its_own_teams_threads(database, provider):
    async def serve():
        async with Runtime() as runtime, Runtime(routing="single") as other:
            await other.chat("theirs").apost("Not for this routing")
            await runtime.chat("a").apost("Before it began")
            async with aclosing(runtime.serve_mail()) as turns:
                first = await anext(turns)
                await runtime.chat("b").apost("While it runs")
                return first.thread_id, (await anext(turns)).thread_id, len(other.chat("theirs").mailbox())

    assert asyncio.run(asyncio.wait_for(serve(), 60)) == ("a", "b", 1)
