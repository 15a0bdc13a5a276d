"""The inbox as staff work through it: its rows, its filters, and who has claimed each thread."""

import time
from typing import Any, Literal, get_args

from swarm.log.entries import End
from swarm.log.stored import timestamp
from swarm.storage.database import Sql
from swarm.storage.inbox import UNSETTLED
from swarm.storage.rows import THREAD_COLUMNS, ThreadRow, read_entry
from swarm.support.errors import Claimed, Conflict, UsageError
from swarm.support.text import clean

Show = Literal["all", "mine", "unclaimed", "failure", "feedback"]
MOST_COUNTED = 100
EXCERPT_CHARACTERS = 200
NOT_WAITING = "The thread is not in the inbox. A colleague may have dealt with it."
# Feedback that is older than its thread is a fork's copy, and is dealt with in the original.
_BAD_FEEDBACK = (
    "FROM swarm_feedback f JOIN swarm_entries e USING (thread_id, seq) JOIN swarm_threads USING (thread_id)"
    " WHERE good = 0 AND dealt_by = '' AND undone = 0 AND f.at >= created"
)
_LAST = "FROM swarm_entries e WHERE e.thread_id = w.thread_id AND undone = 0 AND {} ORDER BY seq DESC LIMIT 1"
_LAST_END = "SELECT body " + _LAST.format("e.kind = 'end'")
_LAST_MESSAGE = f"SELECT substr(text, 1, {EXCERPT_CHARACTERS}) " + _LAST.format(
    "e.kind IN ('user', 'held') AND text <> ''"
)


def rows(sql: Sql, limit: int, offset: int, show: Show = "all", operator: str = "") -> list[dict[str, Any]]:
    """The oldest first. Threads that a person holds and has answered come after those that need something."""
    if show == "feedback":
        page = (
            "SELECT thread_id, 'feedback' AS kind, 0 AS answered, min(f.at) AS since, '' AS claimed_by"
            f" {_BAD_FEEDBACK} GROUP BY thread_id"
        )
        values: tuple[object, ...] = ()
    else:
        condition, values = _condition(show, operator)
        page = f"SELECT * FROM swarm_waits WHERE {condition} AND (answered <> ? OR due <= ?)"
        values = (*values, UNSETTLED, time.time())
    comment = (
        f"SELECT substr(comment, 1, {EXCERPT_CHARACTERS}) FROM swarm_feedback f"
        " WHERE f.thread_id = w.thread_id AND good = 0 AND dealt_by = '' AND f.at >= created"
        " AND (SELECT undone FROM swarm_entries e WHERE e.thread_id = f.thread_id AND e.seq = f.seq) = 0"
        " ORDER BY seq DESC LIMIT 1"
    )
    found = sql(
        f"SELECT kind, answered, since, claimed_by, ({_LAST_MESSAGE}), ({comment}), ({_LAST_END}), {THREAD_COLUMNS}"
        f" FROM ({page} ORDER BY answered, since LIMIT ? OFFSET ?) w"
        " JOIN swarm_threads USING (thread_id) ORDER BY answered, since",
        *(*values, limit, offset),
    )
    return [
        ThreadRow(*thread).as_dict()
        | {"waits_for": kind, "answered": answered == 1, "since": timestamp(since), "claimed_by": claimed_by or None}
        | {"last_message": message or "", "bad_feedback": comment}
        | _what_waits(end)
        for kind, answered, since, claimed_by, message, comment, end, *thread in found
    ]


def _condition(show: Show, operator: str) -> tuple[str, tuple[object, ...]]:
    if show not in get_args(Show):
        raise UsageError(f"The inbox can show {', '.join(get_args(Show))}, and not {show!r:.40}.")
    if show == "mine" and not operator:
        raise UsageError("To show an operator's own threads, give the operator's name.")
    if show in ("mine", "unclaimed"):
        return "claimed_by = ?", (clean(operator) if show == "mine" else "",)
    return "kind = 'failure'" if show == "failure" else "1 = 1", ()


def _what_waits(body: str | None) -> dict[str, Any]:
    end = read_entry((0, 0, 0, 0, End.kind, "", body or "{}")).entry
    assert isinstance(end, End)
    due = end.wait.get("due")
    return {
        "pending": [call.as_dict() for call in end.pending.for_operator],
        "fallback_at": timestamp(due) if due else None,
        "fallback_due": due is not None and due <= time.time(),
        "error": end.error,
    }


def summary(sql: Sql, operator: str) -> dict[str, Any]:
    """How many threads need something under each filter, and when the newest of those that are not a colleague's came.

    Counting stops at MOST_COUNTED, so that its cost does not grow with the inbox.
    """
    counts, newest = {}, []
    values: tuple[object, ...]
    for show in get_args(Show):
        if show == "feedback":
            query, values = f"SELECT max(f.at) {_BAD_FEEDBACK} GROUP BY thread_id", ()
        else:
            condition, values = _condition(show, operator)
            query = f"SELECT since FROM swarm_waits WHERE {condition} AND answered = 0 ORDER BY since DESC"
        times = [since for (since,) in sql(f"{query} LIMIT {MOST_COUNTED}", *values)]
        counts[show] = len(times)
        newest += times if show in ("mine", "unclaimed", "feedback") else []
    return {"operator": operator, "counts": counts, "newest": timestamp(max(newest)) if newest else None}


def claimed_by(sql: Sql, thread_id: str) -> str | None:
    """An empty name if nobody has claimed the thread, and None if it is not in the inbox."""
    return next((name for (name,) in sql("SELECT claimed_by FROM swarm_waits WHERE thread_id = ?", thread_id)), None)


def try_to_claim(sql: Sql, thread_id: str, operator: str, take: bool = False) -> bool:
    """One statement, so that of two who claim at once only one succeeds. With `take`, a colleague's claim yields."""
    update = "UPDATE swarm_waits SET claimed_by = ? WHERE thread_id = ? AND (claimed_by IN ('', ?) OR ? = 1)"
    return bool(sql(f"{update} RETURNING 1", clean(operator), thread_id, clean(operator), int(take)))


def claim(sql: Sql, thread_id: str, operator: str, take: bool = False) -> None:
    if not try_to_claim(sql, thread_id, operator, take):
        if (holder := claimed_by(sql, thread_id)) is None:
            raise Conflict(NOT_WAITING)
        raise Claimed(f"{holder or 'A colleague'} has claimed this thread.")


def release(sql: Sql, thread_id: str, operator: str) -> None:
    claim(sql, thread_id, operator)
    sql("UPDATE swarm_waits SET claimed_by = '' WHERE thread_id = ?", thread_id)
