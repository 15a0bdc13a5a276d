"""`swarm threads prune`, `list --user`, and attachments and labels in what the commands print."""

import base64
import hashlib
import io
import json
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from swarm import Agent, Team, open_chat
from swarm.cli import threads as commands
from swarm.log.stored import EntryRow
from swarm.storage import blobs, inbox, retention
from swarm.storage.rows import ThreadRow, insert_entries, insert_thread, read_thread_end
from swarm.storage.search import index as search_index
from swarm.storage.store import Store
from swarm.support.errors import UsageError
from swarm.support.periods import seconds_in
from swarm.terminal.output import Output
from swarm.testing import ScriptedModel, call
from tests.helpers.old_databases import query

DAY = 86400
PICTURE = b"\x89PNG not much of a picture"
DIGEST = hashlib.sha256(PICTURE).hexdigest()
both = pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def db(request):
    on_postgres = getattr(request, "param", "") == "postgres"
    return request.getfixturevalue("cluster").new_database() if on_postgres else "t.db"


@pytest.fixture
def store(db):
    with Store(db) as opened:
        yield opened


@pytest.fixture
def threads(db, monkeypatch):
    """Runs a command in this process, and returns its answers and its notes."""

    def run(*words):
        printed = Output(io.TextIOWrapper(io.BytesIO(), "utf-8"))
        monkeypatch.setattr(commands, "output", lambda: printed)
        result = CliRunner().invoke(commands.app, [*words, "--db", db], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return printed.answers.buffer.getvalue().decode(), result.stderr

    return run


def put(store, name, *entries, days=0, user=""):
    rows = [EntryRow(seq, int(one["kind"] != "label"), 0, 0, one) for seq, one in enumerate(entries, 1)]
    with store.database.transaction(write=True) as sql:
        insert_thread(sql, ThreadRow(name, "Title", updated=time.time() - days * DAY, last_seq=len(rows), user=user))
        insert_entries(sql, name, rows)
        if blobs.named_in(rows):
            blobs.put(sql, name, PICTURE)


def with_picture(name, kind="user", **more):
    part = {"digest": DIGEST, "media_type": "image/png", "name": name}
    return {"kind": kind, "text": "Look", "data": {"parts": [part]}, **more}


def names(store):
    return {row.thread_id for row in store.recent(None)}


@both
def test_a_thread_is_read_with_its_last_turns_that_were_not_undone(db, store):
    def end(name, turns):
        row, entries = read_thread_end(store.database.read, name, turns)
        assert row == store.get(name)
        return [one.entry.text for one in entries if one.stored["kind"] == "user"]

    put(store, "empty")
    model = ScriptedModel(desk=["a", "b", "c"])
    with open_chat(Team([Agent("desk")]), thread="t", db=db, model=model, user="ann") as chat:
        for text in ("one", "two", "three"):
            chat.send(text)
        chat.undo()
    assert [end("t", 1), end("t", 2), end("t", 9), end("empty", 1)] == [["two"], ["one", "two"], ["one", "two"], []]
    assert read_thread_end(store.database.read, "missing", 1) is None


def test_a_period_needs_a_unit():
    assert [seconds_in(text) for text in ("30m", "12h", "1.5d", "2w")] == [1800, 43200, 1.5 * DAY, 14 * DAY]
    for text in ("90", "", "0d", "-1d", "3 months", "1M", "infd"):
        with pytest.raises(UsageError, match="is not a period"):
            seconds_in(text)


@both
def test_prune_takes_all_of_an_idle_thread_and_keeps_those_that_are_needed(store, db, threads, monkeypatch):
    model = ScriptedModel(a=[call("remember", fact="Likes tea."), "Noted."])
    with open_chat(Team([Agent("a", memory=True)]), thread="old", db=db, model=model, user="ann") as chat:
        chat.send("I like tea")
    query(db, "UPDATE swarm_threads SET updated = 1")
    put(store, "picture", with_picture("a.png"), days=91)
    monkeypatch.setattr(search_index, "FEWEST_ENTRIES", 1)
    store.search("tea", 1)
    for name, days in [("young", 89), ("running", 100), ("waiting", 100)]:
        put(store, name, days=days)
    with store.database.transaction(write=True) as sql:
        inbox.set_wait(sql, ThreadRow("waiting"), {"kind": "human", "since": 1.0, "due": None})
    tables = ["swarm_entries", "swarm_items", "swarm_blobs", "swarm_terms" if "://" in db else "swarm_terms_0"]
    assert all(query(db, f"SELECT 1 FROM {table}") for table in tables)

    listed, notes = threads("prune", "--older-than", "90d", "--dry-run")
    assert [line.split()[0] for line in listed.splitlines()] == ["old", "running", "picture"]
    assert ("facts remembered" in notes, len(names(store))) == (True, 5)
    with pytest.raises(UsageError, match="Add --yes"):
        threads("prune", "--older-than", "90d")

    release = store.database.try_lock("running")
    monkeypatch.setattr(retention, "THREADS_AT_ONCE", 2)
    _, notes = threads("prune", "--older-than", "90d", "--yes")
    release()
    kept = "Kept 1 in use: running\nKept 1 waiting for staff, a timer or another try: waiting\n"
    assert notes == f"Deleted 2 threads.\n{kept}"
    assert names(store) == {"young", "running", "waiting"}
    assert not any(query(db, f"SELECT 1 FROM {table}") for table in [*tables, "checkpoints"])


def test_prune_keeps_a_thread_that_was_used_after_it_was_listed(store, db):
    put(store, "t", days=100)
    moment = time.time() - DAY
    [row], _ = retention.idle_since(store, moment)
    query(db, f"UPDATE swarm_threads SET updated = {time.time()}")
    assert (retention.prune(store, [row.thread_id], moment).in_use, names(store)) == (["t"], {"t"})


def test_list_shows_one_user_s_threads(store, threads):
    put(store, "hers", user="ann")
    put(store, "other")
    assert [row["thread_id"] for row in json.loads(threads("list", "--user", "ann", "--json")[0])] == ["hers"]
    assert threads("list", "--user", "bob") == ("", 'The user "bob" has no threads.\n')
    with pytest.raises(UsageError, match="A user's id"):
        threads("list", "--user", "")


def test_attachments_are_named_and_their_bytes_follow_an_export(store, threads):
    put(store, "t", with_picture("../../<b>run\x1b.exe"), with_picture("again.png", "held"))
    for command in ("show", "trace"):
        text, _ = threads(command, "t")
        assert "attached: ../../<b>run␛.exe (image/png)" in text and "attached: again.png (image/png)" in text
    assert json.loads(threads("export", "t")[0])["files"] == {DIGEST: base64.b64encode(PICTURE).decode()}
    assert "Attached: ../../&lt;b>run␛.exe (image/png)\n" in threads("export", "t", "--format", "md")[0]

    name = f"{DIGEST[:12]}-b-run.png"
    exported = json.loads(threads("export", "t", "--attachments", "out/files")[0])
    assert "files" not in exported
    assert [message["attachments"][0]["file"] for message in exported["messages"]] == [name, name]
    assert f"saved as {name}" in threads("export", "t", "--format", "md", "--attachments", "out/files")[0]
    assert {path.name: path.read_bytes() for path in Path("out/files").iterdir()} == {name: PICTURE}
    Path("out/files", name).write_text("Someone's edit")
    with pytest.raises(UsageError, match="exists, and was not changed"):
        threads("export", "t", "--attachments", "out/files")


def test_the_trace_shows_a_turn_s_latest_label(store, threads):
    labels = [{"turn": "u", "good": True}, {"turn": "u", "good": False, "should": "billing"}]
    put(store, "t", {"kind": "user", "text": "Hi", "id": "u"}, *({"kind": "label", "data": one} for one in labels))
    assert threads("trace", "t")[0].endswith("\nlabel: bad, should be served by billing\n")
    assert json.loads(threads("trace", "t", "--json")[0])[0]["label"] == {"good": False, "agent": "billing"}
