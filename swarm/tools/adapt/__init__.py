"""A user's function or LangChain tool as a `Tool`."""
