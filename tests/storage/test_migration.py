"""Raising a database from format 1, and reading one that cannot be raised."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from swarm.log.stored import EntryRow
from swarm.storage.backends import schema
from swarm.storage.database import FORMAT
from swarm.storage.memory.items import ItemStore
from swarm.storage.rows import find_request, insert_entries
from swarm.storage.store import Store
from swarm.support.errors import StorageError
from tests.helpers.old_databases import FIXTURES, format_1, query
from tests.helpers.pooler import PROGRAM, transaction_pooler

FORK = multiprocessing.get_context("fork")
ENTRIES = "SELECT thread_id, seq, turn, undone, at, kind, text, words, body FROM swarm_entries ORDER BY 1, 2"
direct = pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(params=["sqlite", "postgres", "pooler"])
def db(request):
    """The database, and in SWARM_DB the way by which the product reaches it."""
    os.environ["SWARM_DB"] = old = format_1(request)
    with ExitStack() as stack:
        if request.param == "pooler":
            if not PROGRAM:
                pytest.skip("PgBouncer is not installed")
            cluster = request.getfixturevalue("cluster")
            port = stack.enter_context(transaction_pooler(cluster))
            os.environ["SWARM_DB"] = old.replace(f":{cluster.port}/", f":{port}/")
        yield old


def state(db):
    """The format, the number of threads that name a checkpoint, and the columns of an entry."""
    [(version,)] = query(db, "SELECT version FROM swarm_format" if "://" in db else "PRAGMA user_version")
    [(checkpoints,)] = query(db, "SELECT count(checkpoint) FROM swarm_threads")
    return version, checkpoints, len(query(db, "SELECT * FROM swarm_entries")[0])


def open_it():
    with Store() as store:
        assert store.get("long").turns == 8


def exit_codes(*targets):
    processes = [FORK.Process(target=target, daemon=True) for target in targets]
    for process in processes:
        process.start()
    return [process.join(60) or process.exitcode for process in processes]


def test_a_migration_that_is_killed_changes_nothing(db):
    def die_before_the_commit():
        migrate = schema.migrate
        schema.migrate = lambda *arguments: migrate(*arguments) or os.kill(os.getpid(), signal.SIGKILL)
        open_it()

    entries = query(db, ENTRIES)
    assert (exit_codes(die_before_the_commit), state(db)) == ([-signal.SIGKILL], (1, 1, 9))
    open_it()
    assert (state(db), query(db, ENTRIES)) == ((FORMAT, 0, 10), entries)


def test_processes_that_all_find_format_1_migrate_it_once(db):
    barrier = FORK.Barrier(3)

    def open_together():
        is_current = schema.is_current
        schema.is_current = lambda *arguments: (is_current(*arguments), barrier.wait(60))[0]
        open_it()

    entries = query(db, ENTRIES)
    assert exit_codes(*[open_together] * 3) == [0] * 3
    assert (state(db), query(db, ENTRIES)) == ((FORMAT, 0, 10), entries)


@direct
def test_a_later_step_is_taken_once_and_keeps_the_format_and_the_checkpoints(db, monkeypatch):
    open_it()
    query(db, "UPDATE swarm_threads SET checkpoint = 'c' WHERE thread_id = 'long'")
    step = schema.Step("swarm_later", ("CREATE TABLE swarm_later (n INTEGER)", "INSERT INTO swarm_later VALUES (1)"))
    monkeypatch.setattr(schema, "STEPS", (*schema.STEPS, step))
    open_it()
    monkeypatch.delattr(schema, "migrate")
    open_it()
    assert (state(db), query(db, "SELECT n FROM swarm_later")) == ((FORMAT, 1, 10), [(1,)])


@direct
def test_old_and_new_keys_find_their_latest_entry(db):
    long_key = os.urandom(4000).hex()
    for seq, key in [(1, "old"), (2, long_key)]:
        body = f'{{"data":{{"key":"{key}"}}}}'
        query(db, f"UPDATE swarm_entries SET undone = 1, body = '{body}' WHERE thread_id = 'long' AND seq = {seq}")
    query(db, """UPDATE swarm_entries SET body = '{"key"' WHERE thread_id = 'killed' AND seq = 1""")
    with Store() as store, store.database.transaction(write=True) as sql:
        assert [find_request(sql, "long", key).seq for key in ("old", long_key)] == [1, 2]
        insert_entries(sql, "long", [EntryRow(99, 9, 0, 0, {"kind": "end", "data": {"key": "old"}})])
        assert (find_request(sql, "long", "old").seq, find_request(sql, "paused", "old")) == (99, None)


def threads(*words):
    # Root may write anywhere, unless it gives that up.
    humble = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    command = [*humble, sys.executable, "-c", "from swarm.cli import main; main()", "threads", *words]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(("fixture", "folder_mode"), [("format-1.db", 0o755), ("format-2.db", 0o555)])
def test_an_old_file_that_is_read_only_is_read_whole_and_not_changed(fixture, folder_mode):
    Path("old").mkdir()
    os.environ["SWARM_DB"] = db = shutil.copyfile(FIXTURES / fixture, "old/threads.db")
    Path(db).chmod(0o444)
    Path("old").chmod(folder_mode)
    for words in [("search", "wire"), ("export", "paused")]:
        assert "Wire 900" in threads(*words).stdout, words
    assert threads("copy", "--to", "new.db").returncode == 0
    refused = threads("delete", "paused", "--yes")
    assert (refused.returncode, "choose another with --db" in refused.stderr) == (1, True)
    assert Path(db).read_bytes() == (FIXTURES / fixture).read_bytes()
    assert query("new.db", ENTRIES) == query(shutil.copyfile(db, "original.db"), ENTRIES)


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_a_role_that_may_only_read_is_told_to_have_the_owner_migrate(db):
    role = f"reader_{db.rpartition('/')[2]}"
    query(db, f"CREATE ROLE {role} LOGIN PASSWORD 'only-reads' IN ROLE pg_read_all_data")
    reader = f"postgresql://{role}:only-reads@{db.partition('@')[2]}"
    with Store(reader) as store:
        with pytest.raises(StorageError, match="Open it once as the owner"):
            store.get("paused")
        assert state(db) == (1, 1, 9)
        open_it()
        assert [row.thread_id for row, _ in store.search("wire 900", 5)] == ["paused"]


def test_a_released_database_loses_its_old_index_and_is_searched_like_a_new_one():
    db = shutil.copyfile(FIXTURES / "format-2-staff.db", "two.db")
    query(db, "UPDATE swarm_entries SET text = 'Søren', words = 'søren' WHERE thread_id = 'filed' AND kind = 'user'")
    query(db, """UPDATE swarm_items SET owner = '', value = '{"fact": "दिल्ली 서울"}', words = 'द ल 서울'""")
    with Store(db) as store:
        assert [row.thread_id for text in ("søren", "soren") for row, _ in store.search(text, 5)] == ["filed"] * 2
        assert {item.score for item in ItemStore(store.database).search((), query="दिल्ली 서울")} == {1}
    assert query(db, "SELECT name FROM sqlite_master WHERE name LIKE 'swarm_search%'") == []
