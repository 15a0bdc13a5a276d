"""A thread has one state, whichever way it is reached, and its calls take turns at changing it."""

import json
import sqlite3
import threading
import time
from contextlib import closing

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool as langchain_tool

from swarm import Runtime, Team, Thread, build_graph, events, open_chat
from swarm.support.errors import UsageError
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import agent, desk_team, results, solo, watch


def spend(amount: int, thread: Thread):
    credit = thread.values["credit"]
    time.sleep(amount / 2000)
    if credit < amount:
        return "refused"
    thread.values["credit"] = credit - amount
    return f"paid {amount}"


def test_calls_that_change_values_give_what_they_would_one_after_another(opened, provider, routing):
    @langchain_tool
    def balance(config: RunnableConfig):
        """Says what is left."""
        return f"left {config['configurable']['credit']}"

    provider.script(clerk=[[tool("spend", amount=80), tool("balance"), tool("spend", amount=70)]])
    chat = opened(solo(spend, balance), routing=routing, values={"credit": 100})
    chat.send("Pay both")
    assert sorted(text for _, text in results(chat)) == ["left 20", "paid 80", "refused"]
    assert chat.values == chat.fork().values == opened(solo(spend)).values == {"credit": 20}
    chat.undo()
    assert chat.values == {"credit": 100}


def test_a_graph_that_is_run_directly_loses_no_update_either(provider):
    provider.script(clerk=[[tool("spend", amount=80), tool("spend", amount=70)]])
    state = build_graph(solo(spend)).compile().invoke({"messages": ["Pay"], "values": {"credit": 100}})
    assert state["values"] == {"credit": 20}


def test_parallel_workers_take_turns_too(opened, provider):
    team = Team([agent("boss", handoffs=["a", "b"]), agent("a", tools=[spend]), agent("b", tools=[spend])])
    provider.script(boss=[[hand("a"), hand("b")]], a=[tool("spend", amount=80)], b=[tool("spend", amount=70)])
    chat = opened(team, routing="supervisor", values={"credit": 100})
    chat.send("Pay both")
    assert ([text for _, text in results(chat)], chat.values) == (["paid 80", "refused"], {"credit": 20})


def test_a_call_that_leaves_the_thread_alone_runs_beside_one_that_changes_it(opened, provider):
    together = threading.Barrier(2, timeout=30)

    def change(thread: Thread):
        thread.values["met"] = together.wait() >= 0

    def meet():
        together.wait()

    provider.script(clerk=[[tool("change"), tool("meet")]])
    chat = opened(solo(change, meet))
    chat.send("Go")
    assert chat.values == {"met": True}


def test_true_in_place_of_one_is_a_change(opened, provider):
    def flag(thread: Thread):
        thread.values["n"] = True

    provider.script(clerk=[tool("flag")])
    chat = opened(solo(flag), values={"n": 1})
    chat.send("Go")
    assert chat.values["n"] is True


def test_a_value_that_changes_each_turn_is_checkpointed_once(opened, provider, tmp_path):
    def touch(thread: Thread):
        thread.values["cart"] = f"{time.time()}" * 1000

    provider.rule = lambda seen: seen.last["role"] == "user" and tool("touch")
    chat = opened(solo(touch))
    for _ in range(10):
        chat.send("Again")
    with closing(sqlite3.connect(tmp_path / "threads.db")) as database:
        assert database.execute("SELECT sum(length(checkpoint)) FROM checkpoints").fetchone()[0] < 40_000


def test_fields_and_kinds_of_a_later_release_are_passed_over_and_kept(chat, provider, opened, tmp_path):
    provider.script(front=[hand("money")])
    chat.send("Hello")
    with closing(sqlite3.connect(tmp_path / "threads.db")) as database, database:
        database.execute(
            "UPDATE swarm_entries SET body = json_set(body, '$.new', 1, '$.data.newer', 2, '$.calls[0].newest', 3)"
            " WHERE seq = 2"
        )
        database.execute("UPDATE swarm_entries SET kind = 'novelty' WHERE kind = 'end'")
        database.execute("UPDATE swarm_threads SET checkpoint = NULL")
    assert opened().fork(to="copy").send("Again").path == ["money"]
    with closing(sqlite3.connect(tmp_path / "threads.db")) as database:
        [(body,)] = database.execute("SELECT body FROM swarm_entries WHERE thread_id = 'copy' AND seq = 2")
    assert json.loads(body)["data"]["newer"] == 2


def test_any_process_can_read_the_saved_events_from_any_position(desk):
    desk.plan(Answer("Paying.", [tool("pay", euros=1)]), tool("send_abroad", euros=2))
    live = [*watch(desk.chat.stream("Pay")), *watch(desk.chat.stream_finish(approve=True))]
    saved = [event for event in live if not isinstance(event, events.Text)]
    other = desk.open()
    assert [(event.seq, event) for event in other.events()] == [(event.seq, event) for event in saved]
    assert [other.events(after=event.seq) for event in saved] == [saved[at + 1 :] for at in range(len(saved))]


def test_a_runtime_opens_many_threads_and_keeps_owners_apart(provider):
    with Runtime() as runtime:
        runtime.chat("a", owner="ann").send("Hello")
        runtime.chat("b", owner="bob").send("Hello")
        assert [row["thread_id"] for row in runtime.threads(owner="ann")] == ["a"]
        assert len(runtime.threads()) == 2
        stranger = runtime.chat("a", owner="bob")
        for act in (stranger.history, stranger.events, stranger.fork, stranger.undo, lambda: stranger.send("Hi")):
            with pytest.raises(UsageError, match="of yours"):
                act()
    with pytest.raises(UsageError, match="closed"):
        runtime.chat("a").send("Hello")


def test_one_threads_overflow_leaves_the_others_their_window(provider):
    with Runtime() as runtime:
        long, other = runtime.chat(), runtime.chat()
        long.send("fact-0 " + "word " * 4000)
        provider.script(front=[refuse(413, "Request too large")])
        assert other.send("word " * 800).status == "done"
        long.send("Which fact?")
    assert "fact-0 " + "word " * 4000 in provider.requests[-1].text


def test_a_summary_counts_against_the_token_limit(opened, provider):
    chat = opened(desk_team(limits={"context_tokens": 2000, "tokens": 50}))
    chat.send("word " * 1000)
    turn = chat.send("word " * 1000)
    assert (turn.status, turn.model_calls, provider.requests[-1].agent) == ("limited", 1, None)


def test_retries_count_against_the_token_limit(opened, provider):
    provider.rule = lambda seen: Answer("")
    turn = opened(desk_team(limits={"tokens": 50})).send("Hi")
    assert (turn.status, len(provider.requests)) == ("limited", 1)


@pytest.mark.parametrize("closer", ["the same loop", "another thread"])
def test_closing_a_chat_ends_its_turn(provider, effects, closer):
    def close(event):
        if isinstance(event, events.ToolCall):
            chat.close() if closer == "the same loop" else threading.Thread(target=chat.close).start()

    provider.script(front=[hand("money")], money=[tool("linger"), tool("pay", euros=1)])
    chat = open_chat(thread="t")
    assert watch(chat.stream("Go"), close)[-1].status == "cancelled"
    unread = chat.stream_finish()
    chat.close()
    with pytest.raises(UsageError, match="closed"):
        watch(unread)
    assert "pay 1" not in effects()
    assert chat.history()[0]["content"] == "Go"
    chat.close()
