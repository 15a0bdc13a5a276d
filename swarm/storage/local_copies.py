"""Copies of a thread's words in this machine's data folder: what was typed in the REPL, and unfinished comparisons."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from swarm.storage.database import Database, Sql
from swarm.storage.rows import marks, portions
from swarm.support.files import data_folder

# As in prompt-toolkit's FileHistory, an entry is a comment and then its lines, each after a plus sign.
_ENTRY = re.compile(rb"\n# ([^\n]*)\n((?:\+[^\n]*\n)*)")
_THREAD = re.compile(rb"thread (\w+) (.+)")


def history_file() -> Path:
    return data_folder() / "history"


def comparisons_folder() -> Path:
    return data_folder() / "comparisons"


def add_typed(database: Database, thread_id: str, text: str) -> None:
    """Add to the history, under the thread's name. A command with no argument holds nobody's words."""
    about = "command" if re.fullmatch(r"/[a-z]+\s*", text) else f"thread {_digest(database)} {thread_id}"
    with history_file().open("ab") as file:
        file.write(f"\n# {about}\n".encode() + _as_lines(text))


def said_in(sql: Sql, thread_ids: Sequence[str]) -> set[str]:
    """The user's messages. Copies that an earlier version wrote name no thread, so they are found by this text."""
    query = f"SELECT text FROM swarm_entries WHERE kind = 'user' AND text <> '' AND thread_id IN ({marks(thread_ids)})"
    return {text for (text,) in sql(query, *thread_ids)}


def remove(database: Database, thread_ids: Collection[str], said: Collection[str]) -> None:
    """Remove the copies of threads that have just been deleted."""

    def is_theirs(line: bytes) -> bool:
        try:
            _, _, *case = json.loads(line)
        except (ValueError, TypeError):  # A line that a kill cut short is of no use to anyone.
            return True
        return case[0] in thread_ids if case else any(json.dumps(text).encode() in line for text in said)

    tidy_history(database, said)
    for path in comparisons_folder().glob("*.jsonl"):
        _rewrite(path, lambda data: b"\n".join(line for line in data.split(b"\n") if not (line and is_theirs(line))))


def tidy_history(database: Database, said: Collection[str] = ()) -> None:
    """Remove what was typed in this database's threads that are gone or now have a user, and other copies of `said`."""
    ours, typed = _digest(database).encode(), {_as_lines(text.strip()) for text in said}

    def thread_of(entry: re.Match[bytes]) -> str | None:
        found = _THREAD.fullmatch(entry[1])
        return found[2].decode(errors="replace") if found and found[1] == ours else None

    def tidied(data: bytes) -> bytes:
        kept: set[str] = set()
        for names in portions(list({name for entry in _ENTRY.finditer(data) if (name := thread_of(entry))})):
            query = f"SELECT thread_id FROM swarm_threads WHERE user_id = '' AND thread_id IN ({marks(names)})"
            kept.update(name for (name,) in database.read(query, *names))

        def stays(entry: re.Match[bytes]) -> bool:
            if _THREAD.fullmatch(entry[1]):
                return (name := thread_of(entry)) is None or name in kept
            return b"+" + entry[2][1:].strip() + b"\n" not in typed

        return _ENTRY.sub(lambda entry: entry[0] if stays(entry) else b"", data)

    _rewrite(history_file(), tidied)


def _rewrite(path: Path, change: Callable[[bytes], bytes]) -> None:
    with suppress(OSError), path.open("r+b") as file:  # A server's account may have no data folder.
        if (new := change(old := file.read())) != old:
            new += file.read()  # Another terminal may have added to it meanwhile.
            file.seek(0)
            file.write(new)
            file.truncate()


def _as_lines(text: str) -> bytes:
    return "".join(f"+{line}\n" for line in text.split("\n")).encode()


def _digest(database: Database) -> str:
    return hashlib.sha256(database.label.encode(errors="replace")).hexdigest()[:16]
