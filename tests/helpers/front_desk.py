"""A team with every kind of pause, served from this process, and a chat client that keeps only text."""

import socket
import threading
from contextlib import ExitStack, contextmanager

import httpx2
import openai
import pytest
import uvicorn
from langgraph.types import interrupt

from swarm import Agent, Runtime, Team
from swarm.server.access import Access
from swarm.server.app import create_app
from swarm.server.service import Service
from tests.helpers.common import NO_AUTHORITIES

ANN, BOB = "token-of-the-first-client", "token-of-the-second-client"
STAFF_WILL_ANSWER = "A member of staff will answer you here."
STAFF_WILL_DECIDE = "This waits for a decision by a member of staff. The answer will come here."


def desk(done, **options):
    def pay(euros: int) -> str:
        """Pay a sum."""
        done.append(f"pay {euros}")
        return "paid"

    def wire(euros: int) -> str:
        """Wire a sum."""
        done.append(f"wire {euros}")
        return "wired"

    def seat() -> str:
        """Choose a seat."""
        done.append(f"seat {interrupt('Which seat?')}")
        return "seated"

    agents = [
        Agent("front", prompt="<front>", tools=[seat], handoffs=["shop", "money", "bank", "staff", "vault"],
              approve=["transfer_to_vault"]),
        Agent("shop", description="Sells.", prompt="<shop>", tools=[pay]),
        Agent("money", description="Pays.", prompt="<money>", tools=[pay], approve=["pay"]),
        Agent("bank", description="Wires.", prompt="<bank>", tools=[wire], approve=["wire"], approver="operator"),
        Agent("vault", description="Keeps.", prompt="<vault>"),
        Agent("staff", description="A person.", human=True, handoffs=["shop"]),
    ]  # fmt: skip
    return Team(agents, **options)


class Replica:
    def __init__(self, runtime, port):
        self.runtime, self.url = runtime, f"http://127.0.0.1:{port}/v1"

    def client(self, token=ANN):
        return openai.OpenAI(base_url=self.url, api_key=token, max_retries=0)

    def post(self, path, body, token=ANN):
        return httpx2.post(
            self.url + path, json=body, verify=NO_AUTHORITIES, headers={"authorization": f"Bearer {token}"}, timeout=60
        )

    def said(self, thread):
        return [message["content"] for message in self.runtime.chat(thread).history(staff=False)]


@contextmanager
def _serving(team):
    with Runtime(team) as runtime, socket.create_server(("127.0.0.1", 0)) as listener:
        runtime.compile()
        app = create_app(Service(runtime, Access("127.0.0.1", {ANN: "", BOB: ""}), 8))
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="warning", timeout_graceful_shutdown=5))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Replica(runtime, listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def done():
    """What the team's tools have done."""
    return []


@pytest.fixture
def replica(provider, done):
    """Starts a server. All of a test's share one database."""
    with ExitStack() as stack:
        yield lambda team=None, **options: stack.enter_context(_serving(team or desk(done, **options)))


class Window:
    """Streams, and sends the whole conversation each time, as Open WebUI does."""

    def __init__(self, server, chat_id=None, header="X-OpenWebUI-Chat-Id", token=ANN, messages=()):
        self.server, self.token, self.messages = server, token, list(messages)
        self.headers = {header: chat_id} if chat_id else {}

    def say(self, text):
        self.messages.append({"role": "user", "content": text})
        create = self.server.client(self.token).chat.completions.create
        self.chunks = list(create(model="swarm", messages=self.messages, stream=True, extra_headers=self.headers))
        self.turn = self.chunks[-1].swarm
        reply = "".join(chunk.choices[0].delta.content or "" for chunk in self.chunks)
        self.messages.append({"role": "assistant", "content": reply})
        return reply

    def regenerate(self):
        *self.messages, asked, _ = self.messages
        return self.say(asked["content"])
