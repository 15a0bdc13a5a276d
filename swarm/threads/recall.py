"""Ranking a user's facts by the words and the meaning that they share with a request."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from swarm.errors import SwarmError
from swarm.models.local.embedding import DEFAULT, Embedder, Vectors, embedder
from swarm.threads.database import Database
from swarm.threads.item_rows import ONE, words_in

STEM = 5  # Words that start with the same five letters match, as "allergy" and "allergic" do.
MOST_WORDS = 24
ENCODED_AT_ONCE = 1000
WEIGHT_OF_WORDS = 0.5
_SCALE = 127  # A vector is stored as one signed byte for each dimension.


@dataclass
class Ranking:
    """`scope` is the owner and path of the facts. `problem` says why only their words were used, if so."""

    database: Database
    scope: tuple[str, str]
    encoder: str | None
    text_of: Callable[[str], str]
    problem: str = ""

    def best(self, request: str, count: int) -> list[str]:
        """The likeliest first, and the newer of two that are equally likely."""
        name = self.encoder or DEFAULT
        with self.database.transaction() as sql:
            rows = sql(
                "SELECT digest, created, value, coalesce(words, ''), CASE WHEN encoder = ? THEN vector END"
                " FROM swarm_items WHERE owner = ? AND path = ?",
                *(name, *self.scope),
            )
        if not rows:
            return []
        digests, created, values, words, vectors = map(list, zip(*rows, strict=True))
        scores = WEIGHT_OF_WORDS * _shared_words(request, words)
        try:
            model = embedder(name)
        except SwarmError as error:
            self.problem = f"Memories are ranked by their words alone. {error}"
        else:
            new = [at for at in np.lexsort((created, scores))[::-1].tolist() if vectors[at] is None][:ENCODED_AT_ONCE]
            for at, vector in zip(new, self._encode(model, [(digests[at], values[at]) for at in new]), strict=True):
                vectors[at] = vector
            scores += _likeness(model.embed([request])[0], vectors)
        return [self.text_of(values[at]) for at in np.lexsort((created, scores))[::-1][:count]]

    def _encode(self, model: Embedder, facts: list[tuple[str, str]]) -> list[bytes]:
        """A fact gets its vector when it is first ranked, so a user with few facts never needs the encoder."""
        if not facts:
            return []
        found = model.embed([self.text_of(value) for _, value in facts])
        vectors = [row.tobytes() for row in np.rint(found * _SCALE).astype(np.int8)]
        with self.database.transaction(write=True) as sql:
            for (digest, value), vector in sorted(zip(facts, vectors, strict=True)):
                update = f"UPDATE swarm_items SET encoder = ?, vector = ? WHERE {ONE} AND value = ?"
                sql(update, self.encoder or DEFAULT, vector, *self.scope, digest, value)
        return vectors


def _shared_words(request: str, facts: list[str]) -> Vectors:
    """For each fact, the share of the request's words that it holds, with rare words counting for more."""
    padded = [f" {words} " for words in facts]
    everything = "".join(padded)
    stems = {f" {word[:STEM]}" if len(word) >= STEM else f" {word} " for word in words_in(request[:4000])}
    scores, total = np.zeros(len(facts), np.float32), 0.0
    for stem in [stem for stem in sorted(stems, key=lambda one: (-len(one), one)) if stem in everything][:MOST_WORDS]:
        holds = np.array([stem in words for words in padded])
        weight = math.log(1 + len(facts) / holds.sum())
        scores[holds] += weight
        total += weight
    # A request that shares only common words with the facts must not give those words full marks.
    return scores / np.float32(max(total, math.log(1 + len(facts))))


def _likeness(request: Vectors, vectors: list[Any]) -> Vectors:
    blank = bytes(len(request))
    joined = b"".join([vector if vector and len(vector) == len(blank) else blank for vector in vectors])
    return np.einsum("ij,j->i", np.frombuffer(joined, np.int8).reshape(len(vectors), -1), request / _SCALE)  # type: ignore[no-any-return]
