"""What is known of whether each turn went well: labels that people gave, and hints in what they did."""

from dataclasses import dataclass
from itertools import pairwise, takewhile

from swarm.log.entries import (
    MAIN,
    AssistantMessage,
    Entry,
    Label,
    PersonMessage,
    Started,
    Transfer,
    UserMessage,
    Wait,
    opening_messages,
    request_in,
)
from swarm.log.stored import EntryRow
from swarm.log.views.reading import by_turn
from swarm.support.errors import UsageError
from swarm.support.terms import fold
from swarm.support.text import plural


@dataclass(frozen=True)
class Verdict:
    """`agent` should have served the turn. It is a `hint` if nobody said so."""

    good: bool | None = None
    agent: str | None = None
    hint: bool = False


def verdicts_in(rows: list[EntryRow]) -> list[Verdict]:
    """One for each turn. The latest label outranks earlier ones, and any label outranks a hint."""
    turns = by_turn(rows)
    start = _first_holder(rows)
    verdicts = [_hint_within([row.entry for row in turn], start) for turn in turns]
    asked = [at for at, turn in enumerate(turns) if opening_messages(row.entry for row in turn)]
    between = [(row.seq, row.entry) for row in rows if not row.turn]
    for seq, entry in between:
        if isinstance(entry, Transfer):
            after = sum(turns[at][0].seq < seq for at in asked)
            texts = [request_in(row.entry for row in turns[at]) for at in asked[max(after - 1, 0) : after + 1]]
            # A switch by hand is for the next message. It also corrects the last, if the user then asked that again.
            corrects = after and all(_alike(*pair) for pair in pairwise(texts))
            for at in asked[after - bool(corrects) : after + 1]:
                verdicts[at] = Verdict(agent=entry.holder, hint=True)
    places = {turn[0].entry.id: at for at, turn in enumerate(turns)}
    for _, entry in between:
        if isinstance(entry, Label) and entry.turn in places:
            verdicts[places[entry.turn]] = Verdict(entry.good, entry.should)
    return verdicts


def label_for(rows: list[EntryRow], number: int | None, good: bool | None, agent: str | None) -> tuple[int, Label]:
    """The number of a turn, by default the last, and its label."""
    turns = by_turn(rows)
    number = len(turns) if number is None else number
    if type(number) is not int or not 0 < number <= len(turns):
        raise UsageError(f"The thread has {plural(len(turns), 'turn')}, so there is no turn {number!r:.20} to label.")
    if not isinstance(good, bool | None) or (good is None and agent is None):
        raise UsageError("A label says whether the turn was good, true or false, or names the agent that it was for.")
    return number, Label(turn=turns[number - 1][0].entry.id, good=good, should=agent)


def _first_holder(rows: list[EntryRow]) -> str | None:
    """The team's entry. A thread that starts with a caller's history does not show it."""
    for row in rows:
        if isinstance(entry := row.entry, UserMessage | Transfer):
            holder = entry.agent if isinstance(entry, Transfer) else entry.holder
            return holder and holder.split("/")[0]
    return None


def _handed_on(turn: list[Entry], start: str | None) -> str | None:
    """The last agent that a person chose. To answer and then hand back, to the entry or a sender, is no choice."""
    people = {entry.agent for entry in turn if isinstance(entry, Wait)}
    back, answered, chosen = {start}, False, None
    for entry in turn:
        answered |= isinstance(entry, PersonMessage)
        if not (isinstance(entry, Transfer) and entry.branch == MAIN):
            continue
        member = entry.holder.split("/")[0]
        if entry.by and entry.reason == "handoff" and not (answered and (member in back or start is None)):
            chosen = member
        if entry.holder in people:
            back.add((entry.agent or "").split("/")[0])
    return chosen


def _hint_within(turn: list[Entry], start: str | None) -> Verdict:
    if chosen := _handed_on(turn, start):
        return Verdict(agent=chosen, hint=True)
    turn = list(takewhile(lambda entry: not isinstance(entry, Wait), turn))
    fast = [e.holder for e in turn if isinstance(e, Transfer) and e.branch == MAIN and e.reason == "fast"]
    worked = [e.agent or "" for e in turn if isinstance(e, Started) or (isinstance(e, AssistantMessage) and e.answers)]
    if fast and worked and fast[-1] not in worked:
        return Verdict(agent=worked[0].split("/")[0], hint=True)
    return Verdict()


def _alike(first: str, second: str) -> bool:
    one, other = set(fold(first).split()), set(fold(second).split())
    return 2 * len(one & other) >= max(len(one), len(other))
