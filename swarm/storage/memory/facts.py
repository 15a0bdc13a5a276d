"""What is remembered of a user across threads: keeping, recalling, listing and forgetting it."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from swarm.log.stored import timestamp
from swarm.storage.database import Database
from swarm.storage.memory import item_rows
from swarm.storage.memory.item_rows import FACTS, MINE, ONE, NewItem, Origin, Version, of_user, path_of, scope_of
from swarm.storage.rows import ThreadRow, check_user
from swarm.support.calls import new_id
from swarm.support.errors import NotFound, ToolError
from swarm.support.terms import words_in
from swarm.support.text import clean, estimate_tokens, to_json

LONGEST_FACT = 500
CANDIDATES = 100
SUGGESTED = 10


@dataclass
class Memory:
    """One user's facts, as one turn uses them. `encoder` names the sentence encoder, if it is not the default."""

    database: Database
    owner: str
    user: str
    origin: Callable[[], Origin] = Origin
    encoder: str | None = None
    ranked: bool = False
    _recalled: dict[tuple[str, int], tuple[dict[str, float], str]] = field(default_factory=dict)

    @property
    def _scope(self) -> tuple[str, str]:
        return scope_of(self.owner, self.user), path_of(FACTS)

    def remember(self, fact: str) -> None:
        fact = " ".join(clean(fact).split())
        if not 0 < len(fact) <= LONGEST_FACT:
            raise ToolError(f"A fact is 1 to {LONGEST_FACT} characters. Remember one short fact in each call.")
        item = NewItem(FACTS, new_id(), json.dumps({"fact": fact}), fact, time.time())
        with self.database.transaction(write=True) as sql:
            item_rows.put(sql, self._scope[0], item, self.origin())

    def forget(self, fact: str) -> str:
        """Erase the fact that has this wording, and return its text. One that is only alike may mean the opposite."""
        with self.database.transaction(write=True) as sql:
            rows = sql(f"SELECT digest, value {MINE} ORDER BY created DESC", *self._scope)
            facts = {digest: _text(value) for digest, value in rows}
            found = [digest for digest, text in facts.items() if _wording(text) == _wording(fact)]
            if not found:
                raise ToolError(_not_found(fact, list(dict.fromkeys(facts.values()))))
            for digest in found:
                sql(f"DELETE FROM swarm_items WHERE {ONE}", *self._scope, digest)
        self.database.scrub()
        self._recalled.clear()
        return facts[found[0]]

    def recall(self, request: str, tokens: int) -> tuple[dict[str, float], str]:
        """All the facts if they fit in `tokens`, or else those that bear most on the request; and any problem.

        Each fact has the time at which it was last stated.
        """
        if (request, tokens) not in self._recalled:
            self._recalled[request, tokens] = self._recall(request, tokens)
        return self._recalled[request, tokens]

    def _recall(self, request: str, tokens: int) -> tuple[dict[str, float], str]:
        with self.database.transaction() as sql:
            rows = sql(f"SELECT updated, value {MINE} LIMIT ?", *self._scope, CANDIDATES + 1)
        facts = _last_stated(sorted(rows))
        if len(rows) <= CANDIDATES and _fitting(facts, tokens) == facts:
            return facts, ""
        from swarm.storage.memory.recall import Ranking

        self.ranked = True
        ranking = Ranking(self.database, self._scope, self.encoder, _text)
        return _fitting(_last_stated(ranking.best(request, CANDIDATES)), tokens), ranking.problem


def facts_of(database: Database, user: str, owner: str | None) -> list[dict[str, Any]]:
    """A user's facts under one owner or under all, the oldest first. `turn` is counted as the history counts it."""
    where, values = of_user(check_user(user), owner)
    turn = (
        "SELECT count(*) FROM swarm_entries e"
        " WHERE e.thread_id = i.thread_id AND e.kind = 'user' AND e.undone = 0 AND e.turn <= i.turn"
    )
    with database.transaction() as sql:
        query = f"SELECT name, value, thread_id, ({turn}), updated FROM swarm_items i WHERE {where} AND path = ?"
        rows = sql(f"{query} ORDER BY updated", *values, path_of(FACTS))
    return [
        {"id": json.loads(name), "fact": _text(value), "thread_id": thread, "turn": at or None, "time": timestamp(made)}
        for name, value, thread, at, made in rows
    ]


def facts_lost_with(database: Database, thread: ThreadRow) -> list[str]:
    """The facts that deleting a thread would erase. One that was also stated elsewhere stays."""
    with database.transaction() as sql:
        mine = "SELECT owner FROM swarm_items WHERE thread_id = ?"
        query = f"SELECT value, thread_id, earlier FROM swarm_items WHERE owner IN ({mine}) AND path = ?"
        rows = sql(f"{query} ORDER BY created", thread.thread_id, path_of(FACTS))
    lost, kept = {}, set()
    for value, source, earlier in rows:
        versions = [(one.value, one.thread_id) for one in map(Version._make, json.loads(earlier or "[]"))]
        left = [text for text, origin in (*versions, (value, source)) if origin != thread.thread_id]
        kept |= {_wording(_text(text)) for text in left[-1:]}
        lost[_wording(_text(value))] = _text(value)
    return [fact for wording, fact in lost.items() if wording not in kept]


def forget_facts(database: Database, user: str, owner: str | None, fact_id: str | None = None) -> int:
    """Erase one of a user's facts, with any repeats of it, or all of them. Returns how many went."""
    where, values = of_user(check_user(user), owner)
    mine, given = f"FROM swarm_items WHERE {where} AND path = ?", (*values, path_of(FACTS))
    with database.transaction(write=True) as sql:
        if fact_id is None:
            gone = sql(f"DELETE {mine} RETURNING 1", *given)
        elif found := sql(f"SELECT owner, value {mine} AND name = ?", *given, json.dumps(fact_id)):
            [(scope, value), *_] = found
            rows = sql(f"SELECT digest, value {MINE}", scope, path_of(FACTS))
            gone = [row for row in rows if _wording(_text(row[1])) == _wording(_text(value))]
            for digest, _ in gone:
                sql(f"DELETE FROM swarm_items WHERE {ONE}", scope, path_of(FACTS), digest)
        else:
            raise NotFound(f'The user "{user}" has no fact with the id "{fact_id}".')
    database.scrub()
    return len(gone)


def _wording(fact: str) -> str:
    """Two facts are the same if they differ only in case, spacing, quotes around them or a full stop."""
    return " ".join(clean(fact).casefold().split()).strip('"').rstrip(".。")


def _not_found(asked: str, facts: list[str]) -> str:
    if not facts:
        return "Nothing was forgotten, because nothing is remembered of this user."
    words = set(words_in(clean(asked)))
    nearest = sorted(facts, key=lambda fact: -len(words.intersection(words_in(fact))))[:SUGGESTED]
    return (
        f"Nothing was forgotten, because no fact has that wording. The nearest are: {to_json(nearest)}. "
        "If you meant one of them, give it word for word."
    )


def _text(stored: str) -> str:
    """A tool may have put any value among the facts."""
    value = json.loads(stored)
    return str(clean(value["fact"] if isinstance(value.get("fact"), str) else to_json(value)))


def _last_stated(rows: list[tuple[float, str]]) -> dict[str, float]:
    facts: dict[str, float] = {}
    for stated, value in rows:
        text = _text(value)
        facts[text] = max(stated, facts.get(text, 0))
    return facts


def _fitting(facts: dict[str, float], tokens: int) -> dict[str, float]:
    kept = {}
    for fact, stated in facts.items():
        if (cost := estimate_tokens(fact) + 1) <= tokens:
            kept[fact] = stated
            tokens -= cost
    return kept
