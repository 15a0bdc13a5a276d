"""How long an MCP session lasts, and whose it is."""

import asyncio
import os
import subprocess
import sys
from contextlib import closing

import pytest

from swarm import Thread
from swarm.tools.mcp.servers import McpServers
from tests.helpers.mcp_client import connect
from tests.tools.mcp.test_servers import SERVER, alive, until


@pytest.fixture
def settings(tmp_path):
    return {"command": sys.executable, "args": [SERVER], "cwd": str(tmp_path), "tools": ["pid"]}


def pid_from(tool):
    return int(asyncio.run(tool.run({}, Thread())))


@pytest.mark.slow
def test_a_shared_session_ends_with_its_last_owner_and_a_later_call_connects_again(settings):
    with closing(McpServers()) as first, closing(McpServers()) as second:
        [mine], [theirs] = connect("shop", settings, first), connect("shop", settings, second)
        pid = pid_from(mine)
        first.close()
        first.close()
        assert pid_from(theirs) == pid
        second.close()
        until(lambda: not alive(pid))
        assert pid_from(mine) != pid


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
def test_a_forked_child_has_its_own_session_and_leaves_its_parents_alone(settings):
    script = f"""
import asyncio, gc, os, sys
from pathlib import Path
from swarm.tools.mcp.servers import McpServers
servers = McpServers()
[tool] = servers.offer("shop", {settings!r}, Path.cwd()).tools
def show():
    print(asyncio.run(asyncio.wait_for(tool.run({{}}, None), 30)), flush=True)
show()
if os.fork() == 0:
    show()
    servers.close()
    gc.collect()
    sys.exit()
os.wait()
show()
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.stderr == ""
    before, child, after = done.stdout.split()
    assert before == after != child
