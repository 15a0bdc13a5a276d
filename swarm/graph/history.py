"""The log as turns. A finished turn never changes, so what is computed from it is kept from step to step."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from swarm.graph import view
from swarm.graph.seats import Seat
from swarm.graph.state import Stored
from swarm.record import MAIN, Entry, estimate_tokens, to_json


@dataclass
class Past:
    """One turn."""

    entries: list[Entry]
    _views: dict[tuple[str, bool, str], view.Rendered] = field(default_factory=dict)

    @cached_property
    def tokens(self) -> int:
        return sum(map(tokens_of, self.entries))

    def seen_by(self, seat: Seat, line: str, origin: str) -> view.Rendered:
        key = (seat.name, line == MAIN, origin)
        if key not in self._views:
            self._views[key] = view.render(view.visible(self.entries, seat, line), seat.name, origin)
        return self._views[key]


# Finished turns, by the ids of their first and last entries.
Known = dict[tuple[str, str], Past]


@dataclass
class History:
    summary: str
    finished: list[Past]
    current: Past

    @classmethod
    def of(cls, log: list[Stored], known: Known) -> "History":
        """`known` is read, and left holding exactly this log's finished turns."""
        summarised = log[0]["kind"] == "summary"
        starts = [at for at, entry in enumerate(log) if entry["kind"] == "user" or at == summarised]
        before = dict(known)
        known.clear()
        finished = []
        for start, end in pairwise(starts):
            key = (log[start]["id"], log[end - 1]["id"])
            known[key] = before.get(key) or Past([Entry.load(entry) for entry in log[start:end]])
            finished.append(known[key])
        current = Past([Entry.load(entry) for entry in log[starts[-1] :]])
        return cls(log[0].get("text", "") if summarised else "", finished, current)

    @property
    def turns(self) -> list[Past]:
        return [*self.finished, self.current]

    def add(self, entry: Entry) -> None:
        if entry.kind == "summary":
            count = [turn.entries[0].id for turn in self.turns].index(entry.data["upto"])
            self.summary, self.finished = entry.text, self.finished[count:]
        else:
            self.current.entries.append(entry)


def tokens_of(entry: Entry) -> int:
    """Never less than the entry takes in a view, or views would drop turns that no summary has."""
    tokens = estimate_tokens(entry.text) + 16 + len(entry.data.get("extra", {}).get("reasoning_content", "")) // 4
    return tokens + sum(16 + estimate_tokens(to_json(call.arguments)) for call in entry.calls)
