"""The threads that wait for staff. A row is written in the same transaction as the end of its turn."""

import hashlib
import time
from collections.abc import Iterable
from typing import Any

from swarm.log.stored import timestamp
from swarm.storage import mail
from swarm.storage.database import Sql
from swarm.storage.rows import ThreadRow

# The `answered` of a wait whose turn has not ended yet. If the process dies first, then after SETTLE_SECONDS the wait
# appears in the inbox and a server ends the turn.
UNSETTLED = 2
SETTLE_SECONDS = 2
_ANNOUNCEMENT = "waiting"
_INSERT = (
    "INSERT INTO swarm_waits (thread_id, kind, answered, since, due) VALUES (?, ?, ?, ?, ?) ON CONFLICT (thread_id)"
)


def wait_in(entries: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The wait for staff with which the last turn among these entries ended, or an empty dict."""
    ends = [entry.get("data", {}).get("wait", {}) for entry in entries if entry["kind"] == "end"]
    return ends[-1] if ends else {}


def begins_wait(entry: dict[str, Any]) -> bool:
    return bool(entry["kind"] == "wait" or entry.get("data", {}).get("answerer") == "operator")


def expect_wait(sql: Sql, thread: ThreadRow, entry: dict[str, Any]) -> None:
    """A wait gets its row as it begins, in case the process dies before its turn ends."""
    kind, settled = "human" if entry["kind"] == "wait" else "approval", time.time() + SETTLE_SECONDS
    since = entry.get("data", {}).get("since") or time.time()
    sql(f"{_INSERT} DO NOTHING", thread.thread_id, kind, UNSETTLED, since, settled)
    mail.put(sql, thread, mail.Mail(thread.thread_id, "resume", "", not_before=settled))


def set_wait(sql: Sql, thread: ThreadRow, wait: dict[str, Any]) -> None:
    """Save or clear a thread's wait. A new one that needs something is announced to the webhook."""
    name, kind, since = thread.thread_id, wait.get("kind", ""), wait.get("since")
    if sql("SELECT kind, answered, since FROM swarm_waits WHERE thread_id = ?", name) != [(kind, 0, since)]:
        mail.remove(sql, name, "webhook", _ANNOUNCEMENT)
        if since:
            announce(sql, thread, kind, since)
    if not wait:
        sql("DELETE FROM swarm_waits WHERE thread_id = ?", name)
        return
    update = "kind = excluded.kind, answered = excluded.answered, since = excluded.since"
    sql(f"{_INSERT} DO UPDATE SET {update}", name, kind, int(not since), since or time.time(), None)


def announce(sql: Sql, thread: ThreadRow, kind: str, since: float) -> None:
    name = f"{thread.thread_id} {since!r}" + " failure" * (kind == "failure")
    data = {"thread_id": thread.thread_id, "waits_for": kind, "agent": thread.agent, "since": timestamp(since)}
    body = {"id": f"msg_{hashlib.sha256(name.encode()).hexdigest()[:32]}"}
    payload = {"type": "thread.waiting", "timestamp": data["since"], "data": data}
    mail.put(sql, thread, mail.Mail(thread.thread_id, "webhook", _ANNOUNCEMENT, body | {"payload": payload}))


def waits_since(sql: Sql, thread_id: str) -> float | None:
    """None if the thread is not in the inbox."""
    return next((since for (since,) in sql("SELECT since FROM swarm_waits WHERE thread_id = ?", thread_id)), None)


def holds(sql: Sql, thread_id: str) -> bool:
    return waits_since(sql, thread_id) is not None
