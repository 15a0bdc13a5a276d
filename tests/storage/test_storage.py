"""What holds on both databases."""

import asyncio
import os
import sqlite3
import threading
from contextlib import closing

import pytest

from swarm import SwarmError, open_chat
from tests.helpers import postgres
from tests.helpers.common import KEY, until
from tests.helpers.provider import Answer, hand, tool


@pytest.fixture(params=["sqlite", "postgres"], autouse=True)
def db(request, provider):
    if request.param == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()
    return os.environ["SWARM_DB"]


def query(db, statement):
    if db.startswith("postgresql://"):
        return postgres.query(db, statement)
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(statement).fetchall()


def said(chat, role="user"):
    return [message["content"] for message in chat.history() if message["role"] == role and message["content"]]


def test_a_thread_resumes_with_its_history_and_its_agent(chat, provider):
    provider.script(front=[hand("repairs")])
    chat.send("Mein Wasserkocher pfeift 🙂")
    chat.close()
    with open_chat(thread="t") as again:
        assert again.agent == "repairs"
        assert again.send("And now?").path == ["repairs"]
    assert "Mein Wasserkocher pfeift 🙂" in provider.requests[-1].text


def test_only_the_latest_checkpoint_is_kept(chat, db):
    for number in range(6):
        chat.send(f"Message {number}")
    assert query(db, "SELECT count(*) FROM checkpoints") == [(1,)]
    if db.startswith("postgresql://"):
        assert query(db, "SELECT count(*) = count(DISTINCT channel) FROM checkpoint_blobs") == [(True,)]


@pytest.mark.parametrize("damage", ["DELETE FROM checkpoints", "UPDATE checkpoints SET checkpoint = '0'"])
def test_the_transcript_alone_restores_a_thread(chat, provider, db, damage):
    provider.script(front=[hand("shop")])
    chat.send("Remember the number 41")
    query(db, damage)
    assert chat.send("Which number?").path == ["shop"]
    assert "the number 41" in provider.requests[-1].text


def test_a_pause_outlives_the_process(chat, provider, swarm, effects):
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=5)])
    assert chat.send("Send 5").status == "needs_approval"
    assert swarm.json("finish", "t", "--approve")["status"] == "done"
    assert effects() == ["send_abroad 5"]


@pytest.mark.slow
def test_a_killed_writer_frees_its_lock_and_loses_nothing(chat, provider, swarm, effects):
    provider.script(front=[hand("money")], money=[[tool("pay", euros=1)], [tool("linger")]])
    process = swarm.start("ask", "Pay, then wait", "--thread", "t")
    until(lambda: "linger" in effects())
    with pytest.raises(SwarmError, match="busy with another turn"):
        chat.send("Me too")
    process.kill()
    process.wait()
    assert chat.finish().status == "done"
    assert effects() == ["pay 1", "linger"]
    assert said(chat) == ["Pay, then wait"]


def test_two_chats_in_one_process_never_interleave_on_one_thread(chat):
    async def both():
        with open_chat(thread="t") as other:
            return await asyncio.gather(chat.asend("one"), other.asend("two"), chat.asend("three"))

    assert [turn.status for turn in asyncio.run(both())] == ["done"] * 3
    assert [message["role"] for message in chat.history()] == ["user", "assistant"] * 3


def test_several_processes_can_create_one_database(swarm):
    processes = [swarm.start("ask", "Hello", "--thread", f"t{number}", quick=True) for number in range(3)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 3
    assert len(swarm.json("threads", "list")) == 3


@pytest.mark.slow
def test_search_takes_words_as_typed_in_any_script(provider, swarm):
    texts = {
        "a": "北京的路由器坏了",
        "b": "Die STRASSE in São Paulo",
        "c": 'it is 100% "broken" -now (a_b)',
        "d": "Привет",
    }
    for thread, text in texts.items():
        with open_chat(thread=thread) as chat:
            chat.send(text)
    wanted = {
        "路由": "a",
        "sao straße": "b",
        '"broken" 100%': "c",
        "-now": "c",
        "ПРИВ": "d",
        "%": "c",
        "a%b": "",
        "sao 北京": "",
    }
    found = {words: "".join(hit["thread_id"] for hit in swarm.json("threads", "search", words)) for words in wanted}
    assert found == wanted


def test_text_that_a_database_cannot_hold_does_not_break_a_thread(chat, provider):
    provider.script(front=["half a pair \ud83d and a \0"])
    assert chat.send(f"a \0, a \udc80 and {KEY}").reply == "half a pair \ufffd and a \ufffd"
    assert said(chat) == ["a \ufffd, a \ufffd and [hidden]"]


def test_undo_restores_the_agent_and_keeps_the_turn_in_the_database(chat, provider, db):
    provider.script(front=[hand("money")], money=["Yes?", hand("shop")])
    chat.send("first")
    chat.send("second")
    assert (chat.undo(), chat.agent, said(chat)) == ("second", "money", ["first"])
    assert chat.send("third").path == ["money"]
    assert "second" not in provider.requests[-1].text
    assert query(db, "SELECT undone FROM swarm_entries WHERE text = 'second'") == [(1,)]
    assert (chat.undo(), chat.undo(), chat.agent) == ("third", "first", "front")
    with pytest.raises(SwarmError, match="no turn to undo"):
        chat.undo()


def test_a_fork_has_the_first_turns_and_the_agent_of_that_moment(chat, provider):
    provider.script(front=[hand("money")], money=["Yes?", hand("shop")])
    chat.send("first")
    chat.send("second")
    fork = chat.fork(1, "copy")
    assert fork.send("other").path == ["money"]
    assert (said(fork), said(chat)) == (["first", "other"], ["first", "second"])
    assert (said(chat.fork(0)), chat.fork(0).agent) == ([], "front")
    for at, to, problem in [(3, None, "has 2 turns"), (-1, None, "has 2 turns"), (1, "copy", "already has")]:
        with pytest.raises(SwarmError, match=problem):
            chat.fork(at, to)


def test_a_fork_cannot_approve_the_original_s_call_again(chat, provider, effects):
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=5)])
    chat.send("Send 5")
    fork = chat.fork()
    with pytest.raises(SwarmError, match="no interrupted or paused turn"):
        fork.finish(approve=True)
    assert (fork.send("Hello").status, chat.finish(approve=True).status) == ("done", "done")
    assert effects() == ["send_abroad 5"]


@pytest.mark.slow
def test_delete_leaves_nothing_and_waits_for_no_writer(chat, provider, swarm, db):
    release = threading.Event()
    provider.script(front=[Answer("Noted", hold=release)])
    sender = threading.Thread(target=chat.send, args=["a secret"])
    sender.start()
    until(lambda: provider.requests)
    assert "busy" in swarm("threads", "delete", "t", "--yes", code=1).stderr
    release.set()
    sender.join()
    swarm("threads", "delete", "t", "--yes")
    assert [query(db, f"SELECT * FROM {table}") for table in ("swarm_threads", "swarm_entries", "checkpoints")] == [
        []
    ] * 3


def test_threads_are_copied_whole_there_and_back(chat, provider, swarm, db, effects):
    provider.script(front=["Hi", hand("money")], money=[tool("send_abroad", euros=5)])
    chat.send("undone")
    chat.undo()
    chat.send("Send 5")
    before = swarm("threads", "export", "t").stdout
    swarm("threads", "copy", "--to", "other.db")
    assert "1 were there already" in swarm("threads", "copy", "t", "--to", "other.db").stderr
    swarm("threads", "delete", "t", "--yes")
    swarm("threads", "copy", "--db", "other.db", "--to", db)
    assert swarm("threads", "export", "t").stdout == before
    assert query(db, "SELECT undone FROM swarm_entries WHERE text = 'undone'") == [(1,)]
    assert (chat.finish(approve=True).status, effects()) == ("done", ["send_abroad 5"])
    assert "already has" in swarm("threads", "copy", "--to", "other.db", code=2).stderr


def test_a_newer_format_is_refused(chat, db):
    chat.send("Hello")
    chat.close()
    query(db, "UPDATE swarm_format SET version = 99" if db.startswith("postgresql://") else "PRAGMA user_version = 99")
    with pytest.raises(SwarmError, match="format 99, from a newer ringswarm"):
        open_chat(thread="t")
