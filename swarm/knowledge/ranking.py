"""Scoring passages by their meaning and their words. The weights' method is in docs/guides/build/knowledge.md."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from swarm.knowledge import Passage
from swarm.knowledge.pages import searched_name, searched_text
from swarm.models.embedded.inference.embedding import Embedder, Vectors
from swarm.support.passage_index import PassageIndex
from swarm.support.terms import words_in

WORDS = 0.3  # of the BM25, as a share of the best one, is added to the cosine
EARLIER = (0.4, 0.2)  # of the scores for the last message, and for the one before it
NEAR_THE_BEST = 0.6  # A passage with less of the best score is left out.
# The cosine from which a passage bears on a text. Among 1,000 passages, even "Hi" has a higher one than among 10.
LIKE_ONE_OF_FEW, LIKE_ONE_OF_MANY = 0.25, 0.35
FEW = 10
LEAST_SHARE = 0.15  # of a text's words in a passage, where words must decide
MOST = 20


class Ranking:
    """A passage's number is its place in `_passages` and its row of `_vectors`. Free places are used again."""

    def __init__(self) -> None:
        self._passages: list[Passage | None] = []
        self._vectors: Vectors = np.zeros((0, 0), np.float32)
        self._words = PassageIndex()
        self._numbers: dict[str, list[int]] = {}
        self._free: deque[int] = deque()

    def put(self, file: str, passages: Sequence[Passage], vectors: Sequence[bytes]) -> None:
        """Set a file's passages, in place of any that it had."""
        self._words.remove(old := self._numbers.pop(file, []))
        for number in old:
            self._passages[number] = None
            self._vectors[number : number + 1] = 0
        lacking = max(len(passages) - len(self._free) - len(old), 0)
        self._free += [*old, *range(len(self._passages), len(self._passages) + lacking)]
        self._passages += [None] * lacking
        numbered = {self._free.popleft(): passage for passage in passages}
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
        """Nothing, if the query itself bears on no passage. Earlier messages only choose among the passages."""
        if not (count := len(self._passages) - len(self._free)):
            return []
        likeness, words = self._likeness(query, encoder), self._shared_words(query)
        before = [self._likeness(text, encoder) + WORDS * self._shared_words(text) for text in earlier[::-1][:2]]
        by_chance = np.interp(np.log10(count), (1, 3), (LIKE_ONE_OF_FEW, LIKE_ONE_OF_MANY))
        # The encoder cannot judge a code such as E4021, or a word of another language.
        words_decide = not (encoder and likeness.any() and encoder.knows(words_in(query)))
        if not (
            likeness.max() >= by_chance
            or any(likeness[_highest(scores, FEW)].max() >= LIKE_ONE_OF_FEW for scores in before[:1])
            or (words_decide and self._words.share(query, int(words.argmax())) >= LEAST_SHARE)
        ):
            return []
        scores = likeness + WORDS * words + sum(weight * one for weight, one in zip(EARLIER, before, strict=False))
        kept = (at for at in _highest(scores, MOST) if scores[at] >= NEAR_THE_BEST * scores.max())
        return [passage for at in kept if (passage := self._passages[at])]

    def _likeness(self, text: str, encoder: Embedder | None) -> Vectors:
        scores = np.zeros(len(self._passages), np.float32)
        if encoder and len(self._vectors) and encoder.reads(text):
            # Unlike `@`, einsum starts no threads, which would spin against other turns.
            found = np.einsum("ij,j->i", self._vectors[: len(scores)], encoder.embed([text])[0])
            scores[: len(found)] = found
        return scores

    def _shared_words(self, text: str) -> Vectors:
        scores, found = np.zeros(len(self._passages), np.float32), self._words.scores(text)
        scores[list(found)] = list(found.values())
        return scores / np.float32(scores.max() or 1)


def _highest(scores: NDArray[np.floating], count: int) -> list[int]:
    some = np.argpartition(-scores, min(count, len(scores) - 1))[:count]
    return sorted(some.tolist(), key=lambda at: (-scores[at], at))
