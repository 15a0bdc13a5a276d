"""Paths as users type them."""

import os
from contextlib import suppress
from pathlib import Path

from swarm.support.errors import UsageError


def path_named(name: str | os.PathLike[str]) -> Path:
    """A path, with ~ expanded, at which a file is or could be."""
    try:
        path = Path(name).expanduser()
        with suppress(FileNotFoundError):
            path.stat()
    except (OSError, RuntimeError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise UsageError(f"The path {os.fspath(name)} cannot be used: {cause}. Choose another.") from None
    return path
