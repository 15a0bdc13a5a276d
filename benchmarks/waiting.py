"""The wait for the first word, with three input rules and `redact` on the output, against one call's start.

uv run --group peers benchmarks/waiting.py
"""

import json
import re
import statistics
import tempfile
import threading
import time
from typing import Any

import peers
from endpoint import ANSWER, Handler, Server

from swarm import Agent, Team
from swarm.guardrails import Rule

START, FINISH, TURNS = 0.5, 2.0, 9
RULES = ("The text is polite.", "The text is about a shop.", "The text holds no code.")


class Slow(Handler):
    """The first token comes after START, and an answer's last after FINISH. A verdict is one token."""

    def do_POST(self) -> None:
        body, began = json.loads(self.rfile.read(int(self.headers["content-length"]))), time.monotonic()
        tokens = ["PASS"] if "PASS" in str(body["messages"][0]) else re.findall(r" ?\S+", ANSWER)
        head = {"id": "chatcmpl-1", "created": 1, "model": "bench"}
        time.sleep(START)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if body.get("stream") else "application/json")
        self.send_header("connection", "close")
        self.end_headers()
        if not body.get("stream"):  # as the SDK asks its judges
            choice = {"index": 0, "message": {"role": "assistant", "content": "".join(tokens)}, "finish_reason": "stop"}
            self.wfile.write(json.dumps(head | {"object": "chat.completion", "choices": [choice]}).encode())
            return

        def send(delta: dict[str, Any], finish: str | None = None) -> None:
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            chunk = head | {"object": "chat.completion.chunk", "choices": choices}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

        for place, token in enumerate(tokens):
            due = began + START + (FINISH - START) * place / max(len(tokens) - 1, 1)
            time.sleep(max(due - time.monotonic(), 0))
            send({"role": "assistant", "content": token})
        send({}, "stop")
        self.wfile.write(b"data: [DONE]\n\n")


def measure(url: str, folder: str) -> dict[str, float]:
    """Median seconds. The contenders take turns, and each message is new, so that no verdict is remembered."""
    agents = [Agent(one.name, description=one.description, prompt=one.prompt, tools=one.tools) for one in peers.DESKS]
    guardrails = {"input": [*map(Rule, RULES)], "output": ["redact"]}
    team = Team(agents, ring=[one.name for one in agents], guardrails=guardrails)
    contenders = {
        "one call's start": peers.bare_client(url, f"{folder}/bare.db"),
        "ringswarm": peers.ringswarm(url, f"{folder}/ringswarm.db", team),
        "Agents SDK, input rules only": peers.agents_sdk(url, f"{folder}/sdk.db", rules=RULES),
    }
    waits: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(TURNS + 1):
        for name, turn in contenders.items():
            assert turn(f"What has become of order {number}?") == ANSWER
            waits[name].append(turn.waited)
    return {name: statistics.median(times[1:]) for name, times in waits.items()}  # The first pays for the imports.


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Slow) as server, tempfile.TemporaryDirectory() as scratch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        medians = measure(f"http://127.0.0.1:{server.server_port}/v1", scratch)
        server.shutdown()
    for contender, seconds in medians.items():
        ratio = seconds / medians["one call's start"]
        print(f"{contender}: {seconds:.3f} s, {ratio:.2f} x")
