"""Withdrawing facts when their turn is undone or their thread deleted. A fact that another turn also stated stays."""

import json
from collections.abc import Callable, Sequence

from swarm.storage.database import Sql
from swarm.storage.memory.item_rows import FACTS, MINE, ONE, Version, path_of, scope_of
from swarm.storage.rows import ThreadRow, marks


def withdraw(sql: Sql, thread: ThreadRow, turn: int | None = None) -> None:
    """Delete the facts that came from a thread, or from one of its turns. A fact that they replaced comes back."""

    def without(versions: list[Version]) -> list[Version]:
        return [one for one in versions if one.thread_id != thread.thread_id or turn not in (None, one.turn)]

    for scope in {scope_of(thread.owner, thread.user), thread.owner}:  # It may have begun without a user.
        _revise(sql, scope, without)
    if turn is None:
        sql("DELETE FROM swarm_items WHERE thread_id = ?", thread.thread_id)
    else:
        sql("DELETE FROM swarm_items WHERE thread_id = ? AND turn = ?", thread.thread_id, turn)


def before_pruning(sql: Sql, thread_ids: Sequence[str], moment: float) -> None:
    """Keep these threads' facts, as facts of no thread, for each user who is still there.

    Such a user has another thread, or a fact since `moment` from a request that was not saved.
    The other users lose the facts that earlier prunings kept.
    """

    def detached(versions: list[Version]) -> list[Version]:
        return [one._replace(thread_id=None, turn=None) if one.thread_id in thread_ids else one for one in versions]

    among = f"thread_id IN ({marks(thread_ids)})"
    others = f"SELECT 1 FROM swarm_threads WHERE owner = ? AND user_id = ? AND NOT {among} LIMIT 1"
    newer = f"SELECT 1 FROM swarm_items WHERE owner = ? AND updated >= ? AND NOT {among} LIMIT 1"
    users = sql(f"SELECT DISTINCT owner, user_id FROM swarm_threads WHERE user_id <> '' AND {among}", *thread_ids)
    for owner, user in users:
        scope = scope_of(owner, user)
        if sql(others, owner, user, *thread_ids) or sql(newer, scope, moment, *thread_ids):
            _revise(sql, scope, detached)
            sql(f"UPDATE swarm_items SET thread_id = NULL, turn = NULL WHERE owner = ? AND {among}", scope, *thread_ids)
        else:
            _revise(sql, scope, lambda versions: [one for one in versions if one.thread_id])
            sql(f"DELETE {MINE} AND thread_id IS NULL", scope, path_of(FACTS))


def _revise(sql: Sql, scope: str, change: Callable[[list[Version]], list[Version]]) -> None:
    """Change the versions of each fact that has several. The last that is left becomes the fact."""
    locked = "UPDATE swarm_items SET earlier = earlier WHERE owner = ? AND earlier IS NOT NULL"
    for path, digest, earlier, *now in sql(f"{locked} RETURNING path, digest, earlier, {Version.columns()}", scope):
        versions = [*map(Version._make, json.loads(earlier)), Version(*now)]
        if not (left := change(versions)):
            sql(f"DELETE FROM swarm_items WHERE {ONE}", scope, path, digest)
        elif left != versions:
            sql(
                f"UPDATE swarm_items SET ({Version.columns()}) = ({marks(left[-1])}), earlier = ?,"
                f" encoder = NULL, vector = NULL WHERE {ONE}",
                *(*left[-1], json.dumps(left[:-1]) if left[:-1] else None, scope, path, digest),
            )
