"""The server in this process, on a loopback port of its own."""

import asyncio
import json
import os
import socket
import threading
from contextlib import contextmanager

import httpx2

from swarm import Runtime
from swarm.server.access import Access
from swarm.server.main import Server
from swarm.server.service import Service
from tests.helpers.common import NO_AUTHORITIES

ANN, BOB, KIM = "token-of-the-first-client", "token-of-the-second-client", "token-of-the-operator-kim"
TOKENS = {"SWARM_TOKEN": f"{ANN},{BOB}", "SWARM_OPERATOR_TOKEN": f"kim:{KIM}"}


class Replica:
    def __init__(self, team=None, origins=(), tokens=TOKENS, grace=1, public=False, **options):
        os.environ.update(tokens)
        self.runtime = Runtime(team, **options)
        self.runtime.compile()
        self.service = Service(self.runtime, Access.from_settings("127.0.0.1", [], origins, public), 16)
        self.service.adopt_named_tokens()
        self._server, listener = Server(self.service, grace), socket.create_server(("127.0.0.1", 0))
        self.client = httpx2.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60, verify=NO_AUTHORITIES
        )
        self._thread = threading.Thread(target=lambda: asyncio.run(self._server.serve([listener])), daemon=True)
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join(60)
        self.runtime.close()

    def ask(self, method, path, token, body=None, headers=None):
        headers = ({"authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        return self.client.request(method, f"/v1/{path}", json=body, headers=headers)

    def get(self, path, token=ANN, status=200, headers=None):
        return _checked(self.ask("GET", path, token, headers=headers), status)

    def post(self, path, token=ANN, status=200, headers=None, **body):
        return _checked(self.ask("POST", path, token, body, headers), status)

    def act(self, action, token=ANN, thread="t", **body):
        """Start a detached turn, and return its events as an operator sees them."""
        known = self.runtime.store.get(thread)
        with self.follow(thread, KIM, known.last_seq if known else 0) as events:
            self.post(f"threads/{thread}/{action}", token, 202, **body)
            return up_to(events, "turn")

    def events(self, token=ANN, thread="t", query=""):
        return self.get(f"threads/{thread}/events?follow=false{query}", token)["data"]

    @contextmanager
    def follow(self, thread="t", token=ANN, after=0, headers=None):
        headers = {"authorization": f"Bearer {token}"} | (headers or {})
        with self.client.stream("GET", f"/v1/threads/{thread}/events?after={after}", headers=headers) as reply:
            lines = reply.iter_lines()
            assert (reply.status_code, next(lines)) == (200, ": following")
            yield _events(lines)


def up_to(events, kind):
    found = []
    for event in events:
        found.append(event)
        if event["type"] == kind:
            return found
    raise AssertionError(f"the stream ended with no {kind}: {found}")


def _events(lines):
    position, quiet = None, 0
    for line in lines:
        quiet += line.startswith(":")
        assert quiet < 4, "nothing happened"
        if line.startswith("id: "):
            position = int(line[4:])
        elif line.startswith("data: "):
            event = json.loads(line[6:])
            assert event.get("seq") == position
            position = None
            yield event


def _checked(reply, status):
    assert reply.status_code == status, reply.text
    return reply.json()
