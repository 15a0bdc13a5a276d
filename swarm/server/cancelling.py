"""Cancelling a turn, whichever worker or replica runs it."""

import asyncio
import time
from functools import partial

from swarm.log.entries import End
from swarm.server.service import Service
from swarm.storage import cancellations
from swarm.storage.rows import ThreadRow
from swarm.support.background import in_thread
from swarm.support.calls import new_id
from swarm.support.errors import Forbidden

WAIT_SECONDS = 4
POLL_SECONDS = 0.1
NOT_STOPPED = (
    "No server has stopped the turn. Its process may have died, a command or program may be running it, "
    "or a member of staff may have started it."
)


async def cancel(service: Service, row: ThreadRow, by_staff: bool) -> bool:
    """Whether there was a turn to cancel. Only staff can cancel what staff have started."""
    here = service.turns.of(row.thread_id)
    begun = [turn for turn in here if turn.accepted_at is not None]  # The others wait for the thread's lock.
    if not by_staff and any(turn.staff for turn in begun):
        raise Forbidden("A member of staff started this work, so only an operator can cancel it.")
    if cancelled := [turn for turn in here if by_staff or not turn.staff]:
        for turn in cancelled:
            turn.chat.cancel()
        await asyncio.wait([turn.task for turn in cancelled], timeout=WAIT_SECONDS)
    if row.status == "running" and all(turn.accepted_at is None for turn in cancelled):
        return await _cancel_elsewhere(service, row, by_staff)
    return bool(cancelled)


async def obey_other_replicas(service: Service) -> None:
    if not any(turn.accepted_at is not None for turn in service.turns):
        return
    for request in await in_thread(partial(cancellations.waiting, service.runtime.store.database)):
        for turn in service.turns.of(request.thread_id):
            meant = turn.accepted_at is not None and turn.accepted_at <= request.seq
            if meant and (request.by_staff or not turn.staff):
                turn.chat.cancel()


async def _cancel_elsewhere(service: Service, row: ThreadRow, by_staff: bool) -> bool:
    store, deadline = service.runtime.store, time.monotonic() + WAIT_SECONDS
    request = cancellations.Cancellation(new_id(), row.thread_id, row.last_seq, int(by_staff))
    await in_thread(partial(cancellations.post, store.database, request))
    try:
        while time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
            # The end is read from the transcript, since the next turn may have begun already.
            rows = await in_thread(partial(store.entries, row.thread_id, after=row.last_seq))
            for entry in (one.entry for one in rows if one.seq > row.last_seq):
                if isinstance(entry, End):
                    return entry.status == "cancelled"
        return False
    finally:
        await in_thread(partial(cancellations.withdraw, store.database, request))
