"""Copying a whole database as it stood at one moment: into a backup file, and back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from swarm.storage.backends.sqlite import MEMORY
from swarm.storage.database import Database, Sql
from swarm.storage.rows import marks
from swarm.storage.store import Store
from swarm.support.errors import StorageError, UsageError

ROWS_AT_ONCE = 200
# These columns take their defaults. Checkpoints and the search index are each database's own, and are made again.
_LEFT_OUT = {"swarm_threads": ("checkpoint", "terms_id", "terms_seq"), "swarm_mail": ("id",)}


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    key: Sequence[str]

    def batches(self, sql: Sql) -> Iterator[list[tuple[Any, ...]]]:
        """Its rows in the order of its key, a few at a time, so that a database may be larger than memory."""
        key, most = ", ".join(self.key), 1 if self.name == "swarm_blobs" else ROWS_AT_ONCE
        select = f"SELECT {key}, {', '.join(self.columns)} FROM {self.name}"
        rows, size = sql(f"{select} ORDER BY {key} LIMIT {most}"), len(self.key)
        while rows:
            yield [row[size:] for row in rows]
            rows = sql(f"{select} WHERE ({key}) > ({marks(self.key)}) ORDER BY {key} LIMIT {most}", *rows[-1][:size])


def back_up(source: Database, path: Path, overwrite: bool = False) -> int:
    """The file gets its name only once it is whole. Returns the number of threads."""
    try:
        _check_target(source, path, overwrite)
        with TemporaryDirectory(prefix=".partial-backup-", dir=path.parent) as folder:
            with Store(draft := Path(folder, "backup.db")) as copy:
                threads = copy_whole(source, copy.database)
            if Path(f"{draft}-wal").exists():  # Closing moves the rows into the file, and reports no failure.
                raise StorageError(f"{path} could not be finished, and was not written. The disk may be full.")
            _check_target(source, path, overwrite)
            draft.replace(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error
    return threads


def copy_whole(source: Database, target: Database) -> int:
    """Read in one transaction, which holds up no writer, and write in one. Returns the number of threads."""
    tables = _tables()
    with source.transaction() as read:
        if not source.tables(read):
            raise UsageError(f"There is no database at {source.label}.")
        with target.transaction(write=True) as write:
            if any(write(f"SELECT 1 FROM {name} LIMIT 1") for name in ("swarm_threads", "swarm_items")):
                raise UsageError(f"{target.label} is not empty, and was not changed. Name a new database with --db.")
            for table in tables:
                write(f"DELETE FROM {table.name}")  # A server that merely started there has made its own keys.
                insert = f"INSERT INTO {table.name} ({', '.join(table.columns)}) VALUES "
                for rows in table.batches(read):
                    write(insert + ", ".join(f"({marks(row)})" for row in rows), *(one for row in rows for one in row))
            return int(write("SELECT count(*) FROM swarm_threads")[0][0])


def _tables() -> list[Table]:
    """They are read from a new database, so that a table that is added to the schema cannot be forgotten here."""
    with Store(MEMORY) as empty, empty.database.transaction() as sql:
        names = sql("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'swarm_*'")
        columns = {name: sql("SELECT name, pk FROM pragma_table_info(?) ORDER BY pk", name) for (name,) in names}
    return [
        Table(name, [one for one, _ in found if one not in _LEFT_OUT.get(name, ())], [one for one, pk in found if pk])
        for name, found in columns.items()
        if not name.endswith("_lock")
    ]


def _check_target(source: Database, path: Path, overwrite: bool) -> None:
    if str(path.resolve()) == source.label:
        raise UsageError(f"{path} is the database itself. Name another file.")
    if path.exists() and not (overwrite and path.is_file()):
        raise UsageError(
            f"{path} exists, and was not changed. Choose another name, or replace a file with --overwrite."
        )
    if (log := Path(f"{path}-wal")).exists() and log.stat().st_size:  # SQLite would apply it to the new file.
        raise UsageError(f"{log} belongs to a database that is in use or was not closed. Choose another name.")
