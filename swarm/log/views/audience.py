"""Who sees what. Every front end passes entries and events through an `Audience` before it shows them.

The tables list what may be seen, so a new kind or field is for staff alone until it is named here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from enum import IntEnum
from typing import Any, TypeVar

from swarm import events
from swarm.log import entries as log
from swarm.log.entries import BLOCKED_MESSAGE, MAIN, Entry
from swarm.pauses import AnyPause, Approval, ClientCall, PausedCall, Pauses, Question
from swarm.support.calls import Call

ANY_TOOL = "*"
T = TypeVar("T", bound=Entry | events.Event | PausedCall)


class Level(IntEnum):
    """Each level sees what the lower ones see. Output guardrails have checked nothing above STEPS."""

    SAID = 0  # what the customer said and was told
    STEPS = 1  # the names of tools and handoffs, costs, errors and values
    DETAILS = 2  # arguments, results, tasks and progress
    WORKERS = 3  # what workers write to their supervisor
    STAFF = 4


def _fields(said: str = "", steps: str = "", details: str = "") -> dict[str, Level]:
    named = {Level.SAID: said, Level.STEPS: steps, Level.DETAILS: details}
    return {name: level for level, names in named.items() for name in names.split()}


_OF_EVERY_ENTRY = _fields("id agent branch", "usage")
# A kind is seen from the lowest level that its row has.
_ENTRIES: dict[type, dict[str, Level]] = {
    log.UserMessage: _fields("text holder parts marker"),
    log.HeldMessage: _fields("text parts since"),
    log.PersonMessage: _fields("text"),
    log.ShownResult: _fields("text tool parts"),
    log.Resumed: _fields("text"),
    log.Apology: _fields("text"),
    log.AppEvent: _fields("", "call tool outcome", "text arguments parts"),
    log.AssistantMessage: _fields("text author holder output sources cut inner calls", "seconds implied relayed"),
    log.Partial: _fields("text"),
    log.Stop: _fields("text"),
    log.Notice: _fields("text dropped carried for_customer"),
    log.Pause: _fields("text call needs on_message", "tool", "arguments"),
    log.Answer: _fields("call value parts", "tool", "arguments"),
    log.Wait: _fields("since unasked"),
    log.End: _fields("status pending wait", "error"),
    log.Undo: _fields("turn"),
    log.Started: _fields("", "call tool member"),
    log.ToolResult: _fields("", "call tool outcome seconds worker target background by_client", "text artifact parts"),
    log.Transfer: _fields("", "holder reason", "text cause"),
    log.Task: _fields("", "holder parent", "text"),
    log.Failure: _fields("", "usage", "text"),
    log.SentBack: _fields("", "usage"),
    log.Spent: _fields("", "usage"),
    log.Summary: _fields("", "usage"),
    log.HandOn: _fields("", "usage"),
    log.Label: _fields("", "turn good should"),
}
_EVENTS: dict[type, dict[str, Level]] = {
    events.Text: _fields("agent text branch"),
    events.Message: _fields("seq agent text answer branch sources"),
    events.Shown: _fields("seq agent tool text"),
    events.Notice: _fields("", "seq text"),
    events.Retry: _fields("agent wait branch", "", "reason"),
    events.Turn: _fields(
        "seq thread_id status agent reply text output sources pending",
        "notices path model_calls input_tokens output_tokens cached_tokens cost error",
    ),
    events.Handoff: _fields("", "seq source target reason branch", "task"),
    events.ToolCall: _fields("", "seq id agent tool branch", "arguments"),
    events.ToolResult: _fields("", "seq id agent tool outcome seconds branch", "text artifact"),
    events.Progress: _fields("", "", "agent tool text data branch"),
}
# The arguments of an approval and of a client's call have passed the output guardrails. Those of a question have not.
_PAUSES: dict[type, dict[str, Level]] = {
    Approval: _fields("id agent tool description arguments"),
    ClientCall: _fields("id agent tool arguments"),
    Question: _fields("id agent tool question", "", "arguments"),
}
_FOR_OPERATOR = _fields("id for_operator")


@dataclass(frozen=True)
class Audience:
    """A level, and what the reader's team makes private. Each set holds pairs that start with an agent's name.

    operators_tools  The tools whose calls may wait for an operator.
    operators_edges  The targets of the handoffs that may.
    delegations      The tools whose result is a worker's report.
    """

    level: Level
    operators_tools: frozenset[tuple[str, str]] = frozenset()
    operators_edges: frozenset[tuple[str, str]] = frozenset()
    delegations: frozenset[tuple[str, str]] = frozenset()

    @property
    def is_staff(self) -> bool:
        return self.level == Level.STAFF

    def at_most(self, level: Level) -> "Audience":
        return self if self.is_staff else replace(self, level=min(self.level, level))

    def of_messages(self, transcript: Sequence[Entry]) -> "Audience":
        """Who a list of messages is made for. It has tool calls only if nothing is private in the team or thread."""
        private = (log.Wait, log.PersonMessage, log.StaffNote)
        has_private = any(e.by or e.blocked_by or isinstance(e, private) or _awaits_operator(e) for e in transcript)
        return self.at_most(Level.SAID) if has_private or self.level < Level.WORKERS else self

    def sees_tool(self, agent: str | None, tool: str) -> bool:
        return self.is_staff or not {(agent, tool), (agent, ANY_TOOL)} & self.operators_tools

    def entries(self, transcript: Sequence[Entry]) -> Sequence[Entry | None]:
        """Each entry of some whole turns as it may be seen, or None. A call that may not be seen has no name."""
        if self.is_staff:
            return transcript
        hidden, workers = self._hidden_calls(transcript), {e.branch for e in transcript if isinstance(e, log.Task)}
        return [self._entry(entry, hidden, workers) for entry in transcript]

    def event(self, event: events.Event) -> events.Event | None:
        """An event of a running turn as it may be seen, or None."""
        if self.is_staff:
            return event
        match event:
            case events.Text() | events.Message() if event.branch and self.level < Level.WORKERS:
                return None
            case events.ToolCall() | events.ToolResult() | events.Progress() if not self.sees_tool(
                event.agent, event.tool
            ):
                return None
            case events.ToolResult(outcome="refused") if self.level < Level.DETAILS:
                return None
            case events.ToolResult() if self._hides_report(event.outcome, event.agent, event.tool):
                event = replace(event, text="")
            case events.Handoff() if (event.source, event.target) in self.operators_edges:
                event = replace(event, task="")
            case events.Turn():
                return self.turn(event)
        return self._named_part(event, _EVENTS.get(type(event), {}))

    def turn(self, turn: events.Turn) -> events.Turn:
        shown = self._named_part(replace(turn, pending=self.pauses(turn.pauses).as_dicts()), _EVENTS[events.Turn])
        assert shown
        return shown

    def pauses(self, calls: Pauses) -> Pauses:
        """Of a call that an operator decides, others learn only that there is one."""
        shown = (self._named_part(call, _FOR_OPERATOR if call.for_operator else _PAUSES[type(call)]) for call in calls)
        return Pauses(map(self._worded, filter(None, shown)))

    def _worded(self, call: AnyPause) -> AnyPause:
        if self.level == Level.SAID and isinstance(call, Approval) and not call.for_operator:
            return replace(call, description=call.sentence)
        return call

    def _hidden_calls(self, transcript: Sequence[Entry]) -> set[str]:
        hidden, finished = set[str](), set[str]()
        for entry in transcript:
            match entry:
                case log.AssistantMessage():
                    hidden |= {call.id for call in entry.calls if not self.sees_tool(entry.agent, call.name)}
                case log.Pause(answerer="operator"):
                    hidden.add(entry.call)
                case log.Pause() | log.Started():
                    finished.add(entry.call)
                case log.ToolResult() if entry.outcome != "refused":
                    finished.add(entry.call)
        if self.level < Level.DETAILS:  # Until a call is accepted, its name is only text that a model wrote.
            hidden |= log.calls_in(transcript).keys() - finished
        return hidden

    def _entry(self, entry: Entry, hidden: set[str], workers: set[str]) -> Entry | None:
        named = _ENTRIES.get(type(entry), {})
        if not (shown := self._named_part(entry, named, _OF_EVERY_ENTRY)):
            return None
        shown.blocked_by = "a guardrail" if entry.blocked_by else ""
        match shown:
            case log.Pause(needs="input") | log.Answer() if shown.text or getattr(shown, "value", None) is not None:
                shown.branch = shown.branch if self.level > Level.SAID else MAIN  # A worker may ask the customer.
                if shown.call in hidden:
                    shown.tool, shown.arguments = "", {} if isinstance(shown, log.Pause) else None
            case log.Pause() | log.Answer() | log.Started() | log.ToolResult() if shown.call in hidden:
                return None
            case log.AppEvent() if shown.call and not self.sees_tool(entry.agent, shown.tool):
                return None
            case log.ToolResult() if entry.by or (shown.call in workers and self.level < Level.WORKERS):
                shown.text = ""
            case log.Transfer() | log.Task() if entry.by or (getattr(entry, "call", None) or entry.branch) in hidden:
                shown.text = ""
            case log.UserMessage() | log.HeldMessage() if entry.blocked_by:
                shown.parts = []
            case log.Notice() if self.level == Level.SAID and not (shown.for_customer or entry.blocked_by):
                return None
            case log.Resumed() if not shown.text:
                return None
            case log.Notice() if entry.withheld:
                shown.withheld = BLOCKED_MESSAGE
            case log.End():
                shown.pending = self.pauses(shown.pending)
            case log.AssistantMessage():
                shown.calls = [self._call(call, call.id in hidden) for call in shown.calls]
        if isinstance(shown, log.AssistantMessage | log.Stop) and shown.branch and self.level < Level.WORKERS:
            shown.text = ""
            if isinstance(shown, log.AssistantMessage):
                shown.output, shown.sources = None, []
        return shown

    def _call(self, call: Call, hidden: bool) -> Call:
        if hidden or self.level < Level.STEPS:
            return Call("", id=call.id)
        return replace(call, extra=None) if self.level >= Level.DETAILS else Call(call.name, id=call.id)

    def _hides_report(self, outcome: str, agent: str, tool: str) -> bool:
        failed = outcome == "error" and (agent, tool) in self.delegations
        return self.level < Level.WORKERS and (outcome == "report" or failed)

    def _named_part(self, whole: T, named: Mapping[str, Level], common: Mapping[str, Level] = {}) -> T | None:
        """A copy with only the fields that this level may see. None if it may see none of those `named`."""
        if min(named.values(), default=Level.STAFF) > self.level:
            return None
        given: dict[str, Any] = {}
        for one in fields(whole):
            if named.get(one.name, common.get(one.name, Level.STAFF)) <= self.level:
                given[one.name] = getattr(whole, one.name)
            elif one.default is MISSING and one.default_factory is MISSING:
                given[one.name] = type(getattr(whole, one.name))()
        return type(whole)(**given)


STAFF, CUSTOMER = Audience(Level.STAFF), Audience(Level.SAID)


def _awaits_operator(entry: Entry) -> bool:
    return isinstance(entry, log.Pause) and entry.answerer == "operator"
