"""Operators, the inbox and live events over HTTP."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from swarm import Agent, Team, open_chat
from swarm.server.access import Access
from swarm.storage import mail
from swarm.support.errors import UsageError
from swarm.support.secrets import redact, remember_keys
from swarm.team.settings import Guardrails
from tests.helpers.common import DESK, until
from tests.helpers.provider import Answer, hand, tool
from tests.helpers.serving import ANN, BOB, KIM, Replica, up_to

TOOLS = DESK.with_name("tools.py")


def bank(**person):
    tools = [f"{TOOLS}:pay", f"{TOOLS}:send_abroad"]
    money = Agent(
        "money", prompt="<money>", tools=tools, approve=["send_abroad"], approver="operator", handoffs=["staff"]
    )
    return Team([money, Agent("staff", description="A person.", human=True, handoffs=["money"], **person)])


@pytest.fixture
def serve(provider):
    started = []
    yield lambda *arguments, **options: started.append(Replica(*arguments, **options)) or started[-1]
    for replica in started:
        replica.stop()


def kinds(events):
    return [event["type"] for event in events if "seq" in event]


def ids(listing):
    return [row["thread_id"] for row in listing["data"]]


def test_a_customer_learns_nothing_of_an_operators_call_and_cannot_decide_it(serve, provider, effects):
    server = serve(bank())
    provider.script(
        money=[tool("pay", euros=1), [tool("send_abroad", euros=77), tool("send_abroad", euros=88)], "Done"]
    )
    first, second = server.act("messages", text="Send it")[-1]["pending"]
    assert server.get("threads/t")["pending"] == [{"id": c["id"], "approver": "operator"} for c in (first, second)]
    for action, body in (("finish", {"approve": True}), ("reply", {"text": "Hi"}), ("notes", {}), ("takeover", {})):
        assert server.post(f"threads/t/{action}", ANN, 403, **body)["error"]["code"] == "operator_only"
    assert [server.ask("GET", path, ANN).status_code for path in ("inbox", "threads/t/trace")] == [403, 403]
    assert server.ask("DELETE", "threads/t", ANN).status_code == 403
    assert "send_abroad" not in str(server.post("threads/t/finish"))
    server.post("threads/t/finish", KIM, decisions={first["id"]: "Looks like fraud"})
    [row] = server.get("inbox", KIM)["data"]
    assert (row["thread_id"], row["waits_for"], row["answered"], "team" in row) == ("t", "approval", False, False)
    assert server.act("finish", KIM, approve=True, detach=True)[-1]["reply"] == "Done"
    assert effects() == ["pay 1", "send_abroad 88"]
    seen = [server.events(), server.get("threads/t"), server.get("team"), server.events(KIM, query="&as=user")]
    assert not [word for word in ("send_abroad", "fraud", "kim") if word in str(seen)]
    assert [e["arguments"] for e in server.events() if e["type"] == "tool_call"] == [{"euros": 1}]
    [denied] = [event for event in server.events(KIM) if event.get("outcome") == "denied"]
    assert (denied["by"], denied["private_reason"]) == ("kim", "Looks like fraud")
    assert (ids(server.get("threads?q=send_abroad")), ids(server.get("threads?q=send_abroad", KIM))) == ([], ["t"])
    assert server.get("threads/t/trace", KIM)["data"][0]["turn"] == 1


def test_a_person_answers_once_leaves_a_note_and_hands_on(serve, provider):
    server = serve(bank())
    provider.script(money=[hand("staff")])
    server.act("messages", text="A person!", values={"tier": "gold"})
    read = server.get("threads/t", KIM)
    assert (read["hand_to"], read["values"], "hand_to" in server.get("threads/t")) == (
        ["money"],
        {"tier": "gold"},
        False,
    )
    server.post("threads/t/notes", KIM, text="Owes us")
    once = {"text": "I am here", "after": read["seq"], "headers": {"idempotency-key": "k"}}
    said = server.act("reply", KIM, **once)[0]
    assert (said["text"], said["human"], said["by"]) == ("I am here", True, "kim")
    server.post("threads/t/reply", KIM, 202, **once)
    server.post("threads/t/reply", KIM, 409, text="So am I", after=read["seq"])
    server.post("threads/t/reply", KIM, 400, hand_to="nobody")
    server.post("threads/t/messages", KIM, 404, text="As the customer")
    assert server.act("reply", KIM, hand_to="money", task="Be firm")[-1]["status"] == "done"
    told = [message["content"] for message in server.get("threads/t")["messages"]]
    assert told == ["A person!", "I am here", "money speaking"]
    assert not [word for word in ("Owes", "firm", "kim") if word in str(server.events())]
    assert [event["text"] for event in server.events(KIM) if event["type"] == "note"] == ["Owes us"]
    assert (ids(server.get("threads?q=owes")), server.get("threads?q=owes", KIM)["data"][0]["match"]) == ([], "Owes us")


def test_blocked_text_and_unchecked_arguments_are_for_staff_only(serve, provider):
    def clean(text, thread):
        return "secret" not in text

    server = serve(replace(bank(), guardrails=Guardrails(input=[clean], output=[clean])))
    provider.script(money=[tool("pay", euros=4711), "The secret is out"])
    with server.follow() as events:
        server.act("messages", text="Pay")
        live = up_to(events, "turn")
    server.act("messages", text="My secret")
    assert [(e["tool"], e["arguments"]) for e in live if e["type"] == "tool_call"] == [("pay", {})]
    assert not [word for word in ("secret", "4711") if word in str([live, server.events(), server.get("threads/t")])]
    assert [event.get("blocked") for event in server.events() if event["type"] == "user"] == [None, True]
    assert [e["withheld"] for e in server.events(KIM) if "withheld" in e] == ["The secret is out", "My secret"]


def test_events_follow_a_thread_from_before_it_exists_and_resume_by_position(serve, provider):
    server, other = serve(), serve()
    provider.script(front=[hand("money")], money=[tool("pay", euros=2), Answer("Paid in full", pace=0.2)])
    with server.follow("a/b") as near, other.follow("a/b") as far, server.follow("a/b", BOB) as stranger:
        server.post("threads/a/b/messages", ANN, 202, text="Pay 2")
        here, there = up_to(near, "turn"), up_to(far, "turn")
        assert list(stranger) == []
        assert kinds(here) == ["user", "handoff", "tool_call", "tool_result", "message", "turn"]
        assert "".join(event["text"] for event in here[4:-2]) == "Paid in full"
        assert there == [event for event in here if "seq" in event] == server.events(thread="a/b")
        with other.follow("a/b", headers={"last-event-id": str(there[2]["seq"])}) as resumed:
            assert up_to(resumed, "turn") == there[3:]
        server.get("threads/a/b/events", BOB, 404)
        server.runtime.chat("a/b").undo()
        assert next(far)["type"] == "undo"
        assert other.ask("DELETE", "threads/a/b", ANN).json() == {"thread_id": "a/b", "deleted": True}
        assert next(far) == {"type": "undo"}
        began = time.monotonic()
        other.stop()
        assert (list(far), time.monotonic() - began < 8) == ([], True)
    until(lambda: not server.service.turns.live.streams)


def test_a_detached_turn_can_be_cancelled_or_taken_over(serve, provider):
    server, gate = serve(bank()), threading.Event()
    provider.script(money=[Answer("Late", hold=gate)] * 3)
    with server.follow() as events:
        server.post("threads/t/messages", ANN, 202, text="One")
        until(lambda: len(provider.requests) == 1)
        server.post("threads/t/cancel", BOB, 404)
        assert server.post("threads/t/cancel") == {"cancelled": True}
        assert up_to(events, "turn")[-1]["status"] == "cancelled"
        server.post("threads/t/messages", ANN, 202, text="Two")
        until(lambda: len(provider.requests) == 2)
        server.post("threads/t/takeover", KIM)
        assert up_to(events, "turn")[-1]["status"] == "needs_human"
    assert server.post("threads/t/takeover", KIM) == {"taken": True}
    server.post("threads/t/reply", KIM, 202, hand_to="money", task="Go on")
    server.post("threads/t/cancel", ANN, 403)
    gate.set()


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_another_replica_cancels_the_turn_that_it_saw_and_no_work_of_staff(serve, provider, request, database):
    db = "threads.db" if database == "sqlite" else request.getfixturevalue("cluster").new_database()
    server, other, gate = serve(bank(), db=db), serve(bank(), db=db), threading.Event()
    provider.script(money=[Answer("Late", hold=gate)] * 2)
    server.post("threads/t/messages", ANN, 202, text="One")
    until(lambda: provider.requests)
    store = server.runtime.store
    late = mail.Mail("t", "cancel", body={"seq": store.get("t").last_seq, "staff": True}, due=time.time() + 600)
    assert (other.post("threads/t/cancel"), other.post("threads/t/cancel")) == (
        {"cancelled": True},
        {"cancelled": False},
    )
    until(lambda: other.post("threads/t/takeover", KIM)["taken"])
    server.post("threads/t/reply", KIM, 202, hand_to="money", task="Go on")
    mail.ask_to_cancel(store.database, store.get("t"), late)
    refused = other.post("threads/t/cancel", ANN)
    assert (refused["cancelled"], "staff" in refused["reason"], store.get("t").status) == (False, True, "running")
    assert other.post("threads/t/cancel", KIM) == {"cancelled": True}
    assert [one.name for one in mail.cancellations(store.database.read)] == [late.name]
    gate.set()


def test_a_cancellation_passes_a_waiting_request_and_reaches_a_replica_that_drains(serve, provider):
    server, other, gate = serve(bank(), grace=60), serve(bank()), threading.Event()
    provider.script(money=[Answer("Late", hold=gate)])
    server.post("threads/t/messages", ANN, 202, text="One")
    with ThreadPoolExecutor() as pool:
        pool.submit(server.stop)
        waits = {"messages": [{"role": "user", "content": "Two"}]}
        pool.submit(other.ask, "POST", "chat/completions", ANN, waits, {"x-thread-id": "t"})
        until(lambda: other.service.turns.of("t"))
        assert (other.post("threads/t/cancel"), other.runtime.store.get("t").status) == (
            {"cancelled": True},
            "cancelled",
        )
    gate.set()


def test_threads_are_filtered_forked_and_deleted_whatever_their_ids(serve, provider):
    server = serve()
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=9)])
    for token, thread in ((ANN, "t"), (ANN, "t/events"), (BOB, "b")):
        server.ask(
            "POST",
            "chat/completions",
            token,
            {"messages": [{"role": "user", "content": "Hello"}]},
            {"x-thread-id": thread},
        )
    assert (ids(server.get("threads")), ids(server.get("threads", KIM))) == (["t/events", "t"], ["b", "t/events", "t"])
    assert ids(server.get("threads?status=needs_approval&agent=money", KIM)) == ["t"]
    assert 'Did you mean "failed"?' in server.get("threads?status=faild", KIM, 400)["error"]["message"]
    page = server.get("threads?q=hello&status=done&limit=1", KIM), server.get("threads?q=hello&offset=1")
    assert [(ids(one), one["has_more"]) for one in page] == [(["b"], True), (["t"], False)]
    assert [server.get("threads/t%2Fevents", token)["thread_id"] for token in (ANN, KIM)] == ["t/events"] * 2
    assert kinds(server.events()) == ["user", "handoff", "turn"]
    assert server.get("threads/t")["messages"] == server.get("threads/t", KIM)["messages"]
    fork = server.post("threads/b/fork", KIM, at=1)
    assert (fork["turns"], ids(server.get("threads?as=user", KIM))) == (1, [fork["thread_id"]])
    server.post("threads/b/fork", BOB, 400, at=5)
    assert [server.ask("DELETE", "threads/b", token).status_code for token in (ANN, KIM, KIM)] == [404, 200, 404]
    for bad in ("events?after=-1", "events?follow=maybe", "events?as=staff"):
        server.get(f"threads/t/{bad}", ANN, 400)
    server.post("threads/new/messages", ANN, 400, text=" ")
    team = server.get("team")
    assert (team["entry"], team["operator"], team["tokens"]) == ("front", False, True)
    assert {"source": "front", "target": "money", "label": ""} in team["edges"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_one_replica_starts_a_fallback_that_is_due(serve, provider, request, kind):
    if kind == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()
    team = bank(timeout=1, fallback="money")
    first, second = serve(team), serve(team)
    provider.script(money=[hand("staff"), "Nobody came"])
    with second.follow() as events:
        first.post("threads/t/messages", ANN, 202, text="A person!")
        assert up_to(events, "turn")[-1]["status"] == "needs_human"
        assert up_to(events, "turn")[-1]["reply"].endswith("Nobody came")
    assert ids(first.get("threads?q=nobody&status=done")) == ["t"]
    assert (len(provider.requests), first.get("inbox", KIM)["data"], kinds(first.events()).count("turn")) == (2, [], 2)


@pytest.mark.slow
def test_a_thread_of_another_team_or_routing_is_left_as_it_is(serve, provider):
    provider.script(money=[hand("staff")], front=[hand("money"), "Done"])
    with open_chat(bank(timeout=1, fallback="money"), thread="t") as chat:
        chat.send("A person!")
    with open_chat(thread="s", routing="supervisor") as chat:
        chat.send("Hello")
    server = serve(tokens={})
    before = [server.runtime.store.get(name) for name in "ts"]
    for path, body in (
        ("t/reply", {"text": "Hi"}),
        ("t/finish", {}),
        ("t/messages", {"text": "Hi"}),
        ("s/takeover", {}),
    ):
        assert server.post(f"threads/{path}", None, 409, **body)["error"]["code"] == "other_team"
    hello = {"messages": [{"role": "user", "content": "Hello again"}]}
    server.post("chat/completions", None, 409, {"x-thread-id": "t"}, **hello)
    time.sleep(2.5)
    assert [server.runtime.store.get(name) for name in "ts"] == before
    server.post("chat/completions", None, 200, {"x-thread-id": "s"}, **hello)
    assert server.get("threads/s", None)["routing"] == "swarm"


def test_without_tokens_a_caller_may_do_both_and_no_other_site_anything(serve, provider):
    server, named = serve(bank(), tokens={}), {"x-operator": "Zo%C3%AB"}
    provider.script(money=[tool("send_abroad", euros=9)])
    server.act("messages", text="Send 9")
    for headers in (
        {"origin": "https://other.example"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ):
        assert server.get("inbox", None, 403, headers)["error"]["code"] == "foreign_origin"
    assert ids(server.get("inbox", None, headers={"sec-fetch-site": "same-origin"})) == ["t"]
    server.post("threads/t/finish", None, 403, approve=False)
    server.post("threads/t/finish", None, 200, named, approve=False)
    assert [m["by"] for m in server.get("threads/t", None, headers=named)["messages"] if "by" in m] == ["Zoë"]


def test_every_origin_is_allowed_only_with_tokens(serve):
    with pytest.raises(UsageError, match="every site"):
        Access.from_settings("127.0.0.1", [], ["*"])
    server, origin = serve(origins=["*"]), {"origin": "https://other.example"}
    asked = server.ask("OPTIONS", "threads/t", None, headers=origin | {"access-control-request-method": "DELETE"})
    assert (asked.status_code, asked.headers["access-control-allow-origin"]) == (200, "*")
    assert [server.ask("GET", "threads", token, headers=origin).status_code for token in (ANN, None)] == [200, 401]


def test_operators_tokens_are_secrets_and_enough_to_serve():
    os.environ["SWARM_OPERATOR_TOKEN"] = "lee:the-long-token-of-lee, a-token-without-a-name"
    remember_keys()
    assert redact("lee has the-long-token-of-lee") == "lee has [hidden]"
    assert list(Access.from_settings("0.0.0.0", [], []).operators.values()) == ["lee", ""]
    for operators, users, problem in (
        ("lee:short", "", "16 characters"),
        ("lee:", "", "name:token"),
        (ANN, ANN, "both"),
    ):
        os.environ |= {"SWARM_OPERATOR_TOKEN": operators, "SWARM_TOKEN": users}
        with pytest.raises(UsageError, match=problem):
            Access.from_settings("0.0.0.0", [], [])
