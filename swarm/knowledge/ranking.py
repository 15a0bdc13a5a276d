"""Scoring passages by their meaning and their words. The weights' method is in docs/guides/build/knowledge.md."""

from collections.abc import Sequence

import numpy as np

from swarm.knowledge import Passage
from swarm.knowledge.pages import searched_name, searched_text
from swarm.models.embedded.inference.embedding import Embedder, Vectors
from swarm.support.passage_index import PassageIndex

WORDS = 0.3
EARLIER = 0.4
LEAST_LIKENESS = 0.25
LEAST_SHARE = 0.3
MOST = 20


class Ranking:
    """A passage's number is its place in `_passages` and its row of `_vectors`. Free places are used again."""

    def __init__(self) -> None:
        self._passages: list[Passage | None] = []
        self._vectors: Vectors = np.zeros((0, 0), np.float32)
        self._words = PassageIndex()
        self._numbers: dict[str, list[int]] = {}
        self._free: list[int] = []

    def put(self, file: str, passages: Sequence[Passage], vectors: Sequence[bytes]) -> None:
        """Set a file's passages, in place of any that it had."""
        self._words.remove(old := self._numbers.pop(file, []))
        for number in old:
            self._passages[number] = None
            self._vectors[number : number + 1] = 0
        lacking = max(len(passages) - len(self._free) - len(old), 0)
        self._free += [*old, *range(len(self._passages), len(self._passages) + lacking)]
        self._passages += [None] * lacking
        numbered = {self._free.pop(): passage for passage in passages}
        self._numbers[file] = list(numbered)
        self._words.add((number, f"{searched_name(one)} {searched_text(one)}") for number, one in numbered.items())
        for number, passage in numbered.items():
            self._passages[number] = passage
        if vectors:
            rows = np.frombuffer(b"".join(vectors), np.float16).reshape(len(vectors), -1)
            if len(self._vectors) < len(self._passages):
                more = len(self._passages) * 5 // 4 - len(self._vectors)
                self._vectors = np.pad(self._vectors, [(0, more), (0, rows.shape[1] - self._vectors.shape[1])])
            self._vectors[list(numbered)] = rows

    def best(self, query: str, earlier: Sequence[str], encoder: Embedder | None) -> list[Passage]:
        scores, bears = self._scores(query, encoder)
        if not bears:
            return []
        if earlier:
            scores += EARLIER * self._scores(earlier[-1], encoder)[0]
        ranked = np.argsort(-scores, kind="stable")[:MOST]
        return [passage for at in ranked if scores[at] > 0 and (passage := self._passages[at])]

    def _scores(self, text: str, encoder: Embedder | None) -> tuple[Vectors, bool]:
        scores, bears = np.zeros(len(self._passages), np.float32), False
        if encoder and len(self._vectors):
            likeness = (self._vectors @ encoder.embed([text])[0])[: len(scores)]
            scores[: len(likeness)] = likeness
            bears = scores.max() >= LEAST_LIKENESS
        if words := self._words.scores(text):
            best = max(words, key=words.__getitem__)
            scores[list(words)] += WORDS * np.array(list(words.values())) / words[best]
            bears = bears or self._words.share(text, best) >= (LEAST_SHARE if encoder else 0)
        return scores, bears
