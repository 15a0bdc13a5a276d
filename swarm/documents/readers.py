"""A file as a model reads it."""

from dataclasses import dataclass, field

from swarm.documents.pictures import Picture
from swarm.documents.workers import Unreadable, in_worker
from swarm.support.errors import UsageError

_OFFICE, _OPEN = "application/vnd.openxmlformats-officedocument", "application/vnd.oasis.opendocument"
MEDIA_TYPES = {
    "txt": "text/plain",
    "pdf": "application/pdf",
    "html": "text/html",
    "eml": "message/rfc822",
    "docx": f"{_OFFICE}.wordprocessingml.document",
    "xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    "pptx": f"{_OFFICE}.presentationml.presentation",
    "odt": f"{_OPEN}.text",
    "ods": f"{_OPEN}.spreadsheet",
    "odp": f"{_OPEN}.presentation",
    "doc": "application/msword",
    "xls": "application/vnd.ms-excel",
    "ppt": "application/vnd.ms-powerpoint",
    "rtf": "application/rtf",
    "epub": "application/epub+zip",
}
PDF, TEXT = MEDIA_TYPES["pdf"], MEDIA_TYPES["txt"]


@dataclass
class Document:
    """`text` is Markdown. `title` and `url` are what the file says of itself, if anything.

    `pictures` are those that the text marks as [Picture 1] and so on. `hidden` is the other text in the file's bytes,
    such as metadata. With `partly_read` there is more, which could not be read. Pictures do not count for that.
    """

    text: str = ""
    title: str = ""
    url: str = ""
    media_type: str = TEXT
    pages: int = 0
    is_scan: bool = False
    pictures: list[Picture] = field(default_factory=list, repr=False)
    hidden: str = field(default="", repr=False)
    partly_read: bool = False


def read_document(name: str, data: bytes) -> Document:
    """The words of a file, without its pictures or hidden text. Raises UsageError, with the cause, if it cannot."""
    if (document := _read(name, data, whole=False)).is_scan:
        raise UsageError(f'"{name}" has no text. Scans are not turned into text.')
    return document


def read_whole(name: str, data: bytes) -> Document:
    """A file that is to be stored, with its pictures and its hidden text."""
    return _read(name, data, whole=True)


def _read(name: str, data: bytes, whole: bool) -> Document:
    try:
        document: Document = in_worker("swarm.documents.formats.detect:read_file", name, data, whole)
    except Unreadable as reason:
        raise UsageError(f'"{name}" {reason}.') from None
    return document
