"""Ranking passages against a query, with the BM25 of SQLite's FTS5."""

import re
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from swarm.support.terms import phrases_in, words_in

_FILLER = re.compile(r"an?|and|are|about|do|does|for|how|i[nst]|o[fnr]|the|to|was|wh(at|en|ere|ich|o|y)|with")


class Passage(NamedTuple):
    source: str
    line: int
    text: str


class PassageIndex:
    """An index in memory. Any thread may use it, but only one at a time."""

    def __init__(self) -> None:
        self._rows: dict[object, range] = {}
        self._next_row = 0
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE VIRTUAL TABLE passages USING fts5"
            "(words, title, source UNINDEXED, line UNINDEXED, text UNINDEXED, tokenize = 'porter ascii')"
        )

    def put(self, key: object, title: str, passages: Sequence[Passage]) -> None:
        """Set the passages of the document `key`, in place of any that it had. Its title finds the first."""
        old, new = self._rows.get(key, range(0)), range(self._next_row, self._next_row + len(passages))
        rows = (
            (row, " ".join(words_in(passage.text)), " ".join(words_in(title)) if row == new.start else "", *passage)
            for row, passage in zip(new, passages, strict=True)
        )
        insert = "INSERT INTO passages (rowid, words, title, source, line, text) VALUES (?, ?, ?, ?, ?, ?)"
        with self._db:
            self._db.execute("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", (old.start, old.stop))
            self._db.executemany(insert, rows)
        self._rows[key], self._next_row = new, new.stop

    def search(self, query: str, limit: int) -> list[tuple[Passage, float]]:
        """The passages that share a word with the query, each with its score, the highest first."""
        phrases = phrases_in(query)
        telling = [phrase for phrase in phrases if not _FILLER.fullmatch(phrase)] or phrases
        match = " OR ".join(f'"{phrase}"' for phrase in telling) or '""'
        select = "SELECT source, line, text, -rank FROM passages WHERE passages MATCH ? ORDER BY rank, source, line"
        return [(Passage(*found), score) for *found, score in self._db.execute(f"{select} LIMIT ?", (match, limit))]
