"""From a file that a user attaches to the text and pictures that a model reads."""

from swarm.documents.readers import Document, read_document

__all__ = ["Document", "read_document"]
