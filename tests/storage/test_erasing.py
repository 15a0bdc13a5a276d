"""Erasing reaches every copy of a user's words, and deleting takes nothing that belongs elsewhere."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from langgraph.config import get_store

from swarm import Agent, Runtime, Team
from swarm.comparison.cases.schema import Case
from swarm.comparison.run.job import Job
from swarm.storage import retention
from swarm.storage.backends import sqlite
from swarm.storage.store import Store
from swarm.support.errors import ThreadBusy
from swarm.support.files import data_folder
from swarm.terminal.repl import keyboard
from tests.helpers.old_databases import query
from tests.helpers.provider import tool

DAY = 86400


def size(value: str):
    get_store().put(("memories",), "size", {"fact": f"Wears {value}."})


def stash(text: str):
    get_store().put(("basket",), text, {"text": text})


def team(**keys):
    return Team([Agent("clerk", prompt="<clerk>", memory=True, tools=[size, stash])], **keys)


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, provider):
    return request.getfixturevalue("cluster").new_database() if request.param == "postgres" else os.environ["SWARM_DB"]


@pytest.fixture
def runtime(db, provider):
    with Runtime(team(), db=db) as opened:
        yield opened


@pytest.fixture
def say(runtime, provider):
    def send(thread, *calls, text="Hello", user="ann", owner=None):
        provider.script(clerk=[*calls, "Done."])
        assert runtime.chat(thread, user=user, owner=owner).send(text).status == "done"

    return send


def names(runtime):
    return {row["thread_id"] for row in runtime.threads()}


def facts(runtime, user="ann"):
    return [row["fact"] for row in runtime.memories(user)]


def as_the_release_stored_it(db):
    for index in ("swarm_threads_forks", "swarm_items_earlier"):
        query(db, f"DROP INDEX {index}")
    for table, columns in (("threads", ("forked_from", "user_owner")), ("items", ("user_owner", "earlier"))):
        for column in columns:
            query(db, f"ALTER TABLE swarm_{table} DROP COLUMN {column}")


@pytest.mark.parametrize("released", [False, True])
def test_erasing_reaches_forks_of_forks_and_what_was_kept_in_them(runtime, say, db, released):
    for owner in ("shop", "bank"):
        say(owner, text=f"A secret for the {owner}", owner=owner)
        runtime.store.fork(owner, to=f"{owner}-1", owner="kim")
        runtime.store.fork(owner, at=0, to=f"{owner}-empty", owner="kim")
        runtime.store.fork(f"{owner}-1", to=f"{owner}-2", owner=f"{owner}'s auditor")
        say(f"{owner}-2", tool("remember", fact=f"Uses the {owner}."), tool("stash", text=owner))
    say("own", owner="kim")
    runtime.store.delete("shop-1")
    runtime.close()
    if released:
        as_the_release_stored_it(db)
    with Runtime(team(), db=db) as again:
        assert again.erase("ann", owner="shop") == {"threads": 3, "facts": 1, "items": 1}
        assert names(again) == {"bank", "bank-1", "bank-2", "bank-empty", "own"}
    left = sorted(value for (value,) in query(db, "SELECT value FROM swarm_items"))
    assert left == ['{"fact": "Uses the bank."}', '{"text": "bank"}']


@pytest.mark.parametrize("deleted_first", [False, True])
def test_erasing_reaches_a_fork_from_before_the_thread_had_its_user(runtime, say, deleted_first):
    say("t", user=None, owner="shop")
    for source, name in (("t", "early"), ("early", "earlier"), ("t", "bobs")):
        runtime.store.fork(source, to=name, owner="kim")
    say("t", owner="shop")
    say("bobs", user="bob")
    if deleted_first:
        runtime.store.delete("t")
    runtime.erase("ann", owner="shop")
    assert (names(runtime), list(runtime.states)) == ({"bobs"}, ["bobs"])


def test_a_running_turn_keeps_only_its_own_thread_from_being_erased(runtime, say):
    for name in "abc":
        say(name)
    release = runtime.store.database.try_lock("b")
    with pytest.raises(ThreadBusy):
        runtime.erase("ann")
    release()
    assert names(runtime) == {"b"}


def test_pruning_keeps_a_users_facts_until_their_last_thread_goes(runtime, say, db):
    def prune(name):
        query(db, f"UPDATE swarm_threads SET updated = 1 WHERE thread_id = '{name}'")
        assert retention.prune(runtime.store, [name], time.time() - DAY).deleted == [name]

    say("old", tool("remember", fact="Has a nut allergy."), tool("size", value="44"))
    say("new", tool("size", value="45"))
    say("other", owner="bank")
    prune("old")
    runtime.chat("new").undo()
    say("old")
    runtime.store.delete("old")  # another thread, which only has the same id
    assert facts(runtime) == ["Has a nut allergy.", "Wears 44."]
    prune("new")
    assert facts(runtime) == []


@pytest.mark.parametrize("gone", ["a", "b"])
@pytest.mark.parametrize("undo", [False, True])
def test_a_fact_that_two_threads_stated_outlives_either(runtime, say, gone, undo):
    for name in "ab":
        say(name, tool("remember", fact="Has a cat."), tool("size", value="44"))
    runtime.chat(gone).undo() if undo else runtime.store.delete(gone)
    assert sorted(facts(runtime)) == ["Has a cat.", "Wears 44."]
    runtime.store.delete("b" if gone == "a" else "a")
    assert facts(runtime) == []


def test_a_replaced_fact_comes_back_with_an_undo_and_goes_with_its_thread(runtime, say, db):
    for name, value in (("a", "43"), ("b", "44"), ("b", "45")):
        say(name, tool("size", value=value))
    runtime.chat("b").undo()
    assert facts(runtime) == ["Wears 44."]
    runtime.store.delete("a")
    assert facts(runtime) == ["Wears 44."]
    assert "Wears 43" not in str(query(db, "SELECT * FROM swarm_items"))


def stored(word):
    return any(
        word in path.read_bytes() for path in Path(os.environ["SWARM_DB"]).parent.glob("threads.db*") if path.is_file()
    )


@pytest.mark.parametrize("deleter_stays", [True, False])
@pytest.mark.slow
def test_a_backup_holds_up_no_turn_and_deleted_text_goes_when_it_ends(chat, swarm, monkeypatch, deleter_stays):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 3600)  # A delete that waited for the backup would never end.
    chat.send("Hello")
    swarm("ask", "the-hidden-word", "--thread", "gone")
    with Store() as store, closing(sqlite3.connect(os.environ["SWARM_DB"], isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT count(*) FROM swarm_entries").fetchall()
        store.delete("gone") if deleter_stays else swarm("threads", "delete", "gone", "--yes")
        assert chat.send("Hello again").status == "done"
        backup.execute("COMMIT")
        deadline = time.monotonic() + 60
        while list(Path(f"{os.environ['SWARM_DB']}.locks").glob("scrub-*")) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not stored(b"the-hidden-word")


def typing_in(runtime, thread, user=None):
    return keyboard._history(SimpleNamespace(runtime=runtime, chat=runtime.chat(thread, user=user)))


def recalled(runtime):
    return list(typing_in(runtime, "unused").load_history_strings())[::-1]


def test_what_was_typed_goes_with_its_thread(runtime, say, db):
    data_folder().mkdir(parents=True, exist_ok=True)
    (data_folder() / "history").write_text("\n# 2026-01-01 10:00\n+In a\n\n# 2026-01-01 10:01\n+From long ago\n")
    for name in "abcd":
        say(name, text=f"In {name}", user=None)
        typing_in(runtime, name).append_string(f"Typed\nin {name}")
    typing_in(runtime, "a").append_string("/help")
    typing_in(runtime, "e", "ann").append_string("Typed by a user")
    say("a")
    runtime.erase("ann")
    runtime.store.delete("b")
    assert not any(text in (data_folder() / "history").read_text() for text in ("In a", "in a", "in b", "a user"))
    with Runtime(team(), db=":memory:") as other:
        assert recalled(other) == ["From long ago", "Typed\nin c", "Typed\nin d", "/help"]
    query(db, "DELETE FROM swarm_threads WHERE thread_id = 'c'")  # as from another machine
    assert recalled(runtime) == ["From long ago", "Typed\nin d", "/help"]


def test_what_a_guardrail_may_redact_is_not_kept_as_typed(provider):
    with Runtime(team(guardrails={"input": ["redact"]})) as runtime:
        typing_in(runtime, "t").append_string("Write to ann@example.com")
    assert (data_folder() / "history").read_text() == ""


def test_erasing_reaches_unfinished_comparisons_and_the_embedded_models_prompts(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_CACHE", str(tmp_path / "cache"))
    (prompts := tmp_path / "cache/model/prompts").mkdir(parents=True)
    for path in (prompts / "opening.npy", prompts.parent / "weights.bin"):
        path.touch()
    with Runtime() as runtime:
        cases = [Case.model_validate({"id": user, "turns": [{"user": "Hello"}]}) for user in ("ann", "bob")]
        job = Job({"swarm": runtime}, cases, 1, False, 1)
        for case in cases:
            runtime.chat(case.id, user=case.id).send("Hello")
            job.open_cache(fresh=False).put("swarm", case, 0, [f"A reply to {case.id}"])
        runtime.erase("ann")
        assert [job.open_cache(fresh=False).get("swarm", case, 0) for case in cases] == [None, ["A reply to bob"]]
    assert [path.name for path in prompts.parent.iterdir()] == ["weights.bin"]
