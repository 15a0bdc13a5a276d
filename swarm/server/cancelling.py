"""Cancelling a turn, whichever worker or replica runs it."""

import asyncio
import time
from functools import partial

from swarm.graph.requests import StopRetrying
from swarm.log.entries import End
from swarm.runtime.open_thread import serve_request
from swarm.runtime.serving import STAFFS_WORK
from swarm.server.service import Service
from swarm.storage import mail
from swarm.storage.rows import ThreadRow
from swarm.support.background import in_thread
from swarm.support.errors import Forbidden

WAIT_SECONDS = 4
TOOL_SECONDS = 2  # how long a running tool is given to end, so that its result is known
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
        raise Forbidden(STAFFS_WORK)
    if cancelled := [turn for turn in here if by_staff or not turn.staff]:
        for turn in cancelled:
            turn.cancel(TOOL_SECONDS)
        await asyncio.wait([turn.task for turn in cancelled], timeout=WAIT_SECONDS)
    if row.is_unfinished and all(turn.accepted_at is None for turn in cancelled):
        stopped = await _stop_retrying(service, row, by_staff)
        if stopped or row.status == "running":
            return stopped or await _cancel_elsewhere(service, row, by_staff)
    return bool(cancelled)


async def obey_other_replicas(service: Service) -> None:
    if not any(turn.accepted_at is not None for turn in service.turns):
        return
    for request in await in_thread(partial(mail.cancellations, service.store.database.read)):
        for turn in service.turns.of(request.thread_id):
            meant = turn.accepted_at is not None and turn.accepted_at <= request.body["seq"]
            if meant and (request.body["staff"] or not turn.staff):
                turn.cancel(TOOL_SECONDS)


async def _stop_retrying(service: Service, row: ThreadRow, by_staff: bool) -> bool:
    if not service.runtime.owns(row):
        return False
    return bool(await serve_request(service.runtime.chat(row.thread_id), StopRetrying(by_staff)))


async def _cancel_elsewhere(service: Service, row: ThreadRow, by_staff: bool) -> bool:
    """The request cancels the run that was under way when the thread was read, and no later one."""
    store, deadline = service.runtime.store, time.monotonic() + WAIT_SECONDS
    body = {"seq": row.last_seq, "staff": by_staff}
    request = mail.Mail(row.thread_id, "cancel", body=body, due=time.time() + WAIT_SECONDS)
    await in_thread(partial(mail.ask_to_cancel, store.database, row, request))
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
        await in_thread(partial(mail.withdraw_cancellation, store.database, request))
