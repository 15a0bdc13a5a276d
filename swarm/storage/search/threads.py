"""Narrowing the list of threads, by their columns or by what was said in them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import NamedTuple

from swarm.log.views.audience import Audience, Level
from swarm.storage.database import Database, Sql
from swarm.storage.rows import ENTRY_COLUMNS, ThreadRow, fold, marks, portions, read_entry
from swarm.storage.search import blocks as search_blocks
from swarm.storage.search import index as search_index
from swarm.storage.search.index import FOLDED, FOR_STAFF, STALE
from swarm.storage.search.signatures import bits_of
from swarm.support.errors import UsageError
from swarm.support.text import clean

MAX_SEARCH_WORDS = 32
# A filter that leaves no more threads than this narrows a search as well as the index would.
FEW_THREADS = 500
MOST_STALE = 5000  # With more, one pass over all entries is quicker than a look at each thread.
_READ_AT_ONCE = 128
_MOST_BLOCKS_AT_ONCE = 16


@dataclass(frozen=True)
class Filter:
    """Each field is a column of a thread's row. None matches anything."""

    owner: str | None = None
    status: str | None = None
    agent: str | None = None
    user_id: str | None = None

    def where(self) -> tuple[str, list[str]]:
        given = {column: clean(value) for column, value in asdict(self).items() if value is not None}
        return "WHERE " * bool(given) + " AND ".join(f"{column} = ?" for column in given), list(given.values())


class _Candidate(NamedTuple):
    """Candidates sort with the newest first."""

    age: float
    thread_id: str
    title: str


def words_of(text: str) -> list[str]:
    words = list(dict.fromkeys(fold(clean(text)).split()))
    if not 0 < len(words) <= MAX_SEARCH_WORDS:
        raise UsageError(f"Search for 1 to {MAX_SEARCH_WORDS} words.")
    return words


class Search:
    """One search, within one transaction. The index only proposes threads: their text decides whether they match."""

    def __init__(self, database: Database, sql: Sql, words: list[str], only: Filter, audience: Audience) -> None:
        self._database, self._sql, self._words = database, sql, words
        self._where, self._values = only.where()
        # CASE keeps the database off the filter's own index, which would walk all of an owner's threads each time.
        self._narrowed = f"WHERE CASE WHEN {self._where.removeprefix('WHERE ') or '1 = 1'} THEN 1 END = 1 AND"
        self._audience = audience.at_most(Level.SAID)  # One entry by itself does not show whose a call is.
        self._holds = f"undone = 0 AND kind IN ({FOR_STAFF}) AND {database.position}({FOLDED}, ?) > 0"

    def hits(self, limit: int | None, offset: int) -> list[tuple[ThreadRow, str]]:
        hits = []
        for name in islice(islice(self._matches(), offset, None), limit or None):
            [row] = self._sql("SELECT * FROM swarm_threads WHERE thread_id = ?", name)
            said = self._said(self._words[0], "AND thread_id = ? ORDER BY seq", [name])
            hits.append((ThreadRow.read(row), next((text for _, text in said), "")))
        return hits

    def scan(self) -> Iterator[str]:
        """The ids of the matches, the newest first, found without the index."""
        among = f"AND thread_id IN (SELECT thread_id FROM swarm_threads {self._where})" if self._where else ""
        return self._holding(sorted(self._candidates(self._where)), among, self._values)

    def _matches(self) -> Iterator[str]:
        if not search_index.exists(self._database, self._sql):
            return self.scan()
        if self._where and len(few := self._candidates(f"{self._where} LIMIT {FEW_THREADS + 1}")) <= FEW_THREADS:
            return self._read(few)
        stale = self._candidates(f"{self._narrowed} {STALE} LIMIT {MOST_STALE + 1}")
        return self.scan() if len(stale) > MOST_STALE else self._from_index(stale)

    def _from_index(self, waiting: list[_Candidate]) -> Iterator[str]:
        """Takes the newest blocks first. A candidate is read once no block that is left can hold a newer one."""
        bits = {bit for word in self._words for bit in bits_of(word)}
        blocks, at_once = search_blocks.blocks(self._sql), 1
        while blocks:
            now, blocks = blocks[:at_once], blocks[at_once:]
            for slots in portions(search_blocks.slots_with(self._sql, now, bits)):
                live = f"SELECT thread_id FROM swarm_search_slots WHERE live = 1 AND slot IN ({str(slots)[1:-1]})"
                waiting += self._candidates(f"{self._narrowed} indexed_seq = last_seq AND thread_id IN ({live})")
            if blocks:
                yield from self._read([one for one in waiting if one.age < -blocks[0].newest])
                waiting = [one for one in waiting if one.age >= -blocks[0].newest]
            at_once = min(at_once + 1, _MOST_BLOCKS_AT_ONCE)
        yield from self._read(waiting)

    def _candidates(self, where: str) -> list[_Candidate]:
        rows = self._sql(f"SELECT -updated, thread_id, title FROM swarm_threads {where}", *self._values)
        return [_Candidate(*row) for row in rows]

    def _read(self, candidates: list[_Candidate]) -> Iterator[str]:
        for some in portions(sorted(candidates), _READ_AT_ONCE):
            yield from self._holding(some, f"AND thread_id IN ({marks(some)})", [one.thread_id for one in some])

    def _holding(self, candidates: Sequence[_Candidate], among: str, values: list[str]) -> Iterator[str]:
        titles = {one.thread_id: fold(one.title) for one in candidates}
        for word in self._words:
            if titles:
                said = self._threads_with(word, among, values)
                titles = {name: title for name, title in titles.items() if name in said or word in title}
        return iter(titles)

    def _threads_with(self, word: str, among: str, values: list[str]) -> set[str]:
        if not self._audience.is_staff:
            return {name for name, _ in self._said(word, among, values)}
        query = f"SELECT DISTINCT thread_id FROM swarm_entries WHERE {self._holds} {among}"
        return {name for (name,) in self._sql(query, word, *values)}

    def _said(self, word: str, among: str, values: list[str]) -> Iterator[tuple[str, str]]:
        """The thread and the text of each entry that holds the word, where the audience may see it."""
        query = f"SELECT thread_id, {ENTRY_COLUMNS} FROM swarm_entries WHERE {self._holds} {among}"
        for name, *columns in self._sql(query, word, *values):
            [shown] = self._audience.entries([read_entry(tuple(columns)).entry])
            if shown and shown.text:
                yield name, shown.text
