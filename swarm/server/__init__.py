"""The team as an OpenAI-compatible model over HTTP."""
