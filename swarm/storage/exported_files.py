"""The bytes of a thread's attachments, for an export: within the JSON, or as files beside it."""

import base64
import mimetypes
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from swarm.storage.store import Store
from swarm.support.errors import StorageError, UsageError
from swarm.support.files import path_named

Messages = Iterable[dict[str, Any]]


def encoded_files(store: Store, thread_id: str, messages: Messages) -> dict[str, Any]:
    """What an export in JSON gains: each file once, in base64, under its digest."""
    files = {uses[0]["digest"]: base64.b64encode(data).decode() for uses, data in _files(store, thread_id, messages)}
    return {"files": files} if files else {}


def save_files(store: Store, thread_id: str, messages: Messages, folder: str) -> int:
    """Write each file once, and add its name to the messages' attachments as "file". Returns how many there are."""
    if not folder:
        raise UsageError("Name a folder for the attachments.")
    saved = 0
    for uses, data in _files(store, thread_id, messages):
        path = path_named(folder) / _file_name(uses[0])
        _write(path, data)
        for attachment in uses:
            attachment["file"] = path.name
        saved += 1
    return saved


def _files(store: Store, thread_id: str, messages: Messages) -> Iterator[tuple[list[dict[str, Any]], bytes]]:
    by_digest: dict[str, list[dict[str, Any]]] = {}
    for message in messages:
        for attachment in message.get("attachments", ()):
            by_digest.setdefault(attachment["digest"], []).append(attachment)
    for digest, uses in by_digest.items():
        if (data := store.blob(thread_id, digest)) is None:
            raise StorageError(f'The attachment {digest} of "{thread_id}" is missing. Restore it from a backup.')
        yield uses, data


def _file_name(attachment: dict[str, Any]) -> str:
    """A user chose the name, so only its words are kept. The ending comes from the type, so it is not a program's."""
    stem = re.split(r"[/\\]", attachment.get("name") or "")[-1].rsplit(".", 1)[0]
    words = re.findall(r"\w+", f"{attachment['digest'][:12]} {stem[:40]}")
    media_type = attachment["media_type"]
    ending = ".txt" if media_type.startswith("text/") else mimetypes.guess_extension(media_type) or ".bin"
    return "-".join(words) + ending


def _write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.is_file() and path.read_bytes() == data:  # from an earlier export
            return
        if os.path.lexists(path):
            raise UsageError(f"{path} exists, and was not changed. Choose another folder.")
        path.touch(mode=0o600, exist_ok=False)
        path.write_bytes(data)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error
