"""Erasing all that is stored of a user."""

import shutil

from swarm.models.embedded.inference.files import cache_folder
from swarm.storage import inbox
from swarm.storage.memory.item_rows import FACTS, of_user, path_of, scope_of
from swarm.storage.rows import check_user
from swarm.storage.store import Store
from swarm.support.errors import Forbidden, ThreadBusy


def threads_of(store: Store, user: str, owner: str | None) -> list[str]:
    """A user's threads under one owner, with the forks that others have made of them, or under all owners."""
    query, values = "SELECT thread_id FROM swarm_threads WHERE user_id = ?", [check_user(user)]
    if owner is not None:
        query, values = f"{query} AND ? IN (owner, user_owner)", [*values, owner]
    with store.database.transaction() as sql:
        return [name for (name,) in sql(query, *values)]


def erase_user(store: Store, user: str, owner: str | None, staff: bool = True) -> dict[str, int]:
    """Delete a user's threads with their forks and attachments, their facts, and what tools stored for them."""
    where, values = of_user(check_user(user), None)
    if owner is not None:
        where, values = f"{where} AND (owner = ? OR user_owner = ?)", (*values, scope_of(owner, user), owner)
    names, threads = threads_of(store, user, owner), 0
    with store.database.transaction() as sql:
        if not staff and any(inbox.holds(sql, name) for name in names):
            raise Forbidden("A thread of this user waits for a member of staff, so only an operator can erase them.")
        facts = len(sql(f"SELECT 1 FROM swarm_items WHERE {where} AND path = ?", *values, path_of(FACTS)))
    try:
        while names:  # Deleting a thread gives its user to any forks that had none, so look again.
            _delete_all(store, names, staff)
            names, threads = threads_of(store, user, owner), threads + len(names)
        with store.database.transaction(write=True) as sql:
            paths = sql(f"DELETE FROM swarm_items WHERE {where} RETURNING path", *values)
    finally:
        store.database.scrub()
    # The embedded model computes these from agents' prompts, which may hold a user's values.
    for folder in cache_folder().glob("*/prompts") if threads or paths else ():
        shutil.rmtree(folder, ignore_errors=True)
    return {"threads": threads, "facts": facts, "items": sum(path != path_of(FACTS) for (path,) in paths)}


def _delete_all(store: Store, names: list[str], staff: bool) -> None:
    """A thread whose turn is running is reported only after the others have gone."""
    busy = None
    for name in names:
        try:
            store.delete(name, staff, scrub=False)
        except ThreadBusy as error:
            busy = error
    if busy:
        raise busy
