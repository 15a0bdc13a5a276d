"""What is concluded from an MCP server's hints, and from a call that gives no result."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from swarm import Agent, Team, events, open_chat
from swarm.testing import ScriptedModel, call
from swarm.tools.mcp import servers as mcp
from tests.helpers.rig import watch

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.id = body.get("id")
        tool = {"name": "refund", "inputSchema": {"type": "object"}, **self.server.hints}
        results = {"initialize": HELLO, "tools/list": {"tools": [tool]}}
        if "id" not in body:
            self.page(202)
        elif body["method"] == "tools/call":
            self.server.calls += 1
            self.server.on_call(self)
        elif body["method"] in results:
            self.rpc(result=results[body["method"]])
        else:
            self.error(-32601)

    def page(self, status, text="<h1>Sorry</h1>", kind="text/html"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def rpc(self, status=200, **reply):
        self.page(status, json.dumps({"jsonrpc": "2.0", "id": self.id, **reply}), "application/json")

    def error(self, code, status=200):
        self.rpc(status, error={"code": code, "message": "No"})

    def log_message(self, *_):
        pass


@pytest.fixture
def shop():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hints, server.calls = {}, 0
        server.on_call = lambda handler: handler.rpc(result={"content": []})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        mcp.disconnect()
        server.shutdown()


def results_of(shop, **settings):
    url = f"http://127.0.0.1:{shop.server_port}/mcp"
    team = Team([Agent("clerk", mcp=["shop"])], mcp={"shop": {"url": url, **settings}})
    with open_chat(team, model=ScriptedModel(clerk=[call("refund"), "Told."]), db=":memory:") as chat:
        return [event for event in watch(chat.stream("Refund me")) if isinstance(event, events.ToolResult)]


def stream_then_vanish(handler):
    handler.server.shutdown()
    handler.server.socket.close()
    handler.page(200, "id: 1\nretry: 1\ndata:\n\n", "text/event-stream")


ENDINGS = {
    **{f"HTTP {code}": (lambda h, code=code: h.page(code), "unknown") for code in (200, 202, 408, 500, 502, 503, 504)},
    **{f"HTTP {code}": (lambda h, code=code: h.page(code), "error") for code in (400, 401, 403, 404, 429)},
    "hang-up": (lambda h: None, "unknown"),
    "half an answer": (lambda h: h.page(200, '{"jsonrpc": "2.0", "res', "application/json"), "unknown"),
    "a stream that cannot be resumed": (stream_then_vanish, "unknown"),
    "internal error": (lambda h: h.error(-32603), "unknown"),
    "a gateway's own error": (lambda h: h.error(-32602, 504), "unknown"),
    "invalid arguments": (lambda h: h.error(-32602), "error"),
    "a capability that we lack": (lambda h: h.error(-32021), "error"),
    "a page that the user must visit first": (lambda h: h.error(-32042), "error"),
    "the tool's own error": (lambda h: h.rpc(result={"content": [], "isError": True}), "error"),
}


@pytest.mark.parametrize(("ending", "outcome"), ENDINGS.values(), ids=ENDINGS)
def test_a_call_has_failed_only_if_the_server_says_so(shop, ending, outcome):
    shop.on_call = ending
    [result] = results_of(shop)
    assert (result.outcome, "outcome unknown" in result.text, shop.calls) == (outcome, outcome == "unknown", 1)


@pytest.mark.parametrize(
    ("hints", "runs"),
    [
        (None, 0),
        ({"title": "Refund", "idempotentHint": True}, 0),
        ({"readOnlyHint": True}, 1),
        ({"destructiveHint": False}, 1),
    ],
)
def test_a_tool_is_destructive_unless_its_hints_say_otherwise(shop, hints, runs):
    shop.hints = {"annotations": hints} if hints else {}
    results_of(shop, approve="destructive")
    assert shop.calls == runs


def test_a_key_in_a_servers_headers_is_hidden_in_its_results(shop):
    shop.on_call = lambda h: h.rpc(result={"content": [{"type": "text", "text": h.headers["Authorization"][7:]}]})
    [result] = results_of(shop, headers={"Authorization": "Bearer written-in-the-file-0123"})
    assert result.text == "[hidden]"
