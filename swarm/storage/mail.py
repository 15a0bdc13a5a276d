"""The mailbox's table: all the work that has been promised and not yet done.

A row is deleted in the transaction that saves its effect. `due` only says when a dispatcher should next look at it.
The thread's lock decides who serves it, so a row that is claimed twice is still served once.
"""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Literal

from swarm.storage.database import Database, Sql
from swarm.storage.rows import ThreadRow, marks
from swarm.support.calls import new_id
from swarm.support.text import to_json

# message  What a customer sent while the thread was busy.
# event    What the application sent, a timer, or the result of a background call.
# job      A background call that is running.
# resume   The last turn must be brought to its end, or a person's fallback falls due. A thread has one at most.
# cancel   A request to stop a turn that another process runs.
# webhook  A call to make about a wait for staff.
# delivery A text on its way to a customer.
# receipts When a channel took the thread's last approvals and questions. It is never due.
# summary  One that is written between turns, for the next turn to take up. It is never due.
Kind = Literal["message", "event", "job", "resume", "cancel", "webhook", "delivery", "receipts", "summary"]
CANCELLATIONS, WEBHOOKS = "cancellations", "webhooks"
_COLUMNS = "thread_id, kind, name, body, not_before, due, tries, turn, id"


@dataclass
class Mail:
    """`name` is unique among a thread's rows of one kind. Without `due`, the row waits for the end of a pause.

    An undo of `turn` deletes the row. `id` gives the order of arrival.
    """

    thread_id: str
    kind: Kind
    name: str = field(default_factory=new_id)
    body: dict[str, Any] = field(default_factory=dict)
    not_before: float = 0
    due: float | None = 0
    tries: int = 0
    turn: int | None = None
    id: int = 0

    @property
    def is_ripe(self) -> bool:
        return self.not_before <= time.time()


def team_name(reference: str | None) -> str:
    """Replicas may keep the team file in different folders, so a team is known by its name."""
    path = PurePath(reference or "")
    return path.parent.name if path.stem == "team" else path.stem


def queue_of(team: str | None, routing: str | None) -> str:
    """Each process claims only the mail of its own team and routing."""
    return f"{routing} {team_name(team)}"


def deliveries_of(team: str | None, outlet: str) -> str:
    return f"to {outlet} {team_name(team)}"


def put(sql: Sql, thread: ThreadRow, mail: Mail) -> None:
    """Add a row, or replace the one of the same kind and name."""
    queue = {"cancel": CANCELLATIONS, "webhook": WEBHOOKS}.get(mail.kind) or queue_of(thread.team, thread.routing)
    queue = deliveries_of(thread.team, mail.body["outlet"]) if mail.kind == "delivery" else queue
    due = None if mail.due is None else max(mail.due or time.time(), mail.not_before)
    sql(
        "INSERT INTO swarm_mail (thread_id, kind, name, queue, body, not_before, due, tries, turn)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (thread_id, kind, name) DO UPDATE"
        " SET body = excluded.body, not_before = excluded.not_before, due = excluded.due, tries = excluded.tries",
        *(thread.thread_id, mail.kind, mail.name, queue, to_json(mail.body), mail.not_before, due, mail.tries),
        mail.turn,
    )


def of_thread(sql: Sql, thread_id: str) -> list[Mail]:
    """In the order in which it is served: timers by their time, then the rest as it arrived."""
    found = _read(sql(f"SELECT {_COLUMNS} FROM swarm_mail WHERE thread_id = ?", thread_id))
    return sorted(found, key=lambda mail: (not mail.not_before, mail.not_before, mail.id))


def remove(sql: Sql, thread_id: str, kind: Kind, name: str) -> bool:
    query = "DELETE FROM swarm_mail WHERE thread_id = ? AND kind = ? AND name = ? RETURNING 1"
    return bool(sql(query, thread_id, kind, name))


def rewrite(database: Database, mail: Mail) -> None:
    """Change a row's body. A row that has been deleted, perhaps with its thread, stays so."""
    with database.transaction(write=True) as sql:
        query = "UPDATE swarm_mail SET body = ? WHERE thread_id = ? AND kind = ? AND name = ?"
        sql(query, to_json(mail.body), mail.thread_id, mail.kind, mail.name)


def claim(database: Database, queue: str, most: int, seconds: float, in_order: bool = False) -> list[Mail]:
    """The rows that have been due longest. No other process claims them for `seconds`.

    With `in_order`, a row waits until its thread's earlier rows in the queue are gone.
    """
    earlier = "SELECT 1 FROM swarm_mail e WHERE e.thread_id = m.thread_id AND e.queue = m.queue AND e.id < m.id"
    first, now = f"AND NOT EXISTS ({earlier})" * in_order, time.time()
    due = f"SELECT id FROM swarm_mail m WHERE queue = ? AND due <= ? {first} ORDER BY due LIMIT ?"
    if not database.read(due, queue, now, 1):  # An idle server writes nothing.
        return []
    with database.transaction(write=True) as sql:
        query = f"UPDATE swarm_mail SET due = ? WHERE id IN ({due} {database.skip_locked}) RETURNING {_COLUMNS}"
        return sorted(_read(sql(query, now + seconds, queue, now, most)), key=lambda mail: mail.id)


def settle(sql: Sql, claimed: Mail, retry_at: float | None) -> None:
    """Delete a row whose work is done, or count a failed try."""
    if retry_at is None:
        sql("DELETE FROM swarm_mail WHERE id = ?", claimed.id)
    else:
        sql("UPDATE swarm_mail SET due = ?, tries = tries + 1 WHERE id = ?", retry_at, claimed.id)


def park(sql: Sql, rows: Iterable[Mail]) -> None:
    """Keep dispatchers from these until the thread's turn next ends."""
    ids = [mail.id for mail in rows]
    sql(f"UPDATE swarm_mail SET due = NULL WHERE id IN ({marks(ids)})", *ids)


def release(sql: Sql, thread_id: str) -> bool:
    """Make a thread's messages and events due now, at the end of a turn. True if it has any."""
    waiting, now = "thread_id = ? AND kind IN ('message', 'event') AND not_before <= ?", time.time()
    return bool(sql(f"UPDATE swarm_mail SET due = ? WHERE {waiting} RETURNING 1", now, thread_id, now))


def withdraw(sql: Sql, thread_id: str, turn: int) -> None:
    """Delete an undone turn's timers, background calls and undelivered texts, and the promise to finish it."""
    sql("DELETE FROM swarm_mail WHERE thread_id = ? AND (turn = ? OR kind = 'resume')", thread_id, turn)


def move(sql: Sql, thread_id: str, queue: str) -> None:
    query = "UPDATE swarm_mail SET queue = ? WHERE thread_id = ? AND kind NOT IN ('cancel', 'webhook', 'delivery')"
    sql(query, queue, thread_id)


def ask_to_cancel(database: Database, thread: ThreadRow, request: Mail) -> None:
    with database.transaction(write=True) as sql:
        sql("DELETE FROM swarm_mail WHERE queue = ? AND due < ?", CANCELLATIONS, time.time())
        put(sql, thread, request)


def withdraw_cancellation(database: Database, request: Mail) -> None:
    with database.transaction(write=True) as sql:
        remove(sql, request.thread_id, "cancel", request.name)


def cancellations(sql: Sql) -> list[Mail]:
    """A request lapses at `due`, in case its sender dies before withdrawing it."""
    return _read(sql(f"SELECT {_COLUMNS} FROM swarm_mail WHERE queue = ? AND due >= ?", CANCELLATIONS, time.time()))


def _read(rows: Iterable[tuple[Any, ...]]) -> list[Mail]:
    return [Mail(thread_id, kind, name, json.loads(body), *rest) for thread_id, kind, name, body, *rest in rows]
