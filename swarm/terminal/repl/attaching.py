"""/attach and /detach."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from swarm.documents.attachments import read_all
from swarm.terminal.session import Session


def attach(session: Session, typed: str) -> None:
    """Add a picture or a document to your next message."""
    if typed:
        session.attached = read_all([*session.attached, *paths_in(typed)])
    names = ", ".join(file.name for file in session.attached)
    session.output.note(f"Your next message has {names}." if names else "Nothing is attached. /attach takes a file.")


def detach(session: Session, _: str) -> None:
    """Take the attached files off your next message."""
    session.attached = ()
    session.output.note("Nothing is attached.")


def paths_in(typed: str) -> list[str]:
    """One path as it stands, spaces and all, or those that a terminal wrote for files that were dragged into it."""
    with suppress(OSError, ValueError, RuntimeError):
        if Path(typed).expanduser().exists():
            return [typed]
    try:
        words = shlex.split(typed.replace("\\", "\\\\") if os.name == "nt" else typed)
    except ValueError:
        return [typed]
    paths = [_local(word) for word in words]
    # A name with spaces that is not found should be reported whole.
    return paths if len(paths) == 1 or any(map(os.path.exists, map(os.path.expanduser, paths))) else [typed]


def _local(word: str) -> str:
    if not word.startswith(("file:///", "file://localhost/")):
        return word
    from urllib.request import url2pathname

    return url2pathname(urlsplit(word).path)
