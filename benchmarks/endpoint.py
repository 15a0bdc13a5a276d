"""The benchmarks' model, in a process of its own: every turn is one handoff, one tool call and an answer."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from uuid import uuid4

ANSWER = (
    "Your order left the depot this morning and should be with you tomorrow before noon. The courier will send a "
    "message an hour ahead, and can leave it with a neighbour if nobody is at home."
)
GREETING = "Hello, are you there?"  # This one is answered at once.


@contextmanager
def endpoint(seconds_a_call: float = 0) -> Iterator[str]:
    with subprocess.Popen(
        [sys.executable, __file__, str(seconds_a_call)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@contextmanager
def serving(command: list[Any], settings: dict[str, str], log: Path) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """A `swarm serve` and its address."""
    with log.open("w") as errors, subprocess.Popen(command, env=settings, stderr=errors) as process:
        try:
            while not (address := re.search(r"http://\S+", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            yield process, address[0]
        finally:
            process.terminate()


def deltas(body: dict[str, Any]) -> list[dict[str, Any]]:
    """What comes next follows from the calls made since the user's message."""
    messages = body["messages"]
    start = max(at for at, message in enumerate(messages) if message["role"] == "user")
    made = [call["function"]["name"] for message in messages[start:] for call in message.get("tool_calls") or ()]
    offered = [tool["function"]["name"] for tool in body.get("tools", ())]
    if not offered or "look_up" in made or messages[start]["content"] == GREETING:
        return [{"content": word + " "} for word in ANSWER.split()]
    name = "look_up" if made else next(name for name in offered if name.startswith("transfer_to_"))
    arguments = {"order": messages[start]["content"].split()[-1]} if made else {}
    return [call_delta(name, arguments)]


def call_delta(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": f"call_{uuid4().hex[:20]}", "type": "function", "function": function}]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    seconds_a_call = 0.0
    deltas = staticmethod(deltas)

    def do_POST(self) -> None:
        sent = self.rfile.read(int(self.headers["content-length"]))
        if len(sent) < int(self.headers["content-length"]):  # its client was killed
            return
        body = json.loads(sent)
        assert body["stream"], "every contender streams"
        time.sleep(self.seconds_a_call)
        parts = [{"role": "assistant"}, *self.deltas(body)]
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in parts]
        choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls" if "tool_calls" in parts[1] else "stop"})
        head = {"id": f"chatcmpl-{uuid4().hex}", "object": "chat.completion.chunk", "created": 1, "model": "bench"}
        usage = {
            "prompt_tokens": len(sent) // 4,
            "completion_tokens": len(parts),
            "total_tokens": len(sent) // 4 + len(parts),
        }
        chunks = [*({**head, "choices": [choice]} for choice in choices), {**head, "choices": [], "usage": usage}]
        data = "".join(f"data: {line}\n\n" for line in [*map(json.dumps, chunks), "[DONE]"]).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a killed client is expected
            super().handle_error(*_)


if __name__ == "__main__":
    Handler.seconds_a_call = float(sys.argv[1])
    server = Server(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
