"""A folder of documents, brought up to date before each lookup."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from swarm.knowledge import Passage
from swarm.knowledge.cache import Cache, Page
from swarm.knowledge.files import Stamp, files_in
from swarm.knowledge.pages import passages_in, searched_text
from swarm.knowledge.ranking import Ranking
from swarm.models.embedded.inference.embedding import DEFAULT, Embedder, embedder
from swarm.support.errors import SwarmError, UsageError
from swarm.support.text import clean

MAX_FILE_BYTES = 50_000_000
RETRY_SECONDS = 600  # between attempts to load an encoder that could not be had
CLOCK_TICK = 0.02  # Two writes within this many seconds may leave a file the same stamp.

Progress = Callable[[int, int], None]  # is told how many of the changed files are done, and of how many


class Folder:
    """`no_encoder` says why only words are compared, if so."""

    def __init__(self, root: Path, encoder: str) -> None:
        self.root, self.no_encoder = root, ""
        self.pages: dict[str, Page] = {}
        self.cache = Cache(root, encoder)
        self._encoder_name, self._next_try = encoder, 0.0
        self._encoder: Embedder | None = None
        self._stamps: dict[str, Stamp] = {}
        self._left_out: dict[str, str] = {}
        self._ranking, self._lock = Ranking(), threading.Lock()

    @property
    def problems(self) -> list[str]:
        """A sentence for each file that could not be read."""
        unread = {name: page.problem for name, page in self.pages.items() if page.problem}
        return [clean(problem) for _, problem in sorted((self._left_out | unread).items())]

    def search(self, query: str, earlier: Sequence[str] = ()) -> list[Passage]:
        """The passages that bear on the query, best first. `earlier` has the messages before it, the latest last."""
        with self._lock:
            self._refresh(lambda done, total: None)
            return self._ranking.best(query, earlier, self._encoder)

    def refresh(self, progress: Progress) -> None:
        with self._lock:
            self._refresh(progress)

    def _refresh(self, progress: Progress) -> None:
        stamps, self._left_out = files_in(self.root)
        self._load_encoder()
        if stamps == self._stamps:
            return
        with self.cache.held():
            self.cache.keep_only(set(stamps))
            for name in self.pages.keys() - stamps.keys():
                self._ranking.put(name, [], [])
                del self.pages[name]
                self._stamps.pop(name, None)
            changed = sorted(name for name, stamp in stamps.items() if self._stamps.get(name) != stamp)
            for done, name in enumerate(changed):
                progress(done, len(changed))
                page = self.pages[name] = self._page(name, stamps[name])
                self._ranking.put(name, page.passages, page.vectors)
                self._stamps[name], page.vectors = page.stamp, []

    def _load_encoder(self) -> None:
        if self._encoder or time.monotonic() < self._next_try:
            return
        try:
            self._encoder, self.no_encoder, self._stamps = embedder(self._encoder_name), "", {}
        except SwarmError as error:
            self.no_encoder, self._next_try = str(error), time.monotonic() + RETRY_SECONDS

    def _page(self, name: str, stamp: Stamp) -> Page:
        """Only a file that has changed is read, and only its passages that have changed are encoded."""
        saved = self.cache.get(name) or Page((-1, 0, 0))
        try:
            page = saved if saved.stamp == stamp else self._read(name, stamp)
        except OSError as error:  # This is not saved, since another process may be allowed to read it.
            return Page(stamp, problem=f"{name} cannot be read: {error.strerror}.")
        if self._encoder and len(page.vectors) < len(page.passages):
            known = dict(zip(map(searched_text, saved.passages), saved.vectors, strict=False))
            page.vectors = [
                known.get(text) or self._encoder.embed([text]).astype(np.float16).tobytes()
                for text in map(searched_text, page.passages)
            ]
        elif page is saved:
            return page
        self.cache.put(name, page)
        return page

    def _read(self, name: str, stamp: Stamp) -> Page:
        size, modified, _ = stamp
        if size > MAX_FILE_BYTES:
            return Page(stamp, problem=f"{name} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB.")
        if abs(time.time() - modified / 1e9) < CLOCK_TICK:
            time.sleep(CLOCK_TICK)
        try:
            passages = passages_in(clean(name), (self.root / name if self.root.is_dir() else self.root).read_bytes())
        except UsageError as error:
            return Page(stamp, problem=str(error))
        return Page(stamp, passages, problem="" if passages else f"{name} has no text.")


_folders: dict[tuple[Path, str], Folder] = {}


def folder_at(root: Path, encoder: str | None) -> Folder:
    """The process has one index of a folder, however many agents and teams name it."""
    key = root, encoder or DEFAULT
    return _folders.get(key) or _folders.setdefault(key, Folder(*key))
