"""How soon the command is ready, with few threads and with many."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import peers
import pexpect

from swarm.storage.store import Store

SWARM = str(Path(sys.executable).with_name("swarm"))
ROUNDS = 9
TURNS_A_THREAD = 5


def measure(url: str, folder: Path) -> dict[str, float]:
    """Median seconds. Each round runs every command once, so that a noisy moment hits them all."""
    os.environ |= {"OPENAI_BASE_URL": url, "SWARM_MODEL": "bench", "XDG_DATA_HOME": str(folder)}
    commands: dict[str, Callable[[], None]] = {
        "import": partial(_run, sys.executable, "-c", "import langgraph_swarm, langchain_openai"),
        "help": partial(_run, SWARM, "--help"),
        "prompt": _prompt,
    }
    for count in (1000, 10_000):
        db = _database(url, folder, count)
        commands[f"list {count}"] = partial(_run, SWARM, "threads", "list", "--db", db)
        commands[f"search {count}"] = partial(_run, SWARM, "threads", "search", "courier", "depot", "--db", db)
        commands[f"resume {count}"] = partial(_prompt, "resume", "thread-500-", "--db", db)
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            began = time.perf_counter()
            command()
            seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(taken) for name, taken in seconds.items()}


def _database(url: str, folder: Path, count: int) -> str:
    db = str(folder / f"{count}.db")
    turn = peers.ringswarm(url, db)
    for number in range(TURNS_A_THREAD):
        turn(f"Please tell me what has become of order {number}")
    with Store(db) as store:
        for number in range(1, count):
            store.fork("t", to=f"thread-{number}-copy")
    return db


def _run(*command: str) -> None:
    subprocess.run(command, check=True, capture_output=True)


def _prompt(*arguments: str) -> None:
    """Until the prompt is drawn and has shown a key that was typed into it."""
    environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    child = pexpect.spawn(SWARM, list(arguments), env=environment, encoding="utf-8")
    child.delaybeforesend = None
    child.expect_exact("you →")
    child.send("§")
    child.expect_exact("§")
    child.kill(9)
    child.wait()
