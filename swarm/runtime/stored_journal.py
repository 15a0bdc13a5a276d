"""The journal of a turn whose entries go to the thread's transcript."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from swarm import events
from swarm.graph.journal import Journal
from swarm.log.entries import End, Entry, UserMessage
from swarm.log.state import ThreadState
from swarm.log.stored import Stored, load
from swarm.storage import deliveries
from swarm.storage.writer import Writer
from swarm.support.errors import StorageError

WATCH_SECONDS = 1


class StoredJournal(Journal):
    """The one journal of a run. Its state goes into the graph's channels only at the end, for the checkpoint."""

    version = ""  # the team's

    def __init__(self, writer: Writer, state: ThreadState, listener: Callable[[events.Event], None]) -> None:
        super().__init__(writer.row.thread_id, state, writer.row.last_seq)
        self._writer, self._listener = writer, listener
        self._news: list[tuple[int, Entry]] = []  # the unsaved entries that outlets are told of, with their positions
        self._operator = ""  # who set this run going

    @property
    def wanted_by(self) -> str | None:
        return self._writer.wanted_by

    def add(self, *entries: Entry, announce: bool = True) -> None:
        start, unsaved = self.seq + 1, len(self._unsaved)
        super().add(*map(self._with_version, entries), announce=announce)
        if announce and self._writer.outlets and not self.rehearsal:
            added = enumerate(map(load, self._unsaved[unsaved:]), start)
            self._news += [(seq, entry) for seq, entry in added if deliveries.is_news(entry)]
            self._operator = next((entry.by for entry in entries if entry.by), self._operator)

    def _with_version(self, entry: Entry) -> Entry:
        """A message without a holder is from a caller's history, which no team served."""
        if isinstance(entry, End) or (isinstance(entry, UserMessage) and entry.holder):
            return replace(entry, version=self.version)
        return entry

    def emit(self, event: events.Event) -> None:
        self._listener(event)

    async def save(self, entries: list[Stored], status: str | None, checkpoint: str | None) -> None:
        writer, news, self._news = self._writer, self._news, []
        if news:
            writer.with_next_write(partial(deliveries.save, outlets=writer.outlets, news=news, by=self._operator))
        await writer.append(entries, status, checkpoint, list(self.blobs_of(entries).values()))
        for wake in tuple(writer.store.couriers) if news else ():
            wake()

    async def blob(self, digest: str) -> bytes | None:
        if digest not in self._blobs and (data := await self._writer.blob(digest)):
            self._blobs[digest] = data
        return self._blobs.get(digest)

    def update(self, last: bool = False) -> dict[str, Any]:
        return self.state.channels() if last else {}

    async def watch_for_operator(self, run: "asyncio.Task[Any]") -> None:
        """End the model calls once an operator asks for the thread. A save tells of that too, but may be far off."""
        with suppress(StorageError):
            while not (await asyncio.wait([run], timeout=WATCH_SECONDS))[0]:
                if self.model_calls:
                    await self._writer.look_for_operator()
                for deadline in self.model_calls if self.wanted_by else ():
                    if not deadline.expired():
                        deadline.reschedule(0)
