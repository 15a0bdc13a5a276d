"""What customers thought of their turns. It has a table, since a turn that runs is its transcript's only writer.

A row names its turn by the position of the turn's first entry, which an undo, a fork and a copy all leave as it is.
"""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from swarm.log.stored import EntryRow, timestamp
from swarm.storage.database import Sql
from swarm.support.errors import UsageError
from swarm.support.text import clean, plural

# By position: whether it was good, the comment, the time, and the operator who has dealt with it.
Given = Mapping[int, tuple[int, str, float, str]]
_STARTS = "FROM swarm_entries WHERE thread_id = ? AND kind = 'user' AND undone = 0"
THREADS_WITH = (
    "thread_id IN (SELECT thread_id FROM swarm_feedback JOIN swarm_entries USING (thread_id, seq)"
    " WHERE good = ? AND undone = 0)"
)


def give(sql: Sql, thread_id: str, turn: int | None, good: bool, comment: str) -> int:
    """Replace the feedback on a turn, by default the last. Returns the turn's number."""
    starts = sql(f"SELECT seq {_STARTS} ORDER BY seq", thread_id)
    turn = len(starts) if turn is None else turn
    if type(turn) is not int or not 0 < turn <= len(starts):
        raise UsageError(f"The thread has {plural(len(starts), 'turn')}, so there is no turn {turn!r:.20} to rate.")
    put(sql, thread_id, {starts[turn - 1][0]: (int(good), comment, time.time(), "")})
    return turn


def put(sql: Sql, thread_id: str, given: Given) -> None:
    for seq, values in given.items():
        sql(
            "INSERT INTO swarm_feedback VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (thread_id, seq)"
            " DO UPDATE SET good = excluded.good, comment = excluded.comment, at = excluded.at,"
            " dealt_by = excluded.dealt_by",
            *(thread_id, seq, *values),
        )


def of_thread(sql: Sql, thread_id: str) -> Given:
    found = sql("SELECT seq, good, comment, at, dealt_by FROM swarm_feedback WHERE thread_id = ?", thread_id)
    return {seq: (good, comment, at, dealt_by) for seq, good, comment, at, dealt_by in found}


def on_turns(sql: Sql, thread_id: str, rows: Iterable[EntryRow], first: int = 1) -> list[dict[str, Any]]:
    """The feedback on the turns of `rows`, which are numbered from `first`."""
    given, shown = of_thread(sql, thread_id), []
    for turn, seq in enumerate((row.seq for row in rows if row.stored["kind"] == "user"), first):
        if seq in given:
            good, comment, at, _ = given[seq]
            shown.append({"turn": turn, "good": bool(good), "comment": comment, "time": timestamp(at)})
    return shown


def for_staff(sql: Sql, thread_id: str) -> list[dict[str, Any]]:
    """The feedback on the turns that stand, with who has dealt with each."""
    given, shown = of_thread(sql, thread_id), []
    for turn, (seq,) in enumerate(sql(f"SELECT seq {_STARTS} ORDER BY seq", thread_id) if given else (), 1):
        if seq in given:
            good, comment, at, dealt_by = given[seq]
            about = {"turn": turn, "good": bool(good), "comment": comment, "time": timestamp(at)}
            shown.append(about | {"dealt_by": dealt_by or None})
    return shown


def deal_with(sql: Sql, thread_id: str, turn: int | None, operator: str) -> None:
    """Mark the bad feedback on a turn, or on all turns. The first operator to do so stays on record."""
    given, starts = of_thread(sql, thread_id), sql(f"SELECT seq {_STARTS} ORDER BY seq", thread_id)
    chosen = [seq for number, (seq,) in enumerate(starts, 1) if turn in (None, number)]
    if not (bad := [seq for seq in chosen if seq in given and not given[seq][0]]):
        raise UsageError(f"The thread has no bad feedback{'' if turn is None else f' on turn {turn!r:.20}'}.")
    for seq in bad:
        update = "UPDATE swarm_feedback SET dealt_by = ? WHERE thread_id = ? AND seq = ? AND dealt_by = ''"
        sql(update, clean(operator), thread_id, seq)
