"""The text of a PDF, a Word document or a text file. The type is found from the content."""

import io
import time
from typing import NamedTuple, NoReturn

from swarm.support.files import decode
from swarm.support.install import extra_command

PDF = "application/pdf"
WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
TEXT = "text/plain"
MAX_UNPACKED_BYTES = 30_000_000
PDF_SECONDS = 20
_WORD_BREAKS = {"p": "\n", "br": "\n", "cr": "\n", "tr": "\n", "tab": "\t", "noBreakHyphen": "-"}
WORD_PARTS = ("word/document.xml", "word/footnotes.xml", "word/endnotes.xml")
_UNKNOWN = "is not a picture (PNG, JPEG, GIF, WebP), a PDF, a Word document (.docx) or text"


class Unreadable(Exception):
    """Its message is written to follow the file's name, as in "is encrypted"."""


class Document(NamedTuple):
    media_type: str
    text: str
    pages: int = 0
    partly_read: bool = False


def read_document(data: bytes) -> Document:
    if data[:1024].lstrip().startswith(b"%PDF-"):
        return _read_pdf(data)
    if data.startswith(b"PK\x03\x04"):
        return Document(WORD, _read_word(data))
    if (text := decode(data)) is None:
        raise Unreadable(_UNKNOWN)
    return Document(TEXT, text)


def _read_pdf(data: bytes) -> Document:
    import logging

    from pypdf import PdfReader
    from pypdf.errors import DependencyError

    if not (logger := logging.getLogger("pypdf")).handlers:  # Otherwise pypdf prints every flaw that it repairs.
        logger.addHandler(logging.NullHandler())
    texts, deadline = list[str](), time.monotonic() + PDF_SECONDS
    try:
        reader = PdfReader(io.BytesIO(data))
        if reader.is_encrypted and not reader.decrypt(""):
            raise Unreadable("is encrypted. Save a copy without the password")
        for page in reader.pages:
            if time.monotonic() > deadline:
                texts.append(f"[The pages after page {len(texts)} took too long to read, and are left out.]")
                return Document(PDF, "\n\n".join(filter(None, texts)), len(reader.pages), partly_read=True)
            texts.append(page.extract_text().strip())
        if not texts:
            raise Unreadable("is a PDF with no pages")
        return Document(PDF, "\n\n".join(filter(None, texts)), len(reader.pages))
    except Unreadable:
        raise
    except Exception as error:  # a damaged file can raise almost anything
        if isinstance(error, DependencyError) and "AES" in str(error):
            raise Unreadable(f"is encrypted. To read such PDFs, run `{extra_command('crypto')}`") from None
        raise Unreadable(f"is a PDF that cannot be read ({error!s:.100})") from None


def _read_word(data: bytes) -> str:
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if WORD_PARTS[0] not in (names := archive.namelist()):
                raise Unreadable(_UNKNOWN)
            parts = [archive.getinfo(name) for name in WORD_PARTS if name in names]
            if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in parts):
                raise Unreadable("is packed in a way that Word does not use")
            if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
                raise Unreadable(f"unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB")
            # Without a count, all of a part that understates its size would be unpacked.
            return "".join(word_text(archive.open(part).read(part.file_size + 1)) for part in parts).strip()
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(f"is damaged ({error!s:.100})") from None


def word_text(xml: bytes) -> str:
    """A line for each paragraph and for each row of a table, whose cells are separated by tabs."""
    from xml.parsers import expat

    pieces, inside = list[str](), list[str]()

    def end(_: str) -> None:
        tag = inside.pop()
        if tag == "tc" and pieces[-1:] == ["\n"]:
            pieces[-1] = "\t"
        elif tag in _WORD_BREAKS and inside[-1:] != ["tabs"]:  # "tabs" holds a paragraph's tab stops
            pieces.append(_WORD_BREAKS[tag])

    def refuse(*_: object) -> NoReturn:
        raise ValueError("it declares a document type, whose entities could expand without limit")

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler = lambda tag, attributes: inside.append(tag.rpartition(":")[2])
    parser.EndElementHandler = end
    parser.CharacterDataHandler = lambda text: pieces.append(text) if inside[-1] == "t" else None
    parser.Parse(xml, True)
    return "".join(pieces)
