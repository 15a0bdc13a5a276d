"""One process's advisory locks, held in a way that also works through a transaction pooler."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg

Connection = psycopg.Connection[Any]
# The server's own keep-alives free the locks of a machine that has vanished.
KEEP_ALIVE = (
    "SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 5; SET LOCAL tcp_keepalives_count = 3"
)
# SET would fail before PostgreSQL 17, which added transaction_timeout.
_NO_TIMEOUTS = (
    "SET LOCAL idle_in_transaction_session_timeout = 0;"
    " SELECT set_config('transaction_timeout', '0', true) WHERE current_setting('transaction_timeout', true) <> '0'"
)
# At this isolation level a waiting transaction holds no snapshot, so it does not hold up vacuuming.
_BEGIN = f"BEGIN ISOLATION LEVEL READ COMMITTED; {_NO_TIMEOUTS}; {KEEP_ALIVE}"


def lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"ringswarm {name}".encode()).digest()[:8]) >> 1


class Locks:
    """One open transaction holds all the locks, so that a small pool can serve many turns at once.

    A pooler keeps a transaction on one backend and ends it when its client dies, which is not true of a session.
    """

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._connection: Connection | None = None
        self._keys: set[int] = set()  # the locks of the open transaction
        self._backends: dict[int, int] = {}  # the backend that took each unreleased lock, even one that was lost
        self.mutex = threading.RLock()
        self._owner = os.getpid()

    def take(self, thread_id: str) -> Callable[[], None] | None:
        """What releases the thread's lock, or None if it is taken."""
        key = lock_key(thread_id)
        with self.mutex:
            if key in self._backends:  # PostgreSQL would let the transaction take its own lock twice
                return None
            was_connected = self._connection is not None
            try:
                taken = self._try(key)
            except psycopg.Error:
                if not was_connected:
                    raise
                taken = self._try(key)  # the connection may have died while it was idle
            return partial(self._release, key) if taken else None

    def proof(self, thread_id: str) -> str | None:
        """A query that gives a row while this process holds the thread's lock. None if it is known not to."""
        if (key := lock_key(thread_id)) not in self._keys:
            return None
        mine = f"pid = {self._backends.get(key, 0)} AND classid = {key >> 32} AND objid = {key & 0xFFFFFFFF}"
        return f"SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND {mine}"

    def close(self) -> None:
        with self.mutex:
            if self._connection:
                self._connection.close()
            self._connection = None
            self._keys.clear()

    def _try(self, key: int) -> bool:
        take = f"SELECT pg_try_advisory_xact_lock({key}), pg_backend_pid()"
        results = self._run(take if self._keys else f"{_BEGIN}; {take}")
        while results.nextset():
            pass
        [(taken, backend)] = results.fetchall()
        if taken:
            self._keys.add(key)
            self._backends[key] = backend
        elif not self._keys:
            self._run("ROLLBACK")
        return bool(taken)

    def _release(self, key: int) -> None:
        if self._owner != os.getpid():  # A forked child does not release its parent's lock.
            return
        with self.mutex, suppress(psycopg.Error):  # a lost connection has released it already
            del self._backends[key]
            if key in self._keys:
                self._keys.remove(key)
                self._run(_keep_only(self._keys) if self._keys else "ROLLBACK")

    def _run(self, statements: str) -> psycopg.Cursor[Any]:
        self._connection = self._connection or self._connect()
        try:
            return self._connection.execute(statements)
        except BaseException:
            self.close()  # a failed transaction has lost its locks
            raise


def _keep_only(keys: Iterable[int]) -> str:
    """A transaction cannot give up a single lock, so session locks carry the others over to a new transaction.

    The statements travel as one message. The server runs them all even if this process dies, so no session lock is
    left on a pooled connection.
    """
    each = f"FROM unnest(ARRAY{sorted(keys)}::bigint[]) AS key"
    return (
        f"SELECT count(pg_advisory_lock(key)) {each}; ROLLBACK; {_BEGIN};"
        f" SELECT count(pg_advisory_xact_lock(key)) {each}; SELECT count(pg_advisory_unlock(key)) {each}"
    )
