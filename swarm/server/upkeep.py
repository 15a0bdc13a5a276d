"""What a server does unasked: it starts due fallbacks, calls the webhook, finishes deletions and hears cancellations.

Every replica does so. A fallback or a call is first claimed in the database, for a time, so only one of them gets it.
"""

import asyncio
import logging
import time
import traceback
from collections.abc import Awaitable, Callable
from functools import partial

from swarm.runtime import webhook
from swarm.server.cancelling import obey_other_replicas
from swarm.server.errors import HttpError
from swarm.server.ownership import is_ours
from swarm.server.service import Service
from swarm.storage import inbox
from swarm.storage.rows import ThreadRow
from swarm.support.background import in_thread
from swarm.support.errors import Conflict, SwarmError
from swarm.support.secrets import redact_error

EVERY_SECONDS = 1
CLAIM_SECONDS = 30
_log = logging.getLogger("uvicorn.error")


async def keep_up(service: Service) -> None:
    """Runs until it is cancelled. The jobs are apart, so that a slow webhook delays no fallback."""
    runtime = service.runtime
    jobs: list[Callable[[], Awaitable[object]]] = [partial(start_fallbacks, service)]
    jobs += [partial(in_thread, job) for job in (runtime.store.database.finish_scrub, runtime.drop_deleted)]
    if webhook.configured():
        jobs.append(partial(in_thread, partial(webhook.deliver_due, service.runtime.store)))
    await asyncio.gather(*map(_repeat, jobs))


async def hear_cancellations(service: Service) -> None:
    """Runs until it is cancelled. Unlike the other jobs, it must go on while the server drains."""
    await _repeat(partial(obey_other_replicas, service))


async def start_fallbacks(service: Service) -> None:
    runtime, turns = service.runtime, service.turns
    for row in await in_thread(partial(_overdue, service)):
        if turns.is_full:
            return
        until = time.time() + CLAIM_SECONDS
        if await in_thread(partial(_claim, service, row.thread_id, until)):
            chat = runtime.chat(row.thread_id)
            turns.start(chat, chat.stream_finish(), staff=True, admit=partial(_still_claimed, service, until))


def _overdue(service: Service) -> list[ThreadRow]:
    database = service.runtime.store.database
    with database.transaction() as sql:
        rows = inbox.overdue(sql, service.runtime.routing)
    return [row for row in rows if is_ours(service.runtime, row)]


def _claim(service: Service, thread_id: str, until: float) -> bool:
    with service.runtime.store.database.transaction(write=True) as sql:
        return inbox.claim_overdue(sql, thread_id, until)


async def _still_claimed(service: Service, until: float, row: ThreadRow) -> None:
    """Under the thread's lock. Whatever has happened in the thread since the claim has replaced it."""

    def due() -> float | None:
        with service.runtime.store.database.transaction() as sql:
            return inbox.due_at(sql, row.thread_id)

    if await in_thread(due) != until:
        raise Conflict("The thread has moved on.")


async def _repeat(job: Callable[[], Awaitable[object]]) -> None:
    last = ""
    while True:
        try:
            await job()
            last = ""
        except Exception as error:
            if str(error) != last:  # A database that is away is not reported every second.
                expected = isinstance(error, SwarmError | HttpError)
                cause = str(error) if expected else traceback.format_exc()
                _log.warning("Background work failed: %s", redact_error(cause))
            last = str(error)
        await asyncio.sleep(EVERY_SECONDS)
