"""The webhook tells of each wait, signed, until it has been heard."""

import base64
import hmac
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from swarm import Agent, Runtime, Team
from swarm.runtime.mailbox import webhook
from swarm.storage import mail
from swarm.storage.store import Store
from swarm.support.errors import UsageError
from tests.helpers.common import until
from tests.helpers.provider import hand
from tests.helpers.serving import Replica

KEY = b"twenty-four-bytes-of-key"
TEAM = Team([Agent("front", prompt="<front>", handoffs=["staff"]), Agent("staff", description="A person.", human=True)])


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.heard.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(provider):
    provider.script(front=[hand("staff")])
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.heard, server.statuses = [], []
        os.environ["SWARM_WEBHOOK_URL"] = f"http://127.0.0.1:{server.server_port}/hook"
        os.environ["SWARM_WEBHOOK_SECRET"] = f"whsec_{base64.b64encode(KEY).decode()}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_server_announces_a_wait_signed_and_without_its_text(receiver):
    server = Replica(TEAM)
    try:
        server.act("messages", text="My card is 4111")
        [call] = until(lambda: receiver.heard)
    finally:
        server.stop()
    signed = f"{call.headers['webhook-id']}.{call.headers['webhook-timestamp']}.".encode() + call.body
    assert call.headers["webhook-signature"] == f"v1,{base64.b64encode(hmac.digest(KEY, signed, 'sha256')).decode()}"
    since = json.loads(call.body)["timestamp"]
    data = {"thread_id": "t", "waits_for": "human", "agent": "staff", "since": since}
    assert json.loads(call.body) == {"type": "thread.waiting", "timestamp": since, "data": data}


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_wait_is_retried_with_backoff_under_one_id_and_then_never_again(receiver, monkeypatch, request, kind):
    if kind == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()
    clock = SimpleNamespace(now=time.time(), time=lambda: clock.now)
    monkeypatch.setattr(webhook, "time", clock)
    monkeypatch.setattr(mail, "time", clock)

    def deliver(_):
        with Store() as store:
            return webhook.deliver_due(store)

    def calls_after(seconds):
        clock.now += seconds
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(deliver, range(3)))
        return len(receiver.heard)

    receiver.statuses += [500, 307]
    with Runtime(TEAM) as runtime:
        chat = runtime.chat("t")
        chat.send("A person!")
        assert [calls_after(seconds) for seconds in (0, 4, 2, 9, 2)] == [1, 1, 2, 2, 3]
        chat.send("Hello?")
        assert calls_after(9999) == 3
        chat.reply("Yes?", operator="kim")
        assert calls_after(0) == 3
        chat.send("One more thing")
        assert calls_after(0) == 4
    first, *retries, new = (call.headers["webhook-id"] for call in receiver.heard)
    assert (retries, new != first, {call.path for call in receiver.heard}) == ([first, first], True, {"/hook"})


@pytest.mark.parametrize(
    ("url", "secret", "problem"),
    [
        ("http://127.0.0.1/hook", "", "Set SWARM_WEBHOOK_SECRET"),
        ("", "a-secret-of-some-length", "Set SWARM_WEBHOOK_URL"),
        ("127.0.0.1/hook", "a-secret-of-some-length", "not an http"),
        ("http://127.0.0.1/hook", "short", "16 bytes"),
        ("http://127.0.0.1/hook", "whsec_not*base64", "base64"),
    ],
)
def test_settings_that_cannot_work_are_refused(url, secret, problem):
    assert webhook.deliver_due(None) == 0
    os.environ |= {"SWARM_WEBHOOK_URL": url, "SWARM_WEBHOOK_SECRET": secret}
    with pytest.raises(UsageError, match=problem):
        webhook.configured()
