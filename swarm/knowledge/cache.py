"""What was read and encoded of a folder's files, kept between runs. Losing it costs only time."""

import hashlib
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from swarm.knowledge import Passage
from swarm.knowledge.files import NO_STAMP, Stamp
from swarm.models.embedded.inference.files import cache_folder

UNUSED_DAYS = 90
FORMAT = 1  # Raise it when a file would be read or cut differently.


@dataclass
class Page:
    """`vectors` has one for each passage, or none if there was no encoder. `problem` is why it has no passages."""

    stamp: Stamp
    passages: list[Passage] = field(default_factory=list)
    vectors: list[bytes] = field(default_factory=list)
    problem: str = ""
    encoder: str = ""  # a mark of the one that made the vectors


def index_path(root: Path, encoder: str | None) -> Path:
    name = hashlib.sha256(ascii((str(root), encoder)).encode()).hexdigest()[:32]
    return cache_folder() / "knowledge" / f"{name}.db"


class Cache:
    """A row for each file, saved as soon as it is made, so that a run that is killed loses one file's work."""

    def __init__(self, root: Path, encoder: str | None) -> None:
        self._root, self._path = root, index_path(root, encoder)
        self._version = f"{version('ringswarm')} {FORMAT}"
        self._db: sqlite3.Connection | None = None
        self.problem = ""

    @contextmanager
    def held(self) -> Iterator[None]:
        """One process at a time works on a folder, and the next finds the work done."""
        from filelock import FileLock

        with ExitStack() as stack:
            with self._doing_without():
                if self._path.resolve().is_relative_to(self._root):
                    raise OSError(0, "it is inside the folder")
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                stack.enter_context(FileLock(self._path.with_suffix(".lock")))
                self._forget_unused()
                try:
                    self._db = self._open()
                except sqlite3.DatabaseError:
                    self._path.unlink(missing_ok=True)
                    self._db = self._open()
                stack.callback(self._close)
                self.problem = ""
            yield

    def get(self, name: str) -> Page | None:
        """A page of another release gets a stamp that fits no file. Its vectors are still of use."""
        for (packed,) in self._run("SELECT page FROM pages WHERE name = ?", os.fsencode(name)):
            with suppress(zlib.error, TypeError, ValueError):  # zlib's checksum finds damage that SQLite does not.
                head, _, tail = zlib.decompress(packed).partition(b"\n")
                made_by, stamp, passages, problem, encoder = json.loads(head)
                size = len(tail) // max(len(passages), 1)
                vectors = [tail[at : at + size] for at in range(0, len(tail), size or 1)]
                stamp = tuple(stamp) if made_by == self._version else NO_STAMP
                return Page(stamp, [Passage(*one) for one in passages], vectors, problem, encoder)
        return None

    def put(self, name: str, page: Page) -> None:
        head = json.dumps([self._version, page.stamp, page.passages, page.problem, page.encoder]).encode()
        packed = zlib.compress(b"".join([head, b"\n", *page.vectors]), 1)
        self._run("INSERT OR REPLACE INTO pages VALUES (?, ?)", os.fsencode(name), packed)

    def keep_only(self, names: set[str]) -> None:
        for (gone,) in set(self._run("SELECT name FROM pages")) - {(os.fsencode(name),) for name in names}:
            self._run("DELETE FROM pages WHERE name = ?", gone)

    def _forget_unused(self) -> None:
        """The index of a folder that was moved or deleted must not stay for ever."""
        with suppress(OSError):
            os.utime(self._path)
        for other in self._path.parent.glob("*.db"):
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > UNUSED_DAYS * 86400:
                    other.unlink()

    def _open(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, isolation_level=None)
        try:
            db.executescript(
                "PRAGMA synchronous = OFF; PRAGMA secure_delete = ON;"
                "CREATE TABLE IF NOT EXISTS pages (name BLOB PRIMARY KEY, page BLOB)"
            )
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._doing_without():
            try:
                return self._db.execute(statement, values).fetchall() if self._db else []
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:  # It is damaged.
                self._close()
                self._path.unlink()
                self._db = self._open()
        return []

    @contextmanager
    def _doing_without(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._close()
            self.problem = (
                f"The index cannot be saved in {self._path.parent} ({getattr(error, 'strerror', error)}), "
                "so every start makes it again. Set SWARM_CACHE to another folder."
            )
