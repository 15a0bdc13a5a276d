"""The order of a list of threads, which stays as it was at its first page however the threads move."""

import base64
import json
import math
from typing import NamedTuple, Self

from swarm.storage.database import Sql
from swarm.support.errors import UsageError
from swarm.support.text import clean

Candidate = tuple[float, str, str]  # Its negated time of update, so that the newest sorts first; its id; its title.

# What a thread's `updated` was at a moment. A fork's copied entries and labels never set it.
_UPDATED_THEN = (
    "CASE WHEN updated <= ? THEN updated ELSE coalesce((SELECT max(at) FROM swarm_entries e"
    " WHERE e.thread_id = t.thread_id AND at BETWEEN t.created AND ? AND kind <> 'label'), created) END"
)


class Cursor(NamedTuple):
    """A place in the list as it stood at `moment`: just after this thread, which had this `updated` then."""

    moment: float
    updated: float = math.inf
    thread_id: str = ""

    def as_text(self) -> str:
        return base64.urlsafe_b64encode(json.dumps(self).encode()).decode().rstrip("=")

    @classmethod
    def from_text(cls, text: str) -> Self:
        try:
            moment, updated, thread_id = json.loads(base64.urlsafe_b64decode(f"{text}=="))
            if math.isfinite(moment) and math.isfinite(updated) and isinstance(thread_id, str):
                return cls(float(moment), float(updated), clean(thread_id))
        except (ValueError, TypeError, OverflowError, RecursionError):
            pass
        raise UsageError("That cursor is not the next_cursor of a list of threads. Leave it out to start again.")


class Order:
    """The threads that meet a condition and come after a cursor, or without one all of them."""

    def __init__(self, sql: Sql, condition: str, values: list[object], cursor: Cursor | None) -> None:
        self._sql, self._condition, self._values = sql, condition, values
        latest = f"SELECT updated FROM swarm_threads WHERE {condition} ORDER BY updated DESC LIMIT 1"
        self._cursor = cursor or Cursor(next((updated for (updated,) in sql(latest, *values)), 0.0))
        self._updated: dict[str, float] = {}

    def first(self, most: int) -> list[Candidate]:
        """One statement reads the threads that have moved and the others, so that none can slip between the two."""
        moment, updated, thread_id = self._cursor
        unmoved = (
            f"SELECT -updated, thread_id, title FROM swarm_threads WHERE {self._condition}"
            " AND updated <= ? AND (updated < ? OR thread_id > ?) ORDER BY updated DESC, thread_id LIMIT ?"
        )
        values = *self._values, moment, *self._values, min(moment, updated), updated, thread_id, most
        return self._read(f"{self._condition} AND updated > ? UNION ALL SELECT * FROM ({unmoved}) u", *values)[:most]

    def among(self, condition: str, *values: object) -> list[Candidate]:
        # CASE keeps the database from using the filter's index, which would walk all of an owner's threads each time.
        return self._read(f"CASE WHEN {self._condition} THEN 1 END = 1 AND {condition}", *self._values, *values)

    def after(self, thread_id: str) -> Cursor:
        return Cursor(self._cursor.moment, self._updated[thread_id], thread_id)

    def _read(self, where: str, *values: object) -> list[Candidate]:
        moment, updated, thread_id = self._cursor
        query = f"SELECT -({_UPDATED_THEN}), thread_id, title FROM swarm_threads t WHERE {where}"
        rows = self._sql(query, moment, moment, *values)
        found = sorted(row for row in rows if row[:2] > (-updated, thread_id) and row[1] != thread_id)
        self._updated |= {name: -negated for negated, name, _ in found}
        return found
