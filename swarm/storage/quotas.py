"""Counts that limits are checked against, shared by every replica. They outlive the threads that they count."""

import hashlib
import time
from typing import NamedTuple

from swarm.storage.database import Sql


class Used(NamedTuple):
    """`until` is when the period ends, and the counts start again."""

    total: int
    cost: float
    until: int


def add(sql: Sql, name: tuple[str, ...], seconds: int, count: int = 0, cost: float = 0) -> Used:
    """Add to the counts of the current period, and return them. Raising in the transaction takes that back.

    Only a digest of `name` is stored, so erasing a user need not reset their limit.
    """
    now = int(time.time())
    until, digest = now - now % seconds + seconds, hashlib.sha256(repr((name, now // seconds)).encode()).hexdigest()
    [(total, spent)] = sql(
        "INSERT INTO swarm_quotas (until, name, count, cost) VALUES (?, ?, ?, ?) ON CONFLICT (until, name) DO UPDATE"
        " SET count = swarm_quotas.count + excluded.count, cost = swarm_quotas.cost + excluded.cost"
        " RETURNING count, cost",
        *(until, digest[:32], count, cost),
    )
    return Used(total, spent, until)


def drop_expired(sql: Sql) -> None:
    sql("DELETE FROM swarm_quotas WHERE until <= ?", int(time.time()))
