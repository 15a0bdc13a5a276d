"""`uv run repl.py` is the same as `swarm`."""

from swarm.cli import main

if __name__ == "__main__":
    main()
