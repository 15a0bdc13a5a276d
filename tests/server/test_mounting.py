"""The server as an ASGI app inside a user's own."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, asynccontextmanager

import httpx2
import pytest
import uvicorn
from fastapi import FastAPI, Request

from swarm import Runtime, SwarmError
from swarm.asgi import Server
from tests.helpers.common import NO_AUTHORITIES, until
from tests.helpers.serving import ANN, TOKENS

SHOP = """
from fastapi import FastAPI
from swarm import Runtime
from swarm.asgi import Server

app = FastAPI()
Server(Runtime(), grace=60).mount(app, "/support")
"""


def client_of(listener):
    url, headers = f"http://127.0.0.1:{listener.getsockname()[1]}", {"authorization": f"Bearer {ANN}"}
    return httpx2.Client(base_url=url, headers=headers, timeout=90, verify=NO_AUTHORITIES)


def shop_with(server):
    @asynccontextmanager
    async def lifespan(app):
        yield {"shop": "open"}

    app = FastAPI(lifespan=lifespan)

    @app.get("/shop")
    def shop(request: Request):
        return request.state.shop

    server.mount(app, "/support")
    return app


@pytest.fixture
def mounted(provider):
    def start(app_with=shop_with):
        os.environ.update(TOKENS)
        app = app_with(Server(stack.enter_context(Runtime())))
        server, listener = (
            uvicorn.Server(uvicorn.Config(app, log_level="warning")),
            socket.create_server(("127.0.0.1", 0)),
        )
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        stack.callback(thread.join, 60)
        stack.callback(setattr, server, "should_exit", True)
        return client_of(listener)

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize(("app_with", "prefix"), [(shop_with, "/support"), (lambda server: server, "")])
def test_timers_fire_and_addresses_hold_mounted_or_alone(mounted, app_with, prefix):
    client = mounted(app_with)
    assert client.post(f"{prefix}/v1/threads/t/messages", json={"text": "Hello"}).status_code == 202
    client.post(f"{prefix}/v1/threads/t/notify", json={"text": "The parcel has left.", "after": 0.2})
    until(lambda: client.get(f"{prefix}/v1/threads/t").json()["turns"] == 2)
    card = client.get(f"{prefix}/.well-known/agent-card.json").json()
    assert card["supportedInterfaces"][0]["url"] == f"{client.base_url}{prefix}/v1/a2a"
    assert [client.get(f"{prefix}/{path}").status_code for path in ("", "console/main.js", "widget.js")] == [200] * 3
    assert client.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": prefix or "/"}]


def test_the_outer_app_keeps_its_own_lifespan(mounted):
    assert mounted().get("/shop").json() == "open"


def test_a_mount_without_the_lifespan_says_what_to_do(mounted):
    def plainly(server):
        (app := FastAPI()).mount("/support", server)
        return app

    reply = mounted(plainly).post("/support/v1/threads/t/messages", json={"text": "Hello"})
    assert reply.status_code == 503 and "server.mount(app, path)" in reply.text


def test_it_is_never_open_without_tokens(provider):
    with Runtime() as runtime, pytest.raises(SwarmError, match="SWARM_TOKEN"):
        Server(runtime)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_sigterm_ends_event_streams_and_lets_a_running_turn_finish(provider, tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    asked, stopping = threading.Event(), threading.Event()
    provider.rule = lambda seen: asked.set() or (stopping.wait(60) and "Finished after all.")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "shop:app", "--app-dir", tmp_path, "--fd", str(listener.fileno())]
        process = subprocess.Popen(command, env=os.environ | TOKENS, pass_fds=[listener.fileno()])
        try:
            (client := client_of(listener)).post("/support/v1/threads/t/messages", json={"text": "Hello"})
            with client.stream("GET", "/support/v1/threads/t/events") as events:
                assert asked.wait(60)
                process.send_signal(signal.SIGTERM)
                events.read()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            stopping.set()
            process.wait(60)
        finally:
            process.kill()
    with Runtime() as runtime:
        assert runtime.chat("t").history()[-1]["content"] == "Finished after all."
