"""Routing a message by the team's learnt router, or by its likeness to the agents' examples, without a model call."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import pairwise

from swarm.graph.journal import Journal, Perform
from swarm.graph.roster import Roster
from swarm.graph.user_code.conditions import why_closed
from swarm.log.entries import Entry, Notice, Transfer
from swarm.log.turn_state import Branch
from swarm.support.background import in_thread
from swarm.support.errors import SwarmError
from swarm.team.edges import shortest_paths

# The likeness that an agent needs, and its lead over the holder and over the runner-up.
LIKENESS, OVER_HOLDER, OVER_NEXT = 0.45, 0.15, 0.05


async def fast_path(
    roster: Roster, branch: Branch, journal: Journal, taped: Callable[[Perform], Awaitable[list[Entry]]] | None = None
) -> list[Entry]:
    """The transfers that take the thread to the agent that should clearly have it, if there is one and a way.

    A recording or a replay makes the choice of that agent through `taped`.
    """
    member, choose = roster.member(branch.holder), partial(_choice, roster, branch)
    chosen = await (taped(choose) if taped else choose())
    notices = [entry for entry in chosen if not isinstance(entry, Transfer)]
    target = next((entry.holder for entry in reversed(chosen) if isinstance(entry, Transfer)), None)
    if target is None:
        return notices
    # An edge that needs a yes is left to the agents, who ask for it as usual.
    thread = journal.thread()
    ways = {
        here.name: [
            edge.target
            for edge in sorted(here.edges.values(), key=lambda edge: edge.target != roster.entry)
            if not (edge.guard.approve or await why_closed(edge.guard, member, thread, journal))
        ]
        for here in roster.members.values()
        if here.holds and not here.kind.is_staff  # a person decides for themselves where a thread goes
    }
    path = shortest_paths(member.name, lambda here: ways.get(here, ())).get(target, [])
    if len(path) > member.limits["handoffs"]:
        return notices
    return [*notices, *(branch.transfer(to, "fast", agent=source) for source, to in pairwise([member.name, *path]))]


async def _choice(roster: Roster, branch: Branch) -> list[Entry]:
    """Any notices, and a transfer straight to the chosen agent, whether or not there is a way."""
    holder = roster.member(branch.holder).name
    try:
        target, notices = await in_thread(partial(_target, roster, holder, branch.entries[0].text))
    except SwarmError as error:
        return [Notice(text="Fast routing was skipped.", detail=str(error))]
    return [*notices, branch.transfer(target, "fast")] if target else notices


def _target(roster: Roster, holder: str, text: str) -> tuple[str | None, list[Entry]]:
    router, problem = roster.router.loaded
    if router:
        return _places(roster).get(roster.router.target(text) or ""), []
    told, roster.router.problem_told = roster.router.problem_told, True
    return nearest_example(roster, holder, text), [Notice(text=problem)] if problem and not told else []


def _places(roster: Roster) -> dict[str, str]:
    """For each agent that an edge leads to, the member that then runs."""
    return {
        edge.name: edge.target for member in roster.members.values() if member.holds for edge in member.edges.values()
    }


def nearest_example(roster: Roster, holder: str, text: str) -> str | None:
    from swarm.models.embedded.inference.embedding import DEFAULT, clauses, embedder, without_shared_names

    member = roster.members[holder]
    model = embedder(roster.team.embedding_model or DEFAULT)
    places = _places(roster)
    examples = {
        places.get(profile.name, profile.name): model.embed(
            without_shared_names([sample.user for sample in profile.examples], text, profile.description)
        )
        for profile in (member.profile, *member.colleagues)
        if profile.examples
    }
    if holder not in examples and holder != roster.entry:  # Without its examples, we cannot tell what is its work.
        return None

    def winner(part: str) -> tuple[str, float, float] | None:
        [vector] = model.embed([part])
        scores = {name: float((known @ vector).max()) for name, known in examples.items()}
        best, *rest = sorted(scores, key=lambda name: -scores[name]) or [holder]
        if scores.get(best, 0) < LIKENESS:
            return None
        return best, scores[best] - scores.get(holder, 0), scores[best] - (scores[rest[0]] if rest else 0)

    whole = winner(text)
    if whole is None or whole[1] < OVER_HOLDER or whole[2] < OVER_NEXT:
        return None
    parts = clauses(text)
    others = (winner(part) for part in parts[:8] if len(parts) > 1)
    return None if any(other and other[0] not in (whole[0], roster.entry) for other in others) else whole[0]
