"""A team as a member of another. Compiling puts its agents in the outer roster, so it never runs as a whole."""

from pathlib import Path

from swarm.support.errors import UsageError
from swarm.team.agent import Agent
from swarm.team.kind import MODEL_KEYS, Kind


class NestedTeam(Kind):
    noun = "a member that is a team"
    refused_keys = (*MODEL_KEYS, "handoffs", "approve")
    runs_itself = False
    under_single = "merged"

    def __init__(self, agent: Agent, folder: Path, where: str) -> None:
        super().__init__(agent, folder, where)
        if agent.approver == "operator":
            raise UsageError(f"{where}.approver has no effect on {self.noun}. Put it on that team's agents.")

    def joins_ring(self, has_edges: bool) -> bool:
        return False
