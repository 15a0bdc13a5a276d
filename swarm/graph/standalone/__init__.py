"""`build_graph`: a team as a plain LangGraph graph, saved by its user's checkpointer and not by our database."""
