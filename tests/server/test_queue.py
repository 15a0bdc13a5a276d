"""Claiming, filtering and closing the threads of the inbox."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm import Agent, Runtime, Team
from swarm.storage.store import Store
from swarm.support.errors import Claimed, Conflict
from tests.helpers.common import until
from tests.helpers.provider import hand, refuse, tool
from tests.helpers.serving import ANN, BOB, KIM, Replica
from tests.server.test_people import bank, ids
from tests.server.test_users import keeps_what_it_is_told


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return request.getfixturevalue("cluster").new_database() if request.param == "postgres" else "threads.db"


@pytest.fixture
def runtime(provider, db):
    with Runtime(bank(), db=db) as started:
        yield started


@pytest.fixture
def server(provider):
    replica = Replica(bank())
    yield replica
    replica.stop()


def held(runtime, provider, thread="t", **options):
    provider.script(money=[hand("staff")])
    (chat := runtime.chat(thread, **options)).send("A person, please")
    return chat


def listed(runtime, show="all", operator="kim"):
    return [row["thread_id"] for row in runtime.inbox(show=show, operator=operator)]


def test_a_row_names_the_customer_their_last_words_and_the_call(runtime, provider):
    provider.script(money=[tool("send_abroad", euros=900)])
    (chat := runtime.chat("t", user="ada")).send("Send it")
    chat.send("It is urgent")
    [row] = runtime.inbox()
    assert (row["user"], row["title"], row["last_message"]) == ("ada", "Send it", "It is urgent")
    assert [(call["tool"], call["arguments"]) for call in row["pending"]] == [("send_abroad", {"euros": 900})]


def test_of_operators_who_claim_at_once_one_wins_and_the_others_are_told_who(runtime, provider):
    chat = held(runtime, provider)

    def claim(name):
        try:
            runtime.chat("t").claim(operator=name)
        except Claimed as error:
            return str(error)

    with ThreadPoolExecutor(8) as pool:
        told = list(pool.map(claim, "abcdefgh"))
    winner = runtime.inbox()[0]["claimed_by"]
    assert told == [None if name == winner else f"{winner} has claimed this thread." for name in "abcdefgh"]
    for refused in (chat.release, chat.close_thread):
        with pytest.raises(Claimed):
            refused(operator="kim")
    chat.claim(operator="kim", take=True)
    chat.send("Hello?")
    assert (listed(runtime, "mine"), listed(runtime, "mine", winner), listed(runtime, "unclaimed")) == (["t"], [], [])
    with Store("copy.db") as copy:
        runtime.store.copy_to(copy, "t")
        assert copy.inbox(1)[0]["claimed_by"] == "kim"
    chat.release(operator="kim")
    assert (listed(runtime, "mine"), listed(runtime, "unclaimed")) == ([], ["t"])


def test_a_reply_claims_a_free_thread_and_a_takeover_claims_any(runtime, provider):
    chat = held(runtime, provider)
    chat.reply("Here", operator="kim")
    chat.reply("Also here", operator="lee")
    assert listed(runtime, "mine") == ["t"]
    chat.take_over(operator="lee")
    assert listed(runtime, "mine", "lee") == ["t"]


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
def test_a_thread_closes_only_once_it_is_read_and_the_next_message_is_served(provider, routing):
    with Runtime(Team([Agent("money", prompt="<money>")]), routing=routing) as runtime:
        provider.rule = lambda seen: "Welcome back"
        (chat := runtime.chat("t")).send("Hi")
        chat.take_over(operator="kim")
        read = runtime.store.get("t").last_seq
        chat.send("One more thing")
        for after in (read, None):
            with pytest.raises(Conflict, match="not read"):
                chat.close_thread(operator="kim", after=after)
        read = runtime.store.get("t").last_seq
        chat.post("And another")
        with pytest.raises(Conflict, match="not read"):
            chat.close_thread(operator="kim", after=read)
        chat.serve_mail()
        turn = chat.close_thread(operator="kim", after=runtime.store.get("t").last_seq)
        assert (turn.status, runtime.inbox()) == ("done", [])
        with pytest.raises(Conflict, match="not in the inbox"):
            chat.close_thread(operator="kim")
        assert chat.send("Me again").reply == "Welcome back"


def test_a_thread_is_not_closed_over_a_call(runtime, provider):
    provider.script(money=[tool("send_abroad", euros=9)])
    (chat := runtime.chat("t")).send("Send it")
    with pytest.raises(Conflict, match="send_abroad waits"):
        chat.close_thread(operator="kim", after=99)
    assert len(runtime.inbox()[0]["pending"]) == 1


def test_bad_feedback_is_listed_until_it_is_dealt_with_and_not_for_a_fork(runtime, provider):
    provider.script(money=["No"])
    (chat := runtime.chat("t")).send("Help")
    chat.feedback(False, "Rude")
    chat.fork()
    [row] = runtime.inbox(show="feedback")
    assert (row["thread_id"], row["bad_feedback"], listed(runtime)) == ("t", "Rude", [])
    chat.deal_with_feedback(operator="kim")
    assert listed(runtime, "feedback") == []
    chat.feedback(False, "Still rude")
    assert listed(runtime, "feedback") == ["t"]
    chat.undo()
    assert listed(runtime, "feedback") == []


@pytest.mark.slow
def test_a_failure_is_listed_and_can_be_closed(server, provider):
    provider.script(money=[refuse(400, "No")] * 2)
    server.post("threads/t/messages", status=202, text="Help")
    until(lambda: ids(server.get("inbox?show=failure", KIM)) == ["t"])
    server.act("close", KIM, after=server.get("threads/t", KIM)["seq"])
    assert (ids(server.get("inbox", KIM)), server.get("threads/t")["status"]) == ([], "done")
    assert server.runtime.store.mail("t") == []


def test_the_routes_count_each_filter_and_show_only_the_same_back_ends_customer(server, provider):
    provider.script(money=["Hi", "Hi", hand("staff")])
    for thread, token in (("earlier", ANN), ("elsewhere", BOB), ("t", ANN)):
        server.act("messages", token, thread, text="Hello", user="u1")
    server.post("threads/t/feedback", good=False)
    assert server.post("threads/t/claim", KIM)["claimed_by"] == "kim"
    assert server.get("inbox", KIM)["counts"] == {"all": 1, "mine": 1, "unclaimed": 0, "failure": 0, "feedback": 1}
    server.post("threads/t/dealt-with", KIM, turn=1)
    context = server.get("inbox/t", KIM)
    assert [one["thread_id"] for one in context["threads"]] == ["earlier"]
    assert (context["claimed_by"], context["feedback"][0]["dealt_by"]) == ("kim", "kim")
    assert "kim" not in str(server.get("threads/t"))
    server.get("inbox/t", ANN, 403)
    for action in ("claim", "release", "close", "dealt-with"):
        server.post(f"threads/t/{action}", ANN, 403)


def test_the_facts_beside_a_thread_are_those_of_its_own_back_end(provider):
    provider.rule = keeps_what_it_is_told
    server = Replica(Team([Agent("desk", prompt="<desk>", memory=True)]))
    try:
        server.act("messages", ANN, "ours", text="Keep: Likes tea", user="u1")
        server.act("messages", BOB, "theirs", text="Keep: Owes money", user="u1")
        assert [one["fact"] for one in server.get("inbox/ours", KIM)["facts"]] == ["Likes tea"]
    finally:
        server.stop()
