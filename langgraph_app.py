"""The team that SWARM_TEAM names, for `langgraph dev`, Studio and the Agent Server. They bring the checkpointer."""

from swarm import build_graph

graph = build_graph().compile()
