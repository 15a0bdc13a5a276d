"""The one reducer. A live thread and a replayed one get their state here, from the same entries in the same order."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from itertools import accumulate
from typing import Any

from swarm import events
from swarm.log import talk
from swarm.log.barred import barred_by, may_retell, without_colleagues, without_request
from swarm.log.entries import (
    MAIN,
    Apology,
    AppEvent,
    AssistantMessage,
    Changed,
    ClientTools,
    End,
    Entry,
    HeldMessage,
    Label,
    Notice,
    Partial,
    Passages,
    Pause,
    PersonMessage,
    Resumed,
    SentBack,
    SetValues,
    ShownResult,
    StaffNote,
    Started,
    Stop,
    Summary,
    Suspended,
    Task,
    ToolResult,
    Transfer,
    Undo,
    UserMessage,
    holder_of,
    is_users_message,
)
from swarm.log.stored import Stored, dump, load
from swarm.log.turn_state import TurnState
from swarm.support.errors import UsageError
from swarm.support.text import check_depth, clean, estimate_tokens, to_json
from swarm.support.timezones import check_timezone, zone_named

MAX_VALUES_CHARACTERS = 1_000_000


@dataclass
class TurnLog:
    """The entries of one turn. A finished turn never changes, so `cache` keeps what has been computed from it.

    `barred` names the agents that blocked a message, in this turn or an earlier one, which their colleagues read.
    """

    entries: list[Entry] = field(default_factory=list)
    tokens: int = 0
    barred: frozenset[str] = frozenset()
    cache: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    def read_by(self, agent: str | None) -> list[Entry]:
        return without_colleagues(self.entries, agent) if agent in self.barred else self.entries


@dataclass
class ThreadState:
    """All that the next step needs. It is bounded: `turns` holds only what the summary does not stand for.

    `given` has a digest of each value as it last came with a request.
    """

    holder: str | None = None
    values: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    given: dict[str, str] = field(default_factory=dict)
    timezone_hint: str | None = None
    summary: str = ""
    summary_barred: frozenset[str] = frozenset()
    turns: list[TurnLog] = field(default_factory=lambda: [TurnLog()])
    has_parts: bool = field(default=False, compare=False)  # if not, nothing need look for attachments
    _turn: TurnState | None = field(default=None, compare=False, repr=False)

    @classmethod
    def replay(cls, transcript: Iterable[Stored]) -> "ThreadState":
        state = cls()
        for stored in transcript:
            state.apply(load(stored))
        return state

    @classmethod
    def restore(cls, channels: Mapping[str, Any]) -> "ThreadState":
        """The state that `channels` gave."""
        state = cls.replay(channels.get("swarm_log", ()))
        state.holder = channels.get("active_agent")
        state.values, state.notes = dict(channels.get("values", {})), dict(channels.get("notes", {}))
        state.given = dict(channels.get("swarm_given", {}))
        state.timezone_hint = channels.get("swarm_timezone_hint")
        return state

    def channels(self) -> dict[str, Any]:
        """The state as the values of the graph's channels, which is how a checkpoint holds it."""
        for turn in self.turns[:-1]:
            if "stored" not in turn.cache:
                turn.cache["stored"] = [dump(entry) for entry in turn.entries]
        log = [*(stored for turn in self.turns[:-1] for stored in turn.cache["stored"]), *map(dump, self.entries)]
        held = {"values": self.values, "notes": self.notes, "swarm_given": self.given}
        return {"swarm_log": log, "active_agent": self.holder, "swarm_timezone_hint": self.timezone_hint, **held}

    @property
    def timezone(self) -> tzinfo | None:
        """The user's zone. None stands for this machine's."""
        return zone_named(self.values.get("timezone")) or zone_named(self.timezone_hint)

    @property
    def entries(self) -> list[Entry]:
        """Those of the last turn."""
        return self.turns[-1].entries

    @property
    def turn(self) -> TurnState:
        """How far the last turn has come. A replay works that out for no other turn."""
        self._turn = self._turn or TurnState(self.entries)
        return self._turn

    def apply(self, entry: Entry) -> None:
        if entry.branch == MAIN:
            self.holder = holder_of(entry) or self.holder
        match entry:
            case UserMessage():
                self._drop_what_lasts_a_turn()
                self.turns += [TurnLog(barred=self.turns[-1].barred)] if self.entries else []
                self._turn = None
            case SetValues():
                self.values = merge(self.values, entry.values)
                self.timezone_hint = entry.timezone_hint or self.timezone_hint
                if not entry.assigned:
                    self.given = self.given | {name: _digest(value) for name, value in entry.values.items()}
            case ToolResult() | Changed() if entry.values or entry.notes:
                self.values, self.notes = merge(self.values, entry.values), merge(self.notes, entry.notes)
                # Only the notes' names stay, or the state would keep every version of a value.
                entry = replace(entry, values={}, notes=dict.fromkeys(entry.notes, ""))
            case Summary():
                entry = self._fold(entry)
            case Stop(barred=True):
                self._withdraw_request()
            case End(status="needs_approval"):
                self._add_implied_pauses(entry)
        if isinstance(entry, UserMessage | HeldMessage) and entry.blocked_by:
            entry = replace(entry, parts=[])
        if barred := barred_by(entry):
            self.turns[-1].barred |= frozenset(barred)
        self.has_parts = self.has_parts or bool(getattr(entry, "parts", None))
        if entry.withheld:
            entry = replace(entry, withheld="")
        if isinstance(entry, ToolResult) and entry.artifact is not None:
            entry = replace(entry, artifact=None)
        if not isinstance(entry, SetValues | Resumed | End | Undo | Label | ShownResult) and type(entry) not in (
            Entry,
            StaffNote,
        ):
            self.entries.append(entry)
            self.turns[-1].tokens += tokens_of(entry)
            if self._turn:
                self._turn.add(entry)

    def events_of(self, entry: Entry, seq: int) -> Iterator[events.Event]:
        """What an entry that has just been applied tells a reader."""
        agent, branch = entry.agent or "", entry.branch
        match entry:
            case AssistantMessage() | Stop() if entry.text:
                said: dict[str, Any] = {"text": entry.text, "sources": deepcopy(getattr(entry, "sources", []))}
                yield events.Message(agent=entry.speaker or "", answer=entry.answers, branch=branch, seq=seq, **said)
            case PersonMessage() | Apology():
                yield events.Message(agent=agent, text=entry.text, answer=True, seq=seq)
            case Transfer(reason="user") | ToolResult(outcome="handoff") | Started(member=True):
                pass
            case Transfer() | Task():
                reason = entry.reason if isinstance(entry, Transfer) else "delegation"
                target, task = entry.holder, entry.text
                yield events.Handoff(source=agent, target=target, task=task, reason=reason, branch=branch, seq=seq)
            case Started():
                arguments = deepcopy(self.turn.branches[branch].open[entry.call].arguments)  # a reader may change them
                yield events.ToolCall(
                    id=entry.call, agent=agent, tool=entry.tool, arguments=arguments, branch=branch, seq=seq
                )
            case ToolResult():
                yield events.ToolResult(
                    id=entry.call,
                    agent=agent,
                    tool=entry.tool,
                    text=entry.text,
                    outcome=entry.outcome,
                    seconds=entry.seconds or 0,
                    artifact=entry.artifact,
                    branch=branch,
                    seq=seq,
                )
            case ShownResult():
                yield events.Shown(agent=agent, tool=entry.tool, text=entry.text, seq=seq)
            case Notice():
                yield events.Notice(text=entry.text, seq=seq)

    def turns_since_written(self, note: str) -> int:
        """0 if the note was last changed in the last turn, 1 if in the one before, and so on."""
        for back, turn in enumerate(reversed(self.turns)):
            if not back or "notes" not in turn.cache:
                changed = (entry for entry in turn.entries if isinstance(entry, ToolResult | Changed))
                names = {name for entry in changed for name in entry.notes}
                turn.cache |= {"notes": names} if back else {}
            if note in turn.cache.get("notes", names):
                return back
        return len(self.turns)

    def summary_for(self, agent: str) -> str:
        return "" if agent in self.summary_barred else self.summary

    def newly_given(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A caller's values, without those that it merely sends again. Tools may have changed those since."""
        changes(self.values, {**self.values, **values})  # raises for what cannot be stored
        plain = clean(json.loads(json.dumps(dict(values))))
        return {name: value for name, value in plain.items() if self.given.get(name) != _digest(value)}

    def conversation(self, reader: str | None = None) -> list[dict[str, Any]]:
        """The user's messages and the answers to them, as the agent `reader` may see them."""
        return [
            {"role": "user", "content": entry.text, "agent": None}
            if is_users_message(entry)
            else {"role": "assistant", "content": entry.text, "agent": entry.speaker}
            for turn in self.turns
            for entry in turn.read_by(reader)
            if entry.branch == MAIN and (is_users_message(entry) or isinstance(entry, PersonMessage) or entry.answers)
        ]

    def _fold(self, summary: Summary) -> Summary:
        """Returns the summary with the agents that it is kept from, which a checkpoint could not work out again."""
        starts = [turn.entries[0].id for turn in self.turns if turn.entries]
        count = starts.index(summary.upto) if summary.upto in starts else 0
        self.summary_barred = self.summary_barred.union(summary.barred, *(turn.barred for turn in self.turns[:count]))
        self.summary, self.turns = summary.text, self.turns[count:]
        if summary.through:
            self._fold_talk(summary.through)
        for turn in self.turns:
            turn.barred |= self.summary_barred
        return replace(summary, barred=sorted(self.summary_barred))

    def _fold_talk(self, through: str) -> None:
        first = self.turns[0]
        places = {entry.id: at for at, entry in enumerate(first.entries)}
        if through not in places:  # A checkpoint has the summary, and no longer the talk.
            return
        self.summary_barred = self.summary_barred.union(*map(barred_by, first.entries[: places[through] + 1]))
        gone = {entry.id for entry in talk.foldable(first.entries) if places[entry.id] <= places[through]}
        gone |= {entry.id for entry in self.entries if isinstance(entry, Summary)}
        for turn in (first, self.turns[-1]):
            turn.entries = talk.without(turn.entries, gone)
            turn.tokens, turn.cache = sum(map(tokens_of, turn.entries)), {}
        for branch in self._turn.branches.values() if self._turn else ():  # Running steps hold these branches.
            branch.entries = [entry for entry in self.entries if entry.branch == branch.id]

    def _drop_what_lasts_a_turn(self) -> None:
        """No later turn is shown a turn's passages or its client's tools, so the state need not hold them."""
        turn = self.turns[-1]
        if gone := [entry for entry in turn.entries if isinstance(entry, Passages | ClientTools)]:
            turn.entries = [entry for entry in turn.entries if not isinstance(entry, Passages | ClientTools)]
            turn.tokens -= sum(map(tokens_of, gone))

    def _withdraw_request(self) -> None:
        """No agent reads the turn's message any more. If none can have repeated it, nobody need be kept from them."""
        turn, self._turn = self.turns[-1], None
        turn.entries = [without_request(entry) for entry in turn.entries]
        turn.tokens = sum(map(tokens_of, turn.entries))
        if isinstance(first := turn.entries[0], UserMessage) and not may_retell(turn.entries):
            turn.entries[0] = replace(first, barred={})
            earlier = self.turns[-2].barred if len(self.turns) > 1 else self.summary_barred
            turn.barred = earlier.union(*map(barred_by, turn.entries))

    def _add_implied_pauses(self, end: End) -> None:
        """Format 1 has no entry for a pause. It only lists the calls that waited when the turn ended."""
        shown = {call.id: call for call in end.pending if call.tool}  # An audience may see only its id.
        for branch in self.turn.branches.values():
            for call in [shown[name] for name in branch.open if name in shown and name not in branch.pauses]:
                about: dict[str, Any] = {"agent": call.agent, "tool": call.tool, "arguments": call.arguments}
                self.apply(Pause(id=f"{call.id}-pause", branch=branch.id, call=call.id, **about))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def tokens_of(entry: Entry) -> int:
    """Never less than the entry takes in a view, or views would drop turns that no summary has."""
    if isinstance(entry, Summary | Started | Pause | ClientTools):
        return 0
    if isinstance(entry, Passages):  # Those for a request come before the turn, and are counted there.
        return 0 if entry.request else 64 + estimate_tokens(to_json(entry.passages))
    if isinstance(entry, Suspended):  # No view has it, but the state must not hold it without end.
        return len(entry.checkpoint) // 64
    if isinstance(entry, SentBack):
        return 32 + estimate_tokens(entry.marked)
    tokens = estimate_tokens(entry.text) + 16 * (1 + isinstance(entry, UserMessage | Partial))
    tokens += 128 * isinstance(entry, AppEvent)
    for part in getattr(entry, "parts", ()):  # Pictures get only the room that text leaves, so they are not counted.
        tokens += part.text_tokens + 32
    if isinstance(entry, AssistantMessage):
        # Sealed reasoning is far longer than what the model reads of it, but the state must not hold it without end.
        readable = len(entry.extra.get("reasoning_content", ""))
        tokens += max(readable // 4, len(to_json(entry.extra)) // 16) if entry.extra else 0
        tokens += sum(24 + estimate_tokens(call.raw or to_json(call.arguments)) for call in entry.calls)
    return tokens


def old_talk(turn: Sequence[Entry], budget: int) -> list[Entry]:
    """If a turn's talk takes over half of `budget`, the oldest of it, without which it takes about a third."""
    total = sum(tokens_of(entry) for entry in turn if isinstance(entry, talk.Talk))
    return oldest_entries(talk.foldable(turn), total - budget // 3) if total > budget // 2 else []


def oldest_entries(entries: Sequence[Entry], tokens: int) -> list[Entry]:
    """The fewest that take `tokens`, or else all of them."""
    before = accumulate(map(tokens_of, entries), initial=0)
    return [entry for entry, taken in zip(entries, before, strict=False) if taken < tokens]


def merge(held: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """None removes a key."""
    return {key: value for key, value in {**held, **changes}.items() if value is not None}


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """What `merge` needs to turn `before` into `after`, as plain JSON data."""

    def whole(digits: str) -> int:
        if abs(int(digits)) >= 2**63:
            raise ValueError(f"{digits} does not fit in 64 bits")
        return int(digits)

    try:
        check_depth(after)
        text = json.dumps(dict(after), allow_nan=False)
        plain = json.loads(text, parse_int=whole)
    except (TypeError, ValueError) as error:
        raise UsageError(f"A thread's values must be JSON data: {error}.") from None
    if len(text) > MAX_VALUES_CHARACTERS:
        raise UsageError(f"A thread's values, like its notes, may take {MAX_VALUES_CHARACTERS:,} characters at most.")
    # As JSON, since in Python True equals 1.
    changed = {key: plain.get(key) for key in (*before, *plain) if to_json(before.get(key)) != to_json(plain.get(key))}
    check_timezone(changed)
    return changed


def thread_changes(
    values: Mapping[str, Any], notes: Mapping[str, Any], new_values: Mapping[str, Any], new_notes: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    changed = changes(values, new_values), changes(notes, new_notes)
    if not all(isinstance(text, str | None) for text in changed[1].values()):
        raise UsageError("A note must be text.")
    return changed
