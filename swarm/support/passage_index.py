"""Ranking passages against a query, with the BM25 of SQLite's FTS5."""

import math
import re
import sqlite3
from collections.abc import Iterable

from swarm.support.terms import phrases_in, words_in

_FILLER = re.compile(r"an?|and|are|about|do|does|for|how|i[nst]|o[fnr]|the|to|was|wh(at|en|ere|ich|o|y)|with")
MOST_PHRASES = 64
MOST_MATCHES = 2000  # Scoring takes time for each match, so in a large index the commonest words are left out.


class PassageIndex:
    """An index in memory, of passages that the caller numbers. Any thread may use it, but only one at a time."""

    def __init__(self) -> None:
        self._count = 0
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE passages USING fts5(words, tokenize = 'porter ascii')")

    def add(self, texts: Iterable[tuple[int, str]]) -> None:
        rows = ((number, " ".join(words_in(text))) for number, text in texts)
        self._count += self._db.executemany("INSERT INTO passages (rowid, words) VALUES (?, ?)", rows).rowcount

    def remove(self, numbers: Iterable[int]) -> None:
        self._count -= self._db.executemany("DELETE FROM passages WHERE rowid = ?", zip(numbers)).rowcount

    def scores(self, query: str) -> dict[int, float]:
        """The BM25 of each passage that shares a word with the query."""
        counts, total = self._counts(query), 0
        rarest = [one for one in sorted(counts, key=counts.__getitem__) if counts[one]]
        kept = [one for one in rarest if (total := total + counts[one]) <= MOST_MATCHES] or rarest[:1]
        match = " OR ".join(f'"{phrase}"' for phrase in kept) or '""'
        return dict(self._db.execute("SELECT rowid, -rank FROM passages WHERE passages MATCH ?", (match,)))

    def share(self, query: str, number: int) -> float:
        """How much of the query a passage holds, from 0 to 1. Rare words weigh more, and unknown ones the most."""
        weights = {one: math.log(1 + self._count / max(count, 1)) for one, count in self._counts(query).items()}
        holds = "SELECT 1 FROM passages WHERE passages MATCH ? AND rowid = ?"
        held = [one for one in weights if self._db.execute(holds, (f'"{one}"', number)).fetchone()]
        return sum(weights[one] for one in held) / (sum(weights.values()) or 1)

    def _counts(self, query: str) -> dict[str, int]:
        phrases = phrases_in(query)
        telling = [phrase for phrase in phrases if not _FILLER.fullmatch(phrase)] or phrases
        count = "SELECT count(*) FROM passages WHERE passages MATCH ?"
        return {one: self._db.execute(count, (f'"{one}"',)).fetchone()[0] for one in telling[:MOST_PHRASES]}
