"""What can happen to a connection."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from swarm import open_chat
from swarm.storage.backends.postgres import Postgres
from tests.helpers.common import until
from tests.helpers.postgres import PASSWORD, free_port, query
from tests.helpers.provider import Answer, hand, tool


@pytest.fixture(autouse=True)
def url(provider, cluster):
    os.environ["SWARM_DB"] = cluster.new_database()
    return os.environ["SWARM_DB"]


@pytest.fixture
def held(chat, provider):
    """A turn that has paid once, and whose model will ask to pay again when the event is set."""
    release = threading.Event()
    provider.script(
        front=[hand("money")], money=[tool("pay", euros=1), Answer(calls=[tool("pay", euros=2)], hold=release)]
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(chat.send, "Pay twice")
        until(lambda: len(provider.to("money")) == 2)
        yield lambda: release.set() or running.result()
        release.set()


def cut_locks(url):
    query(url, "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'")


def test_a_writer_that_lost_its_lock_stops_writing_and_runs_no_tool(chat, held, url, effects):
    cut_locks(url)
    turn = held()
    assert (turn.status, effects()) == ("failed", ["pay 1"])
    assert "lock" in turn.error
    assert chat.finish().status == "done"


def test_a_writer_that_was_replaced_adds_nothing_to_its_successor_s_turn(chat, held, url, effects):
    cut_locks(url)
    with open_chat(thread="t") as successor:
        assert successor.send("Never mind").status == "done"
        before = successor.history()
        assert held().status == "failed"
        assert (successor.history(), effects()) == (before, ["pay 1"])
        assert successor.send("Still there?").status == "done"


@pytest.mark.slow
def test_a_server_that_crashes_fails_the_turn_clearly_and_it_can_be_finished(chat, held, cluster, provider, effects):
    cluster.stop()
    try:
        turn = held()
    finally:
        cluster.start()
    assert (turn.status, PASSWORD in turn.error) == ("failed", False)
    assert "cannot be used" in turn.error
    assert (chat.finish().status, effects()) == ("done", ["pay 1"])
    assert "pay 1 went through" in provider.requests[-1].text


@pytest.mark.slow
def test_the_password_is_never_printed(swarm, url, cluster):
    port = f":{cluster.port}/"
    wrong = [
        url.replace(port, f":{free_port()}/"),
        url + "_missing",
        url.replace(PASSWORD, PASSWORD + "x"),
        url.replace(PASSWORD, "x@" + PASSWORD),
        url.replace(PASSWORD, "x/" + PASSWORD),
        url.replace(PASSWORD, PASSWORD + "%zz"),
        url.replace(f":{PASSWORD}", "") + f"_missing?password={PASSWORD}",
    ]
    for address in wrong:
        out, err = swarm.start("threads", "list", "--db", address, quick=True).communicate()
        assert (out, err.startswith("Error: The database"), PASSWORD in err) == ("", True, False), err


def test_another_program_s_checkpoints_are_left_alone(url, provider):
    query(url, "CREATE TABLE public.checkpoints AS SELECT 't' AS thread_id, 'theirs' AS checkpoint_id")
    with open_chat(thread="t") as chat:
        chat.send("Hello")
    assert query(url, "SELECT * FROM public.checkpoints") == [("t", "theirs")]


def test_a_limit_on_the_length_of_transactions_does_not_end_a_lock(url):
    if not query(url, "SELECT 1 FROM pg_settings WHERE name = 'transaction_timeout'"):
        pytest.skip("transaction_timeout came with PostgreSQL 17")
    with closing(Postgres(url)) as other:
        other.try_lock("first use")()  # The tables are made before the limit applies.
        query(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET transaction_timeout = '400ms'")
        with closing(Postgres(url)) as holder:
            assert holder.try_lock("kept")
            release = holder.try_lock("released")
            time.sleep(0.6)
            assert other.try_lock("kept") is None
            release()  # This carries the other lock over to a new transaction.
            time.sleep(0.6)
            assert other.try_lock("kept") is None
