"""The files that lock threads on SQLite."""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from swarm.storage.store import Store

FORK = multiprocessing.get_context("fork")


def lock_files():
    return list(Path("threads.db.locks").iterdir())


def test_no_file_stays_after_a_turn_a_fork_or_a_delete(chat):
    chat.send("Hello")
    chat.fork()
    assert lock_files() == []
    with Store() as store:
        store.delete("t")
    assert lock_files() == []


def test_the_next_writer_removes_the_files_of_dead_processes_and_keeps_a_held_one():
    def die():
        Store("threads.db").database.try_lock("killed")
        os.kill(os.getpid(), signal.SIGKILL)

    with Store("threads.db") as holder, Store("threads.db") as writer:
        holder.database.try_lock("held")
        held = lock_files()
        (process := FORK.Process(target=die)).start()
        process.join()
        Path("threads.db.locks", "0" * 32).touch()
        assert len(lock_files()) == 3
        assert (writer.database.try_lock("held"), lock_files()) == (None, held)


@pytest.mark.slow
def test_racing_processes_and_stores_never_hold_one_lock_together():
    def contend(_):
        for _ in range(10):
            with Store("threads.db") as store:  # Each new store also clears away lock files.
                for _ in range(20):
                    while not (release := store.database.try_lock("t")):
                        pass
                    Path("inside").mkdir()  # This fails if another holder is inside.
                    Path("inside").rmdir()
                    release()

    def two_stores():
        with ThreadPoolExecutor() as pool:
            list(pool.map(contend, range(2)))

    processes = [FORK.Process(target=two_stores, daemon=True) for _ in range(3)]
    for process in processes:
        process.start()
    assert [process.join(120) or process.exitcode for process in processes] == [0] * 3
    assert lock_files() == []
