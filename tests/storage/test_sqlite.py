"""What can be wrong with a database file."""

import os
import resource
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from swarm import SwarmError, open_chat
from swarm.storage.backends.sqlite import file_uri
from tests.helpers.provider import hand, tool


def foreign(path, mode="DELETE"):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE checkpoints (thread_id)")


def cut_short(path):
    with open_chat(db=path) as chat:
        chat.send("Hello")
    path.write_bytes(path.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (foreign, "another program's database"),
        (lambda path: foreign(path, "WAL"), "another program's database"),
        (lambda path: path.write_text("my notes\n" * 100), "not a SQLite database"),
        (cut_short, "corrupt"),
    ],
)
def test_a_file_that_is_not_a_sound_database_of_ours_is_refused_and_untouched(provider, tmp_path, make, cause):
    make(path := tmp_path / "given.db")
    before, asked = path.read_bytes(), len(provider.requests)
    with pytest.raises(SwarmError, match=cause), open_chat(db=path) as chat:
        chat.send("Hello")
    assert (path.read_bytes(), len(provider.requests)) == (before, asked)


@pytest.mark.parametrize(
    ("db", "cause"), [(".", "not a file"), ("file/x.db", "cannot be used"), ("mysql://x", "mysql")]
)
def test_a_place_that_cannot_hold_a_database_is_named(provider, db, cause):
    Path("file").touch()
    with pytest.raises(SwarmError, match=cause), open_chat(db=db) as chat:
        chat.send("Hello")


def test_the_default_database_is_in_the_data_folder_for_its_user_only(provider, tmp_path):
    del os.environ["SWARM_DB"]
    with open_chat() as chat:
        chat.send("Hello")
        folder = tmp_path / "data" / "ringswarm"
        assert (folder / "threads.db-wal").exists()
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [folder, *folder.rglob("*")]} == {0}


def test_reading_creates_no_database(provider, swarm):
    assert swarm.json("threads", "list") == []
    assert not Path(os.environ["SWARM_DB"]).exists()


def test_a_deleted_thread_leaves_no_text_in_the_file(chat, swarm, tmp_path):
    for _ in range(3):
        chat.send("the-hidden-word " * 500)
    swarm("threads", "delete", "t", "--yes")
    assert not any(b"the-hidden-word" in path.read_bytes() for path in tmp_path.glob("threads.db*") if path.is_file())


@pytest.mark.slow
@pytest.mark.parametrize("folder_mode", [0o555, 0o777])
def test_a_read_only_database_can_be_read_and_says_why_it_cannot_be_written(provider, tmp_path, folder_mode):
    (folder := tmp_path / "kept").mkdir()
    with open_chat(thread="t", db=folder / "x.db") as chat:
        chat.send("Hello")
    before = (folder / "x.db").read_bytes()
    (folder / "x.db").chmod(0o444)
    folder.chmod(folder_mode)
    # Root may write anywhere, unless it gives that up.
    humble = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    command = [*humble, sys.executable, "-c", "from swarm.cli import main; main()"]
    run = lambda *words: subprocess.run([*command, *words, "--db", folder / "x.db"], capture_output=True, text=True)  # noqa: E731
    assert "Hello" in run("threads", "show", "t").stdout
    refused = run("ask", "Again", "--thread", "t")
    assert (refused.returncode, "read-only" in refused.stderr, "Traceback" in refused.stderr) == (1, True, False)
    assert ((folder / "x.db").read_bytes(), len(provider.requests)) == (before, 1)


@pytest.mark.slow
def test_a_full_disk_fails_the_turn_and_loses_nothing_that_was_saved(chat, provider, swarm, effects):
    provider.script(front=[hand("money")], money=["Yes?", tool("pay", euros=3), "x" * 900_000])
    chat.send("Hello")
    chat.close()
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))  # noqa: E731
    process = swarm.start("ask", "Pay 3", "--thread", "t", preexec_fn=limit)
    assert "disk may be full" in process.communicate()[1]
    assert process.returncode == 1
    assert (chat.finish().status, effects()) == ("done", ["pay 3"])
    assert "pay 3 went through" in provider.requests[-1].text


def test_an_old_sqlite_is_refused_before_a_file_is_made(provider, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(SwarmError, match=r"has SQLite 3\.34\.1, and ringswarm needs 3\.35"):
        open_chat(db=tmp_path / "new.db")
    assert not list(tmp_path.glob("new.db*"))


@pytest.mark.parametrize(
    ("path", "uri"),
    [(r"\\files\team\a #1.db", "file:////files/team/a%20%231.db"), (r"C:\50%\a.db", "file:///C:/50%25/a.db")],
)
def test_a_windows_path_is_given_to_sqlite_without_a_host(path, uri):
    assert file_uri(PureWindowsPath(path)) == uri


def test_sqlite_opens_a_path_that_starts_with_two_slashes(tmp_path):
    sqlite3.connect(file_uri(Path(f"/{tmp_path}/é?.db")), uri=True).close()
    assert (tmp_path / "é?.db").exists()
