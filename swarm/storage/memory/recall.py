"""Ranking a user's facts by the words and the meaning that they share with a request."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from swarm.models.embedded.inference.embedding import DEFAULT, Embedder, Vectors, embedder
from swarm.storage.database import Database
from swarm.storage.memory.item_rows import MINE, ONE
from swarm.storage.rows import marks, portions
from swarm.support.errors import SwarmError
from swarm.support.terms import shares_held, words_in

STEM = 5  # Words that start with the same five letters match, as "allergy" and "allergic" do.
MOST_WORDS = 24
ENCODED_AT_ONCE = 1000
WEIGHT_OF_WORDS = 0.5
KEPT_USERS = 16
_SCALE = 127  # A vector is stored as one signed byte for each dimension.


@dataclass(frozen=True)
class _Index:
    """Some facts as they are ranked, the newest first. `words` has a space before and after each word."""

    digests: list[str]
    words: list[str]
    vectors: list[bytes | None]


@dataclass
class Ranking:
    """`scope` is the owner and path of the facts. `problem` says why only their words were used, if so."""

    database: Database
    scope: tuple[str, str]
    encoder: str | None
    text_of: Callable[[str], str]
    problem: str = ""

    def best(self, request: str, count: int) -> list[tuple[float, str]]:
        """Times and stored values: the likeliest first, and the newer of two that are equally likely."""
        index = self._index()
        scores = WEIGHT_OF_WORDS * _shared_words(request, index.words)
        try:
            model = embedder(self.encoder or DEFAULT)
        except SwarmError as error:
            self.problem = f"Memories are ranked by their words alone. {error}"
        else:
            if None in index.vectors:
                new = [at for at in _best_first(scores) if index.vectors[at] is None][:ENCODED_AT_ONCE]
                rows = self._values([index.digests[at] for at in new])
                made = self._encode(model, {digest: value for digest, (_, value) in rows.items()})
                for at in new:
                    index.vectors[at] = made.get(index.digests[at], b"")
            scores += _likeness(model.embed([request])[0], index.vectors)
        chosen = [index.digests[at] for at in _best_first(scores)[:count]]
        values = self._values(chosen)
        return [values[digest] for digest in chosen if digest in values]

    def _index(self) -> _Index:
        """Reading the facts is most of the work, so only new ones are read, unless older ones have changed."""
        name, kept = self.encoder or DEFAULT, self.database.fact_cache
        columns = "updated, digest, ' ' || coalesce(words, '') || ' ', CASE WHEN encoder = ? THEN vector END"
        with self.database.transaction() as sql:
            known, index = kept.pop((name, *self.scope), ([(0, None, None)], None))
            since, summed = known[0][1], f"SELECT count(*), max(updated), sum(updated - 1.7e9) {MINE}"
            stamp = sql(summed, *self.scope)
            if (
                index is None
                or since is None
                or (stamp != known and sql(f"{summed} AND updated <= ?", *self.scope, since) != known)
            ):
                since, index = -1.0, _Index([], [], [])
            new = sorted(sql(f"SELECT {columns} {MINE} AND updated > ?", name, *self.scope, since), reverse=True)
        older: tuple[list[Any], ...] = (index.digests, index.words, index.vectors)
        index = _Index(*([*(row[column] for row in new), *old] for column, old in enumerate(older, 1)))
        kept[name, *self.scope] = stamp, index
        for old in list(kept)[:-KEPT_USERS]:
            kept.pop(old, None)
        return index

    def _values(self, digests: list[str]) -> dict[str, tuple[float, str]]:
        with self.database.transaction() as sql:
            return {
                digest: (updated, value)
                for some in portions(digests)
                for digest, updated, value in sql(
                    f"SELECT digest, updated, value {MINE} AND digest IN ({marks(some)})", *self.scope, *some
                )
            }

    def _encode(self, model: Embedder, values: dict[str, str]) -> dict[str, bytes]:
        """A fact gets its vector when it is first ranked, so a user with few facts never needs the encoder."""
        found = np.rint(model.embed([*map(self.text_of, values.values())]) * _SCALE).astype(np.int8)
        vectors = {digest: row.tobytes() for digest, row in zip(values, found, strict=True)}
        with self.database.transaction(write=True) as sql:
            for digest in sorted(values):
                update = f"UPDATE swarm_items SET encoder = ?, vector = ? WHERE {ONE} AND value = ?"
                sql(update, self.encoder or DEFAULT, vectors[digest], *self.scope, digest, values[digest])
        return vectors


def _best_first(scores: Vectors) -> list[int]:
    return np.argsort(-scores, kind="stable").tolist()  # type: ignore[no-any-return]


def _shared_words(request: str, facts: list[str]) -> Vectors:
    """For each fact, the share of the request's words that it holds, with rare words counting for more."""
    everything = "".join(facts)
    stems = {f" {word[:STEM]}" if len(word) >= STEM else f" {word} " for word in words_in(request[:4000])}
    longest = [stem for stem in sorted(stems, key=lambda one: (-len(one), one)) if stem in everything][:MOST_WORDS]
    # A request that shares only common words with the facts must not give those words full marks.
    return np.array(shares_held(longest, facts, least_total=math.log(1 + len(facts))), np.float32)


def _likeness(request: Vectors, vectors: list[Any]) -> Vectors:
    blank = bytes(len(request))
    joined = b"".join([vector if vector and len(vector) == len(blank) else blank for vector in vectors])
    table = np.frombuffer(joined, np.int8).reshape(len(vectors), len(request))
    # In pieces that stay in the processor's cache.
    pieces = [table[at : at + 256].astype(np.float32) @ request for at in range(0, len(table) or 1, 256)]
    return np.concatenate(pieces) / np.float32(_SCALE)
