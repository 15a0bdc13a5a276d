"""The REPL, and everything else that is shown in a terminal."""
