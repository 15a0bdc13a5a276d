"""Narrowing the list of threads, by their columns, their ids or what was said in them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, islice

from swarm.log.views.audience import Audience, Level
from swarm.storage.database import Database, Sql
from swarm.storage.feedback import THREADS_WITH
from swarm.storage.rows import ENTRY_COLUMNS, ThreadRow, marks, portions, read_entry, select_threads
from swarm.storage.search.index import FOLDED, SEARCHED, STALE
from swarm.storage.search.order import Candidate, Cursor, Order
from swarm.support.errors import UsageError
from swarm.support.terms import fold, substring_terms
from swarm.support.text import clean

MAX_SEARCH_WORDS = 32
READ_AT_ONCE = 200
SHORTEST_ID_START = 6  # A shorter word would be the start of some random id by chance.
_MOST_TERMS = 100  # More would hardly narrow the candidates further.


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


@dataclass(frozen=True)
class Page:
    """Threads, each with the text that matched if there was a search. With `next`, there are more."""

    hits: list[tuple[ThreadRow, str]]
    next: Cursor | None


class Search:
    """One list, within one transaction. The index only proposes threads: their text decides whether they match."""

    def __init__(
        self, database: Database, sql: Sql, text: str | None, only: Filter, audience: Audience, cursor: Cursor | None
    ) -> None:
        self._database, self._sql, self._order = database, sql, Order(sql, *only.condition(), cursor)
        self._words = [] if text is None else words_of(text)
        self._named = [] if text is None else self._with_id(clean(text).strip())
        # Entries are judged one by one here, and a single entry does not show whether its call is private.
        self._audience = audience.at_most(Level.SAID)

    def page(self, limit: int | None, offset: int) -> Page:
        end = offset + (limit or 2**31)
        matches = self._matches() if self._words else (name for _, name, _ in self._order.first(end + 1))
        names, rows = list(islice(matches, offset, end + 1)), dict[str, ThreadRow]()
        shown = names[: limit or None]
        for some in portions(shown):
            rows |= {
                row.thread_id: row for row in select_threads(self._sql, f"WHERE thread_id IN ({marks(some)})", *some)
            }
        hits = [(rows[name], self._matched(rows[name])) for name in shown if name in rows]
        return Page(hits, self._order.after(shown[-1]) if names != shown else None)

    def _matched(self, row: ThreadRow) -> str:
        said = (text for word in self._words for _, text in self._messages_with(word, [row.thread_id]))
        names = (text for word in self._words for text in (row.title, row.thread_id, row.user) if word in fold(text))
        return next(chain(said, names), "")

    def _with_id(self, text: str) -> list[Candidate]:
        """The threads that have this id or this user, or whose id starts so."""
        found, rest = self._order.among("user_id = ?", text), "\U0010ffff" * (len(text) >= SHORTEST_ID_START)
        for start in {text, text.lower()}:
            found += self._order.among("thread_id BETWEEN ? AND ?", start, start + rest)
        return found

    def _matches(self) -> Iterator[str]:
        """The newest threads are read without the index. For common words or a narrow filter, no more are needed."""
        newest = self._order.first(READ_AT_ONCE)
        yield from self._matching(newest)
        if len(newest) == READ_AT_ONCE:
            for some in portions(sorted({*self._named, *self._proposed()}.difference(newest)), READ_AT_ONCE):
                yield from self._matching(some)

    def _proposed(self) -> Iterator[Candidate]:
        terms = sorted(substring_terms(" ".join(self._words)))[:_MOST_TERMS]
        if not terms:  # Every word is too short for the index.
            yield from self._order.first(2**31)
            return
        yield from self._order.among(STALE)
        for numbers in portions(self._database.terms.having(self._sql, terms)):
            yield from self._order.among(f"terms_id > 0 AND terms_id IN ({marks(numbers)})", *numbers)

    def _matching(self, candidates: Sequence[Candidate]) -> Iterator[str]:
        titles = {name: fold(title) for _, name, title in candidates}
        for word in self._words:
            if titles:
                said = self._threads_with(word, list(titles))
                titles = {name: title for name, title in titles.items() if name in said or word in title}
        found = {*titles, *(name for _, name, _ in self._named)}
        return (name for _, name, _ in candidates if name in found)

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
