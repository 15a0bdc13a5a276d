"""A process that forks after it has used the library."""

import multiprocessing
import os
import signal

import httpx2
import pytest

from swarm import open_chat
from swarm.models.embedded.inference.worker import Worker
from swarm.storage.store import Store
from swarm.support import background
from tests.helpers.common import until

FORK = multiprocessing.get_context("fork")


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, provider):
    if request.param == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()


def in_child(work):
    """Start the work in a forked child, and return what waits for its result."""
    results = FORK.Queue()
    process = FORK.Process(target=lambda: results.put(work()), daemon=True)
    process.start()
    return lambda: (results.get(timeout=60), process.join(60))[0]


def said(chat):
    return [message["content"] for message in chat.history() if message["role"] == "user"]


def test_a_chat_works_in_the_child_and_then_in_the_parent(db, chat):
    chat.send("before")
    assert in_child(lambda: (chat.send("child").status, chat.close())[0])() == "done"
    assert (chat.send("after").status, said(chat)) == ("done", ["before", "child", "after"])


def test_what_a_child_writes_after_its_parent_has_closed_is_kept(db, chat):
    barrier = FORK.Barrier(2)

    def write_twice():
        chat.send("first")
        barrier.wait(60)
        barrier.wait(60)
        return chat.send("second").status

    chat.send("before")
    result = in_child(write_twice)
    barrier.wait(60)
    chat.close()
    barrier.wait(60)
    assert (result(), said(chat)) == ("done", ["before", "first", "second"])


def test_a_child_has_its_own_copy_of_a_database_in_memory(provider):
    with open_chat(db=":memory:") as chat:
        chat.send("before")
        assert in_child(lambda: chat.send("child") and said(chat))() == ["before", "child"]
        assert said(chat) == ["before"]


def test_a_child_neither_holds_nor_releases_its_parent_s_lock(db):
    with Store() as store, Store() as rival:
        release = store.database.try_lock("t")
        assert in_child(lambda: (release(), store.database.try_lock("t"), store.database.close()))() == (None,) * 3
        assert rival.database.try_lock("t") is None
        release()
        assert rival.database.try_lock("t")


def test_a_lock_dies_with_its_process_although_a_child_lives_on(db):
    reader, writer = os.pipe()

    def lock_fork_and_die():
        store = Store()
        assert store.database.try_lock("t")
        if not os.fork():
            os.close(writer)
            os.read(reader, 1)
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)

    (process := FORK.Process(target=lock_fork_and_die)).start()
    with os.fdopen(reader), os.fdopen(writer, "w"), Store() as store:
        assert until(lambda: process.exitcode) == -signal.SIGKILL
        assert until(lambda: store.database.try_lock("t"), 20)


def test_an_http_client_with_a_pooled_connection_works_in_both_processes(provider):
    client = httpx2.AsyncClient()

    async def port():
        messages = [{"role": "system", "content": "<front>"}, {"role": "user", "content": "Hello"}]
        body = {"model": "test-model", "messages": messages}
        async with client.stream("POST", f"{provider.url}/chat/completions", json=body) as response:
            address = response.extensions["network_stream"].get_extra_info("client_addr")
            await response.aread()
            return address[1]

    def used():
        return background.start(port()).result(60)

    parents = used()
    assert in_child(used)() != parents
    assert used() == parents


def test_the_embedded_model_s_worker_serves_a_child():
    worker = Worker()
    assert list(worker.run(lambda: "a")) == ["a"]
    assert in_child(lambda: list(worker.run(lambda: "b")))() == ["b"]
    assert list(worker.run(lambda: "c")) == ["c"]
