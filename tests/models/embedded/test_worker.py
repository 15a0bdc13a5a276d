"""The thread that the embedded model runs on."""

import asyncio
import itertools
import threading

import pytest

from swarm.models.embedded.inference.worker import Worker
from swarm.support.errors import ModelError


async def collect(stream):
    return [item async for item in stream]


def test_requests_run_one_at_a_time_on_a_daemon_thread():
    worker, order = Worker(), []

    def work(name):
        for _ in range(3):
            order.append(name)
            yield threading.current_thread().daemon

    async def both():
        return await asyncio.gather(*(collect(worker.stream(lambda name=name: work(name))) for name in "ab"))

    assert asyncio.run(both()) == [[True] * 3] * 2
    assert order == list("aaabbb")


def test_cancelling_stops_work_that_has_yielded_nothing_and_drops_work_that_waits():
    worker, started, ran = Worker(), threading.Event(), []

    def endless():
        while True:
            started.set()
            worker.check()

    async def cancel_both():
        tasks = [asyncio.create_task(collect(worker.stream(work))) for work in (endless, lambda: [ran.append(1)])]
        await asyncio.to_thread(started.wait)
        for task in reversed(tasks):
            task.cancel()
            await asyncio.wait([task])
        return await collect(worker.stream(lambda: ["next"]))

    assert asyncio.run(cancel_both()) == ["next"]
    assert not ran


def test_a_blocking_consumer_that_stops_reading_frees_the_worker():
    worker = Worker()
    endless = worker.run(itertools.count)
    assert next(endless) == 0
    endless.close()
    assert list(worker.run(lambda: ["next"])) == ["next"]


def test_an_error_reaches_its_consumer_and_the_worker_carries_on():
    worker = Worker()

    def failing():
        yield "half"
        raise ModelError("broken")

    with pytest.raises(ModelError, match="broken"):
        list(worker.run(failing))
    assert list(worker.run(lambda: [1])) == [1]
