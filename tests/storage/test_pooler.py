"""PostgreSQL behind a transaction pooler, and after a restart."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext

import psycopg
import pytest

from swarm import open_chat
from swarm.storage.backends.postgres import POOL_SIZE, Postgres
from swarm.storage.backends.postgres_locks import lock_key
from swarm.support.errors import StorageError
from tests.helpers.common import until
from tests.helpers.pooler import BACKENDS, PROGRAM, transaction_pooler
from tests.helpers.postgres import query
from tests.helpers.provider import Answer, hand, tool


@pytest.fixture
def direct(provider, cluster):
    return cluster.new_database()


@pytest.fixture
def pooled(direct, cluster):
    if not PROGRAM:
        assert not os.environ.get("CI"), "CI must install PgBouncer"
        pytest.skip("PgBouncer is not installed")
    with transaction_pooler(cluster) as port:
        os.environ["SWARM_DB"] = direct.replace(f":{cluster.port}/", f":{port}/")
        sessions(os.environ["SWARM_DB"])  # so that there are several backends to alternate between
        yield os.environ["SWARM_DB"]


def sessions(url):
    """What other clients would find on each of the pooler's backends."""
    state = "SELECT current_setting('search_path'), current_setting('idle_in_transaction_session_timeout'),"
    state += " (SELECT count(*) FROM pg_prepared_statements)"
    with ExitStack() as stack:
        return [stack.enter_context(psycopg.connect(url)).execute(state).fetchone() for _ in range(BACKENDS)]


def locks(url):
    return len(query(url, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"))


def test_concurrent_turns_work_and_leave_nothing_on_the_pooled_connections(pooled, direct, provider):
    before = sessions(pooled)
    provider.rule = lambda seen: "Hello"

    def converse(name):
        with open_chat(thread=name) as chat:
            return [chat.send(f"Message {number}").status for number in range(8)]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(converse, "abc")) == [["done"] * 8] * 3
    assert (sessions(pooled), locks(direct)) == (before, 0)
    assert query(direct, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []


@pytest.mark.slow
def test_a_lock_dies_with_its_process(pooled, direct, provider, swarm, effects):
    release = threading.Event()
    provider.script(front=[hand("money")], money=[tool("pay", euros=1), Answer(calls=[], hold=release)])
    process = swarm.start("ask", "Pay", "--thread", "t")
    until(lambda: len(provider.to("money")) == 2)
    with closing(Postgres(pooled)) as other:
        assert other.try_lock("t") is None
    process.kill()
    release.set()
    until(lambda: not locks(direct), 10)
    with open_chat(thread="t") as chat:
        assert (chat.finish().status, effects()) == ("done", ["pay 1"])


def test_releasing_one_lock_never_lets_go_of_the_others(pooled, direct):
    with closing(Postgres(pooled)) as database, ThreadPoolExecutor() as pool, psycopg.connect(direct) as rival:
        first, kept = database.try_lock("first"), database.try_lock("kept")
        first()
        churning = pool.submit(lambda: [database.try_lock("brief")() for _ in range(300)])
        while not churning.done():
            assert rival.execute(f"SELECT pg_try_advisory_lock({lock_key('kept')})").fetchone() == (False,)
        churning.result()
        # A snapshot that is held for as long as a turn would hold up vacuuming.
        snapshots = "SELECT backend_xmin FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE locktype = 'advisory'"
        assert query(direct, snapshots) == [(None,)]
        kept()
        assert locks(direct) == 0


@pytest.mark.slow
@pytest.mark.parametrize("used_while_down", [False, True])
@pytest.mark.parametrize("in_transaction", [False, True])
def test_requests_work_at_once_after_a_restart(direct, cluster, used_while_down, in_transaction):
    with closing(Postgres(direct)) as database:

        def count():
            with database.transaction() if in_transaction else nullcontext(database.read) as sql:
                return sql("SELECT count(*) FROM swarm_threads")

        def request():
            database.try_lock("t")()
            return count()

        with ExitStack() as stack:
            for _ in range(POOL_SIZE):
                stack.enter_context(database.transaction())
        request()
        cluster.stop()
        try:
            if used_while_down:
                with pytest.raises(StorageError, match="refused"):
                    count()
        finally:
            cluster.start()
        started = time.monotonic()
        assert request() == [(0,)]
        assert time.monotonic() - started < 3
