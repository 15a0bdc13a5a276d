"""A file as a model reads it."""

from dataclasses import dataclass

from swarm.documents import readers
from swarm.support.errors import UsageError


@dataclass(frozen=True)
class Document:
    """`text` is Markdown. `title` and `url` are what the file says of itself, if anything."""

    text: str
    title: str = ""
    url: str = ""


def read_document(name: str, data: bytes) -> Document:
    """Raises UsageError, with the cause, for what cannot be read."""
    try:
        return Document(readers.read_document(data).text)
    except readers.Unreadable as reason:
        raise UsageError(f'"{name}" {reason}.') from None
