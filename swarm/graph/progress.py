"""How far a turn has come. It is computed from the turn's entries alone, so any process can carry a turn on."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from swarm.record import MAIN, Call, Entry, Kind, Outcome, Usage, clip, to_json
from swarm.team.tool import WRITE_NOTE

REPEATS = 3


@dataclass
class Line:
    """The conversation itself, or the branch in which a worker does one task.

    `open` holds the calls of `reply` that have no result yet. `queue` holds the results that promised a handoff for
    later. `taken` holds the edges taken since the last text or real result. `balked` is set once a guard has refused.
    """

    id: str
    holder: str
    entries: list[Entry] = field(default_factory=list)
    reply: Entry | None = None
    open: dict[str, Call] = field(default_factory=dict)
    approved: set[str] = field(default_factory=set)
    edited: set[str] = field(default_factory=set)
    queue: list[Entry] = field(default_factory=list)
    taken: set[tuple[str | None, str | None]] = field(default_factory=set)
    repeats: Counter[str] = field(default_factory=Counter)
    reports: dict[str, list[Entry]] = field(default_factory=dict)
    gave_up: set[str | None] = field(default_factory=set)
    replies: int = 0
    handoffs: int = 0
    ending: Entry | None = None
    overdrawn: bool = False
    balked: bool = False
    _counted: set[str] = field(default_factory=set)

    @property
    def looping(self) -> bool:
        return any(count >= REPEATS for count in self.repeats.values())

    def entry(self, kind: Kind, text: str = "", **more: Any) -> Entry:
        more = {"agent": self.holder, "line": self.id} | more
        return Entry(kind, text, **more)

    def result(self, call: Call, outcome: Outcome, text: str, **data: Any) -> Entry:
        caller = self.reply.agent if self.reply else self.holder
        return self.entry("tool", text, agent=caller, call=call.id, tool=call.name, outcome=outcome, data=data)

    def first_time(self, key: str) -> bool:
        """Whether this is the first time since the last reply."""
        new = key not in self._counted
        self._counted.add(key)
        return new

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        if entry.kind == "assistant":
            self.replies += not entry.data.get("relayed")
            self.reply, self.open, self._counted = entry, {call.id: call for call in entry.calls}, set()
            if entry.text:
                self.taken.clear()
        elif entry.kind == "tool" and entry.call in self.open:
            self._add_result(self.open.pop(entry.call), entry)
        elif entry.kind == "approval" and entry.call in self.open:
            self.approved.add(entry.call)
            if "arguments" in entry.data:
                self.edited.add(entry.call)
                self.open[entry.call] = replace(self.open[entry.call], arguments=entry.data["arguments"])
        elif entry.kind == "transfer":
            self._add_transfer(entry)
        if entry.kind in ("transfer", "notice"):
            self.queue = [promise for promise in self.queue if promise.call != entry.call]
        if entry.answers or (entry.kind == "failure" and self.id != MAIN):
            self.ending, self.overdrawn = entry, False
            self.repeats.clear()

    def _add_result(self, call: Call, entry: Entry) -> None:
        if entry.outcome == "handoff":
            self.handoffs += "target" in entry.data
            self.queue += [entry] if entry.data.get("queued") else []
            return
        signature = to_json([call.name, call.raw or sorted(call.arguments.items()), entry.text])
        self.repeats[signature] += self.first_time(signature)
        self.overdrawn |= bool(entry.data.get("overdrawn"))
        self.balked |= entry.outcome == "denied" or bool(entry.data.get("guarded"))
        if entry.outcome not in ("refused", "denied"):
            self.taken.clear()
        if entry.outcome == "report":
            worker = entry.data["worker"]
            earlier = [] if self.first_time(f"report of {worker}") else self.reports[worker]
            self.reports[worker] = [*earlier, entry]

    def _add_transfer(self, entry: Entry) -> None:
        reason = entry.data.get("reason")
        self.holder = entry.holder or self.holder
        self.taken.add((entry.agent, entry.holder))
        self.handoffs += reason == "fast"
        if reason == "fallback":
            self.gave_up.add(entry.agent)
            self.repeats.clear()
        if reason not in ("hand_back", "user"):
            self.ending = None


class Progress:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.lines: dict[str, Line] = {}
        self.usage = Usage()
        for entry in entries:
            self.add(entry)

    @property
    def main(self) -> Line:
        return self.lines[MAIN]

    def add(self, entry: Entry) -> None:
        if entry.kind == "user":
            self.lines, self.usage = {}, Usage()
        if entry.kind in ("user", "task"):
            self.lines[entry.line] = Line(entry.line, entry.holder or "")
            if parent := self.lines.get(entry.data.get("parent", "none")):
                parent.handoffs += parent.first_time("round")
        if entry.usage:
            self.usage += entry.usage
        if line := self.lines.get(entry.line):
            line.add(entry)

    def work_done(self, line: Line) -> str:
        """What a branch's tools did, for when its own account is missing or more than its last word is wanted."""
        calls = {call.id: call for entry in line.entries for call in entry.calls}
        steps = []
        for entry in line.entries:
            if entry.kind == "tool" and entry.call in calls and entry.outcome not in ("handoff", "refused"):
                arguments = "" if entry.tool == WRITE_NOTE else clip(to_json(calls[entry.call].arguments), 500)
                steps.append(f"- {entry.agent} called {entry.tool}{arguments}: {clip(entry.text, 4000)}")
            elif entry.calls and entry.text:
                steps.append(f"- {entry.agent} said: {entry.text}")
        return "\n".join(["Its steps:", *steps]) if steps else ""
