"""Sample databases. Users' copies of the bundled teams may import this, though the bundled teams have their own."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from swarm.support.errors import ToolError
from swarm.support.files import data_folder


@contextmanager
def sample_database(script: Path) -> Iterator[sqlite3.Connection]:
    """A transaction on the database that an SQL script describes, made in the user's data folder on first use.

    It holds the write lock throughout, so what a tool checks is still true when it writes.
    """
    path = data_folder() / f"{script.stem}.db"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with closing(sqlite3.connect(path, timeout=20, isolation_level=None)) as db, db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE")
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                # executescript would commit first, and so let a second process fill the tables too.
                for statement in script.read_text(encoding="utf-8").split(";\n"):
                    db.execute(statement)
                db.execute("COMMIT")
                db.execute("BEGIN IMMEDIATE")
            yield db
    except (OSError, sqlite3.DatabaseError) as error:
        raise ToolError(f"The sample database {path} cannot be used: {error}. Deleting it starts afresh.") from None
