"""What the stand-ins for LangChain's clients share: a loopback server that keeps requests and enforces rules."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.helpers.common import KEY
from tests.models.providers.conversation import next_move

# Each reply reads 100 tokens, of which a cache may hold 60 and take 30, and writes 20, of which 15 are thinking.
INPUT, CACHED, WRITTEN, OUTPUT, THINKING = 100, 60, 30, 20, 15


class Response(NamedTuple):
    body: bytes | str | dict
    kind: str = "application/json"
    status: int = 200
    headers: tuple = ()


class Refusal(Exception):
    pass


def require(condition, complaint, status=400):
    if not condition:
        raise Refusal(status, complaint)


def events(items, named=False):
    lines = [(f"event: {item['type']}\n" if named else "") + f"data: {json.dumps(item)}\n\n" for item in items]
    return Response("".join(lines), "text/event-stream")


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


class Service(ThreadingHTTPServer):
    """A subclass has `answer(path, headers, body)` and `error(status, text)`.

    `planned` responses are given first, whatever is asked. `moves` replace the next moves of the conversation.
    With `cut`, the next stream stops before its end. `complaints` are the rules that were broken.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.key, self.cut = f"http://127.0.0.1:{self.server_port}", KEY, False
        self.requests, self.paths, self.planned, self.moves, self.complaints = [], [], [], [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def respond(self, path, headers, body):
        self.requests.append(body)
        self.paths.append(path)
        try:
            return self.planned.pop(0) if self.planned else self.answer(path, headers, body)
        except Refusal as refusal:
            self.complaints.append(refusal.args[1])
            return self.error(*refusal.args)

    def move(self, offered, user_text, results):
        return self.moves.pop(0) if self.moves else next_move(offered, user_text, results)

    def ending(self, items):
        """The last items of a stream, unless it is to be cut."""
        cut, self.cut = self.cut, False
        return [] if cut else items


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        response = self.server.respond(self.path, self.headers, body)
        data = json.dumps(response.body) if isinstance(response.body, dict) else response.body
        data = data.encode() if isinstance(data, str) else data
        self.send_response(response.status)
        for name, value in (("content-type", response.kind), ("content-length", len(data)), *response.headers):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
