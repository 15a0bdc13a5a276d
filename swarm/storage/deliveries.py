"""The texts that are on their way to customers, as rows of the mailbox.

An outlet is the webhook or a channel. A server records its outlets in the database, so that a process without its
settings, such as `swarm reply`, saves the same rows.
"""

import time
from collections.abc import Sequence
from typing import Any, cast
from uuid import uuid4

from swarm.log.entries import Apology, End, Entry, Pause, Wait
from swarm.log.stored import timestamp
from swarm.log.views.texts import texts_at_end, texts_of
from swarm.storage import mail
from swarm.storage.database import Database, Sql
from swarm.storage.rows import ENTRY_COLUMNS, ThreadRow, read_entry

WEBHOOK = "webhook"
KEEP_SECONDS = 3 * 86400  # how long a text is tried, and how long a subscription outlives its last server
# A channel also gets these kinds, which have no text. They say who has the thread from now on.
TO_STAFF, TO_AGENTS = "to_staff", "to_agents"


def subscribe(sql: Sql, outlet: str, team: str | None) -> None:
    query = "INSERT INTO swarm_outlets VALUES (?, ?, ?) ON CONFLICT (team, outlet) DO UPDATE SET until = excluded.until"
    sql(query, mail.team_name(team), outlet, time.time() + KEEP_SECONDS)


def unsubscribe(database: Database, outlet: str, team: str | None) -> None:
    with database.transaction(write=True) as sql:
        sql("DELETE FROM swarm_outlets WHERE team = ? AND outlet = ?", mail.team_name(team), outlet)


def outlets_of(sql: Sql, thread: ThreadRow) -> list[str]:
    """A channel takes only the threads that it made. Nothing takes an operator's fork of a user's thread."""
    if thread.owner != thread.owner_of_user:
        return []
    found = sql(
        "SELECT outlet FROM swarm_outlets WHERE team = ? AND until > ?", mail.team_name(thread.team), time.time()
    )
    return [name for (name,) in found if name == WEBHOOK or _is_from(name, thread)]


def is_news(entry: Entry) -> bool:
    return isinstance(entry, End | Wait) or bool(texts_of(entry))


def save(
    sql: Sql, thread: ThreadRow, turn: int | None, outlets: Sequence[str], news: Sequence[tuple[int, Entry]], by: str
) -> None:
    """`news` are entries with their positions. `by` is the operator who set this work going, if one did."""
    about = {"thread_id": thread.thread_id, "user": thread.user or None, "forked_from": thread.forked_from}
    for seq, entry in news:
        before, has_paused = _last_end(sql, thread, seq) if isinstance(entry, End) else (End(), False)
        texts = texts_at_end(entry, before, has_paused) if isinstance(entry, End) else texts_of(entry)
        for outlet in outlets:
            for one in texts if outlet == WEBHOOK else _for_channel(outlet, entry, before, texts, by):
                body = {"outlet": outlet, "at": thread.updated, "timestamp": timestamp(thread.updated)}
                body["data"] = about | {"seq": seq} | one
                mail.put(sql, thread, mail.Mail(thread.thread_id, "delivery", f"msg_{uuid4().hex}", body, turn=turn))


def _for_channel(name: str, entry: Entry, before: End, texts: list[dict[str, Any]], by: str) -> list[dict[str, Any]]:
    """A channel is not told what its own staff did. Their names as operators start with the channel's."""
    if entry.by.startswith(f"{name}:"):
        return []
    if isinstance(entry, Wait | Apology):
        return [*texts, {"kind": TO_STAFF}]
    handed_back = isinstance(entry, End) and before.wait.get("kind") == "human" != entry.wait.get("kind")
    return [*texts, {"kind": TO_AGENTS}] if handed_back and not by.startswith(f"{name}:") else texts


def _is_from(channel: str, thread: ThreadRow) -> bool:
    return thread.owner == f"name:{channel}" and thread.thread_id.startswith(f"{channel}:") and not thread.forked_from


def _last_end(sql: Sql, thread: ThreadRow, before: int) -> tuple[End, bool]:
    """How the thread stood when it last stopped, and whether a call has paused since."""
    last = f"SELECT {ENTRY_COLUMNS} FROM swarm_entries WHERE thread_id = ? AND undone = 0 AND kind = ? AND seq < ?"
    for row in map(read_entry, sql(f"{last} ORDER BY seq DESC LIMIT 1", thread.thread_id, End.kind, before)):
        return cast(End, row.entry), bool(
            sql(f"{last} AND seq > ? LIMIT 1", thread.thread_id, Pause.kind, before, row.seq)
        )
    return End(), True
