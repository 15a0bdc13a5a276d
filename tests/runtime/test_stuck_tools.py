"""Tools that never come back from a worker thread."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.helpers.common import until
from tests.helpers.provider import tool
from tests.server.test_server import Server

STUCK = 33  # asyncio's own executor has at most 32 threads
TOOLS = '''
import asyncio, os, threading

def hang():
    with open(os.environ["EFFECTS"], "a") as effects:
        effects.write("stuck\\n")
    threading.Event().wait()

async def stick() -> str:
    """Never return."""
    return await asyncio.to_thread(hang)

async def quick() -> str:
    """Return at once."""
    return await asyncio.to_thread(lambda: "came back")
'''


@pytest.mark.slow
def test_stuck_tools_stop_neither_health_nor_other_users_nor_sigterm(swarm, provider, effects):
    Path("own.py").write_text(TOOLS)
    Path("desk.toml").write_text('[agents.front]\nprompt = "<front>"\ntools = ["own.py:stick", "own.py:quick"]\n')
    os.environ["SWARM_TEAM"] = "desk.toml"
    provider.script(front=[*[tool("stick") for _ in range(STUCK)], tool("quick"), "Served."])
    server = Server(swarm.start("serve", "--port", "0", "--grace", "0"))
    body = {"model": "desk", "messages": [{"role": "user", "content": "Go"}]}

    def say(thread):
        return server.http("POST", "/v1/chat/completions", headers={"x-thread-id": thread}, json=body)

    with ThreadPoolExecutor(STUCK) as pool:
        for number in range(STUCK):
            pool.submit(say, f"t{number}")
        until(lambda: len(effects()) == STUCK, 60)
        assert server.http("GET", "/health").json() == {"status": "ok"}
        assert say("other").json()["choices"][0]["message"]["content"] == "Served."
        assert "came back" in provider.requests[-1].text
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0
