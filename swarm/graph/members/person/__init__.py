"""A person as a member of a team."""

from pathlib import Path

from swarm.support.errors import UsageError
from swarm.team.agent import Agent
from swarm.team.kind import HOOK_KEYS, MODEL_KEYS, Kind


class Person(Kind):
    noun = "a person"
    tag = " (person)"
    refused_keys = (*MODEL_KEYS, *HOOK_KEYS, "approve")
    runs_itself = False
    is_staff = True

    def __init__(self, agent: Agent, folder: Path, where: str) -> None:
        super().__init__(agent, folder, where)
        if (agent.timeout is None) != (agent.fallback is None):
            raise UsageError(
                f"{where} needs both timeout and fallback, or neither: the fallback follows that many seconds."
            )
