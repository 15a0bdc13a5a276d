"""The threads that wait for staff. A row is written in the same transaction as the end of its turn."""

import time
from collections.abc import Iterable
from typing import Any

from swarm.threads.database import Sql
from swarm.threads.rows import THREAD_COLUMNS, ThreadRow, timestamp


def wait_in(entries: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """What the last of these entries to end a turn says that staff are waited for."""
    ends = [entry.get("data", {}).get("wait", {}) for entry in entries if entry["kind"] == "end"]
    return ends[-1] if ends else {}


def set_wait(sql: Sql, thread_id: str, wait: dict[str, Any]) -> None:
    """`announced` is the `since` that the webhook has told of, so a new wait is told again and the same one is not."""
    if not wait:
        sql("DELETE FROM swarm_waits WHERE thread_id = ?", thread_id)
        return
    sql(
        "INSERT INTO swarm_waits (thread_id, kind, answered, since, due, announced, attempts, next_try)"
        " VALUES (?, ?, ?, ?, ?, 0, 0, 0) ON CONFLICT (thread_id) DO UPDATE"
        " SET kind = excluded.kind, answered = excluded.answered, since = excluded.since, due = excluded.due",
        *(thread_id, wait["kind"], int(not wait["since"]), wait["since"] or time.time(), wait["due"]),
    )


def waiting(sql: Sql, limit: int, offset: int) -> list[dict[str, Any]]:
    """The oldest first. Threads that a person holds and has answered come after those that need something."""
    own = ", ".join(f"t.{column}" for column in THREAD_COLUMNS.split(", "))
    rows = sql(
        f"SELECT w.kind, w.answered, w.since, {own} FROM"
        " (SELECT * FROM swarm_waits ORDER BY answered, since LIMIT ? OFFSET ?) w"
        " JOIN swarm_threads t ON t.thread_id = w.thread_id ORDER BY w.answered, w.since",
        *(limit, offset),
    )
    return [
        ThreadRow(*thread).as_dict() | {"waits_for": kind, "answered": bool(answered), "since": timestamp(since)}
        for kind, answered, since, *thread in rows
    ]


def overdue(sql: Sql, limit: int) -> list[str]:
    """The threads whose person has not answered in time."""
    return [name for (name,) in sql("SELECT thread_id FROM swarm_waits WHERE due <= ? LIMIT ?", time.time(), limit)]
