"""The talk within one turn: what the user, staff and the application added to it. A long wait has no end of that."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from swarm.log.entries import AgentNote, AppEvent, Entry, HeldMessage, PersonMessage, Spent
from swarm.log.turn_state import TurnState

Talk = HeldMessage | PersonMessage | AppEvent | AgentNote


def foldable(turn: Sequence[Entry]) -> list[Entry]:
    """The talk that a summary may stand for.

    The latest entry of each kind stays, and so does the first that staff have not answered. With those, the turn's
    state and its outcome come out the same from what is left.
    """
    talk = [entry for entry in turn if isinstance(entry, Talk)]
    kept = {(entry.kind, bool(entry.blocked_by)): entry.id for entry in talk}.values()
    since = TurnState(turn).unanswered_since if talk else None
    first = next((e.id for e in talk if since and getattr(e, "since", 0) == since and not e.blocked_by), None)
    return [entry for entry in talk if entry.id not in (first, *kept)]


def without(turn: Sequence[Entry], ids: Collection[str]) -> list[Entry]:
    """A turn without some of its entries. What they cost still counts."""
    kept: list[Entry] = []
    for entry in turn:
        if entry.id in ids:
            if not entry.usage:
                continue
            entry = Spent(id=entry.id, usage=entry.usage, branch=entry.branch)
        last = kept[-1] if kept else None
        if isinstance(entry, Spent) and isinstance(last, Spent) and entry.usage and last.usage:
            kept[-1] = replace(last, usage=last.usage + entry.usage)
        else:
            kept.append(entry)
    return kept
