"""The flat LangGraph graph that runs a team under any routing."""
