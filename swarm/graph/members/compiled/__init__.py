"""A compiled LangGraph agent as a member of a team."""

from pathlib import Path
from typing import Any

from swarm.graph.langgraph_internals import tools_in
from swarm.support.errors import UsageError
from swarm.team.agent import Agent
from swarm.team.kind import MODEL_KEYS, Kind
from swarm.team.loading.references import resolve


class CompiledGraph(Kind):
    noun = "a compiled graph"
    refused_keys = MODEL_KEYS
    under_single = "refused"

    def __init__(self, agent: Agent, folder: Path, where: str) -> None:
        super().__init__(agent, folder, where)
        self.graph = resolve(agent.graph, folder, f"{where}.graph")
        if not hasattr(self.graph, "ainvoke"):
            raise UsageError(f"{where}.graph is not a compiled graph. Name the result of .compile().")
        if agent.around_model or agent.around_tool:
            raise UsageError(
                f"{where} makes its own calls, so hooks cannot wrap them. Give the graph middleware instead."
            )

    def step(self) -> Any:
        from swarm.graph.members.compiled.step import CompiledStep

        return CompiledStep

    def inner_tools(self) -> list[Any]:
        return tools_in(self.graph)

    def joins_ring(self, has_edges: bool) -> bool:
        return has_edges
