"""Server-sent events, and what the connection does around them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from swarm import Agent, Team, open_chat
from tests.helpers.provider import Answer, delta
from tests.models.providers.openai_service import message

HELLO = json.dumps(delta("stop", content="Hé\u2028llo"), ensure_ascii=False)
COMPLETED = json.dumps({"type": "response.completed", "response": {"output": [message("Hé\u2028llo")]}})
WHOLE = {"chat": f"data: {HELLO}\n\ndata: [DONE]\n\n", "responses": f"data: {COMPLETED}\n\n"}


class Chunked(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.clients.append(self.client_address)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        stream, then = self.server.stream.encode(), self.server.then
        self.wfile.write(b"%x\r\n%s\r\n" % (len(stream), stream) + b"0\r\n\r\n" * (then == "ends"))
        if then == "stays open":
            self.rfile.read()
        self.close_connection = then != "ends"

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("api", WHOLE)
@pytest.mark.parametrize(("then", "connections"), [("ends", 1), ("stays open", 2), ("is dropped", 2)])
def test_a_reply_is_whole_at_its_last_event_and_a_sound_connection_is_used_again(api, then, connections):
    with ThreadingHTTPServer(("127.0.0.1", 0), Chunked) as server:
        server.stream, server.then, server.clients = WHOLE[api], then, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        model = {"name": "m", "base_url": f"http://127.0.0.1:{server.server_port}", "api": api, "retry_seconds": 0}
        with open_chat(Team([Agent("clerk", prompt="Help.")]), model=model, db=":memory:") as chat:
            replies = [chat.send("Hi").reply for _ in range(2)]
        server.shutdown()
    assert replies == ["Hé\u2028llo"] * 2
    assert (len(server.clients), len(set(server.clients))) == (2, connections)


STREAMS = {
    "data on several lines": "data: " + HELLO.replace(", ", ",\ndata: ") + "\n\n",
    "a byte order mark": f"\ufeffdata: {HELLO}\n\n",
    "carriage returns": f"id: 1\rdata:{HELLO}\r\r",
    "no last empty line": f"event: message\r\ndata: {HELLO}",
    "events without data": f"retry: 5\n\nevent: ping\n\ndata:\n\ndata: {HELLO}\n\n",
    "nonsense after the end": f"data: {HELLO}\n\ndata: [DONE]\n\ndata: bye\n\n",
    "an event of two megabytes": f"data: {HELLO[:-1]}{' ' * 2_000_000}}}\n\n",
}


@pytest.mark.parametrize("kind", ["text/event-stream; charset=iso-8859-1", "application/json"])
@pytest.mark.parametrize("form", STREAMS)
def test_a_stream_is_read_in_any_form_and_under_any_content_type(chat, provider, form, kind):
    provider.script(front=[Answer(raw=STREAMS[form], headers={"content-type": kind})])
    assert chat.send("Hi").reply == "Hé\u2028llo"


def test_an_error_written_as_plain_json_in_a_stream_is_read(chat, provider):
    provider.script(front=[Answer(chunks=[delta(content="Hal"), '{"error":\n{"code": 402}}'], finish=None)])
    assert "credit or quota" in chat.send("Hi").error
