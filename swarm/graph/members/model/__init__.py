"""The usual member: a model with a prompt and tools."""

from typing import Any

from swarm.team.kind import Kind


class ModelAgent(Kind):
    noun = "a model"
    refused_keys = ()
    uses_model = True
    runs_itself = False
    under_single = "merged"

    def step(self) -> Any:
        from swarm.graph.members.model.step import ModelStep

        return ModelStep
