"""The wait for the first word, with three input rules and `redact` on the output, against one call's start.
Then the turns in which a summary falls due, against their neighbours.

uv run --group peers benchmarks/waiting.py
"""

import asyncio
import json
import re
import statistics
import tempfile
import threading
import time
from typing import Any

import peers
from endpoint import ANSWER, Handler, Server

from swarm import Agent, Runtime, Team
from swarm.guardrails import Rule

START, FINISH, TURNS = 0.5, 2.0, 9
LONG_TURNS, READING = 18, 3.0  # The customer answers after so many seconds.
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


def measure_summaries(url: str, folder: str, between_turns: bool) -> tuple[float, float]:
    """The mean seconds of the turns that first have a new summary, and of the turns before and after those."""
    agent, model = Agent("desk", prompt=peers.PROMPT), {"name": "bench", "base_url": url}
    team, seconds = Team([agent], limits={"context_tokens": 4000}), []

    async def talk(runtime: Runtime) -> None:
        mail = asyncio.ensure_future(anext(runtime.serve_mail())) if between_turns else None  # as in a server
        for number in range(LONG_TURNS):
            began = time.perf_counter()
            await runtime.chat("t").asend(f"Note {number}. " + "word " * 300)
            seconds.append(time.perf_counter() - began)
            await asyncio.sleep(READING * between_turns)
        if mail:
            mail.cancel()

    with Runtime(team, db=f"{folder}/{between_turns}.db", model=model) as runtime:
        asyncio.run(talk(runtime))
        due = {row.turn - 1 for row in runtime.store.entries("t") if row.stored["kind"] == "summary"}
    neighbours = {at + step for at in due for step in (-1, 1) if at + step < LONG_TURNS} - due
    return statistics.mean(seconds[at] for at in due), statistics.mean(seconds[at] for at in neighbours)


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Slow) as server, tempfile.TemporaryDirectory() as scratch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/v1"
        medians = measure(address, scratch)
        summaries = {"between turns": measure_summaries(address, scratch, True)}
        summaries["in the turn"] = measure_summaries(address, scratch, False)
        server.shutdown()
    for contender, seconds in medians.items():
        ratio = seconds / medians["one call's start"]
        print(f"{contender}: {seconds:.3f} s, {ratio:.2f} x")
    for when, (due, others) in summaries.items():
        print(f"A turn with a summary written {when}: {due:.2f} s against {others:.2f} s, {due / others:.2f} x")
