"""This code beside an earlier release, from git history: `swarm ask`, and one server's CPU on PostgreSQL.

uv run benchmarks/release.py [COMMIT]
"""

import asyncio
import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import openai
from endpoint import ANSWER, endpoint, serving

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from postgres import Cluster, query  # noqa: E402

FIRST_RELEASE = "c8d248e"
ASKS, ROUNDS, THREADS, TURNS = 9, 25, 20, 5
SWARM = [sys.executable, "-P", "-c", "from swarm.cli import main; main()"]
TEAM = """
ring = ["north", "south"]
agents.north.tools = ["tools.py:look_up"]
agents.south.tools = ["tools.py:look_up"]
"""
TOOLS = 'def look_up(order: str) -> str:\n    return "It is on its way."\n'


def measure(url: str, folder: Path, commit: str = FIRST_RELEASE) -> dict[str, tuple[float, float]]:
    """Each figure for this code, and then for the release. They take turns, so that noise hits both alike."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "release", filter="data")
    (folder / "team.toml").write_text(TEAM)
    (folder / "tools.py").write_text(TOOLS)
    shared = {"OPENAI_BASE_URL": url, "SWARM_MODEL": "bench", "SWARM_TEAM": str(folder / "team.toml")}
    both = [shared | {"PYTHONPATH": str(code), "PATH": os.environ["PATH"]} for code in (ROOT, folder / "release")]
    rounds = [
        [_ask(one | {"SWARM_DB": str(folder / f"ask-{n}.db")}) for n, one in enumerate(both)] for _ in range(ASKS)
    ]
    return {"ask": tuple(map(statistics.median, zip(*rounds, strict=True))), **_serve(both, folder)}


def _ask(settings: dict[str, str]) -> float:
    began = time.perf_counter()
    asked = subprocess.run(
        [*SWARM, "ask", "Where is order 1"], env=settings, check=True, capture_output=True, text=True
    )
    assert asked.stdout.split() == ANSWER.split()
    return time.perf_counter() - began


def _serve(both: list[dict[str, str]], folder: Path) -> dict[str, tuple[float, float]]:
    with Cluster() as cluster, ExitStack() as stack:
        servers, databases = [], [cluster.new_database() for _ in both]
        for number, (settings, db) in enumerate(zip(both, databases, strict=True)):
            server = serving([*SWARM, "serve", "--port", "0"], settings | {"SWARM_DB": db}, folder / f"{number}.log")
            process, address = stack.enter_context(server)
            servers.append((process.pid, address))
        rounds = [[asyncio.run(_load(*server, number)) for server in servers] for number in range(ROUNDS + 1)][1:]
        stack.close()  # A backend reports its transactions when it ends.
        time.sleep(1)
        counts = "SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = current_database()"
        transactions = tuple(query(db, counts)[0][0] / ((ROUNDS + 1) * THREADS * TURNS) for db in databases)
    return {"server": tuple(map(statistics.fmean, zip(*rounds, strict=True))), "transactions": transactions}


async def _load(pid: int, address: str, number: int) -> float:
    """The server's CPU for a turn, in milliseconds."""

    async def converse(thread: int) -> None:
        for turn in range(TURNS):
            headers = {"X-Thread-Id": f"t{number}-{thread}", "Idempotency-Key": str(turn)}
            message = {"role": "user", "content": f"Order {thread}.{turn}"}
            reply = await client.chat.completions.create(model="swarm", messages=[message], extra_headers=headers)
            assert reply.choices[0].message.content.strip() == ANSWER

    began = _cpu(pid)
    async with openai.AsyncOpenAI(base_url=address, api_key="none", max_retries=0) as client:
        await asyncio.gather(*map(converse, range(THREADS)))
    return (_cpu(pid) - began) / (THREADS * TURNS) * 1000


def _cpu(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, endpoint() as address:
        for name, (ours, theirs) in measure(address, Path(scratch), *sys.argv[1:]).items():
            print(f"{name}: {ours:.2f} / {theirs:.2f} = {ours / theirs:.2f} x")
