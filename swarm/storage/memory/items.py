"""LangGraph's store for tools, in the database of the threads. Items belong to an owner, or to one of its users."""

import json
import math
import operator
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    get_text_at_path,
)

from swarm.storage.database import Database, Sql
from swarm.storage.memory import item_rows
from swarm.storage.memory.item_rows import FACTS, ONE, NewItem, Origin, address_of, path_of
from swarm.support.background import in_thread
from swarm.support.errors import UsageError
from swarm.support.secrets import redact
from swarm.support.terms import shares_held, words_in
from swarm.support.text import check_depth

_FIELDS = "namespace, name, value, created, updated"
_UNDER = "owner = ? AND path >= ? AND path < ?"
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class ItemStore(BaseStore):
    def __init__(self, database: Database, owner: str = "", origin: Callable[[], Origin] = Origin) -> None:
        self._database, self._owner, self._origin = database, owner, origin

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """One transaction. As in InMemoryStore, its reads do not see its writes, and an item's last write wins."""
        ops = list(ops)
        writes = {self._address(op): _new_item(op) for op in ops if isinstance(op, PutOp)}
        with self._database.transaction(write=bool(writes)) as sql:
            results = [self._read(sql, op) for op in ops]
            for address, item in sorted(writes.items()):  # Sorted, so that two batches cannot deadlock.
                if item is None:
                    sql(f"DELETE FROM swarm_items WHERE {ONE}", *address)
                else:
                    origin = self._origin()
                    if tuple(item.namespace) != FACTS:  # Only facts go with their turn.
                        origin = Origin(user_owner=origin.user_owner)
                    item_rows.put(sql, self._owner, item, origin)
        if None in writes.values():
            self._database.scrub()
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await in_thread(partial(self.batch, list(ops)))

    def _address(self, op: GetOp | PutOp) -> tuple[str, str, str]:
        return address_of(self._owner, op.namespace, op.key)

    def _read(self, sql: Sql, op: Op) -> Result:
        if isinstance(op, GetOp):
            rows = sql(f"SELECT {_FIELDS} FROM swarm_items WHERE {ONE}", *self._address(op))
            return Item(**_fields(*rows[0])) if rows else None
        if isinstance(op, SearchOp):
            return self._search(sql, op)[op.offset : op.offset + op.limit]
        if isinstance(op, ListNamespacesOp):
            rows = sql("SELECT DISTINCT namespace FROM swarm_items WHERE owner = ?", self._owner)
            every = (tuple(json.loads(namespace)) for (namespace,) in rows)
            found = {each[: op.max_depth] for each in every if all(_fits(each, c) for c in op.match_conditions or ())}
            return sorted(found)[op.offset : op.offset + op.limit]
        return None

    def _search(self, sql: Sql, op: SearchOp) -> list[SearchItem]:
        prefix, path = tuple(op.namespace_prefix), path_of(op.namespace_prefix)
        query = f"SELECT words, {_FIELDS} FROM swarm_items WHERE {_UNDER} ORDER BY created, digest"
        found = [
            (item, words)
            for words, *row in sql(query, self._owner, path, path + "\x7f")
            if (item := SearchItem(**_fields(*row))).namespace[: len(prefix)] == prefix
            and all(_matches(item.value.get(name), wanted) for name, wanted in (op.filter or {}).items())
        ]
        return _ranked(found, op.query) if op.query else [item for item, _ in found]


def _new_item(op: PutOp) -> NewItem | None:
    """None stands for a delete. JSON's escapes keep NUL and lone surrogates storable."""
    if op.value is None:
        return None
    if op.ttl is not None:
        raise UsageError("The store keeps an item until it is deleted, and has no TTL. Leave out `ttl`.")
    try:
        if not isinstance(op.value, Mapping):
            raise TypeError(f"it is of type {type(op.value).__name__}")
        check_depth(value := dict(op.value))
        stored, texts = json.dumps(value, allow_nan=False), list(_texts(value))
    except (TypeError, ValueError) as error:
        raise UsageError(f"The store takes a dict of JSON data, and the value of {op.key!r} is not: {error}.") from None
    if any(redact(text) != text for text in (*op.namespace, op.key, *texts)):
        raise UsageError("That item holds an API key or a password, and those are never saved. Store it without them.")
    if op.index:
        texts = [text for path in op.index for text in get_text_at_path(value, path)]
    return NewItem(op.namespace, op.key, stored, None if op.index is False else " ".join(texts), time.time())


def _fields(namespace: str, name: str, value: str, created: float, updated: float) -> dict[str, Any]:
    times = {"created_at": datetime.fromtimestamp(created, UTC), "updated_at": datetime.fromtimestamp(updated, UTC)}
    return {"namespace": json.loads(namespace), "key": json.loads(name), "value": json.loads(value), **times}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if not all(isinstance(name, str) for name in value):
            raise TypeError("a dict in it has a key that is not text")
        value = list(value.items())
    if isinstance(value, list | tuple):
        for part in value:
            yield from _texts(part)
    elif value is not None:
        yield value if isinstance(value, str) else str(value)


def _ranked(found: list[tuple[SearchItem, str | None]], query: str) -> list[SearchItem]:
    """A score is the share of the query's words that an item holds, with rare words counting for more.

    As in a search by vectors, items that match nothing are still returned, and those without an index come last.
    """
    indexed = [(item, f" {words} ") for item, words in found if words is not None]
    scores = shares_held([f" {word} " for word in dict.fromkeys(words_in(query))], [words for _, words in indexed])
    for (item, _), score in zip(indexed, scores, strict=True):
        item.score = score
    return sorted((item for item, _ in found), key=lambda item: 1 if item.score is None else -item.score)


def _fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    step = 1 if condition.match_type == "prefix" else -1
    pairs = zip(namespace[::step], condition.path[::step], strict=False)
    return len(namespace) >= len(condition.path) and all(wanted in ("*", label) for label, wanted in pairs)


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        if any(name.startswith("$") for name in wanted):
            return all(_compare(value, name, operand) for name, operand in wanted.items())
        return isinstance(value, dict) and all(_matches(value.get(name), part) for name, part in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_matches, value, wanted))
    return bool(value == wanted)


def _compare(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in _ORDERINGS:
        raise UsageError(f'A filter has no operator "{name}". Choose from: $eq, $ne, {", ".join(_ORDERINGS)}.')
    if math.isnan(bound := _number(operand)):
        raise UsageError(f"A filter's {name} compares numbers, and {operand!r} is not one.")
    return bool(_ORDERINGS[name](_number(value), bound))


def _number(value: Any) -> float:
    """NaN, which fails every comparison, for what is not a number."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
