"""Finding the context that a thread last used with a remote agent, also in turns that a summary has replaced."""

from swarm.storage.rows import ENTRY_COLUMNS, read_entry
from swarm.storage.store import Store


def last_contact(store: Store, thread_id: str, link: str) -> str | None:
    """The text of the latest `Started` entry that starts with `link`. It is empty if that entry has been undone."""
    found = "thread_id = ? AND kind = 'started' AND text LIKE ?"
    with store.database.transaction() as sql:
        query = f"SELECT {ENTRY_COLUMNS} FROM swarm_entries WHERE {found} ORDER BY seq DESC LIMIT 1"
        rows = [read_entry(row) for row in sql(query, thread_id, f"{link} %")]
    return next(("" if row.undone else row.entry.text for row in rows), None)
