"""Scratch copies of the databases that a release wrote."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.helpers import postgres

FIXTURES = Path(__file__).parents[1] / "fixtures"


def format_1(request):
    """A database of format 1, of the kind that the fixture's parameter names."""
    if request.param == "sqlite":
        Path("old").mkdir()
        return str(shutil.copyfile(FIXTURES / "format-1.db", "old/threads.db"))
    url = request.getfixturevalue("cluster").new_database()
    postgres.query(url, (FIXTURES / "format-1.sql").read_text("utf-8"))
    return url


def query(db, statement):
    if db.startswith("postgresql://"):
        return postgres.query(db, statement)
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(statement).fetchall()
