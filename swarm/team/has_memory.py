"""Whether a team needs to know its user."""

from swarm.team.spec import Team, members


def has_memory(team: Team) -> bool:
    """Nested teams count too."""
    return any(one.agent.memory or (one.team and has_memory(one.team)) for one in members(team).values())
