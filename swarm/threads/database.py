"""What the store needs from a database, and the tables that it keeps there."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from swarm.errors import UsageError

FORMAT = 1

# `swarm_entries` is the transcript. Its other columns, and all of `swarm_threads` but a thread's title, team, routing
# and owner, are there to be queried and follow from the entries. `words` is the text as search compares it, where that
# differs from `lower(text)`. `checkpoint` names the checkpoint that matches the transcript, if one does.
TABLES = (
    """CREATE TABLE swarm_threads (
        thread_id TEXT {binary} PRIMARY KEY, title TEXT NOT NULL, team TEXT, routing TEXT, owner TEXT NOT NULL,
        agent TEXT, turns INTEGER NOT NULL, status TEXT NOT NULL,
        created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
        last_seq INTEGER NOT NULL, last_turn INTEGER NOT NULL, checkpoint TEXT)""",
    "CREATE INDEX swarm_threads_updated ON swarm_threads (updated)",
    "CREATE INDEX swarm_threads_owner ON swarm_threads (owner, updated)",
    """CREATE TABLE swarm_entries (
        thread_id TEXT {binary} NOT NULL, seq INTEGER NOT NULL, turn INTEGER NOT NULL, undone INTEGER NOT NULL,
        at DOUBLE PRECISION NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, words TEXT, body TEXT NOT NULL,
        PRIMARY KEY (thread_id, seq))""",
)


class Sql(Protocol):
    def __call__(self, statement: str, /, *values: Any) -> list[tuple[Any, ...]]:
        """Run a statement with `?` placeholders, and return its rows."""


class Database(ABC):
    """Every method blocks, may be called from any thread, and raises StorageError."""

    label: str
    position: str  # the SQL function that finds one text in another

    @abstractmethod
    def transaction(self, write: bool = False) -> AbstractContextManager[Sql]: ...

    @abstractmethod
    def try_lock(self, thread_id: str) -> Callable[[], None] | None:
        """Take the thread's lock, which dies with this process, and return what releases it. None if it is taken."""

    @abstractmethod
    def checkpointer(self) -> AbstractContextManager[Any]:
        """LangGraph's own saver for this database."""

    @abstractmethod
    def prune(self, sql: Sql, thread_id: str, keep: str | None) -> None:
        """Delete the thread's checkpoints, but for `keep`."""

    def confirm_lock(self, sql: Sql, thread_id: str) -> None:  # noqa: B027
        """Raise if the lock has been lost, where that can happen to a living process."""

    def scrub(self) -> None:  # noqa: B027
        """Leave no copy of deleted text, where the database allows that."""

    @abstractmethod
    def close(self) -> None: ...

    def check_format(self, version: int) -> None:
        if version > FORMAT:
            raise UsageError(
                f"{self.label} has format {version}, from a newer ringswarm; this one reads up to format {FORMAT}. "
                "Upgrade ringswarm. The database was not changed."
            )
