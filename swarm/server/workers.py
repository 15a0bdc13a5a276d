"""Several server processes on one port. Each is a replica, and the parent only starts and stops them."""

import atexit
import logging
import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from swarm.support.errors import SwarmError

# Serves on the socket until it is told to stop, and calls the function once it is ready. It must be picklable.
Work = Callable[[socket.socket, Callable[[], None]], None]
# Beyond the grace period, a worker may need this long to cancel its turns and save them.
TIDYING_SECONDS = 25
RETRY_SECONDS = 5
_log = logging.getLogger("uvicorn.error")


@dataclass(eq=False)
class _Worker:
    """Its one message on `news` is None when it is ready, or the error that kept it from starting."""

    process: BaseProcess
    news: Connection
    ready: bool = False
    error: SwarmError | None = None

    def listen(self) -> None:
        with suppress(EOFError, OSError):
            if not self.ready and self.news.poll():
                self.error = self.news.recv()
                self.ready = self.error is None

    def cause(self) -> SwarmError:
        return self.error or SwarmError(f"The worker {self.process.pid} ended with the code {self.process.exitcode}.")


class Workers:
    def __init__(self, work: Work, listener: socket.socket, grace: float) -> None:
        self._work, self._listener, self._patience = work, listener, grace + TIDYING_SECONDS
        self._workers: list[_Worker] = []
        self._stopping = False
        self._folder = ""

    def run(self, count: int, announce: Callable[[], None]) -> None:
        """Until SIGTERM or Ctrl-C. Raises what keeps one of the first workers from starting."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        with tempfile.TemporaryDirectory(prefix="ringswarm-metrics-", ignore_cleanup_errors=True) as self._folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = self._folder
            try:
                for _ in range(count):
                    self._start()
                while not all(worker.ready for worker in self._workers):
                    ended = self._ended()
                    if self._stopping:
                        return
                    if ended:
                        raise ended[0].cause()
                announce()
                self._keep(count)
            finally:
                self._stop()

    def _keep(self, count: int) -> None:
        from prometheus_client.multiprocess import mark_process_dead

        not_before = 0.0
        while True:
            ended = self._ended()
            if self._stopping:
                return
            for worker in ended:
                _log.warning("%s Another worker takes its place.", worker.cause())
                mark_process_dead(worker.process.pid, self._folder)  # type: ignore[no-untyped-call]
                if not worker.ready:
                    not_before = time.monotonic() + RETRY_SECONDS
            while len(self._workers) < count and time.monotonic() >= not_before:
                self._start()

    def _start(self) -> None:
        # Spawned, since a fork would share the parent's threads and connections.
        context = multiprocessing.get_context("spawn")
        news, theirs = context.Pipe(duplex=False)
        given = (self._work, self._listener, theirs, self._patience, self._folder)
        process = context.Process(target=_in_worker, args=given)
        process.start()
        theirs.close()
        self._workers.append(_Worker(process, news))

    def _ended(self) -> list[_Worker]:
        """Wait a moment, and take out the workers that have ended."""
        wait([worker.process.sentinel for worker in self._workers], timeout=0.2)
        ended = [worker for worker in self._workers if not worker.process.is_alive()]
        for worker in self._workers:
            if not worker.error:
                worker.listen()
        for worker in ended:
            self._workers.remove(worker)
            worker.news.close()
        return ended

    def _stop(self) -> None:
        self._listener.close()
        for worker in self._workers:
            worker.process.terminate()
        deadline = time.monotonic() + self._patience
        for worker in self._workers:
            worker.process.join(max(deadline - time.monotonic(), 0))
            worker.process.kill()
            worker.process.join()


def _in_worker(work: Work, listener: socket.socket, news: Connection, patience: float, folder: str) -> None:
    listener.set_inheritable(False)  # A tool's child must not keep the port.
    threading.Thread(target=_follow_parent, args=(patience, folder), daemon=True).start()
    try:
        work(listener, lambda: news.send(None))
    except SwarmError as error:
        news.send(error)
    except (KeyboardInterrupt, BrokenPipeError):
        pass
    _exit_in(5)  # Python would wait for the threads of a tool that is stuck.


def _follow_parent(patience: float, folder: str) -> None:
    """A parent that is killed cannot stop its workers, so each stops itself."""
    if parent := multiprocessing.parent_process():
        parent.join()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        _exit_in(patience)
        os.kill(os.getpid(), signal.SIGTERM)


def _exit_in(seconds: float) -> None:
    timer = threading.Timer(seconds, os._exit, [0])
    timer.daemon = True
    timer.start()
