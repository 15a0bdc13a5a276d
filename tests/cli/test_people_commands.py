"""Staff's commands, and the customer's side of them in a pipe and in the REPL."""

import getpass
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from swarm import load_team, open_chat
from swarm.terminal.display.team import as_mermaid, as_text
from tests.helpers.common import DESK, until
from tests.helpers.provider import hand, tool
from tests.terminal.test_repl import repl  # noqa: F401

FOR_PERSON = "A member of staff will answer you here."
FOR_DECISION = "This waits for a decision by a member of staff. The answer will come here."
OWN = """
from langgraph.types import interrupt

def describe(arguments, thread):
    return f"Moves {arguments['euros']} euros"

def clean(text, thread):
    return "hunter2" not in text or "Never send a password."

def ask_name() -> str:
    "Ask for a name."
    return interrupt("Your name?")
"""
TEAM = f"""
guardrails = {{ input = ["own.py:clean"] }}

[agents.money]
prompt = "<money>"
tools = ["{DESK.parent}/tools.py:send_abroad", "own.py:ask_name"]
approve_if = {{ send_abroad = "own.py:describe" }}
approver = "operator"
handoffs = ["staff", "shop"]

[agents.shop]
description = "Sells things."
prompt = "<shop>"
tools = ["{DESK.parent}/tools.py:pay"]
approve_if = {{ pay = "own.py:describe" }}
handoffs = ["money"]

[agents.staff]
description = "A person."
human = true
handoffs = ["money", "shop"]
"""
IMPATIENT = TEAM + 'timeout = 0.1\nfallback = "money"\n'


@pytest.fixture
def chat(provider):
    Path("own.py").write_text(OWN)
    Path("team.toml").write_text(TEAM)
    os.environ["SWARM_TEAM"] = str(Path("team.toml").resolve())
    with open_chat(thread="t") as opened:
        yield opened


def test_staff_take_over_answer_and_hand_back_with_no_key(chat, swarm, provider):
    chat.send("Hello")
    keyed = dict(os.environ)
    del os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
    assert "You have the thread. Answer with `swarm reply t TEXT`." in swarm("takeover", "t").stderr
    assert "needs a key" in swarm("reply", "t", "Wait.", "--hand-to", "shop", "--task", "Sell", code=2).stderr
    os.environ["SWARM_OPERATOR"] = "bo"
    swarm("reply", "t", "A regular.", "--note")
    os.environ["SWARM_MODEL"] = "local"  # which cannot be downloaded in a test
    assert swarm.json("reply", "t", "-5% for you.", "--operator", "ann")["status"] == "needs_human"
    assert [(m["role"], m["content"], m["by"]) for m in chat.history()[2:]] == [
        ("note", "A regular.", "bo"),
        ("assistant", "-5% for you.", "ann"),
    ]
    os.environ |= keyed
    assert swarm("reply", "t", "--hand-to", "shop", "--task", "Sell a lamp").stdout == "shop speaking\n"
    assert "Sell a lamp" in provider.requests[-1].text


def test_the_webhook_is_told_of_a_wait_and_cannot_fail_the_turn(chat, swarm, provider):
    told = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            told.append(json.loads(self.rfile.read(int(self.headers["content-length"])))["data"]["thread_id"])
            self.send_response(204)
            self.end_headers()

    provider.script(money=[hand("staff")])
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ["SWARM_WEBHOOK_URL"] = f"http://127.0.0.1:{server.server_port}/"
        assert "Set SWARM_WEBHOOK_SECRET" in swarm("ask", "A person, please", "--thread", "t", code=3).stderr
        os.environ["SWARM_WEBHOOK_SECRET"] = "a-secret-of-enough-length"
        assert swarm("ask", "Hello?", "--thread", "t", code=3).stdout == FOR_PERSON + "\n"
        server.shutdown()
    assert told == ["t"]


def test_a_mistyped_note_is_not_sent(swarm):
    assert "--nite is not an option" in swarm("reply", "t", "--nite", code=2).stderr


@pytest.mark.slow
def test_an_operators_call_is_shown_to_staff_alone(chat, swarm, provider, effects):
    provider.script(money=[tool("send_abroad", euros=9), "It was refused."])
    asked = swarm("ask", "Send 9", "--thread", "t", "--set", "plan=gold", code=3)
    assert (asked.stdout, asked.stderr) == (FOR_DECISION + "\n", "")
    assert 'approval of send_abroad {"euros": 9}: Moves 9 euros' in swarm("inbox").stdout
    chat.note("Watch this one.", operator="bo")
    chat.send("It is hunter2")
    assert swarm("finish", "t", "--deny", "--reason", "Looks stolen").stdout == "It was refused.\n"
    assert effects() == []

    secrets = ("send_abroad", "Watch this", "hunter2", "Looks stolen")
    own = swarm("resume", "t", stdin="/history\n/trace\n/export\n/export t.json\n").stdout
    for text in (own, Path("t.md").read_text(), Path("t.json").read_text()):
        assert ("It was refused." in text, [word for word in secrets if word in text]) == (True, [])
    shown = swarm("threads", "show", "t").stdout
    for line in (
        "note (staff only, by bo) › Watch this one.",
        "you (blocked by clean, staff only) › It is hunter2",
        f"denied (by {getpass.getuser()}): Not run",
        "private reason (staff only): Looks stolen",
    ):
        assert line in shown
    page = swarm("threads", "export", "t", "--format", "md").stdout
    for part in (
        'Values:\n\n```\n{\n  "plan": "gold"\n}\n```',
        "## note (staff only, by bo)\n\nWatch this one.",
        "## user (blocked by clean, staff only)\n\nIt is hunter2",
        "Private reason (staff only):\n\n```\nLooks stolen\n```",
    ):
        assert part in page
    assert json.loads(swarm("threads", "export", "t").stdout)["values"] == {"plan": "gold"}


def test_a_pipe_prints_refusals_and_waits_and_cannot_cancel_an_operators_call(chat, swarm, provider):
    provider.script(money=[tool("ask_name"), tool("send_abroad", euros=9)])
    done = swarm("--thread", "t", stdin="Hi\nhunter2\nAnn\n/undo\n/retry yes\n/agent shop\n", code=2)
    assert done.stdout.splitlines() == ["Your name?", "Never send a password.", "Your name?", FOR_DECISION]
    assert done.stderr.count("waits for a decision by a member of staff") == 3
    assert [call["tool"] for call in chat.pending] == ["send_abroad"]


@pytest.mark.slow
def test_the_repl_shows_what_staff_do_and_keeps_what_is_being_typed(chat, repl, provider, effects):  # noqa: F811
    provider.script(money=[hand("staff"), tool("send_abroad", euros=9), "Sent."], shop=[tool("pay", euros=2)])
    terminal = repl("--thread", "t")
    terminal.say("A person, please")
    terminal.press("thanks lot\x1b[D\x1b[D\x1b[D")
    terminal.see("thanks lot")
    chat.note("A regular.", operator="ann")
    chat.reply("I am here.", operator="ann")
    terminal.see("I am here.\n\nyou → staff › thanks lot")
    terminal.submit("a ")
    terminal.prompt()
    chat.reply(operator="ann", hand_to="money", task="Humour them")
    terminal.see(FOR_DECISION)
    chat.finish(approve=True, operator="ann")
    terminal.see("Sent.")
    chat.take_over(operator="ann")
    terminal.see("(taken over)\n" + FOR_PERSON)
    chat.reply(operator="ann", hand_to="shop", task="Bill them")
    terminal.see("Approve?")
    terminal.submit("y")
    assert terminal.leave() == 0
    assert terminal.text[terminal.text.index("you → money") :].splitlines() == [
        "you → money › A person, please",
        "  money → staff",
        FOR_PERSON,
        "",
        "staff",
        "I am here.",
        "",
        "you → staff › thanks a lot",
        FOR_PERSON,
        "",
        "  staff → money",
        FOR_DECISION,
        "",
        "money",
        "Sent.",
        "",
        "  money → staff (taken over)",
        FOR_PERSON,
        "",
        "  staff → shop",
        "Moves 2 euros",
        "shop asks to call pay with",
        *["{", '  "euros": 2', "}"],
        "Approve? [y]es, [n]o and why, [e]dit: y",
        "  • pay(euros=2)",
        "  ✓ pay: pay 2 went through",
        "shop",
        "shop speaking",
        "",
        "you → shop ›",
        "To come back: swarm resume t",
    ]
    assert effects() == ["send_abroad 9", "pay 2"]


@pytest.mark.slow
def test_a_due_fallback_is_in_the_inbox_and_the_repl_starts_it(chat, repl, swarm, provider):  # noqa: F811
    Path("team.toml").write_text(IMPATIENT)
    provider.script(money=[hand("staff"), "Nobody is in."])
    with open_chat(thread="late") as late:
        late.send("A person, please")
        late.note("A regular.", operator="ann")
    [row] = until(lambda: [row for row in swarm.json("inbox") if row["fallback_due"]])
    assert (row["thread_id"], row["waits_for"], row["pending"]) == ("late", "human", [])
    shown = repl("resume", "late").see("money\nNobody is in.")
    assert (FOR_PERSON in shown, "A regular." in shown) == (True, False)


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
def test_a_drawing_marks_a_person(routing):
    team = load_team("support")
    assert "staff (person)" in as_text(team, routing)
    assert '  n3["staff (person)"]' in as_mermaid(team, routing).splitlines()


def test_staff_claim_filter_and_close_with_no_key(chat, swarm, provider):
    provider.script(money=[hand("staff")])
    chat.send("A person, please")
    chat.feedback(False, "Too slow")
    del os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
    os.environ["SWARM_OPERATOR"] = "ann"
    swarm("claim", "t", "--operator", "bo")
    assert "bo has claimed" in swarm("claim", "t", code=2).stderr
    assert swarm.json("inbox", "--show", "mine") == []
    swarm("claim", "t", "--take")
    assert "ann" in swarm("inbox", "--show", "mine").stdout
    assert "not read or answered" in swarm("close", "t", code=2).stderr
    swarm("reply", "t", "Here I am.")
    swarm("close", "t")
    assert (swarm.json("inbox"), swarm.json("inbox", "--show", "feedback")[0]["bad_feedback"]) == ([], "Too slow")
    swarm("close", "t", "--feedback")
    assert swarm.json("inbox", "--show", "feedback") == []
