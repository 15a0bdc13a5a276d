"""Attachments' bytes, and what else a fork takes along."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm.log.stored import EntryRow
from swarm.storage import blobs
from swarm.storage.rows import ThreadRow, insert_entries, insert_thread
from swarm.storage.store import Store
from tests.helpers.old_databases import query


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return request.getfixturevalue("cluster").new_database() if request.param == "postgres" else "threads.db"


@pytest.fixture
def store(db):
    with Store(db) as opened:
        yield opened


def attach(store, thread_id, *files, status="done"):
    """Make a thread with one turn for each file, and return the digests."""
    with store.database.transaction(write=True) as sql:
        digests = [blobs.put(sql, thread_id, data) for data in files]
        insert_thread(sql, ThreadRow(thread_id, turns=len(files), status=status))
        for turn, digest in enumerate(digests, 1):
            stored = {"kind": "user", "data": {"parts": [{"digest": digest, "media_type": "text/plain"}]}}
            insert_entries(sql, thread_id, [EntryRow(turn, turn, 0, 0, stored)])
    return digests


def test_a_fork_shares_the_bytes_of_its_turns_until_the_last_thread_goes(store, db):
    digests = attach(store, "t", b"\0first", b"second")
    store.fork("t", 1, "fork")
    assert [store.blob("fork", digest) for digest in digests] == [b"\0first", None]
    assert query(db, "SELECT count(*) FROM swarm_blobs") == [(2,)]
    store.delete("t")
    assert query(db, "SELECT digest FROM swarm_blobs") == [(digests[0],)]
    assert (store.blob("t", digests[0]), store.blob("fork", digests[0])) == (None, b"\0first")
    store.delete("fork")
    assert query(db, "SELECT digest FROM swarm_blobs UNION SELECT digest FROM swarm_blob_uses") == []


def test_bytes_are_copied_there_and_back(store):
    [digest] = attach(store, "t", b"\xff\0")
    with Store("other.db") as other:
        store.copy_to(other, "t")
        store.delete("t")
        other.copy_to(store, "t")
    assert store.blob("t", digest) == b"\xff\0"


def test_deleting_one_thread_never_takes_the_bytes_that_another_is_adding(store, db):
    def churn(name):
        files = [b"a", b"b"] if name < "c" else [b"b", b"a"]
        for _ in range(25):
            assert [store.blob(name, digest) for digest in attach(store, name, *files)] == files
            store.delete(name)

    with ThreadPoolExecutor() as pool:
        list(pool.map(churn, "abcd"))
    assert query(db, "SELECT digest FROM swarm_blobs") == []


def test_a_fork_of_an_abandoned_turn_is_abandoned(store):
    attach(store, "t", b"a", b"b", status="needs_approval")
    store.fork("t", to="first")
    assert (store.fork("first").status, store.fork("first", 1).status) == ("abandoned", "done")
