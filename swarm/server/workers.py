"""Several server processes on one port. Uvicorn's supervisor starts, replaces and stops them.

Uvicorn has no public way to load a team before a worker's event loop starts, or to drain turns as soon as the signal
comes. So its worker class is replaced here, and pyproject.toml holds it to one minor version.
"""

import atexit
import logging
import os
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from multiprocessing import parent_process

from prometheus_client.multiprocess import mark_process_dead
from uvicorn import Config
from uvicorn.supervisors import multiprocess

from swarm.server.main import serve
from swarm.server.monitor import SHARED_FOLDER
from swarm.server.service import Service
from swarm.support.errors import SwarmError

# After the grace period, a worker may need this long to cancel its turns and save them.
TIDYING_SECONDS = 25
_log = logging.getLogger("uvicorn.error")


def run_workers(
    load: Callable[[], AbstractContextManager[Service]],
    count: int,
    listener: socket.socket,
    grace: float,
    ready: Callable[[], None],
) -> None:
    """Each worker calls `load`, which must be picklable. Raises the error that stops one of the first from starting."""
    multiprocess.Process = _Worker  # type: ignore[misc]
    config = _Config(load, workers=count, log_level="warning")
    config.load_service, config.grace = load, grace
    with tempfile.TemporaryDirectory(prefix="ringswarm-metrics-", ignore_cleanup_errors=True) as folder:
        os.environ[SHARED_FOLDER] = folder
        _Supervisor(config, listener, ready).run()


class _Config(Config):
    load_service: Callable[[], AbstractContextManager[Service]]
    grace: float


class _Supervisor(multiprocess.Multiprocess):
    def __init__(self, config: Config, listener: socket.socket, ready: Callable[[], None]) -> None:
        # Uvicorn restarts its workers on SIGHUP, which would keep the server alive after its terminal has closed.
        others = [number for number, name in multiprocess.SIGNALS.items() if name not in ("INT", "TERM", "BREAK")]
        handlers = {number: signal.getsignal(number) for number in others}
        super().__init__(config, [listener])
        for number, handler in handlers.items():
            signal.signal(number, handler)
        self._ready = ready

    def init_processes(self) -> None:
        super().init_processes()
        for worker in self.processes:
            while worker.is_alive() and not worker.parent_conn.poll(0.2) and not self.signal_queue:
                pass
            if self.signal_queue:
                return
            if error := worker.parent_conn.recv() if worker.parent_conn.poll() else _why_ended(worker):
                self.terminate_all()
                self.join_all()
                raise error
        self._ready()

    def terminate_all(self) -> None:
        self.sockets[0].close()  # New connections are refused while the workers drain.
        super().terminate_all()


class _Worker(multiprocess.Process):
    """It sends its parent one message: None once it is ready, or the error that kept it from starting."""

    config: _Config

    def target(self, sockets: list[socket.socket] | None = None) -> None:
        [listener] = sockets or []
        listener.set_inheritable(False)  # A tool's child process must not keep the port.
        threading.Thread(target=self._stop_with_parent, daemon=True).start()
        try:
            with self.config.load_service() as service:
                serve(service, listener, self.config.grace, lambda: self.child_conn.send(None))
        except SwarmError as error:
            self.child_conn.send(error)
        _exit_in(5)  # Python would wait for the threads of a tool that is stuck.

    def is_alive(self, timeout: float = 0) -> bool:
        """Uvicorn would also kill a worker that is slow to answer a ping, as one is while it loads a model."""
        return self.process.is_alive()

    def kill(self) -> None:
        """Uvicorn calls this on a worker that has ended, just before it replaces it."""
        error = self.parent_conn.recv() if self.parent_conn.poll() else None
        _log.warning("%s Another worker takes its place.", error or _why_ended(self))
        mark_process_dead(self.pid)  # type: ignore[no-untyped-call]
        super().kill()

    def join(self) -> None:
        self.process.join(self.config.grace + TIDYING_SECONDS)
        self.process.kill()
        super().join()

    def _stop_with_parent(self) -> None:
        """A parent that is killed cannot stop its workers, so each stops itself."""
        if parent := parent_process():
            parent.join()
            atexit.register(shutil.rmtree, os.environ[SHARED_FOLDER], ignore_errors=True)
            _exit_in(self.config.grace + TIDYING_SECONDS)
            signal.raise_signal(signal.SIGTERM)  # On Windows, os.kill would end the process without its handler.


def _why_ended(worker: multiprocess.Process) -> SwarmError:
    return SwarmError(f"The worker {worker.pid} ended with the code {worker.exitcode}.")


def _exit_in(seconds: float) -> None:
    timer = threading.Timer(seconds, os._exit, [0])
    timer.daemon = True
    timer.start()
