"""What the store needs from a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Protocol

from swarm.support.background import ForkAware
from swarm.support.errors import UsageError

FORMAT = 3


class Sql(Protocol):
    def __call__(self, statement: str, /, *values: Any) -> list[tuple[Any, ...]]:
        """Run a statement with `?` placeholders, and return its rows."""


class TermTable(Protocol):
    """Numbered documents, each of them terms with spaces between."""

    create: str = ""  # the SQL that makes the table, unless `put` does

    def put(self, sql: Sql, documents: Mapping[int, str]) -> None: ...

    def erase(self, sql: Sql, numbers: Sequence[int]) -> None: ...

    def having(self, sql: Sql, terms: Collection[str]) -> list[int]:
        """The numbers of the documents that have all these terms."""


class Database(ForkAware, ABC):
    """Every method blocks, may be called from any thread, and raises StorageError."""

    label: str
    position: str  # the SQL function that finds one text in another
    skip_locked: str = ""  # ends a SELECT whose rows are about to be claimed
    terms: TermTable
    types: Mapping[str, str]  # this database's words for the placeholders in the schema

    @abstractmethod
    def transaction(self, write: bool = False) -> AbstractContextManager[Sql]: ...

    @abstractmethod
    def try_lock(self, thread_id: str) -> Callable[[], None] | None:
        """Take the thread's lock, which dies with this process, and return what releases it. None if it is taken."""

    @abstractmethod
    def checkpointer(self) -> AbstractContextManager[tuple[Sql, Any]]:
        """A write transaction, with LangGraph's own saver for this database inside it."""

    def read(self, statement: str, /, *values: Any) -> list[tuple[Any, ...]]:
        """An `Sql` for queries on ringswarm's own tables that need no common snapshot."""
        with self.transaction() as sql:
            return sql(statement, *values)

    def append_at_once(self, row: Any, rows: list[Any], sql: Sql | None = None) -> list[tuple[Any, ...]]:
        """Add entries to a thread and save its row, where one statement can do that more cheaply than several.

        It runs in the transaction `sql`, if one is given. Returns the row's `wanted_by`, or no row if nothing was
        saved. The caller then uses separate statements.
        """
        return []

    @abstractmethod
    def prune_checkpoints(self, sql: Sql, thread_id: str, keep: str | None) -> None:
        """Delete the thread's checkpoints, except `keep`."""

    @abstractmethod
    def tables(self, sql: Sql) -> set[str]:
        """The names of the tables and indexes."""

    @abstractmethod
    def read_format(self, sql: Sql) -> int:
        """0 for an empty database."""

    @abstractmethod
    def write_format(self, sql: Sql) -> None: ...

    @abstractmethod
    def confirm_lock(self, sql: Sql, thread_id: str) -> None:
        """Raise if this process has lost the thread's lock, as it does when its connection breaks."""

    def scrub(self) -> None:
        """Remove the copies of deleted text that the database lets us reach, without blocking other work."""
        self.fact_cache.clear()

    def finish_scrub(self) -> None:
        """Complete a scrub that any process had to postpone, if that is possible by now."""

    @cached_property
    def fact_cache(self) -> dict[tuple[str, ...], Any]:
        """The facts of recent users, as recall keeps them in memory."""
        return {}

    @abstractmethod
    def close(self) -> None: ...

    def check_format(self, version: int) -> None:
        if version > FORMAT:
            raise UsageError(
                f"{self.label} has format {version}, from a newer ringswarm; this one reads up to format {FORMAT}. "
                "Upgrade ringswarm. The database was not changed."
            )
