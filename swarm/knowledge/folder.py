"""A folder of documents, brought up to date before each lookup."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from swarm.knowledge import WORDS_ALONE, Passage
from swarm.knowledge.cache import Cache, Page
from swarm.knowledge.files import NO_STAMP, Stamp, files_in, path_of
from swarm.knowledge.pages import passages_in, searched_text
from swarm.knowledge.ranking import Ranking
from swarm.knowledge.watch import Watch
from swarm.models.embedded.inference.embedding import DEFAULT, Embedder, embedder
from swarm.support.errors import SwarmError, UsageError
from swarm.support.text import clean

MAX_FILE_BYTES = 50_000_000
RETRY_SECONDS = 600  # between attempts to load an encoder that could not be had
WATCHED_FROM = 1000  # Fewer files are quick to check one by one.
CLOCK_TICK = 0.02  # Two writes within this many seconds may leave a file the same stamp.

Progress = Callable[[int, int], None]  # is told how many of the changed files are done, and of how many


class Folder:
    """`no_encoder` says why only words are compared, if so."""

    def __init__(self, root: Path, encoder: str | None) -> None:
        self.root, self.no_encoder = root, ""
        self.pages: dict[str, Page] = {}
        self._cache = Cache(root, encoder)
        self._encoder_name, self._mark = encoder, ""
        self._next_try = self._listed = 0.0
        self._encoder: Embedder | None = None
        self._watch: Watch | None = None
        self._stamps: dict[str, Stamp] = {}
        self._left_out: dict[str, str] = {}
        self._ranking, self._lock = Ranking(), threading.Lock()

    @property
    def warnings(self) -> list[str]:
        """A sentence for each file that could not be read, and for whatever else is amiss."""
        unread = self._left_out | {name: page.problem for name, page in self.pages.items() if page.problem}
        empty = not self.pages and f"{self.root} holds no documents."
        others = (empty, self.no_encoder and f"{WORDS_ALONE} {self.no_encoder}", self._cache.problem)
        return [clean(text) for text in (*map(unread.get, sorted(unread)), *others) if text]

    def search(self, query: str, earlier: Sequence[str] = ()) -> list[Passage]:
        """The passages that bear on the query, best first. `earlier` has the messages before it, the latest last."""
        asked = time.monotonic()
        with self._lock:
            if self._listed <= asked:  # Lookups that wait together share one check for edits.
                self._refresh(lambda done, total: None)
            return self._ranking.best(query, earlier, self._encoder)

    def passages(self) -> Iterator[Passage]:
        """All of them, in the order of their files' names."""
        with self._lock:
            self._refresh(lambda done, total: None)
            pages = [self.pages[name] for name in sorted(self.pages)]
        return (passage for page in pages for passage in page.passages)

    def refresh(self, progress: Progress, retry: bool = False) -> None:
        with self._lock:
            self._refresh(progress, retry)

    def _refresh(self, progress: Progress, retry: bool = False) -> None:
        began = time.monotonic()
        self._load_encoder()
        if self._watch and self._watch.unchanged():
            return
        self._watch, watch = None, Watch(self.root) if len(self.pages) >= WATCHED_FROM else None
        stamps, self._left_out = files_in(self.root, watch.add) if watch else files_in(self.root)
        if stamps != self._stamps:
            with self._cache.held():
                self._cache.keep_only(set(stamps))
                self._update(stamps, progress, retry)
        self._listed, self._watch = began, watch

    def _update(self, stamps: dict[str, Stamp], progress: Progress, retry: bool) -> None:
        for name in self.pages.keys() - stamps.keys():
            self._ranking.put(name, [], [])
            del self.pages[name], self._stamps[name]
        changed = sorted(name for name, stamp in stamps.items() if self._stamps.get(name) != stamp)
        for done, name in enumerate(changed):
            progress(done, len(changed))
            page = self._page(name, stamps[name], retry)
            self._ranking.put(name, page.passages, page.vectors if self._encoder else [])
            self.pages[name], self._stamps[name] = replace(page, vectors=[]), page.stamp

    def _load_encoder(self) -> None:
        if self._encoder or time.monotonic() < self._next_try:
            return
        try:
            encoder = embedder(self._encoder_name or DEFAULT)
        except SwarmError as error:
            self.no_encoder, self._next_try = str(error), time.monotonic() + RETRY_SECONDS
            return
        # A name may come to mean another model, so a model is known by what it makes of one text.
        self._mark = np.packbits(encoder.embed(["help"])[0] > 0).tobytes().hex()[:16]
        self._encoder, self.no_encoder, self._stamps = encoder, "", dict.fromkeys(self._stamps, NO_STAMP)
        self._watch = None

    def _page(self, name: str, stamp: Stamp, retry: bool) -> Page:
        """Only a file that has changed is read, and only its passages that have changed are encoded."""
        page = saved = self._cache.get(name) or Page(NO_STAMP)
        if saved.stamp != stamp or (retry and saved.problem):
            try:
                page = self._read(name, stamp)
            except OSError as error:  # This is not saved, since another process may be allowed to read it.
                return Page(stamp, problem=f"{name} cannot be read: {error.strerror}.")
        if self._encoder and page.encoder != self._mark:
            usable = saved.vectors if saved.encoder == self._mark else []
            known = dict(zip(map(searched_text, saved.passages), usable, strict=False))
            vectors = [
                known.get(text) or self._encoder.embed([text]).astype(np.float16).tobytes()
                for text in map(searched_text, page.passages)
            ]
            page = replace(page, vectors=vectors, encoder=self._mark)
        if page is not saved:
            self._cache.put(name, page)
        return page

    def _read(self, name: str, stamp: Stamp) -> Page:
        size, modified, _ = stamp
        if size > MAX_FILE_BYTES:
            return Page(stamp, problem=f"{name} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB.")
        if abs(time.time() - modified / 1e9) < CLOCK_TICK:
            time.sleep(CLOCK_TICK)
        try:
            passages = passages_in(clean(name), path_of(self.root, name).read_bytes())
        except UsageError as error:
            return Page(stamp, problem=str(error))
        return Page(stamp, passages, problem="" if passages else f"{name} has no text.")


_folders: dict[tuple[Path, str | None], Folder] = {}
if hasattr(os, "register_at_fork"):  # A child must not inherit a lock that another thread holds.
    os.register_at_fork(after_in_child=_folders.clear)


def folder_at(root: Path, encoder: str | None) -> Folder:
    """The process has one index of a folder, however many agents and teams name it."""
    key = root, encoder
    return _folders.get(key) or _folders.setdefault(key, Folder(*key))
