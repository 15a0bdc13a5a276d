"""What staff need to find a thread, and to see why it went as it did."""

import os
import random

import pytest

from swarm import Agent, Runtime, Team
from swarm.storage.search import threads as search
from swarm.storage.search.threads import Filter
from swarm.storage.stats import stats_of
from tests.helpers.front_desk import desk
from tests.helpers.provider import hand, tool
from tests.helpers.serving import ANN, BOB, KIM, Replica

DAY = 86400
PRICED = {"test-model": {"input_price": 1000, "output_price": 2000}}  # 0.06 for a call


@pytest.fixture(params=["sqlite", "postgres"])
def runtime(request, provider):
    if request.param == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()
    with Runtime(desk([], models=PRICED)) as opened:
        yield opened


@pytest.fixture
def server(provider):
    started = Replica(desk([]))
    yield started
    started.stop()


def age(runtime, days):
    with runtime.store.database.transaction(write=True) as sql:
        sql("UPDATE swarm_entries SET at = at - ?", days * DAY)
        sql("UPDATE swarm_threads SET created = created - ?, updated = updated - ?", days * DAY, days * DAY)


def test_a_label_stays_in_a_fork_of_its_turn_and_is_no_activity(runtime):
    chat, store = runtime.chat("t"), runtime.store
    chat.send("One")
    chat.send("Two")
    updated = store.get("t").updated
    chat.label(1, good=False, agent="shop")
    chat.label(2, good=True)
    assert store.get("t").updated == updated
    chat.fork(1, "f").send("Another")
    shown = [(trace.get("label"), trace.get("copied")) for trace in store.traces("f")]
    assert shown == [({"good": False, "agent": "shop"}, True), (None, None)]
    assert [row.stored["kind"] for row in store.entries("f")].count("label") == 1


@pytest.mark.parametrize("text", [None, "parcel", "p"])
def test_pages_keep_the_first_pages_order_while_threads_move(runtime, text, monkeypatch):
    monkeypatch.setattr(search, "READ_AT_ONCE", 3)
    store, chance, names = runtime.store, random.Random(1), [f"t{number}" for number in range(9)]
    runtime.chat(names[0]).send("My parcel")
    for name in names[1:]:
        store.fork(names[0], to=name)
    for name in chance.sample(names, 4):
        runtime.chat(name).send("Well?")
    runtime.chat(names[0]).label(good=True)
    expected, seen, cursor = [row.thread_id for row in store.recent(None)], [], None
    while not seen or cursor:
        page = store.page(text, 2, Filter(), cursor=cursor)
        seen, cursor = seen + [row.thread_id for row, _ in page.hits], page.next
        for name in (seen[-1], *chance.sample(names, 2)):
            runtime.chat(name).send("And now?")
        store.fork(names[0])
    assert seen == expected


def test_the_route_pages_by_cursor_or_offset_and_refuses_a_broken_cursor(server):
    server.act("messages", text="Hello")
    names = [server.post("threads/t/fork")["thread_id"] for _ in range(2)][::-1]
    first = server.get("threads?limit=2")
    assert [row["thread_id"] for row in first["data"]] == names
    assert server.get("threads?offset=1&limit=1")["data"] == first["data"][1:]
    server.act("messages", text="Again")
    last = server.get(f"threads?limit=2&cursor={first['next_cursor']}")
    assert ([row["thread_id"] for row in last["data"]], last["has_more"], last["next_cursor"]) == (["t"], False, None)
    assert server.get(f"threads?cursor={first['next_cursor']}", BOB)["data"] == []
    for broken in (first["next_cursor"][:-5], "é", "e30", "W05hTiwgMSwgIiJd"):
        assert "next_cursor" in server.get(f"threads?cursor={broken}", status=400)["error"]["message"]


def test_search_finds_an_id_among_the_callers_own_threads(runtime, monkeypatch):
    monkeypatch.setattr(search, "READ_AT_ONCE", 1)
    runtime.chat("c0ffee1234", owner="ann", user="ada-7").send("Hello")
    runtime.chat("newer", owner="ann").send("Hello")

    def found(text, owner="ann"):
        return [said for _, said in runtime.store.search(text, None, Filter(owner))]

    assert found("c0ffee1234") == found(" C0FFEE ") == ["c0ffee1234"]
    assert (found("ada-7"), found("c0f"), found("c0ffee1234", "bob")) == (["ada-7"], [], [])


def test_the_excerpt_shows_the_match_in_every_script_and_case(server, swarm):
    written = {"strasse": "Straße", "cafe": "CAFE\u0301", "ISTANBUL": "İstanbul", "привет": "ПРИВЕТ", "退款": "退款"}
    written |= {"مرحبا": "مَرْحَبًا", "ガス": "ｶﾞｽ", "οδοσ": "ΟΔΌΣ"}
    server.act("messages", text="".join(f"{'ßﬃ㍿ ' * 300}{word} " for word in written.values()))
    for asked, word in written.items():
        [row] = server.get(f"threads?q={asked}")["data"]
        assert (row["matched"], word in row["match"], len(row["match"]) < 310) == (word, True, True)
    assert "Straße" in swarm.json("threads", "search", "STRASSE")[0]["match"]


def test_only_staff_are_told_what_a_fork_came_from(server, swarm):
    server.act("messages", text="Hello")
    name = server.post("threads/t/fork", KIM)["thread_id"]
    assert (
        server.get(f"threads/{name}", KIM)["forked_from"] == server.get("threads", KIM)["data"][0]["forked_from"] == "t"
    )
    answers = [
        server.get(f"{path}?as={view}", KIM) for path in ("threads", f"threads/{name}") for view in ("user", "customer")
    ]
    assert "forked_from" not in str([*answers, server.post("threads/t/fork", ANN), server.get("threads")])
    assert "Forked from t\n" in swarm("threads", "trace", name).stdout


def test_the_trace_tells_work_from_waiting_and_a_waiting_approval_from_a_dropped_one(runtime, provider, swarm):
    provider.script(front=[hand("bank"), hand("money")], bank=[tool("wire", euros=9)], money=[tool("pay", euros=1)])
    (chat := runtime.chat("t")).send("Wire")
    age(runtime, 1)
    chat.note("I am asking the bank", operator="kim")
    age(runtime, 1)
    printed = swarm("threads", "trace", "t").stdout
    assert "waits for approval: wire" in printed and "2 d waiting" in " ".join(printed.split())
    chat.fork(to="f")
    chat.finish(approve=True, operator="kim")
    [trace] = runtime.store.traces("t")
    assert trace["working_seconds"] < 60 and trace["waiting_seconds"] == pytest.approx(2 * DAY, abs=60)
    assert stats_of(runtime.store.database, 7 * DAY)["seconds"]["max"] < 60
    runtime.chat("dropped").send("Pay")
    assert stats_of(runtime.store.database, DAY)["statuses"] == {"done": 1, "needs_approval": 1}
    runtime.chat("dropped").send("What are your hours?")
    assert stats_of(runtime.store.database, DAY)["statuses"] == {"done": 2, "abandoned": 1}
    for name in ("f", "dropped"):
        trace = runtime.store.traces(name)[0]
        assert (trace["status"], trace["pending"], "waiting_since" in trace) == ("abandoned", [], False)


def test_stats_count_what_is_spent_after_a_takeover_of_an_old_or_a_copied_turn(runtime):
    runtime.chat("t").send("Hello")
    age(runtime, 30)
    for chat in (runtime.chat("t").fork(), runtime.chat("t")):
        chat.take_over(operator="kim")
        chat.reply("", operator="kim", hand_to="shop", task="Sell")
    stats = stats_of(runtime.store.database, DAY)
    assert (stats["turns"], stats["to_people"], stats["model_calls"], stats["cost"]) == (2, 2, 2, 0.12)
    assert stats_of(runtime.store.database, 60 * DAY)["cost"] == 0.18


def test_the_facts_that_are_named_are_those_that_a_delete_erases(provider):
    server = Replica(Team([Agent("clerk", prompt="<clerk>", memory=True)]))
    tea, cat = tool("remember", fact="Likes tea"), tool("remember", fact="Has a cat")
    provider.script(clerk=[tea, cat, "Noted", tea, "Noted"])
    for name in ("t", "other"):
        server.act("messages", thread=name, text="Remember", user="ada")
    assert server.get("threads/t", KIM)["facts_lost_on_delete"] == ["Has a cat"]
    assert "facts_lost_on_delete" not in server.get("threads/t")
    server.ask("DELETE", "threads/t", KIM)
    assert [one["fact"] for one in server.get("memories?user=ada")["data"]] == ["Likes tea"]
    server.stop()
