"""Threads in PostgreSQL, for any number of machines."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from swarm.errors import StorageError, UsageError
from swarm.secrets import remember
from swarm.threads.database import FORMAT, TABLES, Database, Sql

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg_pool import ConnectionPool, PoolTimeout
except ImportError as error:
    raise UsageError("PostgreSQL needs an extra: pip install 'ringswarm[postgres]'") from error

# A schema of its own keeps pruning away from the checkpoints of other LangGraph programs.
SCHEMA = "ringswarm"
POOL_SIZE = 8
WAIT_SECONDS = 10
_DEFAULTS = {
    "application_name": "ringswarm",
    "connect_timeout": WAIT_SECONDS,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# The server's own keep-alives free the locks of a machine that has vanished.
_SESSION = (
    f"SET search_path = {SCHEMA}; SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5;"
    " SET tcp_keepalives_count = 3; SET idle_in_transaction_session_timeout = '60s'"
)
Connection = psycopg.Connection[Any]
logging.getLogger("psycopg").addHandler(logging.NullHandler())  # its failures come back as errors


class Postgres(Database):
    """One connection holds all of this process's locks, so that a small pool can serve many turns at once."""

    position = "strpos"

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:
            self._settings = {"host": "@"}
        place = [str(self._settings.get(key) or "") for key in ("user", "host", "port", "dbname")]
        user, host, port, name = place
        # An unescaped @ or / in a password spills its end into the other parts, and so into messages.
        if "@" in host + port + name or not port.replace(",", "0").zfill(1).isdecimal():
            raise UsageError(
                "The database URL is not of the form postgresql://user:password@host:port/name. "
                "Write the password's special characters as %40 and the like."
            )
        self._password = str(self._settings.get("password") or "")
        remember(self._password)
        host = f"[{host}]" if ":" in host else quote(host, safe=",")
        self.label = f"postgresql://{quote(user)}{'@' * bool(user)}{host}{':' * bool(port)}{port}/{quote(name)}"
        self._pool: ConnectionPool[Connection] | None = None
        self._locker: Connection | None = None
        self._held: dict[str, int] = {}  # the backend that holds each thread's lock
        self._turnstile = threading.RLock()
        self._has_checkpoints = False
        self._down_until = 0.0

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[Sql]:
        with self._borrowed() as connection:
            # Leaving the pool's block commits, or on an error rolls back.
            connection.execute("BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield partial(_run, connection)

    def try_lock(self, thread_id: str) -> Callable[[], None] | None:
        with self._explained(), self._turnstile:
            self._connected()
            if thread_id in self._held:  # a session can take its own lock twice
                return None
            try:
                return self._take(thread_id)
            except psycopg.OperationalError:  # the connection may have died while it was idle
                self._locker = None
                return self._take(thread_id)

    def confirm_lock(self, sql: Sql, thread_id: str) -> None:
        key = _key(thread_id)
        query = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = ? AND classid = ? AND objid = ?"
        if not sql(query, self._held.get(thread_id, 0), key >> 32, key & 0xFFFFFFFF):
            raise StorageError(
                f'The connection that held the lock of "{thread_id}" was lost, so this writer has stopped. '
                "What had been saved is safe: carry on with `swarm finish`."
            )

    @contextmanager
    def checkpointer(self) -> Iterator[Any]:
        from langgraph.checkpoint.postgres import PostgresSaver

        with self._borrowed() as connection:
            saver = PostgresSaver(connection)
            if not self._has_checkpoints:
                with _setting_up(connection):
                    saver.setup()
                self._has_checkpoints = True
            yield saver

    def prune(self, sql: Sql, thread_id: str, keep: str | None) -> None:
        if not self._has_checkpoints and sql("SELECT to_regclass('checkpoint_writes')") == [(None,)]:
            return
        for table in ("checkpoints", "checkpoint_writes"):
            sql(f"DELETE FROM {table} WHERE thread_id = ? AND checkpoint_id != ?", thread_id, keep or "")
        sql(
            "DELETE FROM checkpoint_blobs AS b WHERE thread_id = ? AND NOT EXISTS (SELECT 1 FROM checkpoints AS c"
            " WHERE c.thread_id = b.thread_id AND c.checkpoint -> 'channel_versions' ->> b.channel = b.version)",
            thread_id,
        )

    def close(self) -> None:
        with self._turnstile:
            for held in (self._pool, self._locker):
                if held:
                    held.close()
            self._pool = self._locker = None

    def _take(self, thread_id: str) -> Callable[[], None] | None:
        locker = self._locker = self._locker or self._connect()
        [(taken, backend)] = _run(locker, "SELECT pg_try_advisory_lock(?), pg_backend_pid()", _key(thread_id))

        def release() -> None:
            with self._turnstile, suppress(psycopg.Error):  # a lost connection has released it already
                del self._held[thread_id]
                _run(locker, "SELECT pg_advisory_unlock(?)", _key(thread_id))

        if taken:
            self._held[thread_id] = backend
        return release if taken else None

    def _connect(self) -> Connection:
        connection = psycopg.connect(autocommit=True, **self._settings)
        _configure(connection)
        return connection

    def _connected(self) -> ConnectionPool[Connection]:
        if self._pool:
            return self._pool
        with self._turnstile:
            if not self._pool:
                with self._connect() as connection:  # directly, since a pool would only say that it timed out
                    self._prepare(connection)
                self._pool = ConnectionPool(
                    kwargs={"autocommit": True, **self._settings},
                    min_size=1,
                    max_size=POOL_SIZE,
                    configure=_configure,
                    check=ConnectionPool.check_connection,
                    reconnect_timeout=WAIT_SECONDS,
                    open=True,
                )
            return self._pool

    def _prepare(self, connection: Connection) -> None:
        sql = partial(_run, connection)
        exists = f"SELECT 1 FROM pg_tables WHERE schemaname = '{SCHEMA}' AND tablename = 'swarm_format'"
        if not sql(exists):
            if (encoding := sql("SHOW server_encoding")[0][0]) != "UTF8":
                raise UsageError(f"{self.label} has the encoding {encoding}. Use a database created with UTF8.")
            with _setting_up(connection), connection.transaction():
                if not sql("SELECT 1 FROM pg_namespace WHERE nspname = ?", SCHEMA):
                    sql(f"CREATE SCHEMA {SCHEMA}")
                if not sql(exists):
                    for table in TABLES:
                        sql(table.format(binary='COLLATE "C"'))
                    sql(f"CREATE TABLE swarm_format AS SELECT {FORMAT} AS version")
        self.check_format(sql("SELECT version FROM swarm_format")[0][0])

    @contextmanager
    def _borrowed(self) -> Iterator[Connection]:
        # A failing turn still tries to save several things, and must not wait in full for each.
        patience = 0.5 if time.monotonic() < self._down_until else WAIT_SECONDS
        with self._explained():
            try:
                with self._connected().connection(patience) as connection:
                    yield connection
            except PoolTimeout:
                if patience == WAIT_SECONDS:
                    self._down_until = time.monotonic() + 2
                raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = " ".join(str(error).split()).rstrip(".")
            cause = cause.replace(self._password, "***") if len(self._password) > 3 else cause
            advice = "What had been saved is safe. Check the server and the URL; `swarm finish` carries a turn on."
            raise StorageError(f"The database {self.label} cannot be used: {cause}. {advice}") from None


def _configure(connection: Connection) -> None:
    connection.execute(_SESSION)


def _run(connection: Connection, statement: str, *values: Any) -> list[tuple[Any, ...]]:
    cursor = connection.execute(statement.replace("?", "%s"), values or None)
    return cursor.fetchall() if cursor.description else []


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{SCHEMA} {name}".encode()).digest()[:8]) >> 1


@contextmanager
def _setting_up(connection: Connection) -> Iterator[None]:
    # Polled, because LangGraph builds its indexes concurrently, which waits for every statement that is waiting.
    while _run(connection, "SELECT pg_try_advisory_lock(?)", _key("")) == [(False,)]:
        time.sleep(0.05)
    try:
        yield
    finally:
        _run(connection, "SELECT pg_advisory_unlock(?)", _key(""))
