"""A customer's feedback stays with its turn, and reaches staff but no model."""

import json
import os

import pytest

from swarm import Agent, Runtime, Team
from swarm.storage.store import Store
from swarm.support.errors import SwarmError
from tests.helpers.customers import SETTINGS, SHOP, signed
from tests.helpers.serving import KIM, Replica

ADA = signed("ada")


def team(*guardrails):
    return Team([Agent("clerk", prompt="<clerk>")], guardrails={"input": list(guardrails)})


def rated(store, thread):
    return [(one["turn"], one["good"], one["comment"]) for one in store.feedback_on(thread, store.entries(thread))]


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, provider):
    if request.param == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()
    return os.environ["SWARM_DB"]


@pytest.fixture
def server(db):
    yield (started := Replica(team("redact"), tokens=SETTINGS))
    started.stop()


def test_the_latest_feedback_is_redacted_and_shown_to_its_customer_and_to_staff(server, provider):
    server.act("messages", ADA, text="Hello")
    server.act("messages", ADA, text="Again")
    server.post("threads/t/feedback", SHOP, good=True, turn=1)
    assert server.post("threads/t/feedback", ADA, good=True)["turn"] == 2
    server.post("threads/t/feedback", ADA, good=False, comment="USELESS, write to ada@example.com", turn=1)
    first, second = server.get("threads/t", ADA)["feedback"]
    assert (first["turn"], first["good"], second["turn"], second["good"]) == (1, False, 2, True)
    assert "USELESS" in first["comment"] and "example.com" not in first["comment"]
    trace = server.get("threads/t/trace", KIM)["data"][0]
    assert trace["feedback"]["comment"] == first["comment"] and "label" not in trace
    assert server.get("stats", KIM)["feedback"] == {"good": 1, "bad": 1}
    server.act("messages", ADA, "other", text="Hello")
    server.act("messages", ADA, text="Once more")
    for query in ("feedback=bad", "feedback=good&q=hello"):
        assert [row["thread_id"] for row in server.get(f"threads?{query}", KIM)["data"]] == ["t"]
    assert not any("USELESS" in seen.text for seen in provider.requests)
    server.ask("DELETE", "users/ada", SHOP)
    assert server.runtime.store.database.read("SELECT * FROM swarm_feedback") == []


def test_feedback_that_cannot_be_taken_is_refused(server):
    server.act("messages", ADA, text="Hello")
    for body in ({"good": "yes"}, {"good": True, "turn": 2}, {"good": True, "comment": "x" * 2001}):
        server.post("threads/t/feedback", ADA, 400, **body)
    server.post("threads/t/feedback", KIM, 403, good=True)
    server.post("threads/t/feedback", signed("bo"), 404, good=True)
    server.get("threads?feedback=middling", KIM, 400)
    assert server.get("threads/t", ADA)["feedback"] == []


def test_feedback_is_taken_during_a_turn_and_keeps_to_its_turn_across_undo_fork_and_copy(db, provider):
    with Runtime(team({"rule": "Be kind."})) as runtime, Store("copy.db") as copy:
        chat, store = runtime.chat("t"), runtime.store

        def rate_and_reply(seen):
            if seen.agent == "clerk":
                chat.feedback(True, "UNJUDGED")
            return "PASS"

        provider.rule = rate_and_reply
        chat.send("One")
        chat.send("Two")
        chat.feedback(False)
        assert not any("UNJUDGED" in seen.text for seen in provider.requests)
        assert rated(store, "t") == [(1, True, "UNJUDGED"), (2, False, "")]
        assert rated(store, chat.fork(1).thread_id) == [(1, True, "UNJUDGED")]
        provider.rule = lambda seen: "PASS"
        chat.undo()
        chat.send("Three")
        store.copy_to(copy, "t")
        assert rated(store, "t") == rated(copy, "t") == [(1, True, "UNJUDGED")]


def test_a_comment_is_not_saved_if_a_guardrail_fails_on_it(provider):
    with Runtime(team(lambda text, thread: text == "Hello" or 1 / 0)) as runtime:
        (chat := runtime.chat("t")).send("Hello")
        with pytest.raises(SwarmError, match="not saved"):
            chat.feedback(False, "My card is 4111")
        assert rated(runtime.store, "t") == []


@pytest.mark.slow
def test_the_commands_show_feedback_and_draw_cases_from_it(opened, swarm):
    for name, good in (("t", False), ("u", True)):
        (chat := opened(thread=name)).send("Hello")
        chat.feedback(good, "No [bold]help")
    assert [row["thread_id"] for row in swarm.json("threads", "list", "--feedback", "bad")] == ["t"]
    assert "feedback: bad, No [bold]help" in swarm("threads", "trace", "t").stdout
    assert json.loads(swarm("threads", "export", "t").stdout)["feedback"][0]["good"] is False
    assert "## feedback on turn 1" in swarm("threads", "export", "t", "--format", "md").stdout
    assert "1 good · 1 bad" in swarm("stats").stdout
    assert json.loads(swarm("threads", "export", "--feedback", "bad", "--format", "cases").stdout)["id"] == "t"
    assert swarm.json("compare", "--feedback", "good", "--routing", "swarm")["routings"]["swarm"]["turns"] == 1
