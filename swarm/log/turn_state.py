"""How far a turn has come. It is computed from the turn's entries alone, so any process can carry a turn on."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from swarm.log.entries import (
    MAIN,
    Answer,
    AppEvent,
    AssistantMessage,
    Changed,
    ClientTools,
    Entry,
    Failure,
    HandOn,
    HeldMessage,
    Joined,
    Notice,
    Outcome,
    Pause,
    PersonMessage,
    Reason,
    SentBack,
    StaffNote,
    Started,
    Stop,
    Suspended,
    Task,
    ToolResult,
    Transfer,
    UserMessage,
    Wait,
)
from swarm.support.calls import Call, Usage
from swarm.support.text import to_json

REPEATS = 3


@dataclass
class Branch:
    """The conversation itself, or the branch in which a worker does one task.

    open       The calls of `reply` that have no result yet.
    running    Those of them that have started; "" stands for a compiled graph.
    pauses     Those that wait for an answer. `answers` holds what their questions have been told.
    requested  The agents that the reply's tools asked to hand off to.
    direct     The reply's results that are to be the answer.
    suspended  Where a compiled graph goes on, once nothing waits.
    queue      The results that promised a handoff for later.
    taken      The edges taken since the last text or real result.
    came_from  Who handed over to the holder in this turn. `entered` names the `on_enter` hooks that have run since.
    wait       Set while a person has it.
    unread     A message or an event has come that no agent or person has answered.
    ending     The answer or failure that ended it, unless a queued handoff follows.

    `client_tools` is the turn's own dictionary, which all its branches share.
    """

    id: str
    holder: str
    client_tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    reply: AssistantMessage | None = None
    open: dict[str, Call] = field(default_factory=dict)
    running: set[str] = field(default_factory=set)
    pauses: dict[str, Pause] = field(default_factory=dict)
    answers: dict[str, list[Any]] = field(default_factory=dict)
    approved: set[str] = field(default_factory=set)
    edited: set[str] = field(default_factory=set)
    requested: list[str] = field(default_factory=list)
    direct: list[ToolResult] = field(default_factory=list)
    suspended: Suspended | None = None
    queue: list[ToolResult] = field(default_factory=list)
    taken: set[tuple[str | None, str]] = field(default_factory=set)
    repeats: Counter[str] = field(default_factory=Counter)
    reports: dict[str, list[ToolResult]] = field(default_factory=dict)
    gave_up: set[str | None] = field(default_factory=set)
    came_from: str | None = None
    entered: set[str] = field(default_factory=set)
    wait: Wait | None = None
    unread: bool = False
    replies: int = 0
    handoffs: int = 0
    ending: Entry | None = None
    over_handoff_limit: bool = False
    guard_refused: bool = False
    _counted: set[str] = field(default_factory=set)

    @property
    def looping(self) -> bool:
        return any(count >= REPEATS for count in self.repeats.values())

    def result(self, call: Call, outcome: Outcome, text: str, **more: Any) -> ToolResult:
        caller = self.reply.agent if self.reply and call.id in self.open else self.holder
        return ToolResult(
            text=text, agent=caller, branch=self.id, call=call.id, tool=call.name, outcome=outcome, **more
        )

    def transfer(self, holder: str, reason: Reason, **more: Any) -> Transfer:
        return Transfer(**{"agent": self.holder, **more}, branch=self.id, holder=holder, reason=reason)

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        match entry:
            case AssistantMessage():
                self._add_reply(entry)
            case SentBack():
                self.replies += 1
            case Started():
                self.running.add(entry.call)
                self.suspended = None
            case Changed() if entry.entered:
                self.entered.add(entry.entered)
            case Task():
                self.came_from = entry.agent
            case Wait():
                self.wait, self.replies, self.handoffs = entry, 0, 0
            case HeldMessage() | AppEvent() if not entry.blocked_by:
                self.unread = True
            case PersonMessage():
                self.unread = bool(entry.unread_since)
            case Suspended():
                self.suspended = entry
            case ToolResult() if entry.call in self.open:
                self._add_result(self.open.pop(entry.call), entry)
            case Pause() if entry.call in self.open:
                self.pauses[entry.call] = entry
                self.running.discard(entry.call)
            case Answer() if entry.call in self.open:
                self._add_answer(entry)
            case Transfer():
                self._add_transfer(entry)
        if isinstance(entry, Transfer | Notice):
            self.queue = [promise for promise in self.queue if promise.call != entry.call]
        if isinstance(entry, AssistantMessage | Transfer | Stop) and not getattr(entry, "inner", False):
            self.running.discard("")
        if entry.answers or isinstance(entry, HandOn) or (isinstance(entry, Failure) and self.id != MAIN):
            self.ending, self.over_handoff_limit, self.wait = entry, False, None
            self.repeats.clear()

    def first_since_reply(self, key: str) -> bool:
        new = key not in self._counted
        self._counted.add(key)
        return new

    def _add_reply(self, entry: AssistantMessage) -> None:
        if not (entry.relayed or entry.implied):
            self.replies, self.unread, self.ending = self.replies + 1, False, None
        self.reply, self.open = entry, {call.id: call for call in entry.calls}
        self.requested, self.direct, self._counted = [], [], set()
        if entry.text:
            self.taken.clear()

    def _add_answer(self, entry: Answer) -> None:
        pause = self.pauses.pop(entry.call, None)
        if pause and pause.needs == "input":
            self.answers.setdefault(entry.call, []).append(entry.value)
            return
        self.approved.add(entry.call)
        if entry.arguments is not None:
            self.edited.add(entry.call)
            self.open[entry.call] = replace(self.open[entry.call], arguments=entry.arguments)

    def _add_result(self, call: Call, entry: ToolResult) -> None:
        self.running.discard(call.id)
        self.pauses.pop(call.id, None)
        if entry.outcome == "handoff":
            self.handoffs += entry.target is not None
            self.queue += [entry] if entry.queued else []
            return
        signature = to_json([call.name, call.raw or sorted(call.arguments.items()), entry.text])
        self.repeats[signature] += self.first_since_reply(signature)
        self.over_handoff_limit |= entry.overdrawn
        self.guard_refused |= entry.outcome == "denied" or entry.guarded
        self.direct += [entry] if entry.direct else []
        if entry.goto:
            self.requested += [entry.goto, *entry.then]
        elif entry.outcome not in ("refused", "denied"):
            self.taken.clear()
        if entry.outcome == "report" and entry.worker and not entry.by:  # a person's task is not to be forwarded
            earlier = [] if self.first_since_reply(f"report of {entry.worker}") else self.reports[entry.worker]
            self.reports[entry.worker] = [*earlier, entry]

    def _add_transfer(self, entry: Transfer) -> None:
        self.holder, self.requested, self.direct = entry.holder or self.holder, [], []
        self.taken = set() if entry.by else self.taken | {(entry.agent, entry.holder)}
        self.wait = self.suspended = None
        self.handoffs += entry.reason == "fast"
        if entry.reason == "fallback":
            self.gave_up.add(entry.agent)
            self.repeats.clear()
        if entry.reason not in ("hand_back", "user"):
            self.ending, self.came_from, self.entered = None, entry.agent, set()


class TurnState:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.branches: dict[str, Branch] = {}
        self.client_tools: dict[str, dict[str, Any]] = {}
        self.usage = Usage()
        self.joined = False  # an operator is talking with the user while calls wait
        self.unanswered_since: float | None = None  # how long staff have been waited for
        for entry in entries:
            self.add(entry)

    @property
    def main(self) -> Branch:
        return self.branches[MAIN]

    @property
    def pauses(self) -> dict[str, Pause]:
        """What waits for an answer, by call id."""
        return {call: pause for branch in self.branches.values() for call, pause in branch.pauses.items()}

    @property
    def with_person(self) -> Branch | None:
        """The branch that a person has, if its delegation is still open."""
        live = {MAIN, *(call for branch in self.branches.values() for call in branch.open)}
        return next((branch for branch in self.branches.values() if branch.wait and branch.id in live), None)

    @property
    def waits_for_staff(self) -> bool:
        for_operator = any(pause.answerer == "operator" for pause in self.pauses.values())
        return bool(self.with_person) or self.joined or for_operator

    @property
    def has_open_work(self) -> bool:
        return any(branch.open or branch.running or branch.queue for branch in self.branches.values())

    @property
    def handed_on(self) -> bool:
        """Whether a person has had the turn, and has chosen who goes on."""
        entries = (entry for branch in self.branches.values() for entry in branch.entries)
        return any(entry.by and isinstance(entry, Transfer | HandOn) for entry in entries)

    def add(self, entry: Entry) -> None:
        decides = isinstance(entry, Answer | ToolResult)  # which is not the reply that a person owes
        if isinstance(entry, Wait | Joined | HeldMessage | AppEvent | Pause) and entry.since and not entry.blocked_by:
            self.unanswered_since = entry.since if entry.by else self.unanswered_since or entry.since
        elif entry.by and not (isinstance(entry, StaffNote) or (decides and self.with_person)):
            self.unanswered_since = getattr(entry, "unread_since", 0) or None
        if isinstance(entry, Wait):
            self.usage = Usage()  # what follows a person is a new request, with budgets of its own
        if isinstance(entry, UserMessage | Task):
            self.branches[entry.branch] = Branch(entry.branch, entry.holder or "", self.client_tools)
        if isinstance(entry, ClientTools):
            self.client_tools.clear()
            self.client_tools.update({tool["name"]: tool for tool in entry.tools})
        if isinstance(entry, Task) and (parent := self.branches.get(entry.parent)):
            parent.handoffs += parent.first_since_reply("round")
        if entry.usage:
            self.usage += entry.usage
        if branch := self.branches.get(entry.branch):
            waited = branch.wait
            branch.add(entry)
            if waited and not branch.wait:  # the next wait has its own time
                other = self.with_person
                self.unanswered_since = other.wait.since if other and other.wait else None
        if isinstance(entry, Joined):
            self.joined = True
        elif self.joined and not self.pauses:
            self.joined, self.unanswered_since = False, None
        if entry.by and not self.unanswered_since:  # other calls may still wait
            self.unanswered_since = min((pause.since for pause in self.pauses.values() if pause.since), default=None)
