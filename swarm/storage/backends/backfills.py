"""Filling in, for what an earlier release stored, the columns that a schema step adds."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import Any

from swarm.storage import inbox, mail
from swarm.storage.database import Sql
from swarm.storage.memory.item_rows import scope_of, stored_words
from swarm.storage.rows import ThreadRow, marks, portions, read_thread, request_key_of, select_threads
from swarm.support.terms import fold, words_in
from swarm.support.text import clean


def request_keys(sql: Sql) -> None:
    for thread_id, seq, body in sql("SELECT thread_id, seq, body FROM swarm_entries WHERE body LIKE ?", '%"key"%'):
        with suppress(ValueError):  # One corrupt entry must not keep every other thread from opening.
            if key := request_key_of(json.loads(body)):
                sql("UPDATE swarm_entries SET request_key = ? WHERE thread_id = ? AND seq = ?", key, thread_id, seq)


def folded_words(sql: Sql) -> None:
    """Earlier releases folded fewer letters, and split the words of items at vowel signs."""
    for names in portions([name for (name,) in sql("SELECT thread_id FROM swarm_threads")]):
        query = "SELECT thread_id, seq, text, words FROM swarm_entries WHERE words IS NOT NULL"
        for thread_id, seq, text, old in sql(f"{query} AND thread_id IN ({marks(names)})", *names):
            if (new := fold(text)) != old:
                sql("UPDATE swarm_entries SET words = ? WHERE thread_id = ? AND seq = ?", new, thread_id, seq)
    for *address, value, old in sql("SELECT owner, path, digest, value, words FROM swarm_items WHERE words <> ''"):
        if not old.isascii():
            # Which fields were indexed is not stored. A word counts as indexed if the old words have all its letters.
            found = words_in(clean(json.dumps(json.loads(value), ensure_ascii=False).replace("\\n", " ")))
            whole = [word for word in found if not word.isascii() and set(filter(str.isalnum, word)) <= set(old)]
            update = "UPDATE swarm_items SET words = ? WHERE owner = ? AND path = ? AND digest = ?"
            sql(update, stored_words(" ".join([old, *whole])), *address)


def scheduled_waits(sql: Sql) -> None:
    """Move the fallbacks and the webhook's calls from the inbox's columns to the mailbox."""
    query = "SELECT thread_id, kind, since, due, answered = 0 AND announced <> since FROM swarm_waits"
    for thread_id, kind, since, due, unannounced in sql(query):
        if (thread := read_thread(sql, thread_id)) and due:
            mail.put(sql, thread, mail.Mail(thread_id, "resume", "", {"staff": True}, not_before=due))
        if thread and unannounced:
            inbox.announce(sql, thread, kind, since)
    for column in ("announced", "attempts", "next_try"):
        sql(f"ALTER TABLE swarm_waits DROP COLUMN {column}")


def fork_sources(sql: Sql) -> None:
    """Find the sources of the forks that were stored without one."""
    began_here = "SELECT 1 FROM swarm_entries e WHERE e.thread_id = t.thread_id AND seq = 1 AND at >= created"
    forks = select_threads(sql, f"AS t WHERE NOT EXISTS ({began_here}) ORDER BY created")
    sharing = _sharing_first_entry(sql, forks)
    for fork in forks:
        names = sharing.get(fork.thread_id) or _sharing_title(sql, fork)
        older = [row for name in names if (row := read_thread(sql, name)) and row.created < fork.created]
        if source := min(older, key=lambda row: (row.user != fork.user, row.created), default=None):
            user_owner = source.owner_of_user if fork.user and fork.user == source.user else None
            update = "UPDATE swarm_threads SET forked_from = ?, user_owner = ? WHERE thread_id = ?"
            sql(update, source.thread_id, user_owner, fork.thread_id)
    _link_items(sql)


def _sharing_first_entry(sql: Sql, forks: list[ThreadRow]) -> dict[str, list[str]]:
    """For each fork with a copied entry, the threads that hold it. A copy keeps an entry's position and exact time."""
    query = "SELECT at, seq, text FROM swarm_entries WHERE thread_id = ? AND at <= ? ORDER BY seq LIMIT 1"
    firsts = {fork.thread_id: entry for fork in forks for entry in sql(query, fork.thread_id, fork.created)}
    holders: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for times in portions(list({at for at, *_ in firsts.values()})):
        query = f"SELECT thread_id, at, seq, text FROM swarm_entries WHERE at IN ({marks(times)})"
        for name, *entry in sql(query, *times):
            holders[tuple(entry)].append(name)
    return {name: holders[entry] for name, entry in firsts.items()}


def _sharing_title(sql: Sql, fork: ThreadRow) -> list[str]:
    """A fork of no turns has only its source's title and user. If they fit several owners, none is guessed."""
    if not (fork.user and fork.title):
        return []
    query = "SELECT thread_id, coalesce(user_owner, owner) FROM swarm_threads WHERE user_id = ? AND title = ?"
    found = dict(sql(f"{query} AND created < ?", fork.user, fork.title, fork.created))
    return list(found) if len(set(found.values())) == 1 else []


def _link_items(sql: Sql) -> None:
    """An item does not name its thread, so it is linked only if all the threads that could have written it agree."""
    query = "SELECT DISTINCT owner, user_id, user_owner FROM swarm_threads WHERE user_owner <> owner"
    for owner, user, user_owner in sql(query):
        others = "SELECT 1 FROM swarm_threads WHERE owner = ? AND user_id = ? AND coalesce(user_owner, owner) <> ?"
        if not sql(others, owner, user, user_owner):
            sql("UPDATE swarm_items SET user_owner = ? WHERE owner = ?", user_owner, scope_of(owner, user))
