"""A process that stays summarises between turns, and no request notices."""

import asyncio
import os
import threading
import time
from contextlib import ExitStack

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from swarm import Runtime
from swarm.models import embedded
from swarm.runtime import early_summary
from swarm.storage.stats import stats_of
from swarm.support.errors import LimitReached
from tests.helpers.provider import Answer, refuse
from tests.helpers.rig import desk_team, solo
from tests.helpers.serving import Replica

SMALL = {"context_tokens": 4000}
WORDS = "word " * 300


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def settle(runtime):
    until(lambda: not runtime.running)


def fill(runtime, thread="t"):
    """Send messages until one's turn claims a summary."""
    chat = runtime.chat(thread, user="ann")
    for number in range(20):
        chat.send(f"Note {number}. {WORDS}")
        if any(one.kind == "summary" for one in runtime.store.mail(thread)):
            return chat
    pytest.fail("No summary was begun.")


def calls_stored(runtime):
    return stats_of(runtime.store.database, 600)["model_calls"]


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def db(request, tmp_path):
    return request.getfixturevalue("cluster").new_database() if request.param == "postgres" else tmp_path / "own.db"


@pytest.fixture
def staying(provider, db):
    def start(team=None, **options):
        runtime = stack.enter_context(Runtime(team or solo(limits=SMALL), db=db, **options))
        runtime.in_repl = True
        return runtime

    with ExitStack() as stack:
        yield start


@pytest.fixture
def held(provider):
    """The first summary waits for this."""
    release, first = threading.Event(), iter([True])
    provider.rule = lambda seen: not seen.agent and next(first, False) and Answer("The early one.", hold=release)
    yield release
    release.set()


def test_no_turn_waits_for_a_summary_and_no_message_is_skipped(staying, desk, provider):
    runtime = staying(desk_team(limits=SMALL), routing=desk.routing)
    for number in range(12):
        before = len(provider.requests)
        runtime.chat("t").send(f"Note {number}. {WORDS}")
        settle(runtime)
        is_summary = [not seen.agent for seen in provider.requests[before:]]
        assert is_summary == sorted(is_summary)
    assert provider.to(None)
    read = "".join(seen.text for seen in [*provider.to(None), provider.requests[-1], desk.seen[-1]])
    assert all(f"Note {number}. " in read for number in range(12))
    assert calls_stored(runtime) == len(provider.requests)


def test_a_program_that_may_end_after_its_turn_writes_none(provider):
    with Runtime(solo(limits=SMALL)) as runtime:
        for number in range(10):
            runtime.chat("t").send(f"Note {number}. {WORDS}")
            assert not runtime.store.mail("t")


def test_the_next_turn_on_any_replica_has_it_and_counts_it(staying, provider):
    chat = fill(first := staying())
    seq = first.store.get("t").last_seq
    settle(first)
    assert (first.store.get("t").last_seq, chat.mailbox()) == (seq, [])
    turn = staying().chat("t").send("Next")
    assert (turn.model_calls, len(provider.to(None))) == (2, 1)
    assert "summary speaking" in provider.requests[-1].text and "Note 0." not in provider.requests[-1].text
    assert calls_stored(first) == len(provider.requests)


def test_a_message_is_answered_while_it_is_written_and_no_second_is_begun(staying, provider, held):
    fill(first := staying())
    other = staying()
    assert other.chat("t").send("Meanwhile").reply == "clerk speaking"
    held.set()
    settle(first), settle(other)
    other.chat("t").send("Afterwards")
    assert len(provider.to(None)) == 1
    assert all(words in provider.requests[-1].text for words in ("The early one.", "Meanwhile"))


def test_one_that_comes_too_late_is_only_paid_for(staying, provider, held):
    chat = fill(runtime := staying())
    until(lambda: provider.to(None))
    chat.send(WORDS * 4)
    held.set()
    settle(runtime)
    chat.send("Afterwards")
    settle(runtime)
    assert "summary speaking" in provider.to("clerk")[-1].text
    assert not any("The early one." in seen.text for seen in provider.requests)
    assert calls_stored(runtime) == len(provider.requests)


@pytest.mark.parametrize("undos", [1, 7])
def test_an_undone_turn_does_not_come_back_in_it(staying, provider, undos):
    chat = fill(runtime := staying())
    settle(runtime)
    for _ in range(undos):
        chat.undo()
    chat.send("Afterwards")
    assert ("summary speaking" in provider.to("clerk")[-1].text) == (undos == 1)


def test_a_fork_does_without_it(staying, provider):
    chat = fill(runtime := staying())
    settle(runtime)
    assert chat.fork(2).send("Afterwards").model_calls == 1
    assert "Note 0." in provider.requests[-1].text


def test_nothing_is_left_of_a_user_who_is_erased_meanwhile(staying, held):
    fill(runtime := staying())
    assert runtime.erase("ann")["threads"] == 1
    held.set()
    settle(runtime)
    assert not runtime.store.database.read("SELECT 1 FROM swarm_mail")


def test_the_claim_of_a_process_that_died_lapses(staying, provider, held, monkeypatch):
    fill(staying())
    until(lambda: provider.to(None))
    monkeypatch.setattr(early_summary, "CLAIM_SECONDS", 0)
    chat = (other := staying()).chat("t")
    chat.send("Meanwhile")
    settle(other)
    chat.send("Afterwards")
    assert "summary speaking" in provider.requests[-1].text


def test_a_failure_is_paid_for_and_troubles_nobody(staying, provider):
    provider.rule = lambda seen: not seen.agent and refuse(500, "Down.")
    chat = fill(runtime := staying())
    settle(runtime)
    turn = chat.send("Next")
    assert (turn.status, turn.notices, turn.model_calls) == ("done", [], 2)


def test_its_cost_counts_against_the_users_day_at_once(staying, provider):
    model = {"name": "test-model", "input_price": 10_000, "output_price": 0}  # Each call costs 0.5.
    turns = len(fill(staying(model=model), "trial").history()) // 2
    chat = fill(runtime := staying(solo(limits=SMALL | {"user_cost": turns / 2 + 0.25}), model=model))
    settle(runtime)
    with pytest.raises(LimitReached):
        chat.send("Next")


def test_the_embedded_model_drops_it_for_a_message_in_any_thread(staying, monkeypatch):
    log = []

    class Slow(BaseChatModel):
        _llm_type = "slow"

        def _generate(self, messages, *_, **options):
            raise NotImplementedError

        async def _agenerate(self, messages, *_, **options):
            if messages[0].text.startswith("Summarise"):
                log.append("begun")
                try:
                    await asyncio.sleep(60)
                finally:
                    log.append("dropped")
            log.append("answered")
            return ChatResult(generations=[ChatGeneration(message=AIMessage("Hello."))])

    os.environ["SWARM_MODEL"] = "local"
    monkeypatch.setattr(embedded, "prepare", lambda weights: None)
    monkeypatch.setattr(embedded, "chat_model", lambda weights: Slow())
    fill(runtime := staying())
    until(lambda: "begun" in log)
    runtime.chat("another").send("Hello")
    assert log[-3:] == ["begun", "dropped", "answered"]


@pytest.mark.slow
def test_a_server_writes_one_and_stops_without_waiting_for_it(provider, held):
    server = Replica(solo(limits=SMALL), grace=50)
    try:
        for number in range(20):
            server.act("messages", text=f"Note {number}. {WORDS}")
            if server.runtime.store.mail("t"):
                break
        until(lambda: provider.to(None))
        assert server.act("messages", text="Meanwhile")[-1]["model_calls"] == 1
    finally:
        server.stop()
    assert "entries" in server.runtime.store.mail("t")[0].body
