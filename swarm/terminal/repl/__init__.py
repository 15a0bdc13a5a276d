"""The REPL, at a terminal or on a pipe."""
