"""Events, timers and background calls, from a command, a pipe and the REPL."""

import json
import os
import signal
import threading
from pathlib import Path

import pytest

from swarm import open_chat
from swarm.support.errors import UsageError
from swarm.support.periods import delay_in
from tests.helpers.common import until
from tests.helpers.provider import Answer, refuse, tool
from tests.terminal.test_repl import repl  # noqa: F401

TOOLS = """
import asyncio
from pathlib import Path

async def export() -> str:
    "Export the orders."
    while not Path("go").exists():
        await asyncio.sleep(0.02)
    print("nearly there")
    return "41 orders"

def pay() -> str:
    "Pay."
    return "paid"
"""
TEAM = """
[agents.desk]
prompt = "<desk>"
tools = ["shop.py:export", "shop.py:pay"]
background = ["export"]
approve = ["pay"]
"""


@pytest.fixture(autouse=True)
def shop(provider):
    Path("shop.py").write_text(TOOLS)
    Path("team.toml").write_text(TEAM)
    os.environ["SWARM_TEAM"] = str(Path("team.toml").resolve())


@pytest.fixture
def greeted(chat):
    chat.send("Hello")
    return chat


def test_an_event_is_served_once_and_is_never_shown_as_the_users_words(swarm, provider, greeted):
    provider.script(desk=["Your refund has been paid."])
    assert swarm("notify", "t", "Bank paid R-31", "--key", "k").stdout == "Your refund has been paid.\n"
    again = swarm.json("notify", "t", "Bank paid R-31", "--key", "k")
    assert again == {"thread_id": "t", "status": "served", "id": "k", "due": None}
    assert "event (not shown to the customer) › Bank paid R-31" in swarm("threads", "show", "t").stdout
    assert "## event (not shown to the customer)\n" in swarm("threads", "export", "t", "--format", "md").stdout
    assert "Turn 2: (for an event)" in swarm("threads", "trace", "t").stdout
    refused = swarm("resume", "t", stdin="/undo\n/retry\n", code=2).stderr
    assert refused.count("The last turn served an event") == 2
    assert len(provider.requests) == 2


def test_a_timer_is_listed_and_cancelled(swarm, greeted):
    assert "`swarm serve` or an open REPL serves it" in swarm("notify", "t", "Ask about it", "--in", "2.5h").stderr
    second = swarm.json("notify", "t", "Ask again", "--in", "3 days")
    first, _ = swarm.json("threads", "mailbox", "t")
    assert f"{first['id']}  timer  in 2 h  Ask about it" in swarm("threads", "mailbox", "t").stdout
    swarm("threads", "mailbox", "t", "--cancel", first["id"])
    assert "no timer" in swarm("threads", "mailbox", "t", "--cancel", first["id"], code=2).stderr
    shown = swarm("resume", "t", stdin=f"/mailbox\n/mailbox cancel {second['id']}\n/mailbox\n").stdout
    assert "Ask again" in shown
    assert shown.endswith("The mailbox is empty.\n")


def test_a_delay_is_read_as_people_type_it():
    typed = ("90", "90s", "10m", "10 min", "2H", "1d", "1h30m", "1 hour 5 seconds", "0")
    assert [delay_in(text) for text in typed] == [90, 90, 600, 600, 7200, 86400, 5400, 3605, 0]
    for text in ("", "-5", "soon", "1.2.3", "2 months", "5ms", "1h30"):
        with pytest.raises(UsageError, match="is not a period"):
            delay_in(text)


def test_an_event_waits_for_a_pause_and_is_served_after_it(swarm, provider, chat):
    provider.script(desk=[tool("pay"), "Paid.", "It has shipped."])
    chat.send("Pay")
    assert "waits for an approval or an answer" in swarm("notify", "t", "Shipped").stderr
    assert swarm("finish", "t", "--approve").stdout == "Paid.\nIt has shipped.\n"


def test_an_event_for_a_busy_thread_is_kept(swarm, provider, greeted):
    provider.script(desk=[Answer("Slow", hold=(hold := threading.Event()))])
    (turn := threading.Thread(target=greeted.send, args=["Think"])).start()
    until(lambda: len(provider.requests) == 2)
    assert "The thread is busy" in swarm("notify", "t", "Shipped").stderr
    hold.set()
    turn.join()
    assert [one["text"] for one in greeted.mailbox()] == ["Shipped"]


@pytest.mark.parametrize("command", [("ask", "Export"), ()], ids=["ask", "pipe"])
def test_a_command_waits_for_its_background_call(swarm, provider, command):
    provider.script(desk=[tool("export"), "Begun.", "There are 41."])
    process = swarm.start(*command, "--json", quick=True)
    process.stdin.write("Export\n/model test-model\n")
    process.stdin.close()
    until(lambda: "Waiting for 1 background call" in process.stderr.readline())
    Path("go").touch()
    assert [json.loads(line)["reply"] for line in process.stdout] == ["Begun.", "There are 41."]
    assert process.wait() == 0
    assert "41 orders" in provider.requests[-1].text


def test_ctrl_c_stops_waiting_and_says_what_becomes_of_the_call(swarm, provider):
    provider.script(desk=[tool("export"), "Begun."])
    process = swarm.start("ask", "Export")
    until(lambda: "Waiting for" in process.stderr.readline())
    process.send_signal(signal.SIGINT)
    assert process.stderr.read() == "Stopped 1 background call. The agent will be told that the outcome is unknown.\n"
    assert process.wait() == 130


def test_an_open_pipe_fires_timers_and_shows_the_turns_of_others(swarm, provider, greeted):
    provider.script(desk=["Did it come?", "From elsewhere."])
    greeted.post_event("Ask", after=0.3)
    process = swarm.start("resume", "t", quick=True)
    assert process.stdout.readline() == "Did it come?\n"
    greeted.notify("Shipped")
    assert process.stdout.readline() == "From elsewhere.\n"
    assert process.communicate()[0] == ""


def test_retry_sends_every_message_and_file_of_the_turn_again(swarm, provider, greeted):
    greeted.post("One")
    greeted.post("Two", attach=[("order.txt", b"Order 4711")])
    greeted.serve_mail()
    swarm("resume", "t", stdin="/retry\n")
    assert [one["content"] for one in greeted.history() if one["role"] == "user"] == ["Hello", "One\nTwo"]
    assert "Order 4711" in provider.requests[-1].text


@pytest.mark.slow
def test_the_inbox_shows_a_failure_with_the_commands_that_act_on_it(swarm, provider, greeted):
    provider.rule = lambda seen: refuse(400, "No such thing")
    assert "The event is saved" in swarm("notify", "t", "Shipped", code=1).stderr
    until(greeted.serve_mail)
    inbox = swarm("inbox")
    assert "help after a failure" in inbox.stdout
    assert "No such thing" in inbox.stdout
    assert "`swarm finish t`, or answer it yourself after `swarm takeover t`" in inbox.stderr
    assert "assistant (an automatic apology)\nSorry" in swarm("threads", "show", "t").stdout
    swarm("takeover", "t")
    swarm("reply", "t", "It has shipped.", "--hand-to", "desk")
    assert swarm.json("inbox") == []


@pytest.mark.slow
def test_the_repl_serves_mail_above_what_is_being_typed(repl, provider):  # noqa: F811
    provider.script(desk=[tool("export"), "Begun.", "Still here.", "There are 41.", "Did it come?"])
    terminal = repl("--thread", "t")
    terminal.say("Export")
    terminal.say("Hello?")
    terminal.press("\x04")
    terminal.see("Leave anyway?")
    terminal.submit("n")
    terminal.prompt()
    terminal.press("Half a")
    terminal.see("› Half a")
    Path("go").touch()
    terminal.see("nearly there\ndesk\nThere are 41.\n\nyou → desk › Half a")
    with open_chat(thread="t") as chat:
        chat.post_event("Ask", after=0.2)
    terminal.see("There are 41.\n\ndesk\nDid it come?\n\nyou → desk › Half a")
    terminal.submit(" thought")
    terminal.prompt()
    assert provider.requests[-1].last["content"] == "Half a thought"
    assert terminal.leave() == 0
