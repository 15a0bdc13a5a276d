"""Narrowing the list of threads, by their columns or by what was said in them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice

from swarm.log.views.audience import Audience, Level
from swarm.storage.database import Database, Sql
from swarm.storage.feedback import THREADS_WITH
from swarm.storage.rows import ENTRY_COLUMNS, ThreadRow, marks, portions, read_entry, select_threads
from swarm.storage.search.index import FOLDED, SEARCHED, STALE
from swarm.support.errors import UsageError
from swarm.support.terms import fold, substring_terms
from swarm.support.text import clean

MAX_SEARCH_WORDS = 32
READ_AT_ONCE = 200
_MOST_TERMS = 100  # More would hardly narrow the candidates further.

Candidate = tuple[float, str, str]  # Its negated time of update, so that the newest sorts first; its id; its title.


@dataclass(frozen=True)
class Filter:
    """Each field but `feedback` is a column of a thread's row. None matches anything."""

    owner: str | None = None
    status: str | None = None
    agent: str | None = None
    user_id: str | None = None
    feedback: str | None = None  # "good" or "bad", for any turn that stands

    def condition(self) -> tuple[str, list[object]]:
        given: dict[str, object] = {f"{name} = ?": clean(one) for name, one in asdict(self).items() if one is not None}
        if given.pop("feedback = ?", None):
            given[THREADS_WITH] = int(self.feedback == "good")
        return " AND ".join(given) or "1 = 1", list(given.values())


def words_of(text: str) -> list[str]:
    words = list(dict.fromkeys(fold(clean(text)).split()))
    if not 0 < len(words) <= MAX_SEARCH_WORDS:
        raise UsageError(f"Search for 1 to {MAX_SEARCH_WORDS} words.")
    return words


class Search:
    """One search, within one transaction. The index only proposes threads: their text decides whether they match."""

    def __init__(self, database: Database, sql: Sql, words: list[str], only: Filter, audience: Audience) -> None:
        self._database, self._sql, self._words = database, sql, words
        self._filter, self._values = only.condition()
        # Entries are judged one by one here, and a single entry does not show whether its call is private.
        self._audience = audience.at_most(Level.SAID)

    def hits(self, limit: int | None, offset: int) -> list[tuple[ThreadRow, str]]:
        hits = []
        for name in islice(islice(self._matches(), offset, None), limit or None):
            [row] = select_threads(self._sql, "WHERE thread_id = ?", name)
            hits.append((row, next((text for _, text in self._messages_with(self._words[0], [name])), "")))
        return hits

    def _matches(self) -> Iterator[str]:
        """The newest threads are read without the index. For common words or a narrow filter, no more are needed."""
        newest = self._candidates(f"{self._filter} ORDER BY updated DESC, thread_id LIMIT {READ_AT_ONCE}")
        yield from self._matching(newest)
        if len(newest) == READ_AT_ONCE:
            for some in portions(sorted(set(self._proposed()).difference(newest)), READ_AT_ONCE):
                yield from self._matching(some)

    def _proposed(self) -> Iterator[Candidate]:
        terms = sorted(substring_terms(" ".join(self._words)))[:_MOST_TERMS]
        if not terms:  # Every word is too short for the index.
            yield from self._candidates(self._filter)
            return
        # CASE keeps the database from using the filter's index, which would walk all of an owner's threads each time.
        allowed = f"CASE WHEN {self._filter} THEN 1 END = 1"
        yield from self._candidates(f"{allowed} AND {STALE}")
        for numbers in portions(self._database.terms.having(self._sql, terms)):
            yield from self._candidates(f"{allowed} AND terms_id > 0 AND terms_id IN ({marks(numbers)})", *numbers)

    def _candidates(self, where: str, *values: int) -> list[Candidate]:
        return self._sql(f"SELECT -updated, thread_id, title FROM swarm_threads WHERE {where}", *self._values, *values)

    def _matching(self, candidates: Sequence[Candidate]) -> Iterator[str]:
        titles = {name: fold(title) for _, name, title in candidates}
        for word in self._words:
            if titles:
                said = self._threads_with(word, list(titles))
                titles = {name: title for name, title in titles.items() if name in said or word in title}
        return iter(titles)

    def _threads_with(self, word: str, names: list[str]) -> set[str]:
        if self._audience.is_staff:
            return {name for (name,) in self._sql(f"SELECT DISTINCT thread_id {self._holding(names)}", word, *names)}
        return {name for name, _ in self._messages_with(word, names)}

    def _messages_with(self, word: str, names: list[str]) -> Iterator[tuple[str, str]]:
        """The thread and the text of each entry that holds the word, where the audience may see it."""
        query = f"SELECT thread_id, {ENTRY_COLUMNS} {self._holding(names)} ORDER BY thread_id, seq"
        for name, *columns in self._sql(query, word, *names):
            [shown] = self._audience.entries([read_entry(tuple(columns)).entry])
            if shown and shown.text:
                yield name, shown.text

    def _holding(self, names: list[str]) -> str:
        has_word = f"{self._database.position}({FOLDED}, ?) > 0"
        return f"FROM swarm_entries WHERE {SEARCHED} AND {has_word} AND thread_id IN ({marks(names)})"
