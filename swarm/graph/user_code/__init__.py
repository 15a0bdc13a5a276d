"""Running the code that a team declares: conditions, hooks, prompts and `on_enter`."""
