"""Search from the index finds exactly what a scan of every message finds."""

import random
from itertools import count

import pytest

from swarm import Agent, Team, open_chat
from swarm.log.stored import EntryRow
from swarm.log.views.audience import CUSTOMER, STAFF
from swarm.storage.backends import term_tables
from swarm.storage.erasing import erase_user
from swarm.storage.rows import ThreadRow, insert_entries, insert_thread
from swarm.storage.search import index as search_index
from swarm.storage.search import threads as search
from swarm.storage.search.threads import Filter, Search
from swarm.storage.store import Store
from swarm.support.errors import StorageError
from swarm.support.terms import substring_terms
from swarm.testing import ScriptedModel
from tests.helpers.old_databases import format_1, query
from tests.helpers.provider import Answer, tool

TEXT = """refund Refunded order ORDER-48213 the a I 100% a_b "broken" Straße São café CAFÉ ﬁn İstanbul ı it’s Привет мир
    北京的路由器坏了 退款 鬱 ｶﾀｶﾅ สวัสดีครับ مرحبا 한국어 🙂 x\u00a0y ´ https://example.com/a?b=c"""
WORDS = TEXT.split(" ")
KINDS = [{"kind": kind} for kind in ("user", "assistant", "tool", "staff_note", "summary", "person")]
KINDS.append({"kind": "assistant", "line": "worker"})
MOMENTS = count(1)


@pytest.fixture(autouse=True)
def small(monkeypatch):
    """Few threads fill several tables, and every search catches up."""
    monkeypatch.setattr(search_index, "FEWEST_ENTRIES", 1)
    monkeypatch.setattr(search_index, "THREADS_A_BATCH", 20)
    monkeypatch.setattr(search_index, "SECONDS_A_SEARCH", 600)
    monkeypatch.setattr(term_tables, "DOCUMENTS_A_TABLE", 32)
    monkeypatch.setattr(search, "READ_AT_ONCE", 3)


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return "t.db" if request.param == "sqlite" else request.getfixturevalue("cluster").new_database()


@pytest.fixture
def store(db):
    with Store(db) as opened:
        yield opened


def put(store, name, *entries, **columns):
    stored = [{"kind": "user", "text": entry} if isinstance(entry, str) else entry for entry in entries]
    rows = [EntryRow(seq, 1, one.get("undone", 0), 0, one) for seq, one in enumerate(stored, 1)]
    with store.database.transaction(write=True) as sql:
        insert_thread(sql, ThreadRow(name, turns=1, last_seq=len(rows), **{"updated": next(MOMENTS)} | columns))
        insert_entries(sql, name, rows)


def found(store, text, **options):
    return [row.thread_id for row, _ in store.search(text, options.pop("limit", None), **options)]


def scanned(store, text, only, audience):
    """With so many read at once, the index is never asked."""
    with pytest.MonkeyPatch.context() as patch, store.database.transaction() as sql:
        patch.setattr(search, "READ_AT_ONCE", 1000)
        return [row.thread_id for row, _ in Search(store.database, sql, text, only, audience, None).page(None, 0).hits]


def stale(db):
    return {name for (name,) in query(db, f"SELECT thread_id FROM swarm_threads WHERE {search_index.STALE}")}


def documents(db):
    return query(db, f"SELECT terms FROM swarm_terms{'' if '://' in db else '_0'}")


def test_the_index_and_the_scan_agree_while_threads_come_and_go(store, db, monkeypatch):
    chance, names, hits = random.Random(5), [], 0

    def say(most):
        return " ".join(chance.choices(WORDS, k=chance.randint(0, most)))

    def piece():
        word = chance.choice(TEXT.replace("´", "").split())  # That accent is folded to a space.
        start = chance.randrange(len(word))
        return word[start : start + chance.randint(1, 9)].swapcase()

    for round_ in range(4):
        for number in range(40):
            entries = [chance.choice(KINDS) | {"text": say(6), "undone": int(chance.random() < 0.2)} for _ in range(4)]
            columns = {"title": say(2), "owner": chance.choice("ab"), "user": chance.choice(["", "", "ann"])}
            names.append(f"t{round_}-{number}")
            put(store, names[-1], *entries, updated=chance.randrange(30) + 20 * round_, **columns)
        for name in chance.sample(names, 15):
            store.rename(name, f"On {say(2)}")
        for name in chance.sample(names, 8):
            store.delete(name)
            names.remove(name)
        monkeypatch.setattr(search_index, "FEWEST_ENTRIES", 10**6 if round_ == 3 else 1)
        for _ in range(15):
            text, audience = " ".join(piece() for _ in range(chance.randint(1, 3))), chance.choice([STAFF, CUSTOMER])
            only = chance.choice([Filter(), Filter(), Filter("a"), Filter("b", user_id="ann")])
            expected = scanned(store, text, only, audience)
            assert found(store, text, only=only, audience=audience) == expected, text
            assert found(store, text, only=only, audience=audience, limit=3, offset=2) == expected[2:5], text
            hits += len(expected)
        assert bool(stale(db)) == (round_ == 3)
    assert hits > 200


def test_only_threads_that_may_match_are_read(store, monkeypatch):
    five = ["apple", "birch", "cedar", "daisy", "elder"]
    for number in range(60):
        put(store, f"t{number}", " ".join(word for word in five if word != five[number % 5]))
    put(store, "all", *five)
    read, holding = [], Search._matching
    monkeypatch.setattr(Search, "_matching", lambda self, some, *rest: read.extend(some) or holding(self, some, *rest))
    assert (found(store, " ".join(five)), len(read)) == (["all"], search.READ_AT_ONCE)


def test_it_follows_turns_undo_rename_fork_and_copy(store, db):
    with open_chat(Team([Agent("a")]), thread="t", db=db, model=ScriptedModel(a=["Yes.", "No."])) as chat:
        chat.send("first")
        assert found(store, "second") == []
        chat.send("second")
        store.fork("t", to="fork")
        assert found(store, "second") == ["fork", "t"]
        chat.undo()
    store.rename("fork", "Zebra")
    assert (found(store, "second"), found(store, "zebr"), stale(db)) == (["fork"], ["fork"], set())
    with Store("copy.db") as target:
        store.copy_to(target, "fork")
        assert (found(target, "zebra second"), stale("copy.db")) == (["fork"], set())


def test_a_deleted_thread_and_an_erased_user_leave_no_term(store, db):
    for number in range(16):
        put(store, f"t{number}", "stays")
    put(store, "gone", "secret")
    put(store, "hers", "private", user="ann")
    found(store, "secret")
    store.rename("gone", "Again")
    assert (found(store, "secret"), len(documents(db))) == (["gone"], 18)
    store.delete("gone")
    erase_user(store, "ann", None)
    assert (len(documents(db)), len(set(documents(db))), stale(db)) == (16, 1, set())


def test_erased_terms_leave_the_file(tmp_path):
    def in_file():
        data = b"".join(path.read_bytes() for path in tmp_path.glob("erased.db*") if path.is_file())
        return [word for word in (b"zanzibar", b"quokka") if word in data]

    with Store(tmp_path / "erased.db") as store:
        for documents in ({1: "kept", 2: "zanzibar"}, {2: "quokka"}):
            with store.database.transaction(write=True) as sql:
                store.database.terms.put(sql, documents)
        assert in_file() == [b"zanzibar", b"quokka"]
        with store.database.transaction(write=True) as sql:
            store.database.terms.erase(sql, [2])
        store.database.scrub()
        assert in_file() == []


def test_any_script_is_found_whatever_its_case_and_accents(store):
    asked = {"北京的路由器坏了": "路由", "憂鬱です": "鬱", "ฉันชอบกินข้าวผัด": "ข้าว", "서울에서": "서울", "مَدْرَسَة": "مدرسة"}
    asked |= {
        "दिल्ली है": "दिल्ली",
        "Søren’s CAFÉ": "soren's cafe",
        "МОСКВА": "моск",
        "Straße": "STRASSE",
        "15% off": "5%",
    }
    for text in [*asked, "newer", "and newer", "the newest"]:
        put(store, text, text)
    assert [found(store, words) for words in asked.values()] == [[text] for text in asked]


def test_a_users_search_finds_a_message_whose_call_has_an_argument_named_line(store, db, provider):
    def look(line: int) -> str:
        """Look at a line of the bill."""
        return "unseen"

    provider.script(a=[Answer("Checking the toaster.", calls=[tool("look", line=3)]), "Done."])
    with open_chat(Team([Agent("a", prompt="<a>", tools=[look])]), thread="t", db=db) as chat:
        chat.send("Hello")
    assert [found(store, word, audience=CUSTOMER) for word in ("toaster", "unseen")] == [["t"], []]


def test_a_search_indexes_only_for_a_while_and_still_finds_everything(store, db, monkeypatch):
    monkeypatch.setattr(search_index, "SECONDS_A_SEARCH", 0)
    for number in range(50):
        put(store, f"t{number}", "word")
    assert [(len(found(store, "word")), len(stale(db))) for _ in range(3)] == [(50, 30), (50, 10), (50, 0)]


def test_what_changes_while_it_is_being_indexed_is_not_missed(store, db, monkeypatch):
    for name in ("deleted", "replaced", "renamed", "kept"):
        put(store, name, "old")

    def meanwhile(texts):
        monkeypatch.setattr(search_index, "substring_terms", substring_terms)
        with Store(db) as other:
            other.delete("deleted")
            other.delete("replaced")
            put(other, "replaced", "new")
            other.rename("renamed", "New")
            assert found(other, "new") == ["replaced", "renamed"]
        return substring_terms(texts)

    monkeypatch.setattr(search_index, "substring_terms", meanwhile)
    assert found(store, "new") == ["replaced", "renamed"]
    assert (len(documents(db)), stale(db)) == (3, set())


def test_a_batch_that_fails_is_left_for_the_next_search(store, db, monkeypatch):
    for number in range(30):
        put(store, f"t{number}", "word")
    add = store.database.terms.put

    def fail_in_the_second(sql, threads):
        add(sql, threads)
        if len(threads) == 10:
            raise StorageError("The disk is full.")

    monkeypatch.setattr(store.database.terms, "put", fail_in_the_second)
    assert (len(found(store, "word")), len(stale(db))) == (30, 10)
    monkeypatch.setattr(store.database.terms, "put", add)
    assert (len(found(store, "word")), len(stale(db))) == (30, 0)


@pytest.mark.parametrize("old", ["sqlite", "postgres"], indirect=True)
def test_a_database_of_format_1_gains_the_index(old):
    with Store(old) as store:
        assert (found(store, "北京 cafe"), stale(old)) == (["long"], set())


@pytest.fixture
def old(request):
    return format_1(request)


def test_searching_creates_no_database(tmp_path):
    with Store("none.db") as store:
        assert (found(store, "word"), list(tmp_path.glob("none*"))) == ([], [])


def test_terms_stay_as_they_were_stored():
    assert sorted(substring_terms("refund 退款")) == ["186e", "2956", "2c3c", "3ea3", "90c1", "994b", "af6c"]
