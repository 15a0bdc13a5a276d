"""Full-text search of the one folder that the user names in SWARM_FILES."""

import os
import re
import sqlite3
import stat
import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from swarm.documents.readers import Unreadable, read_document
from swarm.support.errors import ToolError
from swarm.support.folding import fold, shorten

MAX_FILES = 20_000
_MAX_FILE_BYTES = 5_000_000
_MAX_FOLDER_BYTES = 200_000_000
_PASSAGE = 600
_RESULTS = 4
# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words, and Korean joins particles to them.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_FILLER = re.compile(r"an?|and|are|about|do|does|for|how|i[nst]|o[fnr]|the|to|was|wh(at|en|ere|ich|o|y)|with")


def search_files(query: Annotated[str, "A few keywords."]) -> str:
    """Search the user's own documents. Results come with their file names and lines."""
    name = os.environ.get("SWARM_FILES", "").strip()
    if not name:
        raise ToolError("There is no folder to search. The user can name one in the variable SWARM_FILES.")
    folder = Path(os.path.realpath(os.path.expanduser(name)))  # noqa: PTH111 - Path's raises for an unknown user
    if not os.access(folder, os.R_OK | os.X_OK) or not folder.is_dir():
        raise ToolError(f'SWARM_FILES names "{name}", which is not a folder that can be read.')
    if not (terms := _terms(query[:1000])):
        raise ToolError("The query has no words. Give a few keywords.")
    rows = _index(folder).search(" OR ".join(f'"{term}"' for term in terms))
    if not rows:
        return f'Nothing in the files matches "{shorten(query, 100)}". Try other keywords.'
    return "\n\n".join(f"Source: {path}, line {line}\n{' '.join(text.split())}" for path, line, text in rows)


def _terms(query: str) -> list[str]:
    """Words, and pairs of characters where a script has no spaces. No operator of FTS5 survives."""
    words = "".join(char if unicodedata.category(char)[0] in "LNM" else " " for char in fold(query))
    terms = []
    for run, word in re.findall(f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)", words):
        terms += [word] if word else [" ".join(run[start : start + 2]) for start in range(max(len(run) - 1, 1))]
    return list(dict.fromkeys([term for term in terms if not _FILLER.fullmatch(term)] or terms))


def _searchable(text: str) -> str:
    return re.sub(f"[{_UNSPACED}]", r" \g<0> ", fold(text))


class _Index:
    """An index in memory, brought up to date before each search."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._known: dict[Path, tuple[tuple[int, ...], range]] = {}
        self._next_row = 0
        self._db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        self._db.execute(
            "CREATE VIRTUAL TABLE passages USING fts5(words, title, path UNINDEXED, line UNINDEXED, text UNINDEXED,"
            " tokenize = \"porter unicode61 remove_diacritics 0 categories 'L* N* M*'\")"
        )

    def search(self, match: str) -> list[tuple[str, int, str]]:
        with self._lock:
            self._refresh()
            sql = "SELECT path, line, text FROM passages WHERE passages MATCH ? ORDER BY rank, path, line LIMIT ?"
            return self._db.execute(sql, (match, _RESULTS)).fetchall()

    def _refresh(self) -> None:
        present = dict(_files(self._folder))
        for path, (stamp, rows) in list(self._known.items()):
            if present.get(path) != stamp:
                self._db.execute("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", (rows.start, rows.stop))
                del self._known[path]
        size = sum(stamp[0] for stamp, rows in self._known.values() if rows)
        for path in sorted(present.keys() - self._known.keys()):
            text = _read(path)
            size += present[path][0] if text else 0
            if size > _MAX_FOLDER_BYTES:
                raise ToolError("The folder in SWARM_FILES has over 200 MB of text. The user can name a smaller one.")
            self._known[path] = present[path], self._add(path, text)

    def _add(self, path: Path, text: str) -> range:
        name = path.relative_to(self._folder).as_posix().encode(errors="replace").decode()
        title = _searchable(name.removesuffix(path.suffix))
        rows = [
            (self._next_row + number, _searchable(passage), "" if number else title, name, line, passage)
            for number, (line, passage) in enumerate(_passages(text))
        ]
        sql = "INSERT INTO passages (rowid, words, title, path, line, text) VALUES (?, ?, ?, ?, ?, ?)"
        self._db.execute("BEGIN")
        with self._db:
            self._db.executemany(sql, rows)
        self._next_row += len(rows)
        return range(self._next_row - len(rows), self._next_row)


@lru_cache(maxsize=1)
def _index(folder: Path) -> _Index:
    return _Index(folder)


def _files(folder: Path) -> Iterator[tuple[Path, tuple[int, ...]]]:
    """The plain, visible files, each with what changes when it does.

    No link is followed: one that leads outside must not be, and what one leads to inside is found by its own name.
    """
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if (count := count + 1) > MAX_FILES:
                raise ToolError(f"The folder in SWARM_FILES has over {MAX_FILES:,} files. Name a smaller one.")
            try:
                status = path.lstat()
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_FILE_BYTES:
                yield path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def _read(path: Path) -> str:
    """A file's text, or nothing if it has none or cannot be read."""
    try:
        # Checked again, since the file may have become a link since it was listed.
        return read_document(path.read_bytes()).text if Path(os.path.realpath(path)) == path else ""
    except (OSError, Unreadable):
        return ""


def _passages(text: str) -> Iterator[tuple[int, str]]:
    """Pieces short enough to quote, with their first lines' numbers. They end with a paragraph where they can."""
    start, line = 0, 1
    text = text.replace("\r\n", "\n")
    while start < len(text):
        end = start + _PASSAGE
        if end < len(text):
            breaks = (text.rfind(mark, start + _PASSAGE // 3, end) for mark in ("\n\n", ". ", "。", "\n", " "))
            end = next((found + 1 for found in breaks if found > 0), end)
        piece = text[start:end]
        if body := piece.lstrip():
            yield line + piece.count("\n", 0, len(piece) - len(body)), body
        start, line = end, line + piece.count("\n")
