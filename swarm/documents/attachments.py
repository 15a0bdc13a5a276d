"""The files that go with a message or a tool's result: reading them, finding their type, and their limits."""

import base64
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from swarm.documents.asides import Asides, pages_only
from swarm.documents.pictures import MAX_PICTURE_BYTES, picture_type, read_pictures
from swarm.documents.readers import PDF, TEXT, WORD, Unreadable, read_document
from swarm.support.errors import UsageError
from swarm.support.secrets import redact
from swarm.support.text import clean

MAX_BYTES = 10_000_000
MAX_FILES = 10
MAX_MESSAGE_BYTES = 20_000_000
FILE_BLOCKS = ("image", "image_url", "audio", "video", "file", "document", "text-plain")
_UNNAMED = {PDF: "document.pdf", WORD: "document.docx", TEXT: "text.txt"}
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|data:", re.IGNORECASE)


@dataclass(frozen=True)
class Attachment:
    """A file that `read` has accepted. A document has `text`, and a PDF `pages`.

    `aside` and `hidden` are the other text in its bytes, as `Asides` finds it. With `partly_read` there is more.
    `following` are the further pages or pieces of a picture, which `read_all` makes into files of their own.
    """

    data: bytes = field(repr=False)
    media_type: str
    name: str
    text: str = field(default="", repr=False)
    pages: int = 0
    aside: str = field(default="", repr=False)
    hidden: str = field(default="", repr=False)
    partly_read: bool = False
    following: tuple["Attachment", ...] = ()

    @property
    def shown_text(self) -> str:
        """All that a reader of the file sees."""
        return "\n\n".join(filter(None, [self.text, self.aside]))

    @property
    def all_text(self) -> str:
        return "\n\n".join(filter(None, [self.text, self.aside, self.hidden]))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def rewritten(self, text: str) -> "Attachment":
        """A text file in this one's place, so that what was taken out of its text is not stored in its bytes."""
        return Attachment(text.encode(errors="replace"), TEXT, self.name, text)

    def without_keys(self) -> "Attachment":
        if redact(self.all_text) == self.all_text:
            return self
        bare = self.without_hidden()
        return bare if redact(bare.all_text) == bare.all_text else self.rewritten(redact(self.shown_text))

    def without_hidden(self) -> "Attachment":
        """A PDF with only its pages, which keeps its pictures when only the metadata must go."""
        if self.media_type == PDF:
            with suppress(Exception):  # what cannot be copied is kept as text
                return _from_bytes(self.name, pages_only(self.data))
        return self.rewritten(self.shown_text)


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
    name = "".join(filter(str.isprintable, re.split(r"[/\\]", clean(name))[-1])).strip()[-100:]
    called = name or "attachment"
    _check_size(called, data, len(data))
    try:
        if picture_type(data):
            return _from_picture(name, data)
        kind, text, pages, _ = document = read_document(data)
    except Unreadable as reason:
        raise UsageError(f'"{called}" {reason}.') from None
    if not text.strip() and kind != PDF:
        raise UsageError(f'"{called}" {"has no text" if data else "is empty"}.')
    rest = Asides(data, document)
    return Attachment(data, kind, name or stock_name(kind), text, pages, rest.shown, rest.hidden, rest.partly_read)
