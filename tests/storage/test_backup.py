"""A backup holds the whole database as it stood at one moment, and restores to either kind."""

import os
from pathlib import Path

import pytest

from swarm import Agent, Runtime, Team
from swarm.storage import backup, quotas
from swarm.storage.store import Store
from swarm.support.errors import StorageError, UsageError
from tests.helpers.provider import tool


def refund(order: int):
    return f"Refunded {order}."


def team():
    return Team(
        [Agent("clerk", prompt="<clerk>", memory=True, tools=[refund], approve=["refund"], approver="operator")]
    )


def contents(database):
    with database.transaction() as sql:
        return {one.name: [row for rows in one.batches(sql) for row in rows] for one in backup._tables()}


@pytest.fixture(params=["sqlite", "postgres"])
def new_database(request, provider):
    if request.param == "postgres":
        return request.getfixturevalue("cluster").new_database
    return iter(["live.db", "restored.db"]).__next__


@pytest.fixture
def db(new_database):
    return new_database()


@pytest.fixture
def live(db, provider):
    provider.script(clerk=[tool("remember", fact="Likes tea."), "Noted.", "Gone.", tool("refund", order=7)])
    with Runtime(team(), db=db) as runtime:
        chat = runtime.chat("t", user="ann")
        chat.send("I like tea", attach=[("a.txt", b"one"), ("b.txt", b"two")])
        chat.feedback(True, "Quick")
        chat.send("Undone")
        chat.undo()
        chat.send("Refund 7")
        for text in ("First", "Second", "Third"):
            chat.post_event(text, after=600)
        runtime.store.signing_key("tokens")
        with runtime.store.database.transaction(write=True) as sql:
            quotas.add(sql, ("ann",), 86400, 1)
        yield runtime


def test_a_restored_database_has_everything_and_carries_on(live, new_database, provider, monkeypatch):
    monkeypatch.setattr(backup, "ROWS_AT_ONCE", 2)
    assert backup.back_up(live.store.database, Path("backup.db")) == 1
    assert Path("backup.db").stat().st_mode & 0o777 == 0o600 and not list(Path().glob(".partial*"))
    with Store("backup.db") as saved, Runtime(team(), db=new_database()) as restored:
        restored.store.signing_key("tokens")
        backup.copy_whole(saved.database, restored.store.database)
        assert contents(restored.store.database) == contents(live.store.database)
        assert restored.store.entries("t", undone=True) == live.store.entries("t", undone=True)
        assert restored.store.signing_key("tokens") == live.store.signing_key("tokens")
        assert (restored.inbox(), restored.memories("ann")) == (live.inbox(), live.memories("ann"))
        chat = restored.chat("t")
        assert [one["text"] for one in chat.mailbox()] == ["First", "Second", "Third"]
        assert [chat.attachment(one["digest"]) for one in chat.history()[0]["attachments"]] == [b"one", b"two"]
        assert restored.store.traces("t")[0]["feedback"]["comment"] == "Quick"
        assert len(restored.store.search("tea", 5)) == 1
        assert chat.finish(decisions={chat.pending[0]["id"]: True}, operator="kim").status == "done"
        chat.post_event("Fourth", after=600)
        with pytest.raises(UsageError, match="not empty"):
            backup.copy_whole(saved.database, restored.store.database)


def test_turns_go_on_during_a_backup_and_are_not_in_it(live, db, monkeypatch):
    before, batches = contents(live.store.database), backup.Table.batches

    def with_a_turn(table, sql):
        assert live.chat(table.name).send("Meanwhile").status == "done"
        return batches(table, sql)

    with Store(db) as other, monkeypatch.context() as patch:
        patch.setattr(backup.Table, "batches", with_a_turn)
        backup.back_up(other.database, Path("backup.db"))
    with Store("backup.db") as saved:
        assert contents(saved.database) == before


def test_a_backup_that_fails_leaves_the_old_file_and_nothing_else(live, monkeypatch):
    def broken(table, sql):
        raise StorageError("The disk is full.")

    Path("out").mkdir()
    Path("out/backup.db").write_text("old")
    monkeypatch.setattr(backup.Table, "batches", broken)
    with pytest.raises(StorageError):
        backup.back_up(live.store.database, Path("out/backup.db"), overwrite=True)
    assert [path.read_text() for path in Path("out").iterdir()] == ["old"]


@pytest.mark.slow
def test_the_commands_overwrite_nothing_unasked(chat, swarm):
    assert "no database" in swarm("backup", "b.db", "--db", "typo.db", code=2).stderr
    assert "no database" in swarm("restore", "typo.db", "--db", "new.db", code=2).stderr
    assert not list(Path().glob("[bn]*.db"))
    chat.send("Hello")
    swarm("backup", "b.db")
    assert "--overwrite" in swarm("backup", "b.db", code=2).stderr
    assert "itself" in swarm("backup", os.environ["SWARM_DB"], "--overwrite", code=2).stderr
    assert "cannot be written" in swarm("backup", "missing/b.db", code=2).stderr
    swarm("backup", "b.db", "--overwrite")
    assert "not empty" in swarm("restore", "b.db", code=2).stderr
    swarm("restore", "b.db", "--db", "new.db")
    assert swarm.json("threads", "list", "--db", "new.db") == swarm.json("threads", "list")
