"""The processes in which files are read, so that a file can neither exhaust this process nor hold it up.

They are plain subprocesses, because `multiprocessing` would run a user's unguarded script again, and its pools cannot
stop one task.
"""

import atexit
import faulthandler
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import wait
from contextlib import suppress
from typing import IO, Any, cast

from swarm.support.background import ForkAware, after, disconnect

MAX_SECONDS = 30
MAX_MEMORY_BYTES = 500_000_000
MAX_WORKERS = 4
_START = "import sys; sys.path[:] = sys.argv[1:]; from swarm.documents.workers import serve; serve()"


class Unreadable(Exception):
    """Its message is written to follow the file's name, as in "is encrypted"."""


def in_worker(function: str, *arguments: Any) -> Any:
    """Call "module:function", which this process need not import, and wait for the result. Raises Unreadable."""
    result = _pool.call((function, arguments))
    if isinstance(result, Unreadable):
        raise result
    return result


def serve() -> None:
    """The worker's side. It ends when its input is closed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not pass for an answer.
    result: Any = os.getpid()  # On Windows, a virtual environment's Python starts the real one as its child.
    while True:
        pickle.dump(result, answers)
        answers.flush()
        function, arguments = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(2 * MAX_SECONDS, exit=True)  # in case the parent is killed meanwhile
        try:
            result = pkgutil.resolve_name(function)(*arguments)
        except Unreadable as reason:
            result = Unreadable(str(reason))
        except Exception as error:  # A damaged file can raise almost anything.
            result = Unreadable(f"is damaged, and cannot be read ({error!s:.100})")
        faulthandler.cancel_dump_traceback_later()


class _Worker:
    def __init__(self) -> None:
        import psutil

        command, pipe = [sys.executable, "-c", _START, *map(str, sys.path)], subprocess.PIPE
        self.child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
        )
        self.pipes = cast(tuple[IO[bytes], IO[bytes]], (self.child.stdin, self.child.stdout))
        self._process = psutil.Process(pickle.load(self.pipes[1]))

    def call(self, request: object) -> Any:
        def exchange() -> Any:
            pickle.dump(request, self.pipes[0])
            self.pipes[0].flush()
            return pickle.load(self.pipes[1])

        answer, deadline = after(None, exchange), time.monotonic() + MAX_SECONDS
        while not wait([answer], timeout=0.02).done:
            if self.memory() > MAX_MEMORY_BYTES:
                raise Unreadable(f"takes more than {MAX_MEMORY_BYTES // 10**6} MB of memory to read")
            if time.monotonic() > deadline:
                raise Unreadable(f"takes more than {MAX_SECONDS} seconds to read")
        return answer.result()

    def memory(self) -> int:
        import psutil

        with suppress(psutil.NoSuchProcess):
            return self._process.memory_info().rss
        return 0

    def stop(self) -> None:
        self.child.kill()
        self.child.wait()
        for pipe in self.pipes:
            with suppress(OSError):
                pipe.close()


class _Pool(ForkAware):
    def __init__(self) -> None:
        self._all, self._idle, self._inherited = set[_Worker](), list[_Worker](), list[_Worker]()
        self._places = threading.Semaphore(MAX_WORKERS)
        self.watch_forks()
        atexit.register(self._stop_all)

    def call(self, request: object) -> Any:
        with self._places:
            worker, reusable = None, False
            try:
                result = (worker := self._take()).call(request)
                reusable = worker.memory() < MAX_MEMORY_BYTES // 3  # The next file must not pay for this one.
                return result
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                raise Unreadable(f"cannot be read: the process that reads files stopped ({error!s:.100})") from None
            finally:
                if worker and reusable:
                    self._idle.append(worker)
                elif worker:
                    self._retire(worker)

    def _take(self) -> _Worker:
        with suppress(IndexError):
            while (worker := self._idle.pop()).child.poll() is not None:
                self._retire(worker)
            return worker
        self._all.add(worker := _Worker())
        return worker

    def _retire(self, worker: _Worker) -> None:
        self._all.discard(worker)
        worker.stop()

    def _stop_all(self) -> None:
        for worker in list(self._all):
            self._retire(worker)

    def after_fork(self) -> None:
        # Never released, because closing a pipe takes a lock that one of the parent's threads may have held.
        self._inherited += self._all
        for pipe in (pipe for worker in self._all for pipe in worker.pipes):
            disconnect(pipe.fileno())
        self._all, self._idle, self._places = set(), [], threading.Semaphore(MAX_WORKERS)


_pool = _Pool()
