"""Full-text search of the one folder that the user names in SWARM_FILES."""

import os
import stat
import threading
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, count, repeat
from pathlib import Path
from typing import Annotated

from swarm.documents import read_document
from swarm.support.errors import ToolError, UsageError
from swarm.support.files import path_in, setting
from swarm.support.passage_index import PassageIndex
from swarm.support.terms import words_in
from swarm.support.text import shorten

MAX_FILES = 20_000
_MAX_FILE_BYTES = 5_000_000
_MAX_FOLDER_BYTES = 200_000_000
_PASSAGE = 600
_RESULTS = 4


def search_files(query: Annotated[str, "A few keywords."]) -> str:
    """Search the user's own documents. Results come with their file names and lines."""
    if not (name := setting("SWARM_FILES")):
        raise ToolError("There is no folder to search. The user can name one in the variable SWARM_FILES.")
    folder = Path(os.path.realpath(path_in(Path(), name)))
    if not os.access(folder, os.R_OK | os.X_OK) or not folder.is_dir():
        raise ToolError(f'SWARM_FILES names "{name}", which is not a folder that can be read.')
    if not words_in(query[:1000]):
        raise ToolError("The query has no words. Give a few keywords.")
    rows = _index(folder).search(query[:1000])
    if not rows:
        return f'Nothing in the files matches "{shorten(query, 100)}". Try other keywords.'
    return "\n\n".join(f"Source: {path}, line {line}\n{' '.join(text.split())}" for path, line, text in rows)


class _Index:
    """The folder's passages, brought up to date before each search."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._words = PassageIndex()
        self._passages: dict[int, tuple[str, int, str]] = {}  # each one's file, line and text
        self._numbers: dict[Path, list[int]] = {}
        self._unused = count()
        self._known: dict[Path, tuple[tuple[int, ...], int]] = {}  # each file's stat, and its size if it has text

    def search(self, query: str) -> list[tuple[str, int, str]]:
        with self._lock:
            self._refresh()
            scores = self._words.scores(query)
            best = sorted(scores, key=lambda number: (-scores[number], self._passages[number]))
            return [self._passages[number] for number in best[:_RESULTS]]

    def _refresh(self) -> None:
        present = dict(_files(self._folder))
        for path, (stamp, _) in list(self._known.items()):
            if present.get(path) != stamp:
                self._words.remove(self._numbers[path])
                for number in self._numbers.pop(path):
                    del self._passages[number]
                del self._known[path]
        total = sum(size for _, size in self._known.values())
        for path in sorted(present.keys() - self._known.keys()):
            text = _read(path)
            size = present[path][0] if text else 0
            if (total := total + size) > _MAX_FOLDER_BYTES:
                raise ToolError("The folder in SWARM_FILES has over 200 MB of text. The user can name a smaller one.")
            name = path.relative_to(self._folder).as_posix().encode(errors="replace").decode()
            new = {next(self._unused): (name, *one) for one in _passages(text)}
            titles = chain([name.removesuffix(path.suffix)], repeat(""))  # The file's name finds its first passage.
            self._words.add((number, f"{next(titles)} {one[2]}") for number, one in new.items())
            self._passages |= new
            self._numbers[path] = list(new)
            self._known[path] = present[path], size


@lru_cache(maxsize=1)
def _index(folder: Path) -> _Index:
    return _Index(folder)


def _files(folder: Path) -> Iterator[tuple[Path, tuple[int, ...]]]:
    """The regular files that are not hidden, each with the stat fields that show whether it has changed.

    Symbolic links are skipped: they could lead outside the folder, and a target inside it is listed anyway.
    """
    seen = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if (seen := seen + 1) > MAX_FILES:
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
        return read_document(path.name, path.read_bytes()).text if Path(os.path.realpath(path)) == path else ""
    except (OSError, UsageError):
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
