import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from swarm import open_chat
from swarm.support.errors import ToolError, UsageError
from swarm.testing import ScriptedModel, call
from swarm.tools.mcp import servers as mcp
from swarm.tools.mcp import session
from swarm.tools.tool import TOOL_NAME, Thread
from tests.helpers import common
from tests.helpers.mcp_client import connect
from tests.helpers.mcp_port import serve_mcp
from tests.helpers.postgres import free_port
from tests.helpers.services import Services

SERVER = str(Path(__file__).parents[2] / "helpers" / "mcp_server.py")


until = partial(common.until, seconds=60)


def alive(pid):
    try:
        os.kill(pid, 0)
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text() if sys.platform == "linux" else True
    except OSError:
        return False


class Shop:
    """The test server on one transport."""

    def __init__(self, transport, folder):
        self.folder, self.process = folder, None
        self.settings = {"command": sys.executable, "args": [SERVER], "cwd": str(folder)}
        if transport != "stdio":
            self.port = free_port()
            self.path = "sse" if transport == "sse" else "mcp"
            self.settings = {"url": f"http://127.0.0.1:{self.port}/{self.path}"}
            self.start()

    def start(self):
        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        if "url" in self.settings:
            self.stop()
            transport = "sse" if self.path == "sse" else "streamable-http"
            self.process = serve_mcp(self.folder, transport, self.port)
            until(listening)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.join()

    def connect(self, **settings):
        self.tools = {tool.name: tool for tool in connect("shop", self.settings | settings)}
        return self.tools

    def call(self, tool, **arguments):
        return asyncio.run(self.tools[tool].run(arguments, Thread()))

    def calls(self):
        path = self.folder / "calls.txt"
        return path.read_text().split() if path.exists() else []


@pytest.fixture(params=["stdio", "http", "http with sessions", "sse"])
def shop(request, tmp_path, monkeypatch):
    if request.param == "http with sessions":  # as servers from before the 2026 protocol work
        monkeypatch.setattr(session, "Client", partial(session.Client, mode="legacy"))
    shop = Shop(request.param, tmp_path)
    yield shop
    mcp.disconnect()
    shop.stop()


only_stdio = pytest.mark.parametrize("shop", ["stdio"], indirect=True)


def test_tools_are_described_and_run_from_any_loop(shop):
    add = shop.connect()["add"]
    assert (add.description, add.parameters["required"]) == ("Add two numbers.", ["a", "b"])
    assert shop.call("add", a=2, b=3) == "5"

    async def side_by_side():
        return await asyncio.gather(*(add.run({"a": n, "b": n}, Thread()) for n in range(3)))

    assert asyncio.run(side_by_side()) == ["0", "2", "4"]
    assert shop.call("sizes") == "S\nM"
    assert shop.call("order") == 'One order.\n{"id": 7}'
    assert shop.call("pay") == '{"total": 5}'  # although it fails its output schema
    assert shop.call("picture") == "[image not shown: image/png]"
    with pytest.raises(ToolError, match="out of stock"):
        shop.call("refuse", reason="out of stock")


@pytest.mark.slow
def test_a_cancelled_call_stops_on_the_server_and_the_session_goes_on(shop):
    async def cancel():
        task = asyncio.create_task(shop.connect()["wait"].run({}, Thread()))
        await asyncio.to_thread(until, shop.calls)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel())
    until(lambda: shop.calls() == ["waiting", "cancelled"])
    assert shop.call("add", a=1, b=1) == "2"


@pytest.mark.slow
def test_a_call_that_the_server_died_in_is_not_rerun(shop):
    shop.connect()
    with pytest.raises(ToolError, match="outcome unknown"):
        shop.call("crash")
    shop.start()
    assert shop.call("add", a=1, b=2) == "3"
    assert shop.calls() == ["crash"]


@pytest.mark.slow
def test_a_server_that_died_between_calls_costs_no_call(shop):
    shop.connect()
    first = int(shop.call("pid"))
    last_to_end = first if shop.process else os.getpgid(first)
    os.kill(first, signal.SIGKILL)
    until(lambda: not alive(last_to_end))
    shop.start()
    assert int(shop.call("pid")) != first


@pytest.mark.slow
@pytest.mark.parametrize("shop", ["http"], indirect=True)
def test_a_server_that_is_down_is_said_to_be_unreachable(shop):
    shop.connect()
    shop.stop()
    with pytest.raises(ToolError, match="unreachable, so the call did not run"):
        shop.call("pid")
    with pytest.raises(UsageError, match=r"mcp\.shop: the server gave no list of tools"):
        shop.connect()


@pytest.mark.slow
def test_variables_reach_the_server_and_no_error(shop, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "open-sesame")
    shop.connect(**{"headers" if shop.process else "env": {"token": "Key ${SHOP_KEY}"}})
    assert shop.call("setting", name="token") == "Key open-sesame"
    assert shop.call("setting", name="SHOP_KEY") == "unset"
    with pytest.raises(ToolError, match=r"bad key \[hidden\]"):
        shop.call("refuse", reason="bad key open-sesame")


@pytest.mark.slow
@pytest.mark.parametrize("shop", ["sse"], indirect=True)
def test_a_declared_type_is_obeyed(shop):
    shop.connect(type="sse")
    assert shop.call("add", a=1, b=2) == "3"
    with pytest.raises(UsageError, match=r'HTTP 405\. If it is a legacy SSE server, set type = "sse"'):
        shop.connect(type="http")


@pytest.mark.slow
@only_stdio
def test_names_are_made_safe_and_still_reach_their_tools(shop):
    names = list(shop.connect())[-5:]
    assert all(TOOL_NAME.fullmatch(name) for name in names)
    assert names[1:4] == ["files_read", "orders_list", "mcp_transfer_to_bank"]
    assert [shop.call(n) for n in names] == ["files.read", "files_read", "orders/list", "transfer_to_bank", "x" * 100]


@pytest.mark.slow
@only_stdio
def test_a_team_may_keep_only_some_tools_of_a_shared_server(shop):
    assert list(shop.connect(tools=["pid", "orders/list"])) == ["pid", "orders_list"]
    first = shop.call("pid")
    with pytest.raises(UsageError, match='Did you mean "add"'):
        shop.connect(tools=["ad"])
    shop.connect()
    assert shop.call("pid") == first


@pytest.mark.slow
@only_stdio
@pytest.mark.parametrize("ending", ["sys.exit()", "os.kill(os.getpid(), 9)"])
def test_even_a_frozen_server_ends_with_its_client(shop, ending):
    script = f"""
import asyncio, os, sys, threading
from pathlib import Path
from swarm.tools.mcp.servers import McpServers
tools = {{tool.name: tool for tool in McpServers().offer("shop", {shop.settings!r}, Path.cwd()).tools}}
print(asyncio.run(tools["pid"].run({{}}, None)), flush=True)
async def freeze():
    call = asyncio.create_task(tools["freeze"].run({{}}, None))
    while not os.path.exists("calls.txt"):
        await asyncio.sleep(0.05)
asyncio.run(freeze())
{ending}
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=shop.folder, capture_output=True, text=True, timeout=90)
    assert done.stderr == ""
    until(lambda: not alive(int(done.stdout)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"command": "./no-such-server"}, "no-such-server cannot be run: No such file"),
        ({"command": sys.executable, "args": ["-c", "exit('set SHOP_KEY first')"]}, "last output: set SHOP_KEY first"),
        ({"command": sys.executable, "cwd": "no-such-folder"}, "no-such-folder"),
        ({"command": sys.executable, "env": {"A": "${SWARM_UNSET}"}}, "env.A uses the variable SWARM_UNSET"),
        ({"command": "x", "args": ["${SWARM_UNSET}"]}, r"args\[0\] uses the variable SWARM_UNSET"),
        ({"command": "x", "type": "sse"}, 'the type "sse", which needs a url'),
        ({"url": "127.0.0.1/mcp"}, "should start with http"),
        ({"url": "unused", "headers": {"A": "one\ntwo"}}, "headers.A has a line break"),
    ],
)
def test_a_server_that_cannot_start_says_why(settings, message):
    with pytest.raises(UsageError, match=message):
        connect("shop", settings)


def test_a_refusal_names_its_http_status():
    with Services() as services, pytest.raises(UsageError, match="HTTP 404"):
        connect("shop", {"url": f"{services.url}/mcp"})


def test_a_silent_server_is_given_up_on(monkeypatch):
    monkeypatch.setattr(session, "START_SECONDS", 0.3)
    with pytest.raises(UsageError, match="did not answer"):
        connect("shop", {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]})


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(UsageError, match=r"pip install .*mcp<3,>=2"):
        connect("shop", {"command": sys.executable})


def test_an_agent_uses_a_server_that_runs_beside_its_team_file(tmp_path):
    (tmp_path / "server.py").write_text(Path(SERVER).read_text())
    (tmp_path / "team.toml").write_text(
        f'[mcp.shop]\ncommand = {json.dumps(sys.executable)}\nargs = ["server.py"]\n'
        '[agents.clerk]\nmcp = ["shop"]\napprove = ["add"]\n'
    )
    model = ScriptedModel(clerk=[call("add", a=20, b=22), lambda request: request.messages[-1].text])
    with open_chat(tmp_path, model=model, db=":memory:") as chat:
        assert chat.send("Add them.").status == "needs_approval"
        assert chat.finish(approve=True).reply == "42"
    mcp.disconnect()
