"""What a server does unasked: it serves the mailbox, calls the webhook, finishes deletions and hears cancellations."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from functools import partial

from swarm.graph.requests import ServeMail
from swarm.runtime.mailbox import webhook
from swarm.runtime.mailbox.dispatcher import Dispatcher
from swarm.runtime.open_thread import stream_of
from swarm.server.cancelling import obey_other_replicas
from swarm.server.errors import HttpError
from swarm.server.open_files import room_for_streams
from swarm.server.service import Service
from swarm.support.background import in_thread
from swarm.support.errors import SwarmError
from swarm.support.secrets import redact_error

EVERY_SECONDS = 1
_log = logging.getLogger("uvicorn.error")


def prepare(service: Service) -> None:
    """Raises for a mistake in the team or the settings, so that it stops the start."""
    service.runtime.compile()
    for warning in service.runtime.prepare_knowledge():
        _log.warning("%s", " ".join(warning.split()))
    service.adopt_named_tokens()
    service.turns.live.most_streams = room_for_streams(service.turns.limit)


class Upkeep:
    """Entering it starts the jobs on the running loop."""

    def __init__(self, service: Service, grace: float) -> None:
        self._service, self._grace = service, grace

    def __enter__(self) -> "Upkeep":
        self._service.turns.live.closed = False
        self._jobs = asyncio.create_task(_keep_up(self._service))
        self._attending = asyncio.create_task(_attend_turns(self._service))
        return self

    def __exit__(self, *error: object) -> None:
        self._jobs.cancel()
        self._attending.cancel()

    def wind_down(self) -> None:
        """Take up no more mail, and end the event streams."""
        self._jobs.cancel()
        self._service.turns.live.close()

    async def drain(self) -> None:
        self.wind_down()
        await self._service.turns.drain(self._service.runtime, self._grace)


async def _keep_up(service: Service) -> None:
    """Runs until it is cancelled. The jobs are apart, so that a slow webhook delays no mail."""
    runtime = service.runtime
    dispatcher = Dispatcher(runtime, partial(_serve_mail, service), lambda: service.turns.room)
    jobs: list[Callable[[], Awaitable[object]]] = [dispatcher.run]
    jobs += [partial(in_thread, job) for job in (runtime.store.database.finish_scrub, runtime.drop_deleted)]
    if webhook.configured():
        jobs.append(partial(in_thread, partial(webhook.deliver_due, service.runtime.store)))
    await asyncio.gather(*map(_repeat, jobs))


async def _attend_turns(service: Service) -> None:
    """Hear cancellations and deliver texts, until cancelled. Unlike the other jobs, these go on during a drain."""
    delivering = (_repeat(courier.run) for courier in service.couriers)
    await asyncio.gather(_repeat(partial(obey_other_replicas, service)), *delivering)


def _serve_mail(service: Service, thread_id: str) -> "asyncio.Task[None]":
    chat = service.runtime.chat(thread_id)
    return service.turns.start(chat, stream_of(chat, ServeMail())).task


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
