"""The files in a client's messages. Only bytes that are in the request are read: nothing is ever fetched."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from swarm.documents.attachments import Attachment, content_of, read, read_all
from swarm.documents.pictures import PICTURES
from swarm.support.errors import UsageError

Block = Mapping[str, Any]
LEFT_OUT = "(An attachment was left out here.)"
# Of a history that a client sends again with each message, only the latest files are read.
FILES_IN_HISTORY = 20
_KINDS = ("image_url", "file", "input_image", "input_file", "image", "document")


def files_in(blocks: Sequence[Block]) -> tuple[Attachment, ...]:
    return read_all(map(_file_in, blocks))


def with_files(history: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Turns each message's "blocks" into "attach". A bad file is skipped, or it would fail every later request."""
    messages, room = [dict(message) for message in history], FILES_IN_HISTORY
    for message in reversed(messages):
        for block in message.pop("blocks", ()):
            before, room = message.get("attach", ()), room - 1
            if room >= 0 and message["role"] == "user":
                with suppress(UsageError):
                    message["attach"] = read_all([*before, _file_in(block)])
            if len(message.get("attach", ())) == len(before):
                message["content"] = f"{message['content']}\n{LEFT_OUT}".lstrip()
    return messages


def fingerprints(files: Sequence[Attachment]) -> list[str | int]:
    """A picture's digest, or a document's size, because a guardrail may redact a document's text."""
    return [file.digest if file.media_type in PICTURES else len(file.data) for file in files]


def _file_in(block: Block) -> Attachment:
    if (kind := block["type"]) not in _KINDS:
        raise UsageError(f'The team reads text, pictures and documents, but not a part of type "{kind:.80}".')
    if isinstance(source := block.get("source"), Mapping) and "value" in source:  # AG-UI
        about = block["metadata"] if isinstance(block.get("metadata"), Mapping) else {}
        data = source["value"] if source.get("type") == "data" else None
        block = {"data": data, "filename": about.get("filename") or about.get("name")}
    if not (found := content_of(block)):
        raise UsageError(
            f'A part of type "{kind}" needs its bytes as base64, such as in a data: URL. '
            "Other URLs and file ids are never fetched."
        )
    return read(found)
