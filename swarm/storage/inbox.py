"""The threads that wait for staff. A row is written in the same transaction as the end of its turn."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from swarm.log.stored import timestamp
from swarm.storage.database import Sql
from swarm.storage.rows import THREAD_COLUMNS, ThreadRow, select_threads

# The `answered` of a wait whose turn has not ended yet. If the process dies first, then after SETTLE_SECONDS the wait
# appears in the inbox and a server ends the turn.
_UNSETTLED = 2
SETTLE_SECONDS = 2


class Wait(NamedTuple):
    """A wait that the webhook has yet to announce."""

    thread_id: str
    kind: str
    since: float
    attempts: int
    agent: str | None


def wait_in(entries: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The wait for staff with which the last turn among these entries ended, or an empty dict."""
    ends = [entry.get("data", {}).get("wait", {}) for entry in entries if entry["kind"] == "end"]
    return ends[-1] if ends else {}


def begins_wait(entry: dict[str, Any]) -> bool:
    return bool(entry["kind"] == "wait" or entry.get("data", {}).get("answerer") == "operator")


def expect_wait(sql: Sql, thread_id: str, entry: dict[str, Any]) -> None:
    """A wait gets its row as it begins, in case the process dies before its turn ends."""
    sql(
        "INSERT INTO swarm_waits (thread_id, kind, answered, since, due, announced, attempts, next_try)"
        " VALUES (?, ?, ?, ?, ?, 0, 0, 0) ON CONFLICT (thread_id) DO NOTHING",
        *(thread_id, "human" if entry["kind"] == "wait" else "approval", _UNSETTLED),
        *(entry.get("data", {}).get("since") or time.time(), time.time() + SETTLE_SECONDS),
    )


def set_wait(sql: Sql, thread_id: str, wait: dict[str, Any]) -> None:
    """Save or clear a thread's wait. The webhook announces it if its `since` differs from the row's `announced`."""
    if not wait:
        sql("DELETE FROM swarm_waits WHERE thread_id = ?", thread_id)
        return
    sql(
        "INSERT INTO swarm_waits (thread_id, kind, answered, since, due, announced, attempts, next_try)"
        " VALUES (?, ?, ?, ?, ?, 0, 0, 0) ON CONFLICT (thread_id) DO UPDATE"
        " SET kind = excluded.kind, answered = excluded.answered, since = excluded.since, due = excluded.due,"
        " attempts = CASE WHEN swarm_waits.since = excluded.since THEN swarm_waits.attempts ELSE 0 END,"
        " next_try = CASE WHEN swarm_waits.since = excluded.since THEN swarm_waits.next_try ELSE 0 END",
        *(thread_id, wait["kind"], int(not wait["since"]), wait["since"] or time.time(), wait["due"]),
    )


def waiting(sql: Sql, limit: int, offset: int) -> list[dict[str, Any]]:
    """The oldest first. Threads that a person holds and has answered come after those that need something."""
    rows = sql(
        f"SELECT kind, answered, since, {THREAD_COLUMNS} FROM"
        " (SELECT * FROM swarm_waits WHERE answered <> ? OR due <= ? ORDER BY answered, since LIMIT ? OFFSET ?) w"
        " JOIN swarm_threads USING (thread_id) ORDER BY answered, since",
        *(_UNSETTLED, time.time(), limit, offset),
    )
    return [
        ThreadRow(*thread).as_dict() | {"waits_for": kind, "answered": answered == 1, "since": timestamp(since)}
        for kind, answered, since, *thread in rows
    ]


def holds(sql: Sql, thread_id: str) -> bool:
    return bool(sql("SELECT 1 FROM swarm_waits WHERE thread_id = ?", thread_id))


def overdue(sql: Sql, routing: str) -> list[ThreadRow]:
    """The threads under a routing whose person has not answered in time."""
    clause = "JOIN swarm_waits USING (thread_id) WHERE due <= ? AND routing = ? ORDER BY due"
    return select_threads(sql, clause, time.time(), routing)


def claim_overdue(sql: Sql, thread_id: str, until: float) -> bool:
    """Stop other processes from running this fallback before `until`. The transcript decides if it is due."""
    query = "UPDATE swarm_waits SET due = ? WHERE thread_id = ? AND due <= ? RETURNING 1"
    return bool(sql(query, until, thread_id, time.time()))


def due_at(sql: Sql, thread_id: str) -> float | None:
    return next((due for (due,) in sql("SELECT due FROM swarm_waits WHERE thread_id = ?", thread_id)), None)


def unannounced(sql: Sql, limit: int) -> list[Wait]:
    query = (
        "SELECT thread_id, kind, since, attempts, (SELECT agent FROM swarm_threads t WHERE t.thread_id = w.thread_id)"
        " FROM swarm_waits w WHERE answered = 0 AND announced <> since AND next_try <= ? ORDER BY next_try LIMIT ?"
    )
    return [Wait(*row) for row in sql(query, time.time(), limit)]


def claim_announcement(sql: Sql, wait: Wait, until: float) -> bool:
    """Count an attempt. If its process dies, another may try from `until` on."""
    query = (
        "UPDATE swarm_waits SET attempts = attempts + 1, next_try = ?"
        " WHERE thread_id = ? AND since = ? AND attempts = ? AND announced <> since RETURNING 1"
    )
    return bool(sql(query, until, wait.thread_id, wait.since, wait.attempts))


def settle_announcement(sql: Sql, wait: Wait, retry_at: float | None) -> None:
    column, value = ("announced", wait.since) if retry_at is None else ("next_try", retry_at)
    sql(f"UPDATE swarm_waits SET {column} = ? WHERE thread_id = ? AND since = ?", value, wait.thread_id, wait.since)
