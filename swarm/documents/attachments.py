"""The files that go with a message or a tool's result: reading them, finding their type, and their limits."""

import base64
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from swarm.documents.pictures import MAX_PICTURE_BYTES, Picture, picture_type, read_pictures
from swarm.documents.readers import MEDIA_TYPES, PDF, TEXT, read_whole
from swarm.documents.workers import Unreadable, in_worker
from swarm.support.errors import UsageError
from swarm.support.secrets import redact
from swarm.support.text import clean

MAX_BYTES = 10_000_000
MAX_FILES = 10
MAX_MESSAGE_BYTES = 20_000_000
FILE_BLOCKS = ("image", "image_url", "audio", "video", "file", "document", "text-plain")
_UNNAMED = {kind: f"document.{ending}" for ending, kind in MEDIA_TYPES.items()} | {TEXT: "text.txt"}
_NAME_LENGTH = 100
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|data:", re.IGNORECASE)


@dataclass(frozen=True)
class Attachment:
    """A file that `read` has accepted. A document has `text`, and a PDF `pages`.

    `hidden`, `partly_read` and `pictures` are as in a `Document`.
    `following` are the further pages or pieces of a picture, which `read_all` makes into files of their own.
    """

    data: bytes = field(repr=False)
    media_type: str
    name: str
    text: str = field(default="", repr=False)
    pages: int = 0
    pictures: tuple[Picture, ...] = field(default=(), repr=False)
    hidden: str = field(default="", repr=False)
    partly_read: bool = False
    following: tuple["Attachment", ...] = ()

    @property
    def all_text(self) -> str:
        return "\n\n".join(filter(None, [self.text, self.hidden]))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def rewritten(self, text: str) -> "Attachment":
        """A text file in this one's place, so that what was taken out of its text is not stored in its bytes."""
        return Attachment(text.encode(errors="replace"), TEXT, self.name, text, pictures=self.pictures)

    def without_keys(self) -> "Attachment":
        if redact(self.all_text) == self.all_text:
            return self
        bare = self.without_hidden
        return bare if redact(bare.all_text) == bare.all_text else self.rewritten(redact(self.text))

    @cached_property
    def without_hidden(self) -> "Attachment":
        """A PDF with only its pages, which keeps its pictures when only the metadata must go."""
        if self.media_type == PDF:
            with suppress(Unreadable, UsageError):  # what cannot be copied is kept as text
                return _from_bytes(self.name, in_worker("swarm.documents.formats.pdf:pages_only", self.data))
        return self.rewritten(self.text)


Attachable = str | os.PathLike[str] | bytes | tuple[str, bytes] | Attachment


def read(item: Attachable) -> Attachment:
    """A path, bytes, or a name and bytes. Raises UsageError for what cannot be attached."""
    match item:
        case Attachment():
            return item
        case str() | os.PathLike():
            path = os.fsdecode(item)
            return _from_bytes(Path(path).name, _read_file(path))
        case bytes() | bytearray():
            return _from_bytes("", bytes(item))
        case (str(name), bytes() | bytearray() as data):
            return _from_bytes(name, bytes(data))
    raise UsageError(f"An attachment is a path, bytes, or a name and bytes, not {type(item).__name__}.")


def read_all(items: Iterable[Attachable]) -> tuple[Attachment, ...]:
    """The files of one message."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise UsageError('attach is a list, such as ["photo.png"].')
    files: list[Attachment] = []
    for item in items:
        if len(files) == MAX_FILES:
            raise UsageError(f"A message takes {MAX_FILES} files at most.")
        file = read(item)
        files += [replace(file, following=()), *file.following]
        if len(files) > MAX_FILES:
            raise UsageError(f"A message takes {MAX_FILES} files at most, and each page of a picture counts as one.")
        if sum(len(file.data) for file in files) > MAX_MESSAGE_BYTES:
            raise UsageError(f"The files of one message may take {MAX_MESSAGE_BYTES // 10**6} MB at most.")
    return tuple(files)


def with_pictures(files: Sequence[Attachment]) -> list[Attachment]:
    """A message's files, and after them as many of the pictures inside them as the message has room for."""
    inside = (
        Attachment(data, kind, f"Picture {number} of {file.name}"[:_NAME_LENGTH])
        for file in files
        for number, (data, kind) in enumerate(file.pictures, 1)
    )
    names = {file.name for file in files}  # A message that is sent again has its pictures already.
    return [*files, *(picture for picture in inside if picture.name not in names)][: max(MAX_FILES, len(files))]


def stock_name(media_type: str) -> str:
    return _UNNAMED.get(media_type) or f"picture.{media_type.removeprefix('image/')}"


def content_of(block: Mapping[str, Any]) -> tuple[str, bytes] | None:
    """The name and bytes in a content block of LangChain, OpenAI, Anthropic or MCP. None if it holds no bytes."""
    inner = block.get("source") or block.get("image_url") or block.get("file")
    fields = {**block, **(inner if isinstance(inner, Mapping) else {"url": inner} if inner else {})}
    extras = fields.get("extras")
    name = str(fields.get("filename") or (isinstance(extras, Mapping) and extras.get("filename")) or "")
    if isinstance(text := fields.get("text"), str):
        return name, text.encode(errors="replace")
    encoded = fields.get("base64") or fields.get("data") or fields.get("file_data")
    if not isinstance(encoded := encoded or fields.get("url"), str):
        return None
    try:
        return name, base64.b64decode("".join(encoded.rpartition(";base64,")[2].split()), validate=True)
    except ValueError:
        return None


def _read_file(path: str) -> bytes:
    if _URL.match(path):
        raise UsageError(f'"{path:.100}" is a URL, and URLs are never fetched. Download the file and attach that.')
    try:
        file = Path(path).expanduser()
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            what = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise UsageError(f'"{path}" is {what}, so it cannot be attached.')
        with file.open("rb") as stream:
            _check_size(path, stream.peek(), status.st_size)
            return stream.read(MAX_PICTURE_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise UsageError(f'"{path:.200}" cannot be attached: {getattr(error, "strerror", None) or error}.') from None


def _check_size(name: str, start: bytes, size: int) -> None:
    most, kind = (MAX_PICTURE_BYTES, "picture") if picture_type(start) else (MAX_BYTES, "file")
    if size > most:
        raise UsageError(f'"{name}" is larger than the limit of {most // 10**6} MB for a {kind}.')


def _from_picture(name: str, data: bytes) -> Attachment:
    pictures, files = read_pictures(data), []
    for number, (fitted, kind) in enumerate(pictures, 1):
        path = Path(name or stock_name(kind))
        place = f" ({number} of {len(pictures)})" if len(pictures) > 1 else ""
        ending = path.suffix if kind == picture_type(data) else Path(stock_name(kind)).suffix
        files.append(Attachment(fitted, kind, f"{path.stem}{place}{ending}"))
    return replace(files[0], following=tuple(files[1:]))


def _from_bytes(name: str, data: bytes) -> Attachment:
    name = "".join(filter(str.isprintable, re.split(r"[/\\]", clean(name))[-1])).strip()[-_NAME_LENGTH:]
    called = name or "attachment"
    _check_size(called, data, len(data))
    if picture_type(data):
        try:
            return _from_picture(name, data)
        except Unreadable as reason:
            raise UsageError(f'"{called}" {reason}.') from None
    found = read_whole(called, data)
    if not found.text.strip() and found.media_type != PDF:
        raise UsageError(f'"{called}" {"has no text" if data else "is empty"}.')
    kind, pictures = found.media_type, tuple(found.pictures)
    return Attachment(
        data, kind, name or stock_name(kind), found.text, found.pages, pictures, found.hidden, found.partly_read
    )
