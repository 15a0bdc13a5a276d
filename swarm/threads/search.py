"""Narrowing the list of threads, by their columns or by what was said in them."""

from dataclasses import asdict, dataclass

from swarm.errors import UsageError
from swarm.record import clean
from swarm.threads.database import Database
from swarm.threads.rows import ThreadRow, fold

MAX_SEARCH_WORDS = 32
_SAID = "'user', 'assistant', 'stop', 'partial', 'held', 'person'"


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


def search(
    database: Database, text: str, only: Filter, limit: int | None, offset: int, staff: bool
) -> list[tuple[ThreadRow, str]]:
    words = list(dict.fromkeys(fold(clean(text)).split()))
    if not 0 < len(words) <= MAX_SEARCH_WORDS:
        raise UsageError(f"Search for 1 to {MAX_SEARCH_WORDS} words.")
    (where, values), position = only.where(), database.position
    # An entry with a "line" is a worker's.
    kinds = f"({_SAID}, 'tool', 'staff_note')" if staff else f"""({_SAID}) AND {position}(body, '"line":') = 0"""
    holds = f"undone = 0 AND kind IN {kinds} AND {position}(coalesce(words, lower(text)), ?) > 0"
    among = f"AND thread_id IN (SELECT thread_id FROM swarm_threads {where})" if where else ""
    with database.transaction() as sql:
        threads = sql(f"SELECT thread_id, title FROM swarm_threads {where} ORDER BY updated DESC", *values)
        titles = {name: fold(title) for name, title in threads}
        for word in words:
            query = f"SELECT DISTINCT thread_id FROM swarm_entries WHERE {holds} {among}"
            said = {name for (name,) in sql(query, word, *values)}
            titles = {name: title for name, title in titles.items() if name in said or word in title}
        hits = []
        for name in list(titles)[offset:][: limit or None]:
            [row] = sql("SELECT * FROM swarm_threads WHERE thread_id = ?", name)
            query = f"SELECT text FROM swarm_entries WHERE thread_id = ? AND {holds} ORDER BY seq LIMIT 1"
            hits.append((ThreadRow.read(row), next((said for (said,) in sql(query, name, words[0])), "")))
        return hits
