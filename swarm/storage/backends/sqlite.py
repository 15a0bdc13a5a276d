"""Threads in a SQLite file."""

import hashlib
import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from io import FileIO
from pathlib import Path, PurePath
from types import MappingProxyType, SimpleNamespace
from typing import Any, cast
from urllib.parse import quote

from swarm.storage.backends import schema
from swarm.storage.backends.file_locks import lock_file, remove_lock_file
from swarm.storage.backends.term_tables import Fts5Terms
from swarm.storage.database import FORMAT, Database, Sql
from swarm.support.errors import StorageError, UsageError
from swarm.support.files import path_named

MEMORY = ":memory:"
APPLICATION_ID = int.from_bytes(b"ring")
BUSY_SECONDS = 30
SCRUB_SECONDS = 1  # how long a delete waits for readers, which is enough for those of other turns
RETRY_SECONDS = 0.25
_PENDING = "scrub-"  # starts the name of a marker, among the lock files, that the write-ahead file holds deleted text
_ADVICE = {
    "SQLITE_FULL": "The disk is full. Free some space, then carry on with `swarm finish`.",
    "SQLITE_IOERR": "The disk may be full or failing. Free some space, then carry on with `swarm finish`.",
    "SQLITE_READONLY": "It is read-only. Make it and its folder writable, or choose another with --db.",
    "SQLITE_CANTOPEN": "Check that it and its folder can be read and written, or choose another with --db.",
    "SQLITE_CORRUPT": "It is corrupt. Restore a backup, try sqlite3's .recover on a copy, or choose another with --db.",
    "SQLITE_NOTADB": "It is not a SQLite database, or is corrupt. It was not changed. Choose another with --db.",
    "SQLITE_BUSY": "Another program has locked it. Close that program and try again.",
}


class Sqlite(Database):
    position = "instr"
    terms = Fts5Terms()
    types = MappingProxyType({"binary": "", "bytes": "BLOB", "serial": "INTEGER PRIMARY KEY AUTOINCREMENT"})

    def __init__(self, path: str) -> None:
        if sqlite3.sqlite_version_info < (3, 35):  # the first with RETURNING
            raise UsageError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and ringswarm needs 3.35 or later. "
                "Use a Python that brings its own, such as one from `uv python install`, or PostgreSQL with --db."
            )
        self._path = None if path == MEMORY else path_named(path).resolve()
        self.label = str(self._path or MEMORY)
        self._connection: sqlite3.Connection | None = None
        self._saver: Any = None
        self._mutex = threading.RLock()
        self._held: dict[str, FileIO | None] = {}  # this object's locks by name, each with its open file
        self._swept = False
        self._retry: threading.Timer | None = None
        self.watch_forks()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[Sql]:
        with self._mutex, self._explained():
            connection = self._connect(write)
            if connection is None:  # reading creates nothing
                yield lambda statement, *values: []
                return
            with _begun(connection, write) as sql:
                yield sql

    def try_lock(self, thread_id: str) -> Callable[[], None] | None:
        with self._mutex, self._explained():
            self._connect(create=True)
            if self._path and not self._swept:
                self._sweep()
            return self._lock(hashlib.sha256(thread_id.encode()).hexdigest()[:32])

    @contextmanager
    def checkpointer(self) -> Iterator[tuple[Sql, Any]]:
        from langgraph.checkpoint.sqlite import SqliteSaver

        with self._mutex, self._explained():
            connection = self._connect(create=True)
            assert connection
            if not self._saver:
                (saver := SqliteSaver(connection)).setup()
                # The saver commits after each statement, which would end our transaction early.
                saver.conn = cast(Any, SimpleNamespace(cursor=connection.cursor, commit=lambda: None))
                self._saver = saver
            with _begun(connection, write=True) as sql:
                yield sql, self._saver

    def confirm_lock(self, sql: Sql, thread_id: str) -> None:
        """A file's lock is lost only when its process dies."""

    def prune_checkpoints(self, sql: Sql, thread_id: str, keep: str | None) -> None:
        if sql("SELECT 1 FROM sqlite_master WHERE name = 'writes'"):
            sql("DELETE FROM checkpoints WHERE thread_id = ? AND checkpoint_id != ?", thread_id, keep or "")
            sql("DELETE FROM writes WHERE thread_id = ? AND checkpoint_id != ?", thread_id, keep or "")

    def tables(self, sql: Sql) -> set[str]:
        return {name for (name,) in sql("SELECT name FROM sqlite_master")}

    def read_format(self, sql: Sql) -> int:
        return int(sql("PRAGMA user_version")[0][0])

    def write_format(self, sql: Sql) -> None:
        sql(f"PRAGMA application_id = {APPLICATION_ID}")
        sql(f"PRAGMA user_version = {FORMAT}")

    def scrub(self) -> None:
        """Empty the write-ahead file. A reader, such as a backup, prevents that, and then it is left for later."""
        super().scrub()
        if not (self._path and self._connection):
            return
        deadline = time.monotonic() + (0 if self._pending_scrubs() else SCRUB_SECONDS)
        with self._explained():
            while not self._empty_wal():
                if time.monotonic() >= deadline:
                    (folder := Path(f"{self._path}.locks")).mkdir(mode=0o700, exist_ok=True)
                    (folder / f"{_PENDING}{secrets.token_hex(8)}").touch(mode=0o600)
                    break
                time.sleep(0.02)
        self.finish_scrub()

    def finish_scrub(self) -> None:
        with self._mutex, suppress(sqlite3.Error, OSError):  # The markers stay, for a process that may write.
            if not (self._connection and (markers := self._pending_scrubs())):
                return
            if self._empty_wal():
                for path in markers:
                    path.unlink(missing_ok=True)
            elif not self._retry:
                self._retry = threading.Timer(RETRY_SECONDS, self._scrub_again)
                self._retry.daemon = True
                self._retry.start()

    def _scrub_again(self) -> None:
        with self._mutex:
            self._retry = None
            self.finish_scrub()

    def _pending_scrubs(self) -> list[Path]:
        return list(Path(f"{self._path}.locks").glob(f"{_PENDING}*")) if self._path else []

    def _empty_wal(self) -> bool:
        """Try once to empty the write-ahead file. Waiting for readers would block every writer meanwhile."""
        with self._mutex:
            if not (connection := self._connection):
                return False
            connection.execute("PRAGMA busy_timeout = 0")
            try:
                [(busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                connection.execute(f"PRAGMA busy_timeout = {int(BUSY_SECONDS * 1000)}")
            return not busy

    def close(self) -> None:
        with self._mutex:
            if self._connection:
                self.finish_scrub()
                self._connection.close()
            if self._retry:
                self._retry.cancel()
            self._connection = self._saver = self._retry = None

    @contextmanager
    def during_fork(self) -> Iterator[None]:
        """No connection to a file may cross a fork, so it is closed here and opened again on the next use.

        SQLite in the child would count the parent's file locks as its own, even for a new connection. The parent
        could then delete the write-ahead log while the child was writing to it.
        """
        with self._mutex:
            if self._path:
                self.close()
            yield

    def after_fork(self) -> None:
        self._mutex = threading.RLock()
        for file in filter(None, self._held.values()):
            file.close()  # The lock stays the parent's, and now ends when the parent does.
        self._held = {}

    def _connect(self, create: bool) -> sqlite3.Connection | None:
        if self._connection:
            return self._connection
        if self._path is None:
            self._connection = sqlite3.connect(MEMORY, isolation_level=None, check_same_thread=False)
            self._migrate(self._connection)
            return self._connection
        if not self._is_ours():
            if not create:
                return None
            self._create()
        connection = self._open("rw")
        try:
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 4000000"
            )
            with suppress(sqlite3.OperationalError):  # a read-only file keeps the mode that it has
                connection.execute("PRAGMA journal_mode = WAL")
            self._migrate(connection)
        except BaseException as error:
            with closing(connection):
                if not getattr(error, "sqlite_errorname", "").startswith("SQLITE_READONLY"):
                    raise
                connection = self._migrated_copy(connection)
        self._connection = connection
        self.finish_scrub()
        return connection

    def _migrated_copy(self, original: sqlite3.Connection) -> sqlite3.Connection:
        """For an old database that is read-only. SQLite deletes the copy when it is closed or the process dies."""
        copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        original.backup(copy)
        self._migrate(copy)
        copy.execute("PRAGMA query_only = ON")
        return copy

    def _migrate(self, connection: sqlite3.Connection) -> None:
        with _begun(connection, write=False) as sql:
            if schema.is_current(self, sql):
                return
        with _begun(connection, write=True) as sql:
            schema.migrate(self, sql)

    def _open(self, mode: str) -> sqlite3.Connection:
        assert self._path
        sealed = not os.access(self._path.parent, os.W_OK) and not Path(f"{self._path}-wal").exists()
        # Where no -shm file can be made, SQLite reads a WAL database only if told that nothing will change it.
        address = f"{file_uri(self._path)}?{'mode=ro&immutable=1' if sealed else f'mode={mode}'}"
        return sqlite3.connect(address, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    def _is_ours(self, mode: str = "ro") -> bool:
        """False for a missing or empty file. Anything else that is not ours is refused before it can be changed."""
        assert self._path
        if not self._path.exists():
            return False
        if not self._path.is_file():
            raise UsageError(f"The database {self.label} is not a file. Name a file, such as threads.db.")
        try:
            with closing(self._open(mode)) as connection:
                [(owner, version, tables)] = connection.execute(
                    "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
                )
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_READONLY_ROLLBACK" and mode == "ro":
                return self._is_ours("rw")  # its creator was killed, and the journal must be rolled back
            raise UsageError(self._explain(error)) from error
        if owner != APPLICATION_ID and (owner or version or tables):
            raise UsageError(
                f"{self.label} is another program's database. It was not changed. Choose another with --db."
            )
        self.check_format(version)
        return bool(tables)

    def _create(self) -> None:
        assert self._path
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._creating():
            if self._is_ours():
                return
            if not self._path.exists():
                self._path.touch(mode=0o600)
            self._path.chmod(0o600)
            with closing(self._open("rw")) as connection:
                self._migrate(connection)
                connection.execute("PRAGMA journal_mode = WAL")

    @contextmanager
    def _creating(self) -> Iterator[None]:
        deadline = time.monotonic() + BUSY_SECONDS
        while not (release := self._lock("create")):
            if time.monotonic() > deadline:
                raise StorageError(f"Another process has been creating {self.label} for too long. Stop it and retry.")
            time.sleep(0.02)
        try:
            yield
        finally:
            release()

    def _lock(self, name: str) -> Callable[[], None] | None:
        if name in self._held:
            return None
        file = None
        if self._path and not (file := lock_file(Path(f"{self._path}.locks", name))):
            return None
        self._held[name] = file
        return partial(self._unlock, name, os.getpid())

    def _unlock(self, name: str, owner: int) -> None:
        with self._mutex:
            if owner == os.getpid() and (file := self._held.pop(name, None)):
                remove_lock_file(file)
                self.finish_scrub()

    def _sweep(self) -> None:
        """Remove the lock files that nobody holds: those of killed processes, and those that format 1 kept."""
        self._swept = True
        for path in Path(f"{self._path}.locks").glob("*"):
            with suppress(OSError):
                if not path.name.startswith(_PENDING) and (release := self._lock(path.name)):
                    release()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StorageError(self._explain(error)) from error

    def _explain(self, error: Exception) -> str:
        name = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        advice = _ADVICE.get(name, _ADVICE["SQLITE_CANTOPEN"] if isinstance(error, OSError) else "")
        return (
            f"The database {self.label} cannot be used: {getattr(error, 'strerror', None) or error}. {advice}".strip()
        )


def file_uri(path: PurePath) -> str:
    """`Path.as_uri` makes the server of a UNC path the URI's host, which SQLite refuses."""
    name = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{name}" if name.startswith("/") else f"file:///{name}"


@contextmanager
def _begun(connection: sqlite3.Connection, write: bool) -> Iterator[Sql]:
    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    try:
        yield lambda statement, *values: connection.execute(statement, values).fetchall()
        connection.commit()
    except BaseException:
        with suppress(sqlite3.Error):
            connection.rollback()
        raise
