"""Paths through a team, and the guards that lie on them."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from swarm.team.agent import Condition
from swarm.team.hooks import unique
from swarm.team.resolved import ResolvedTeam


@dataclass(frozen=True)
class Guard:
    """The conditions and approval on an edge or a tool. `ambiguous` names an agent whose inbound conditions differ.

    Each function in `approve_if` decides whether a call needs approval, and may describe the call.
    """

    conditions: tuple[Condition, ...] = ()
    approve: bool = False
    ambiguous: str | None = None
    approve_if: tuple[Callable[..., Any], ...] = ()
    by_operator: bool = False

    def __bool__(self) -> bool:
        return bool(self.conditions or self.approve)

    def __or__(self, other: "Guard") -> "Guard":
        conditions = tuple(dict.fromkeys(self.conditions + other.conditions))
        return Guard(
            conditions,
            self.approve or other.approve,
            self.ambiguous or other.ambiguous,
            unique(self.approve_if + other.approve_if),
            self.by_operator or other.by_operator,
        )

    def covers(self, other: "Guard") -> bool:
        return (
            set(other.conditions) <= set(self.conditions)
            and self.approve >= other.approve
            and self.by_operator >= other.by_operator
        )


def shortest_paths(start: str, neighbours: Callable[[str], Iterable[str]]) -> dict[str, list[str]]:
    """For everything that can be reached from `start`, the stops on the shortest way there, itself included."""
    paths: dict[str, list[str]] = {start: []}
    waiting = deque([start])
    while waiting:
        here = waiting.popleft()
        for there in neighbours(here):
            if there not in paths:
                paths[there] = [*paths[here], there]
                waiting.append(there)
    del paths[start]
    return paths


def paths_from(team: ResolvedTeam, start: str) -> dict[str, list[str]]:
    return shortest_paths(start, lambda here: team._members[here].edges)


def first_steps(team: ResolvedTeam, start: str) -> dict[str, list[str]]:
    """For each agent within reach, the neighbours that start a shortest way to it, the best first.

    An agent on the way might act on a request that it should only pass on. So the entry, which routes, ranks first,
    then the agent with the fewest approvals and tools. A guarded edge is listed only if no open path is as short.
    """

    def risk(step: str) -> tuple[bool, int, int]:
        member = team._members[step]
        return step != team.entry, len(member.agent.approve), len(member.tools) + len(member.agent.mcp)

    onward = {step: {step: [], **paths_from(team, step)} for step in team._members[start].edges}
    ways = {}
    for far, path in paths_from(team, start).items():
        steps = [step for step, paths in onward.items() if far in paths and len(paths[far]) == len(path) - 1]
        unguarded = [step for step in steps if not edge_guard(team, start, step)]
        ways[far] = sorted(unguarded or steps, key=risk)
    return ways


def fallback_only(team: ResolvedTeam) -> set[str]:
    """The agents that no edge leads to from the entry. Only a fallback can."""
    return set(team._members) - {team.entry, *paths_from(team, team.entry)}


def edge_guard(team: ResolvedTeam, source: str, target: str) -> Guard:
    member = team._members[source]
    condition = member.conditions.get(target)
    approve = not member.spellings(target).isdisjoint(member.agent.approve)
    return Guard(
        (condition,) if condition else (), approve, by_operator=approve and member.agent.approver == "operator"
    )


def guards_into(team: ResolvedTeam, name: str) -> Guard:
    """The guards on every edge into an agent and, if it has no unguarded way in, those into the agents before it."""
    if name == team.entry:
        return Guard()
    unlinked = fallback_only(team)
    # An agent that only a fallback reaches stands behind the guards of the agent that falls back on it.
    ways = {here: [*member.edges, *unlinked & {member.agent.fallback}] for here, member in team._members.items()}

    def reached(allowed: Callable[[str, str], bool]) -> set[str]:
        return {team.entry, *shortest_paths(team.entry, lambda here: [to for to in ways[here] if allowed(here, to)])}

    free = reached(lambda here, there: not edge_guard(team, here, there))
    before = reached(lambda _, there: there != name)

    def sources(target: str) -> list[str]:
        return [source for source, onward in ways.items() if target in onward]

    behind = {} if name in free else shortest_paths(name, lambda at: [s for s in sources(at) if s in before - free])
    total = Guard()
    for target in (name, *behind):
        inbound = Guard()
        for source in sources(target):
            if target == name or source in before:
                inbound |= edge_guard(team, source, target)
        total |= inbound | Guard(ambiguous=target if len(inbound.conditions) > 1 else None)
    return total


def edges_of(team: ResolvedTeam, routing: str) -> list[tuple[str, str, str]]:
    """The source, target and label of each edge that is drawn under a routing."""
    if routing == "single":
        beside = (name for name, member in team._members.items() if member.kind.under_single == "beside")
        return [(team.entry, name, _label(guards_into(team, name))) for name in beside]
    if routing == "supervisor":
        edges = [(team.entry, name, _label(guards_into(team, name))) for name in paths_from(team, team.entry)]
    else:
        edges = [(name, to, _label(edge_guard(team, name, to))) for name, m in team._members.items() for to in m.edges]
        edges += [(a.name, team.entry, "hands back") for a in team.agents if a.hand_back and a.name != team.entry]
    return edges + [(agent.name, agent.fallback, "fallback") for agent in team.agents if agent.fallback]


def _label(guard: Guard) -> str:
    names = [getattr(condition, "__name__", "a condition").strip("<>") for condition in guard.conditions]
    return ", ".join([*(f"if {name}" for name in names), *["needs approval"] * guard.approve])
