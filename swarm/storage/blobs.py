"""The bytes of attachments. Each is stored once, under its digest, for as long as a thread uses it."""

import hashlib
from collections.abc import Iterable

from swarm.log.stored import EntryRow, digests_in
from swarm.storage.database import Sql


def put(sql: Sql, thread_id: str, data: bytes) -> str:
    """Store bytes for a thread, and return their digest. Call it in the transaction that adds the entry."""
    digest = hashlib.sha256(data).hexdigest()
    _lock(sql)
    if not sql("SELECT 1 FROM swarm_blobs WHERE digest = ?", digest):
        sql("INSERT INTO swarm_blobs (digest, data) VALUES (?, ?)", digest, data)
    sql("INSERT INTO swarm_blob_uses (thread_id, digest) VALUES (?, ?) ON CONFLICT DO NOTHING", thread_id, digest)
    return digest


def get(sql: Sql, thread_id: str, digest: str) -> bytes | None:
    query = "SELECT data FROM swarm_blobs JOIN swarm_blob_uses USING (digest) WHERE thread_id = ? AND digest = ?"
    return next((bytes(data) for (data,) in sql(query, thread_id, digest)), None)


def named_in(rows: Iterable[EntryRow]) -> set[str]:
    return digests_in(row.stored for row in rows)


def share(sql: Sql, source: str, target: str, digests: Iterable[str]) -> None:
    """Let the thread `target` use these blobs of the thread `source`."""
    _lock(sql)
    for digest in digests:
        sql(
            "INSERT INTO swarm_blob_uses (thread_id, digest) SELECT ?, digest FROM swarm_blob_uses"
            " WHERE thread_id = ? AND digest = ? ON CONFLICT DO NOTHING",
            *(target, source, digest),
        )


def release(sql: Sql, thread_id: str) -> None:
    """End a thread's use of its blobs, and delete those that no other thread uses."""
    if not sql("SELECT 1 FROM swarm_blob_uses WHERE thread_id = ? LIMIT 1", thread_id):
        return
    _lock(sql)
    for (digest,) in sql("DELETE FROM swarm_blob_uses WHERE thread_id = ? RETURNING digest", thread_id):
        if not sql("SELECT 1 FROM swarm_blob_uses WHERE digest = ? LIMIT 1", digest):
            sql("DELETE FROM swarm_blobs WHERE digest = ?", digest)


def _lock(sql: Sql) -> None:
    """Make other transactions that change blobs wait for this one, so that none deletes what another starts to use.

    There is one lock for all blobs, because two writers could take a lock for each in opposite orders and deadlock.
    """
    sql("UPDATE swarm_blob_lock SET id = id")
