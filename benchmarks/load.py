"""Two servers on one PostgreSQL, many threads spread over both, and one server killed half-way.

uv run benchmarks/load.py [--threads 200] [--turns 5] [--model-seconds 0.5]
"""

import argparse
import asyncio
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import openai
from endpoint import ANSWER, endpoint, serving

sys.path.insert(0, str(Path(__file__).parents[1]))

from swarm.log.views.reading import messages_in
from swarm.storage.store import Store
from tests.helpers.postgres import Cluster, query

TEAM = """
ring = ["north", "south"]
agents.north.tools = ["tools.py:look_up"]
agents.south.tools = ["tools.py:look_up"]
"""
TOOLS = """
import pathlib, time

def look_up(order: str) -> str:
    with pathlib.Path(__file__).with_name("runs").open("a") as runs:
        runs.write(order + "\\n")
    time.sleep(0.2)
    return "It is on its way."
"""


@dataclass
class Load:
    servers: list[subprocess.Popen[str]]
    clients: list[openai.AsyncOpenAI]
    total: int
    seconds: list[float] = field(default_factory=list)
    retries: Counter[str] = field(default_factory=Counter)

    async def converse(self, thread: int, turns: int) -> None:
        for turn in range(turns):
            began, attempt = time.perf_counter(), 0
            while not await self._send(self.clients[(thread + turn + attempt) % 2], thread, turn):
                attempt += 1
                assert attempt < 200, self.retries
                await asyncio.sleep(0.1)
            self.seconds.append(time.perf_counter() - began)
            if len(self.seconds) == self.total // 2:
                self.servers[0].kill()

    async def _send(self, client: openai.AsyncOpenAI, thread: int, turn: int) -> bool:
        headers = {"X-Thread-Id": f"t{thread}", "Idempotency-Key": str(turn)}
        try:
            message = {"role": "user", "content": f"Order {thread}.{turn}"}
            reply = await client.chat.completions.create(model="swarm", messages=[message], extra_headers=headers)
        except openai.APIError as error:
            self.retries[str(getattr(error, "status_code", "no connection"))] += 1
            return False
        assert reply.choices[0].message.content.strip() == ANSWER
        return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=200)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--model-seconds", type=float, default=0.5, help="how long each model call takes")
    options = parser.parse_args()
    with Cluster() as cluster, endpoint(options.model_seconds) as url, tempfile.TemporaryDirectory() as name:
        folder, db = Path(name), cluster.new_database()
        (folder / "team.toml").write_text(TEAM)
        (folder / "tools.py").write_text(TOOLS)
        settings = {"OPENAI_BASE_URL": url, "SWARM_MODEL": "bench", "SWARM_DB": db, "PATH": os.environ["PATH"]}
        command = [Path(sys.executable).with_name("swarm"), "serve", "--team", folder / "team.toml", "--port", "0"]
        command += ["--max-turns", str(options.threads)]
        with ExitStack() as stack:
            started = [stack.enter_context(serving(command, settings, folder / f"{name}.log")) for name in "ab"]
            servers, urls = zip(*started, strict=True)
            clients = [openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0) for url in urls]
            load, began, before = (
                Load([*servers], clients, options.threads * options.turns),
                time.perf_counter(),
                _cpu(),
            )

            async def run() -> None:
                await asyncio.gather(*(load.converse(thread, options.turns) for thread in range(options.threads)))

            asyncio.run(run())
            elapsed = time.perf_counter() - began
            [(connections, commits)] = query(db, "SELECT max(numbackends), max(xact_commit) FROM pg_stat_database")
        p95 = statistics.quantiles(load.seconds, n=20)[-1]
        print(f"{load.total} turns in {elapsed:.0f} s: {load.total / elapsed:.1f} a second")
        print(f"a turn took {statistics.median(load.seconds):.1f} s (median), {p95:.1f} s (p95)")
        print(f"retries: {dict(load.retries)}")
        print(f"servers' CPU, with start-up: {(_cpu() - before) / load.total * 1000:.0f} ms a turn")
        print(f"PostgreSQL: {connections - 1} connections at the end, {commits / load.total:.0f} transactions a turn")
        sys.exit(audit(db, folder, options.threads, options.turns))


def audit(db: str, folder: Path, threads: int, turns: int) -> int:
    wrong = unknown = 0
    with Store(db) as store:
        for thread in range(threads):
            messages = messages_in(store.entries(f"t{thread}"))
            said = [m["content"].strip() for m in messages if m["role"] != "tool" and m["content"]]
            wrong += said != [text for turn in range(turns) for text in (f"Order {thread}.{turn}", ANSWER)]
            unknown += sum(message.get("outcome") == "unknown" for message in messages)
    twice = sum(count > 1 for count in Counter((folder / "runs").read_text().split()).values())
    print(f"threads with a turn lost or doubled: {wrong}; tools run twice: {twice}; outcomes unknown: {unknown}")
    return int(bool(wrong or twice))


def _cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


if __name__ == "__main__":
    main()
