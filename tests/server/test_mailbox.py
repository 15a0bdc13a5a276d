"""The mailbox over HTTP: messages to a busy thread, events, timers, limits, Stop and shutdown."""

import re
import resource
import signal
import socket
import threading
from contextlib import ExitStack
from functools import partial

import httpx2
import pytest

from swarm.runtime.mailbox import posting, recovery
from tests.helpers.common import until
from tests.helpers.provider import Answer, refuse, tool
from tests.helpers.serving import ANN, BOB, KIM
from tests.server.test_people import bank, serve  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def gate():
    yield (event := threading.Event())
    event.set()


@pytest.fixture
def busy(serve, provider, gate):
    """A server whose thread "t" runs a turn until the gate opens."""
    server = serve(bank())
    provider.script(money=[Answer("First.", hold=gate)])
    assert server.post("threads/t/messages", ANN, 202, text="One") == {"thread_id": "t"}
    until(lambda: provider.requests)
    return server


def said(server, role):
    return [one["content"] for one in server.get("threads/t", KIM)["messages"] if one["role"] == role]


def waiting(server):
    return [(one["kind"], one["text"]) for one in server.get("threads/t")["mailbox"]]


def test_messages_to_a_busy_thread_wait_in_order_and_a_key_counts_once(busy, provider, gate):
    send = partial(busy.post, "threads/t/messages", ANN)
    for text in ("Two", "Three", "Two"):
        assert send(202, {"idempotency-key": text}, text=text)["queued"]
    send(400, {"idempotency-key": "Two"}, text="Another")
    assert waiting(busy) == [("message", "Two"), ("message", "Three")]
    gate.set()
    until(lambda: len(said(busy, "assistant")) == 2)
    send(202, {"idempotency-key": "Three"}, text="Three")
    assert (said(busy, "user"), len(provider.requests), waiting(busy)) == (["One", "Two", "Three"], 2, [])


def test_a_full_mailbox_refuses_messages_and_events(busy, monkeypatch):
    monkeypatch.setattr(posting, "MOST_WAITING", 1)
    busy.post("threads/t/messages", ANN, 202, text="Two")
    for route in ("messages", "notify"):
        reply = busy.ask("POST", f"threads/t/{route}", ANN, {"text": "More"})
        assert (reply.status_code, reply.json()["error"]["code"]) == (429, "mailbox_full")
        assert reply.headers["retry-after"]
    assert waiting(busy) == [("message", "Two")]


def test_a_server_at_its_limit_of_turns_still_takes_mail_for_a_busy_thread(busy, gate):
    busy.service.turns.limit = 1
    assert busy.post("threads/t/messages", ANN, 202, text="Two")["queued"]
    busy.post("threads/t/notify", ANN, 202, text="Paid")
    assert busy.post("threads/new/messages", ANN, 429, text="Hello")["error"]["code"] == "too_many_turns"
    gate.set()
    until(lambda: (said(busy, "user"), said(busy, "event")) == (["One", "Two"], ["Paid"]))


def test_an_event_is_served_once_for_its_key_and_is_not_the_customer_s_words(serve, provider):
    server = serve(bank())
    server.act("messages", text="Hello")
    notify = partial(server.post, "threads/t/notify", ANN, headers={"idempotency-key": "k"})
    first = notify(202, text="R-31 is paid")
    until(lambda: len(said(server, "assistant")) == 2)
    assert notify(202, text="R-31 is paid") == first
    notify(400, text="Another")
    assert (said(server, "event"), said(server, "user"), waiting(server)) == (["R-31 is paid"], ["Hello"], [])
    assert "R-31" in provider.requests[-1].text
    assert "R-31" not in str(server.runtime.chat("t").history(staff=False))


def test_a_timer_is_listed_and_can_be_cancelled_by_its_thread_s_owner(serve):
    server = serve(bank())
    server.act("messages", text="Hello")
    timer = server.post("threads/t/notify", ANN, 202, text="Follow up", after=3600)["id"]
    for route, body in (("notify", {"text": "x"}), ("cancel-timer", {"id": timer}), ("messages", {"text": "x"})):
        server.post(f"threads/t/{route}", BOB, 404, **body)
    server.post("threads/none/notify", ANN, 404, text="x")
    for body in ({"text": " "}, {"text": "x", "after": -1}, {"text": "x", "after": "soon"}):
        server.post("threads/t/notify", ANN, 400, **body)
    assert waiting(server) == [("timer", "Follow up")]
    assert [server.post("threads/t/cancel-timer", id=timer)["cancelled"] for _ in range(2)] == [True, False]
    assert waiting(server) == []


def test_another_token_cannot_post_to_a_busy_thread(busy):
    busy.post("threads/t/messages", BOB, 404, text="Mine")
    assert waiting(busy) == []


def test_neither_a_closed_connection_nor_a_customer_s_stop_ends_what_staff_started(serve, provider, gate, effects):
    server = serve(bank())
    provider.script(money=[tool("send_abroad", euros=9), Answer("Sent.", hold=gate)])
    server.act("messages", text="Send 9")
    headers = {"authorization": f"Bearer {KIM}"}
    with pytest.raises(httpx2.TimeoutException):
        server.client.post("/v1/threads/t/finish", json={"approve": True}, headers=headers, timeout=0.5)
    until(lambda: len(provider.requests) == 2)
    server.post("threads/t/cancel", ANN, 403)
    gate.set()
    until(lambda: server.get("threads/t")["status"] == "done")
    assert (said(server, "assistant")[-1], effects()) == ("Sent.", ["send_abroad 9"])


@pytest.mark.parametrize("staffs", [False, True])
def test_a_customer_stops_a_turn_that_waits_to_be_retried_unless_it_is_staff_s(serve, provider, monkeypatch, staffs):
    server, save = serve(bank()), recovery.Promise.save
    monkeypatch.setattr(recovery.Promise, "save", lambda self, writer, **_: save(self, writer, retry_in=600))
    provider.script(money=[tool("send_abroad", euros=9)] * staffs + [refuse(401, "No key")])
    server.act("messages", text="Send 9")
    if staffs:
        server.act("finish", KIM, approve=True, detach=True)
    until(lambda: not server.service.turns.of("t"))
    if staffs:
        server.post("threads/t/cancel", ANN, 403)
    assert server.post("threads/t/cancel", KIM if staffs else ANN) == {"cancelled": True}
    assert server.get("threads/t")["status"] == "cancelled"
    assert "resume" not in [one.kind for one in server.runtime.store.mail("t")]


def client_of(process):
    port = re.search(r"http://127.0.0.1:(\d+)", process.stderr.readline())[1]
    return httpx2.Client(base_url=f"http://127.0.0.1:{port}/v1", timeout=60)


@pytest.mark.slow
def test_the_next_server_finishes_what_a_stopped_one_had_accepted(provider, swarm, gate):
    provider.script(front=[Answer("Never said.", hold=gate), "First.", "Second."])
    client = client_of(first := swarm.start("serve", "--port", 0, "--grace", 0))
    for text in ("One", "Two"):
        assert client.post("/threads/t/messages", json={"text": text}).status_code == 202
        until(lambda: provider.requests)
    first.send_signal(signal.SIGTERM)
    assert first.wait(60) == 0
    client = client_of(swarm.start("serve", "--port", 0))
    until(lambda: len(client.get("/threads/t").json()["messages"]) == 4)
    assert [one["content"] for one in client.get("/threads/t").json()["messages"]] == [
        "One",
        "First.",
        "Two",
        "Second.",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("hard", "streams"), [(4096, 1000), (1024, 384)])
def test_streams_leave_turns_their_files(provider, swarm, gate, hard, streams):
    own = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(own[0], 4096), own[1]))
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (1024, hard))
    client = client_of(process := swarm.start("serve", "--port", 0, preexec_fn=limit))
    threading.Thread(target=process.stderr.read, daemon=True).start()
    provider.rule = lambda seen: Answer("Done.", hold=gate)
    with ExitStack() as stack:
        followers = [
            stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port))) for _ in range(1010)
        ]
        for number, follower in enumerate(followers):
            follower.sendall(f"GET /v1/threads/t{number}/events HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        statuses = [follower.recv(12)[-3:] for follower in followers]
        assert (statuses.count(b"200"), statuses.count(b"429")) == (streams, 1010 - streams)
        for number in range(128):
            assert client.post(f"/threads/t{number}/messages", json={"text": "Hello"}).status_code == 202
        until(lambda: len(provider.requests) == 128)
        gate.set()
        until(lambda: len(client.get("/threads?status=done&limit=200").json()["data"]) == 128)
    assert len(provider.requests) == 128
    until(lambda: is_followed(client))


def is_followed(client):
    with client.stream("GET", "/threads/t/events") as reply:
        return reply.status_code == 200
