"""Customers who send in bursts and never retry, while servers are killed and PostgreSQL is restarted.

uv run benchmarks/bursts.py [--messages 2000] [--customers 30]
"""

import argparse
import asyncio
import os
import random
import re
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

import httpx
from endpoint import Handler, Server, call_delta, serving
from load import TEAM, TOOLS

sys.path.insert(0, str(Path(__file__).parents[1]))

from swarm.log.entries import AssistantMessage, ToolResult, is_users_message
from swarm.storage.store import Store
from tests.helpers.postgres import Cluster, query

MODEL_SECONDS, OUTAGE_SECONDS, CALM_SECONDS, PATIENCE_SECONDS = 0.3, 3, 4, 120
ORDER = re.compile(r"#\d+")
Deltas = list[dict[str, Any]]


def answer_each(body: dict[str, Any]) -> Deltas:
    """One tool call, and then a reply that names every order that the model was sent and has not answered."""
    said = {
        role: ORDER.findall(" ".join(m["content"] or "" for m in body["messages"] if m["role"] == role))
        for role in ("user", "assistant")
    }
    orders = [order for order in said["user"] if order not in said["assistant"]]
    if orders and body["messages"][-1]["role"] != "tool":
        return [call_delta("look_up", {"order": orders[-1]})]
    return [{"content": f"Answered {' '.join(orders)}."}]


@contextmanager
def model(reply: Callable[[dict[str, Any]], Deltas], seconds: float = 0) -> Iterator[str]:
    class Own(Handler):
        seconds_a_call, deltas = seconds, staticmethod(reply)

    with Server(("127.0.0.1", 0), Own) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def start_server(stack: ExitStack, folder: Path, model_url: str, db: str) -> tuple[Any, str]:
    """The process and its address."""
    settings = {"OPENAI_BASE_URL": model_url, "SWARM_MODEL": "bench", "SWARM_DB": db, "PATH": os.environ["PATH"]}
    settings["PYTHONPATH"] = str(Path(__file__).parents[1])
    command = [Path(sys.executable).with_name("swarm"), "serve", "--team", folder / "team.toml", "--port", "0"]
    return stack.enter_context(serving([*command, "--grace", "1"], settings, folder / f"{time.time_ns()}.log"))


@contextmanager
def team_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "team.toml").write_text(TEAM)
        (Path(name) / "tools.py").write_text(TOOLS)
        yield Path(name)


@dataclass
class Shop:
    servers: list[tuple[Any, str]]
    wanted: int
    accepted: dict[str, dict[str, float]] = field(default_factory=dict)  # by thread and order, when it got its 202
    responses: Counter[str] = field(default_factory=Counter)
    faults: list[tuple[str, float]] = field(default_factory=list)  # with the time from which recovery was possible
    numbers: Iterator[int] = field(default_factory=count)
    in_flight: int = 0

    @property
    def total(self) -> int:
        return sum(map(len, self.accepted.values()))

    async def customer(self, client: httpx.AsyncClient, name: int) -> None:
        """Ten bursts to a thread. Each message goes to any server that a load balancer would know to be running."""
        dice = random.Random(name)
        for burst in count():
            await asyncio.sleep(dice.uniform(1, 5))
            if self.total >= self.wanted:
                return
            for _ in range(dice.randint(1, 5)):
                if self.total + self.in_flight < self.wanted:
                    address = dice.choice([url for process, url in self.servers if process.poll() is None])
                    await self._send(client, address, f"t{name}-{burst // 10}")
                    await asyncio.sleep(dice.uniform(0, 0.2))

    async def _send(self, client: httpx.AsyncClient, address: str, thread: str) -> None:
        order = f"#{next(self.numbers)}"
        self.in_flight += 1
        try:
            response = await client.post(f"{address}/threads/{thread}/messages", json={"text": f"Order {order}"})
            self.responses[f"{response.status_code}{' queued' * ('queued' in response.json())}"] += 1
            if response.status_code == 202:
                self.accepted.setdefault(thread, {})[order] = time.time()
        except httpx.TransportError:
            self.responses["no connection"] += 1
        self.in_flight -= 1

    def wreck(self, cluster: Cluster, start: Callable[[], tuple[Any, str]]) -> None:
        for fault, victim in zip(cycle(["SIGKILL", "PostgreSQL", "SIGTERM"]), cycle([0, 1])):
            time.sleep(CALM_SECONDS)
            if self.total >= self.wanted:
                return
            if fault == "PostgreSQL":
                cluster.stop()
                time.sleep(OUTAGE_SECONDS)
                cluster.start()
                self.faults.append((fault, time.time()))
            else:
                self.servers[victim][0].send_signal(getattr(signal, fault))
                self.faults.append((fault, time.time()))
                self.servers[victim][0].wait()
                self.servers[victim] = start()


def audit(shop: Shop, db: str, runs: Path) -> int:
    answered: dict[str, float] = {}
    doubled = disordered = unknown = 0
    with Store(db) as store:
        for thread, accepted in shop.accepted.items():
            rows = store.entries(thread)
            stored = [order for row in rows if is_users_message(row.entry) for order in ORDER.findall(row.entry.text)]
            replies = [row for row in rows if isinstance(row.entry, AssistantMessage)]
            answers = [(order, row.at) for row in replies for order in ORDER.findall(row.entry.text)]
            answered |= dict(answers)
            for orders in (stored, [order for order, _ in answers]):
                doubled += len(orders) - len(set(orders))
                disordered += [order for order in orders if order in accepted] != list(accepted)
            unknown += sum(isinstance(row.entry, ToolResult) and row.entry.outcome == "unknown" for row in rows)
        in_inbox = len(store.inbox(100))
    sent = {order: at for accepted in shop.accepted.values() for order, at in accepted.items()}
    unanswered, ran = len(sent.keys() - answered.keys()), Counter(runs.read_text().split())
    twice = sum(times > 1 for times in ran.values())
    print(f"responses: {dict(shop.responses)}")
    print(f"of {len(sent)} accepted messages: {unanswered} unanswered, {doubled} doubled")
    print(f"of {len(shop.accepted)} threads: {disordered} out of order, {in_inbox} in the inbox")
    print(f"of {len(ran)} tool calls: {twice} run twice; outcomes unknown: {unknown}")
    waits = [answered[order] - at for order, at in sent.items() if order in answered]
    print(f"from 202 to the answer: {statistics.median(waits):.1f} s (median), {max(waits):.1f} s (longest)")
    for kind, times in Counter(kind for kind, _ in shop.faults).items():
        moments = [moment for fault, moment in shop.faults if fault == kind]
        longest = max(answered.get(order, 0) - moment for moment in moments for order in sent if sent[order] < moment)
        print(f"{kind}, {times} times: all that had been accepted was answered within {longest:.1f} s")
    return int(bool(unanswered or doubled or disordered or twice))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=2000)
    parser.add_argument("--customers", type=int, default=30)
    options = parser.parse_args()
    with Cluster() as cluster, model(answer_each, MODEL_SECONDS) as url, team_folder() as folder, ExitStack() as stack:
        start = partial(start_server, stack, folder, url, db := cluster.new_database())
        shop = Shop([start(), start()], options.messages)

        async def run() -> None:
            async with httpx.AsyncClient(timeout=60, trust_env=False) as client:
                customers = (shop.customer(client, name) for name in range(options.customers))
                await asyncio.gather(asyncio.to_thread(shop.wreck, cluster, start), *customers)

        asyncio.run(run())
        deadline = time.monotonic() + PATIENCE_SECONDS
        while query(db, "SELECT 1 FROM swarm_mail WHERE kind <> 'webhook'") and time.monotonic() < deadline:
            time.sleep(0.5)
        print(f"tracebacks in the logs: {sum(log.read_text().count('Traceback') for log in folder.glob('*.log'))}")
        sys.exit(audit(shop, db, folder / "runs"))


if __name__ == "__main__":
    main()
