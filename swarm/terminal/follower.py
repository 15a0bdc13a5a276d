"""Watching a thread for what staff and servers do to it from other processes."""

from collections.abc import Callable, Iterable

from swarm.events import Event
from swarm.log import entries
from swarm.log.stored import EntryRow
from swarm.log.views.audience import Audience
from swarm.log.views.reading import events_in, last_end, rows_for
from swarm.storage.rows import PAUSED
from swarm.storage.store import Store


class Follower:
    """`seen` is the last entry that was shown. `person` names the human member who held the thread then, if any."""

    def __init__(self, store: Store, thread_id: str, seen: int = 0) -> None:
        self._store, self._thread_id, self.seen = store, thread_id, seen
        self.person: str | None = None

    def has_news(self) -> bool:
        """One look at the thread's row, so it is cheap enough to ask every second."""
        row = self._store.get(self._thread_id)
        return row is not None and row.last_seq > self.seen

    def read(self, audience: Callable[[], Audience], upto: int | None = None) -> list[Event]:
        """What has happened since it was last read."""
        row = self._store.get(self._thread_id)
        if not row or row.last_seq <= self.seen:
            return []
        upto = upto or row.last_seq
        rows = [one for one in self._store.entries(self._thread_id, after=self.seen) if one.seq <= upto]
        # /agent has already printed the notices that are marked as carried.
        shown = [one for one in rows_for(audience(), rows) if not getattr(one.entry, "carried", False)]
        news = events_in(self._thread_id, shown, self.seen)
        self.move_to(upto, row.status, rows)
        return news

    def move_to(self, seq: int, status: str, rows: Iterable[EntryRow]) -> None:
        log = [row.entry for row in rows]
        wait = last_end(log).wait if status in PAUSED else {}
        people = [entry.agent for entry in log if isinstance(entry, entries.Wait)]
        self.seen = seq
        self.person = people[-1] if people and wait.get("kind") == "human" else None
