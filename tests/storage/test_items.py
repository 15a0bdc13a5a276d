"""LangGraph's store, on both databases."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

from swarm.storage.memory.items import ItemStore
from swarm.storage.store import Store
from swarm.support import secrets
from swarm.support.errors import UsageError
from tests.helpers.old_databases import query


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return request.getfixturevalue("cluster").new_database() if request.param == "postgres" else "threads.db"


@pytest.fixture
def store(db):
    with Store(db) as opened:
        yield opened


@pytest.fixture
def items(store):
    return ItemStore(store.database)


def keys(found):
    return [item.key for item in found]


def plain(found):
    return [item and (item.namespace, item.key, item.value) for item in found]


def test_it_answers_as_the_store_in_memory_does(items):
    memory, pick = InMemoryStore(), random.Random(0).choice
    labels = ["a", "ab", "a%", "售后"]
    filters = [None, {"n": 1}, {"absent": None}, {"deep": {"tags": ("x", 2)}}, {"deep": {"tags": ["x"]}}]
    filters += [{"n": {name: 1}} for name in ("$eq", "$ne", "$gt", "$gte", "$lt", "$lte")]
    filters += [{"n": {"$gt": 0, "$lt": "3"}}, {"n": {"nested": 1}}]

    def path(lengths, labels=labels):
        return tuple(pick(labels) for _ in range(pick(lengths)))

    for _ in range(150):
        namespace, key, n = path([1, 1, 2, 3]), pick("klm"), pick(range(4))
        value = {"n": n, "deep": {"tags": ["x", n]}}
        # InMemoryStore goes on listing a namespace that is empty, so none is left so.
        ops = [PutOp(namespace, "kept", value), PutOp(namespace, key, pick([value, value, None]))]
        ops.append(GetOp(namespace, key))
        assert plain(items.batch(ops)) == plain(memory.batch(ops))
        assert plain([items.get(namespace, key)]) == plain([memory.get(namespace, key)])

        prefix, search = path([0, 1, 2]), {"filter": pick(filters), "limit": 1000}
        assert sorted(plain(items.search(prefix, **search))) == sorted(plain(memory.search(prefix, **search)))
        if len(namespace) == 3:  # The order is the same within a namespace.
            page = {"limit": pick([0, 1, 2]), "offset": pick([0, 1])}
            assert plain(items.search(namespace, **page)) == plain(memory.search(namespace, **page))

        listing = {side: path([0, 1, 2], [*labels, "*"]) for side in ("prefix", "suffix")}
        listing |= {"max_depth": pick([None, 1, 2]), "limit": pick([2, 100]), "offset": pick([0, 1])}
        assert items.list_namespaces(**listing) == memory.list_namespaces(**listing)


def test_items_last_and_owners_never_meet(store, db):
    ann, bob = ItemStore(store.database, "ann"), ItemStore(store.database, "bob")
    asyncio.run(ann.aput(("notes",), "k", {"of": "ann"}))
    assert (bob.get(("notes",), "k"), bob.search(()), bob.list_namespaces()) == (None, [], [])
    bob.put(("notes",), "k", {"of": "bob"})
    bob.delete(("notes",), "k")
    assert bob.list_namespaces() == []
    with Store(db) as again:
        assert asyncio.run(ItemStore(again.database, "ann").aget(("notes",), "k")).value == {"of": "ann"}


def test_a_replaced_item_keeps_its_place_and_its_creation_time(items):
    items.put(("n",), "z", {"text": "tea"})
    items.put(("n",), "a", {"text": "milk"})
    before = items.get(("n",), "z")
    items.put(("n",), "z", {"text": "coffee"})
    after, second = items.search(("n",))
    assert (after.value, after.created_at, second.key) == ({"text": "coffee"}, before.created_at, "a")
    assert after.updated_at > before.updated_at
    assert [item.score for item in items.search(("n",), query="tea")] == [0, 0]


def test_any_text_stays_text(items):
    long = random.Random(0).randbytes(4000).hex()
    labels = ["%", "_", "a", "A", "'", '"', 'a""b', "?", "\\", "\0", "\x7f", "\ud800", "é", "售", long, long + "x"]
    items.batch(PutOp((label, "b"), label, {label: label}) for label in labels)
    for label, found in zip(labels, items.batch(GetOp((label, "b"), label) for label in labels), strict=True):
        assert found.value == {label: label}
        if label != "\0":  # LangGraph's own `search` refuses it.
            assert plain(items.search((label,))) == [((label, "b"), label, {label: label})]
    assert items.list_namespaces() == sorted((label, "b") for label in labels)


def test_a_query_ranks_by_words_and_rare_ones_count_for_more(items):
    items.put(("n",), "hidden", {"text": "likes café"}, index=False)
    items.put(("n",), "title", {"title": "Trains", "text": "likes café"}, index=["title"])
    for key, text in {"tea": "likes tea", "dogs": "likes dogs", "rare": "a CAFÉ", "both": "Likes the café."}.items():
        items.put(("n",), key, {"text": text})
    found = items.search(("n",), query="likes cafe?")
    assert keys(found) == ["both", "rare", "tea", "dogs", "title", "hidden"]
    assert [found[at].score for at in (0, 4, 5)] == [1, 0, None]
    assert keys(items.search(("n",), query="likes cafe", offset=1, limit=2)) == ["rare", "tea"]
    assert keys(items.search(("n",), query="cafe", filter={"text": "likes tea"})) == ["tea"]
    items.put(("n",), "chinese", {"notes": [{"text": "我喜欢喝咖啡"}]})
    assert keys(items.search(("n",), query="咖啡", limit=1)) == ["chinese"]


def test_a_comparison_skips_items_without_a_number_and_refuses_what_it_cannot_do(items):
    items.batch(PutOp(("n",), key, value) for key, value in {"a": {}, "b": {"n": "many"}, "c": {"n": 2}}.items())
    assert keys(items.search((), filter={"n": {"$gt": 1}})) == ["c"]
    with pytest.raises(UsageError, match=r'no operator "\$in"'):
        items.search((), filter={"n": {"$in": [2]}})
    with pytest.raises(UsageError, match="compares numbers, and 'May' is not one"):
        items.search((), filter={"n": {"$gt": "May"}})


def test_what_cannot_be_kept_is_refused_with_its_whole_batch(items, monkeypatch):
    monkeypatch.setattr(secrets, "_known", {"sk-0123456789abcdefghij"})
    values = [{"on": date(2020, 1, 1)}, {"n": float("nan")}, {"deep": [{1: "one"}]}, "text"]
    refused = [(PutOp(("n",), "k", value), "takes a dict of JSON data") for value in values]
    refused += [(PutOp(("n",), "k", {}, ttl=5), "no TTL")]
    refused += [(PutOp(("n",), "k", {"auth": "Bearer sk-0123456789abcdefghij"}), "never saved")]
    for op, reason in refused:
        with pytest.raises(UsageError, match=reason):
            items.batch([PutOp(("n",), "fine", {}), op])
    with pytest.raises(NotImplementedError, match="TTL is not supported"):
        items.put(("n",), "k", {}, ttl=5)
    assert items.search(()) == []


def test_batches_that_write_in_opposite_orders_are_each_applied_whole(items):
    def write(order):
        for _ in range(10):
            items.batch(PutOp(("n",), key, {"by": order}) for key in order)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, ["abc", "cba"]))
    assert [item.value["by"] for item in items.search(())] in (["abc"] * 3, ["cba"] * 3)


def test_a_copy_takes_every_owners_items_and_overwrites_none(store, items):
    items.put(("n",), "k", {"text": "old"})
    ItemStore(store.database, "ann").put(("n",), "k", {"text": "hers"})
    with Store("other.db") as other:
        ItemStore(other.database).put(("n",), "k", {"text": "new"})
        assert [store.copy_items_to(other), store.copy_items_to(other)] == [(1, 2), (0, 2)]
        assert ItemStore(other.database).get(("n",), "k").value == {"text": "new"}
        assert ItemStore(other.database, "ann").search(()) == ItemStore(store.database, "ann").search(())
        items.delete(("n",), "k")
        assert other.copy_items_to(store) == (1, 2)
    assert items.get(("n",), "k").value == {"text": "new"}


def test_a_database_from_before_the_table_gains_it(store, items, db):
    items.put(("n",), "k", {})
    query(db, "DROP TABLE swarm_items")
    with Store(db) as again:
        ItemStore(again.database).put(("n",), "k", {"n": 1})
    assert items.get(("n",), "k").value == {"n": 1}


def test_reading_creates_no_file():
    with Store("absent.db") as store:
        assert ItemStore(store.database).search(()) == []
    assert not Path("absent.db").exists()
