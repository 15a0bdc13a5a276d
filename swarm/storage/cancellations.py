"""Requests to cancel a turn that another process runs. One lasts only while its sender waits for the turn to end."""

import time
from typing import NamedTuple

from swarm.storage.database import Database

LIFE_SECONDS = 30  # in case its sender dies


class Cancellation(NamedTuple):
    """It cancels the run that was under way when the thread had reached `seq`, and no later run."""

    id: str
    thread_id: str
    seq: int
    by_staff: int


def post(database: Database, request: Cancellation) -> None:
    with database.transaction(write=True) as sql:
        sql("DELETE FROM swarm_cancellations WHERE expires < ?", time.time())
        sql("INSERT INTO swarm_cancellations VALUES (?, ?, ?, ?, ?)", *request, time.time() + LIFE_SECONDS)


def withdraw(database: Database, request: Cancellation) -> None:
    with database.transaction(write=True) as sql:
        sql("DELETE FROM swarm_cancellations WHERE id = ?", request.id)


def waiting(database: Database) -> list[Cancellation]:
    with database.transaction() as sql:
        rows = sql("SELECT id, thread_id, seq, by_staff FROM swarm_cancellations WHERE expires >= ?", time.time())
    return [Cancellation(*row) for row in rows]
