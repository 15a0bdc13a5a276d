"""Files are read in other processes, within limits."""

import asyncio
import os
import subprocess
import sys
import threading

import psutil
import pytest

from swarm.documents import attachments, workers
from swarm.documents.workers import Unreadable, in_worker
from tests.helpers.rig import solo


def test_a_worker_is_reused_and_replaced_if_it_dies():
    first = in_worker("os:getpid")
    assert in_worker("os:getpid") == first != os.getpid()
    with pytest.raises(Unreadable, match="stopped"):
        in_worker("os:_exit", 1)
    assert in_worker("os:getpid") != first


@pytest.mark.parametrize(("limit", "cause"), [("MAX_SECONDS", "seconds"), ("MAX_MEMORY_BYTES", "memory")])
def test_a_reading_past_a_limit_is_stopped(monkeypatch, limit, cause):
    worker = in_worker("os:getpid")
    monkeypatch.setattr(workers, limit, 0)
    with pytest.raises(Unreadable, match=cause):
        in_worker("time:sleep", 60)
    assert not psutil.pid_exists(worker)


@pytest.mark.slow
def test_an_unguarded_script_runs_once_and_its_fork_has_workers_of_its_own(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os\nfrom swarm.documents.workers import in_worker\nfirst = in_worker('os:getpid')\n"
        "if os.fork():\n    os.wait()\nprint(in_worker('os:getpid') == first)"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert done.stdout.split() == ["False", "True"]


def test_reading_does_not_hold_up_the_event_loop(provider, opened, monkeypatch):
    threads, read_whole = [], attachments.read_whole
    monkeypatch.setattr(
        attachments, "read_whole", lambda *file: threads.append(threading.current_thread()) or read_whole(*file)
    )

    async def send(chat):
        return await chat.asend("Read", attach=[b"Thirty days"])

    assert asyncio.run(send(opened(solo()))).status == "done"
    assert threads and threading.current_thread() not in threads
