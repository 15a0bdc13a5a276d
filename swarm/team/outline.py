"""A team's edges as they are drawn, under each routing."""

from swarm.team.edges import Guard, edge_guard, guards_into, paths_from
from swarm.team.spec import Team, members


def edges_of(team: Team, routing: str) -> list[tuple[str, str, str]]:
    """Each edge's source, target and label."""
    if routing == "single":
        return [(team.entry, agent.name, _label(guards_into(team, agent.name))) for agent in team.agents if agent.human]
    if routing == "supervisor":
        edges = [(team.entry, name, _label(guards_into(team, name))) for name in paths_from(team, team.entry)]
    else:
        edges = [(name, to, _label(edge_guard(team, name, to))) for name, m in members(team).items() for to in m.edges]
        edges += [(a.name, team.entry, "hands back") for a in team.agents if a.hand_back and a.name != team.entry]
    return edges + [(agent.name, agent.fallback, "fallback") for agent in team.agents if agent.fallback]


def _label(guard: Guard) -> str:
    names = [getattr(condition, "__name__", "a condition").strip("<>") for condition in guard.conditions]
    return ", ".join([*(f"if {name}" for name in names), *["needs approval"] * guard.approve])
