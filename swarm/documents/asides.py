"""The text that a PDF or a Word document holds besides its body, which guardrails must read as well."""

import io
import re
import time
import zipfile
from contextlib import suppress
from typing import Any
from xml.parsers import expat

from swarm.documents import readers
from swarm.documents.readers import PDF, WORD, Document, Unreadable, read_document

_MARGINS = re.compile(r"word/(header|footer|comment)s?\d*\.xml")
_NO_TEXT = re.compile(r"\.(png|jpe?g|gif|webp|bmp|tiff?|[ew]mf|wdp|odttf)$|/printerSettings/|/$", re.IGNORECASE)
_RUNS = ("t", "delText", "instrText")  # one word may be split over several of these
_MARKUP = re.compile(r"[\w-]{0,10}|https?://(schemas\.|purl\.org/|www\.w3\.org/|ns\.adobe\.com/)\S*", re.ASCII)
_PDF_CODES = {"/ID", "/O", "/U", "/OE", "/UE", "/Perms", "/DA", "/CharSet", "/Panose", "/CheckSum", "/Cert"}
_PDF_TEXT_STREAMS = {"/XFA", "/RV", "/RC", "/JS", "/V", "/Metadata"}
_DEEPEST = 3


class Asides:
    """`shown` is what a reader sees, such as a form's fields. `hidden` is the rest, such as metadata and deleted text.

    With `partly_read`, the file holds something more that could not be read. Pictures do not count.
    """

    def __init__(self, data: bytes, document: Document) -> None:
        self._shown, self._hidden, self.partly_read = list[str](), list[str](), document.partly_read
        self._room, self._deadline = readers.MAX_UNPACKED_BYTES, time.monotonic() + readers.PDF_SECONDS
        if document.media_type in (PDF, WORD):
            self._read(data, 0)
        self.shown, self.hidden = ("\n".join(dict.fromkeys(filter(None, one))) for one in (self._shown, self._hidden))

    def _read(self, data: bytes, depth: int) -> None:
        """The file itself, or one that is embedded in it."""
        try:
            self._spend(len(data) if depth else 0, depth)
            if data.startswith(b"PK\x03\x04"):
                self._read_package(data, depth)
            elif depth and data.lstrip().startswith(b"<?xml"):
                self._read_xml(data)
            else:
                if depth:
                    self._hidden.append((inner := read_document(data)).text)
                    self.partly_read |= inner.partly_read
                if not depth or inner.media_type == PDF:
                    self._read_versions(data, depth)
        except Exception:  # a damaged file can raise almost anything
            self.partly_read = True

    def _spend(self, size: int = 0, depth: int = 0) -> None:
        self._room -= size
        if self._room < 0 or depth > _DEEPEST or time.monotonic() > self._deadline:
            raise Unreadable("takes too much to read")

    def _read_package(self, data: bytes, depth: int) -> None:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            self._hidden += [archive.comment.decode(errors="replace"), *archive.namelist()]
            for part in (part for part in archive.infolist() if not _NO_TEXT.search(part.filename)):
                if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Unreadable("is packed in a way that Word does not use")
                self._spend(part.file_size)
                content = archive.open(part).read(part.file_size + 1)
                if not part.filename.endswith((".xml", ".rels")):
                    self._read(content, depth + 1)
                    continue
                margin = None if depth else _MARGINS.fullmatch(part.filename)
                if margin and (text := readers.word_text(content).strip()):
                    self._shown.append(f"{margin[1].title()}: {text}")
                self._read_xml(
                    content, body_is_read=bool(margin) or (not depth and part.filename in readers.WORD_PARTS)
                )

    def _read_xml(self, xml: bytes, body_is_read: bool = False) -> None:
        pieces, inside = list[str](), list[str]()

        def start(tag: str, attributes: dict[str, str]) -> None:
            inside.append(tag.rpartition(":")[2])
            self._hidden += [value for value in attributes.values() if not _MARKUP.fullmatch(value)]

        def end(_: str) -> None:
            if (tag := inside.pop()) == "p" or (tag not in _RUNS and "r" not in (tag, *inside)):
                pieces.append("" if tag == "del" else "\n")

        def text(words: str) -> None:
            if not (body_is_read and inside[-1] == "t"):
                pieces.append(words)

        def refuse(*_: object) -> None:
            raise Unreadable("declares a document type, whose entities could expand without limit")

        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text
        parser.CommentHandler, parser.StartDoctypeDeclHandler = self._hidden.append, refuse
        parser.Parse(xml, True)
        self._hidden += map(str.strip, "".join(pieces).splitlines())

    def _read_versions(self, data: bytes, depth: int) -> None:
        """An editor may append its changes to a PDF, which then holds the earlier versions too."""
        self._read_pdf(data, self._hidden if depth else self._shown, depth)
        for end in list(re.finditer(rb"startxref\s+[1-9]\d*\s+%%EOF", data))[:-1]:
            self._spend()
            with suppress(Unreadable):  # the mark may belong to an embedded file
                self._hidden.append((earlier := read_document(data[: end.end()])).text)
                self.partly_read |= earlier.partly_read
                self._read_pdf(data[: end.end()], self._hidden, depth)
        self._spend()

    def _read_pdf(self, data: bytes, shown: list[str], depth: int) -> None:
        """Every object is read, whether or not anything refers to it."""
        from pypdf import PdfReader
        from pypdf.generic import IndirectObject

        reader = PdfReader(io.BytesIO(data))
        if reader.is_encrypted:
            reader.decrypt("")
        listed = [(number, age) for age, numbers in reader.xref.items() for number in numbers if number and age < 65535]
        self._read_value(reader.trailer, "", shown, depth)
        for number, age in [*listed, *((number, 0) for number in reader.xref_objStm)]:
            self._spend()
            self._read_value(reader.get_object(IndirectObject(number, age, reader)), "", shown, depth)

    def _read_value(self, value: Any, key: str, shown: list[str], depth: int) -> None:
        from pypdf.generic import IndirectObject, NameObject, StreamObject

        if isinstance(value, IndirectObject) and key in _PDF_TEXT_STREAMS:
            value = value.get_object()
            if isinstance(value, StreamObject):
                self._spend(len(content := value.get_data()))
                self._hidden.append(content.decode("utf-16" if content[:2] == b"\xfe\xff" else "utf-8", "replace"))
            elif isinstance(value, list):
                self._read_value(value, key, shown, depth)
        elif isinstance(value, dict):
            if isinstance(value, StreamObject) and value.get("/Type") == "/Metadata":
                self._read_value(value.indirect_reference, "/Metadata", shown, depth)
            self._read_annotation(value, shown)
            for file in value["/EF"].values() if "/EF" in value else ():
                self._read(file.get_object().get_data(), depth + 1)
            for name, item in value.items():
                if name not in _PDF_CODES and not (name == "/Contents" and "/ByteRange" in value):  # a signature
                    self._read_value(item, name, shown, depth)
        elif isinstance(value, list):
            for item in value:
                self._read_value(item, key, shown, depth)
        elif isinstance(value, str | bytes) and not isinstance(value, NameObject):
            self._hidden.append(_as_text(value))

    def _read_annotation(self, item: Any, shown: list[str]) -> None:
        """A form's field or a comment, and the text that is drawn for it."""
        from pypdf import PageObject

        if "/V" in item and ("/T" in item or "/FT" in item) and isinstance(item["/V"], str | bytes | list):
            shown.append(f"{_as_text(item['/T']) if '/T' in item else 'Field'}: {_as_text(item['/V'])}")
        elif "/Rect" in item and "/Contents" in item:
            shown.append(f"Comment: {_as_text(item['/Contents'])}")
        if "/AP" in item and "/N" in item["/AP"] and "/BBox" in (drawn := item["/AP"]["/N"]):
            self._hidden.append(PageObject(drawn.indirect_reference.pdf).extract_xform_text(drawn).strip())


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(_as_text(item.get_object()) for item in value)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def pages_only(data: bytes) -> bytes:
    """A PDF without its metadata, its embedded files and its earlier versions."""
    from pypdf import PdfReader, PdfWriter

    writer, out = PdfWriter(), io.BytesIO()
    writer.append(PdfReader(io.BytesIO(data)))
    writer.write(out)
    return out.getvalue()
