"""Chat completions and the Responses API."""
