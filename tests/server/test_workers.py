"""`swarm serve --workers`."""

import json
import os
import re
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.helpers.common import until
from tests.helpers.provider import Answer, tool
from tests.server.test_stats import samples

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
TEAM = '[agents.desk]\nprompt = "<desk>"\ntools = ["own.py:whose"]\n'
OWN = '''
import os

def whose() -> str:
    """Name this process."""
    return f"pid {os.getpid()}"
'''


@pytest.fixture
def serve(provider, swarm):
    Path("own.py").write_text(OWN)
    Path("team.toml").write_text(TEAM)
    provider.rule = lambda seen: tool("whose") if seen.last["role"] == "user" else seen.last["content"]

    def start():
        parent = swarm.start("serve", "--port", "0", "--workers", "2", "--team", "team.toml", "--grace", "60")
        return parent, re.findall(r"http://\S+", parent.stderr.readline())[-1]

    return start


def workers_of(parent):
    found = []
    for child in Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split():
        with suppress(OSError):
            found += [int(child)] * ("spawn_main" in Path(f"/proc/{child}/cmdline").read_text())
    return found


def served_by(url, thread="t"):
    body = {"messages": [{"role": "user", "content": "Who?"}]}
    reply = httpx2.post(f"{url}v1/chat/completions", json=body, headers={"x-thread-id": thread}, timeout=120)
    return int(re.search(r"pid (\d+)", reply.json()["swarm"]["reply"])[1])


def refuses(url):
    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", httpx2.URL(url).port)):
        return False
    return True


@pytest.mark.slow
def test_a_dead_worker_is_replaced_its_figures_stay_and_sigterm_drains(serve, provider):
    parent, url = serve()
    first = served_by(url)
    os.kill(first, signal.SIGKILL)
    until(lambda: first not in workers_of(parent) and len(workers_of(parent)) == 2)
    assert served_by(url) != first
    assert samples(httpx2.get(f"{url}metrics", timeout=60).text)["swarm_turns_total", "done"] == 2
    hold, asked = threading.Event(), len(provider.requests)
    provider.rule = lambda seen: Answer("pid 0", hold=hold)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(served_by, url, "late")
        until(lambda: len(provider.requests) > asked)
        parent.terminate()
        until(lambda: refuses(url))
        hold.set()
        assert running.result() == 0
    log = parent.communicate(timeout=120)[1].splitlines()
    assert (parent.returncode, json.loads(log[-1])["thread_id"]) == (0, "late")
    assert any(f"The worker {first} ended" in line for line in log)


@pytest.mark.slow
def test_a_worker_whose_parent_is_killed_finishes_its_turn(serve, provider):
    parent, url = serve()
    hold = threading.Event()
    provider.rule = lambda seen: Answer("pid 0", hold=hold)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(served_by, url)
        until(lambda: provider.requests)
        parent.kill()
        until(lambda: refuses(url))
        hold.set()
        assert running.result() == 0
    parent.communicate(timeout=120)


@pytest.mark.slow
def test_on_postgresql_no_worker_outlives_a_killed_parent(serve, cluster):
    os.environ["SWARM_DB"] = cluster.new_database()
    parent, url = serve()
    assert served_by(url) in workers_of(parent)
    parent.kill()
    assert "Traceback" not in parent.communicate(timeout=120)[1]  # The pipe ends when the last worker does.
    assert refuses(url)


@pytest.mark.slow
def test_what_cannot_work_is_refused_once(provider, swarm):
    assert ":memory:" in swarm("serve", "--port", "0", "--workers", "2", "--db", ":memory:", code=2).stderr
    os.environ["SWARM_WEBHOOK_URL"] = "not a URL"
    assert swarm("serve", "--port", "0", "--workers", "2", code=2).stderr.count("Error:") == 1
