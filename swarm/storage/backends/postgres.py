"""Threads in PostgreSQL, for any number of machines."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import MappingProxyType
from typing import Any
from urllib.parse import quote
from weakref import WeakSet

from swarm.log.stored import EntryRow
from swarm.storage.backends import schema
from swarm.storage.backends.term_tables import TsvectorTerms
from swarm.storage.database import FORMAT, Database, Sql
from swarm.storage.rows import NEW_ENTRY, ThreadRow, advance_thread, entry_values
from swarm.support.background import disconnect
from swarm.support.errors import StorageError, UsageError
from swarm.support.install import extra_command
from swarm.support.secrets import remember

try:
    import psycopg
    from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

    from swarm.storage.backends.postgres_locks import KEEP_ALIVE, Connection, Locks, lock_key
    from swarm.storage.backends.postgres_url import read_url
except ImportError as error:
    raise UsageError(f"PostgreSQL needs the postgres extra. Install it with: {extra_command('postgres')}") from error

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
# Behind a transaction pooler, other clients share the session. So nothing is prepared, and settings are local.
_STATELESS: dict[str, Any] = {"autocommit": True, "prepare_threshold": None}
_LOCAL = f"SET LOCAL search_path = {SCHEMA}; SET LOCAL idle_in_transaction_session_timeout = '60s'; {KEEP_ALIVE}"
_BEGIN_WRITE = f"BEGIN ISOLATION LEVEL READ COMMITTED; {_LOCAL}"
_BEGIN_READ = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_LOCAL}"
_OWN_TABLE = re.compile(r"\b(?=swarm_)")
_TYPED_ENTRY = "(?::text, ?::text, ?::text, ?::int, ?::int, ?::int, ?::float8, ?::text, ?::text, ?::text)"
logging.getLogger("psycopg").addHandler(logging.NullHandler())  # its failures come back as errors
# A forked child keeps its parent's pools here. Collecting one would wait for threads that the child does not have.
_inherited: list[object] = []


class Postgres(Database):
    """A pool of connections for transactions, and one more for locks."""

    position = "strpos"
    skip_locked = "FOR UPDATE SKIP LOCKED"
    terms = TsvectorTerms()
    types = MappingProxyType(
        {"binary": 'COLLATE "C"', "bytes": "BYTEA", "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"}
    )

    def __init__(self, url: str) -> None:
        self._settings: dict[str, Any] = _DEFAULTS | read_url(url)
        user, host, port, name = (str(self._settings.get(key) or "") for key in ("user", "host", "port", "dbname"))
        self._password = str(self._settings.get("password") or "")
        remember(self._password)
        host = f"[{host}]" if ":" in host else quote(host, safe=",")
        self.label = f"postgresql://{quote(user)}{'@' * bool(user)}{host}{':' * bool(port)}{port}/{quote(name)}"
        self._pool: ConnectionPool[Connection] | None = None
        self._locks = Locks(self._connect)
        self._pool_mutex = threading.Lock()
        self._has_checkpoints = False
        self._down_until = 0.0
        self._connections: WeakSet[Connection] = WeakSet()
        self.watch_forks()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[Sql]:
        with self._begun(_BEGIN_WRITE if write else _BEGIN_READ) as connection:
            yield partial(_run, connection)

    def try_lock(self, thread_id: str) -> Callable[[], None] | None:
        with self._explained():
            self._connected()
            return self._locks.take(thread_id)

    def confirm_lock(self, sql: Sql, thread_id: str) -> None:
        if not ((held := self._locks.proof(thread_id)) and sql(held)):
            raise StorageError(
                f'The connection that held the lock of "{thread_id}" was lost, so this writer has stopped. '
                "What had been saved is safe: carry on with `swarm finish`."
            )

    @contextmanager
    def checkpointer(self) -> Iterator[tuple[Sql, Any]]:
        from langgraph.checkpoint.postgres import PostgresSaver

        if not self._has_checkpoints:
            with self._begun(_BEGIN_WRITE) as connection:
                _wait_for_setup_lock(connection)
                saver = PostgresSaver(connection)
                # The schema is chosen only within a transaction, where an index cannot be built concurrently.
                saver.MIGRATIONS = [step.replace(" CONCURRENTLY", "") for step in saver.MIGRATIONS]
                saver.setup()
            self._has_checkpoints = True
        with self._begun(_BEGIN_WRITE) as connection:
            yield partial(_run, connection), PostgresSaver(connection)

    def read(self, statement: str, /, *values: Any) -> list[tuple[Any, ...]]:
        found = self._run_alone(_OWN_TABLE.sub(f"{SCHEMA}.", statement), *values)
        return super().read(statement, *values) if found is None else found

    def append_at_once(self, row: ThreadRow, rows: list[EntryRow], sql: Sql | None = None) -> list[tuple[Any, ...]]:
        if not (0 < len(rows) <= 20 and (held := self._locks.proof(row.thread_id))):
            return []
        advance, values = advance_thread(row, rows[0].seq - 1, f"{SCHEMA}.swarm_threads")
        statement = (
            f"WITH saved AS ({advance} AND EXISTS ({held}) RETURNING wanted_by), added AS"
            f" (INSERT INTO {SCHEMA}.swarm_entries ({NEW_ENTRY}) SELECT e.* FROM saved,"
            f" (VALUES {', '.join([_TYPED_ENTRY] * len(rows))}) AS e) SELECT wanted_by FROM saved"
        )
        entries = (value for one in rows for value in entry_values(row.thread_id, one))
        return (sql or self._run_alone)(statement, *values, *entries) or []

    def prune_checkpoints(self, sql: Sql, thread_id: str, keep: str | None) -> None:
        if not self._has_checkpoints and sql("SELECT to_regclass('checkpoint_writes')") == [(None,)]:
            return
        older = "WHERE thread_id = ? AND checkpoint_id != ?"
        sql(
            f"WITH gone AS (DELETE FROM checkpoints {older}), writes AS (DELETE FROM checkpoint_writes {older})"
            " DELETE FROM checkpoint_blobs AS b WHERE thread_id = ? AND NOT EXISTS (SELECT 1 FROM checkpoints AS c"
            " WHERE c.thread_id = b.thread_id AND c.checkpoint_id = ?"
            " AND c.checkpoint -> 'channel_versions' ->> b.channel = b.version)",
            *(thread_id, keep or "") * 3,
        )

    def tables(self, sql: Sql) -> set[str]:
        query = "SELECT relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace WHERE nspname = ?"
        return {name for (name,) in sql(query, SCHEMA)}

    def read_format(self, sql: Sql) -> int:
        return int(sql("SELECT version FROM swarm_format")[0][0]) if "swarm_format" in self.tables(sql) else 0

    def write_format(self, sql: Sql) -> None:
        if self.read_format(sql):
            sql(f"UPDATE swarm_format SET version = {FORMAT}")
        else:
            sql(f"CREATE TABLE swarm_format AS SELECT {FORMAT} AS version")

    def close(self) -> None:
        self._locks.close()
        if pool := self._pool:
            self._pool = None
            pool.close()

    def during_fork(self) -> AbstractContextManager[object]:
        return self._locks.mutex  # The connection for locks must not be half open, or the child could not find it.

    def after_fork(self) -> None:
        # Closing a connection would end the parent's session. Keeping its socket would keep a dead parent's locks.
        for connection in self._connections:
            if not connection.closed:
                disconnect(connection.fileno())
        _inherited.append((self._pool, self._locks))
        self._pool, self._pool_mutex = None, threading.Lock()
        self._locks, self._connections = Locks(self._connect), WeakSet()

    def _connect(self) -> Connection:
        # A failing turn still tries to save several things, and must not wait in full for each.
        if time.monotonic() < self._down_until:
            raise psycopg.OperationalError("connection timeout expired")
        try:
            connection = psycopg.connect(**self._settings | _STATELESS)
        except psycopg.errors.ConnectionTimeout:
            self._down_until = time.monotonic() + 2
            raise
        self._connections.add(connection)
        return connection

    def _connected(self) -> ConnectionPool[Connection]:
        with self._pool_mutex:
            if not self._pool:
                with self._connect() as connection:  # directly, since a pool would only say that it timed out
                    self._prepare(connection)
                self._pool = ConnectionPool(
                    kwargs=self._settings | _STATELESS,
                    configure=self._connections.add,
                    min_size=1,
                    max_size=POOL_SIZE,
                    reconnect_timeout=WAIT_SECONDS,
                    open=True,
                )
            return self._pool

    def _prepare(self, connection: Connection) -> None:
        connection.execute(_BEGIN_WRITE)
        sql = partial(_run, connection)
        if not schema.is_current(self, sql):
            if (encoding := sql("SHOW server_encoding")[0][0]) != "UTF8":
                raise UsageError(f"{self.label} has the encoding {encoding}. Use a database created with UTF8.")
            is_new = not self.read_format(sql)
            try:
                _wait_for_setup_lock(connection)
                if not sql("SELECT 1 FROM pg_namespace WHERE nspname = ?", SCHEMA):
                    sql(f"CREATE SCHEMA {SCHEMA}")
                schema.migrate(self, sql)
            except (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction):
                if is_new:
                    raise
                raise StorageError(
                    f"The database {self.label} is from an earlier version, and is read-only for this role, which may "
                    "not migrate it. Open it once as the owner of its tables, for example with `swarm threads list`."
                ) from None
        connection.commit()

    def _run_alone(self, statement: str, /, *values: Any) -> list[tuple[Any, ...]] | None:
        """Run a statement with no transaction around it, which saves two round trips. None if it failed.

        Its tables must be named with their schema.
        """
        with self._explained():
            pool = self._connected()
            try:
                connection = pool.getconn(WAIT_SECONDS)
            except PoolClosed:  # Another turn has just found the server restarted.
                return None
            try:
                return _run(connection, statement, *values)
            except psycopg.Error:  # The caller's transaction then tries a new connection, or says what is wrong.
                return None
            finally:
                pool.putconn(connection)
                if connection.closed:
                    self._discard(pool)

    @contextmanager
    def _begun(self, begin: str) -> Iterator[Connection]:
        """A connection in a transaction. Leaving the block commits, or on an error rolls back."""
        with self._explained():
            for attempts_left in (2, 1, 0):
                pool, connection, begun = self._connected(), None, False
                try:
                    with pool.connection(WAIT_SECONDS) as connection:
                        connection.execute(begin)
                        begun = True
                        yield connection
                    return
                except psycopg.Error as error:
                    if begun or not attempts_left or isinstance(error, PoolTimeout):
                        raise
                finally:
                    if connection and connection.closed:
                        self._discard(pool)

    def _discard(self, pool: ConnectionPool[Connection]) -> None:
        """After a restart all of a pool's connections are dead, and it would replace them with growing pauses."""
        with self._pool_mutex:
            if self._pool is pool:
                self._pool = None
        pool.close(timeout=0)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = " ".join(str(error).split()).rstrip(".")
            cause = cause.replace(self._password, "***") if len(self._password) > 3 else cause
            advice = "What had been saved is safe. Check the server and the URL; `swarm finish` carries a turn on."
            raise StorageError(f"The database {self.label} cannot be used: {cause}. {advice}") from None


def _run(connection: Connection, statement: str, *values: Any) -> list[tuple[Any, ...]]:
    cursor = connection.execute(statement.replace("?", "%s"), values or None)
    return cursor.fetchall() if cursor.rownumber is not None else []


def _wait_for_setup_lock(connection: Connection) -> None:
    # Polled, because the holder may be building an index concurrently, which waits for every waiting statement.
    while _run(connection, f"SELECT pg_try_advisory_xact_lock({lock_key('')})") == [(False,)]:
        time.sleep(0.05)
