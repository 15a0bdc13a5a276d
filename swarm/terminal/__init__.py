"""The REPL, and everything else that is shown in a terminal."""

# The name of the thread that loads LangGraph and the model while the user types.
WARMING = "swarm-warming"
