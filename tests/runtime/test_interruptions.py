"""Signals, cancellations, and teams that change between two runs."""

import signal
import threading
from contextlib import closing
from sqlite3 import connect

import pytest

from swarm import Team, events
from tests.helpers.common import until
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import agent, outcomes, watch


def saved(chat, text):
    return any(text in message["content"] for message in chat.history())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("routing", "blow"),
    [
        *((routing, signal.SIGKILL) for routing in ("swarm", "supervisor", "single")),
        *(("swarm", signal.SIGINT), ("supervisor", signal.SIGINT), ("supervisor", signal.SIGTERM)),
    ],
)
def test_a_signal_in_parallel_tools_loses_nothing_and_repeats_nothing(desk, swarm, effects, blow):
    desk.plan([tool("linger"), tool("pay", euros=5)])
    process = swarm.start("ask", "Pay and wait", "--thread", "t", "--routing", desk.routing)
    until(lambda: "linger" in effects() and saved(desk.chat, "pay 5 went through"))
    process.send_signal(blow)
    assert process.wait(60) == (-9 if blow == signal.SIGKILL else 130)
    first, *_, turn = watch(desk.chat.stream_finish())
    assert (first.tool, first.outcome, turn.status) == ("linger", "unknown", "done")
    assert (sorted(effects()), outcomes(desk.chat)) == (["linger", "pay 5"], ["ok", "unknown"])
    assert all(words in desk.seen[-1].text for words in ("Pay and wait", "outcome unknown", "pay 5 went through"))


@pytest.mark.slow
def test_a_killed_fan_out_does_not_repeat_the_branches_that_finished(swarm, opened, provider):
    never = threading.Event()
    provider.script(front=[[hand("shop"), hand("repairs"), hand("parcels")]], repairs=[Answer("Lost.", hold=never)])
    process = swarm.start("ask", "Three things", "--thread", "t", "--routing", "supervisor")
    chat = opened(routing="supervisor")
    until(lambda: provider.to("repairs") and saved(chat, "shop speaking") and saved(chat, "parcels speaking"))
    process.kill()
    process.wait()
    never.set()
    assert chat.finish().status == "done"
    assert [len(provider.to(name)) for name in ("shop", "parcels", "repairs")] == [1, 1, 2]
    assert all(f"{name} speaking" in provider.requests[-1].text for name in ("shop", "parcels", "repairs"))


def test_a_new_message_after_a_cancellation_is_told_what_ran_and_what_never_started(desk, effects):
    def cancel(event):
        if isinstance(event, events.ToolCall) and event.tool == "linger":
            desk.chat.cancel()

    desk.open(limits={"concurrency": 1})
    desk.plan([tool("pay", euros=1), tool("linger"), tool("pay", euros=2)])
    assert watch(desk.chat.stream("Go"), cancel)[-1].status == "cancelled"
    desk.still_works()
    assert outcomes(desk.chat)[:3] == ["ok", "unknown", "denied"]
    assert all(words in desk.seen[-1].text for words in ("pay 1 went through", "outcome unknown", "before this call"))
    assert "pay 2" not in effects()


def test_a_cancelled_reply_is_not_stored_and_its_cost_is_unknown(desk):
    desk.plan(Answer("word " * 3000, pace=0.01), "Whole.")
    turn = watch(desk.chat.stream("Go"), lambda event: isinstance(event, events.Text) and desk.chat.cancel())[-1]
    assert (turn.status, turn.reply, turn.input_tokens) == ("cancelled", "", None)
    assert desk.open().finish().reply == "Whole."


def test_a_thread_goes_on_from_its_transcript_if_its_checkpoint_is_unreadable(desk, tmp_path):
    desk.send("Remember the heron")
    with closing(connect(tmp_path / "threads.db")) as database, database:
        assert database.execute("UPDATE checkpoints SET checkpoint = x'c1'").rowcount == 1
    desk.still_works()
    assert "heron" in desk.seen[-1].text


WITHOUT_MONEY = Team([agent("front", handoffs=["shop"]), agent("shop")])


def test_a_thread_whose_agent_has_left_goes_to_the_entry_and_says_so(opened, provider):
    provider.script(front=[hand("money")], money=[tool("pay", euros=1)])
    opened().send("Pay")
    turn = opened(WITHOUT_MONEY).send("Again")
    assert (turn.path, turn.notices) == (["front"], ["money is not in the team any more, so front answers."])
    assert "pay 1 went through" in provider.requests[-1].text


@pytest.mark.parametrize("routing", ["swarm", "supervisor"])
def test_a_turn_whose_agent_has_left_is_finished_by_the_entry(opened, provider, effects, routing):
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=1)])
    opened(routing=routing).send("Send")
    chat = opened(WITHOUT_MONEY)
    turn = chat.finish(approve=True)
    assert (turn.reply, turn.agent, chat.history()[-1]["agent"], effects()) == ("front speaking", "front", "front", [])
    assert "money is not in the team any more" in f"{turn.notices}{provider.requests[-1].text}"


def test_a_queued_handoff_whose_edge_has_gone_is_dropped(opened, provider):
    provider.script(front=[[hand("shop"), hand("money")]], shop=[refuse(400, "No")])
    opened().send("Two things")
    turn = opened(WITHOUT_MONEY).finish()
    assert turn.reply == "shop speaking"
    assert "no longer has that edge" in turn.notices[0]
