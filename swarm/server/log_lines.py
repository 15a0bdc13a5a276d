"""Lines of JSON on standard error, written so that a log that nobody reads cannot stop the server."""

import json
import logging
import os
import threading
import traceback
from contextlib import suppress
from functools import cache
from queue import Full, Queue
from typing import Any

from swarm.support.secrets import redact_error

BACKLOG = 10_000
FLUSH_SECONDS = 1


def write_line(fields: dict[str, Any]) -> bool:
    """False if the line was dropped, because too many wait for the reader."""
    try:
        _queue().put_nowait(f"{json.dumps(fields)}\n".encode())
    except Full:
        return False
    return True


def flush_lines() -> None:
    written = threading.Event()
    with suppress(Full):
        _queue().put_nowait(written)
        written.wait(FLUSH_SECONDS)


@cache
def _queue() -> Queue[bytes | threading.Event]:
    queue: Queue[bytes | threading.Event] = Queue(BACKLOG)
    threading.Thread(target=_write_all, args=(queue,), name="swarm-log", daemon=True).start()
    return queue


def _write_all(queue: Queue[bytes | threading.Event]) -> None:
    while True:
        if isinstance(line := queue.get(), threading.Event):
            line.set()
            continue
        # One write keeps workers' lines apart. A blocked `sys.stderr` would also hold a lock that exiting needs.
        with suppress(OSError):
            os.write(2, line)


def log_failure(what: str) -> None:
    """The exception that is being handled, with its traceback and without keys."""
    logging.getLogger("uvicorn.error").error("%s\n%s", what, redact_error(traceback.format_exc()))
