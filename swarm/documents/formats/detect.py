"""Finding a file's format from its content. Each reader is imported only when it is needed."""

import re

import anydoc

from swarm.documents.formats.reading import Reading
from swarm.documents.readers import Document
from swarm.documents.workers import Unreadable
from swarm.support.files import decode

_COMPOUND = b"\xd0\xcf\x11\xe0"  # the container of Office's older formats, and of its encrypted files
_PAGE = re.compile(r"(\s|<\?xml[^>]*>|<!--.*?-->)*+<(!doctype\s+html|html|head|body|meta|title)[\s>]", re.I | re.S)
_HEADERS = re.compile(rb"(\xef\xbb\xbf)?(From .*\n)?([!-9;-~]+:.*\n([ \t].*\n)*+)++\r?\n")
_MAIL = re.compile(rb"^(mime-version|message-id|received|content-t[\w-]+):|^subject:.*=\?", re.I | re.M)
_UNKNOWN = "is not a picture, a PDF, an Office or OpenDocument file, an email, a web page or text"


def read_file(name: str, data: bytes, whole: bool) -> Document:
    reading = Reading(_read, whole)
    return reading.finish(_read(reading, name, data))


def _read(reading: Reading, name: str, data: bytes) -> Document:
    if data[:1024].lstrip(b"\xef\xbb\xbf \t\r\n\0").startswith(b"%PDF-"):
        from swarm.documents.formats.pdf import read_pdf

        return read_pdf(reading, data)
    if (headers := _HEADERS.match(data)) and _MAIL.search(headers[0]):
        from swarm.documents.formats.mail import read_mail

        return read_mail(reading, data)
    if (kind := anydoc.format_from_bytes(data)) and kind != "pdf":
        from swarm.documents.formats.office import read_office

        return read_office(reading, data, kind)
    if data.startswith(_COMPOUND):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("is encrypted. Save a copy without the password")
        if "__substg1.0_".encode("utf-16-le") in data:
            raise Unreadable("is an Outlook message. Save it as .eml")
    if data.startswith(b"PK\x03\x04") and b"PK\x05\x06" not in data:
        raise Unreadable("is damaged: its end is missing")
    if data.startswith((_COMPOUND, b"PK\x03\x04")) or (text := decode(data)) is None:
        raise Unreadable(_UNKNOWN)
    if _PAGE.match(text) or (name.lower().endswith((".html", ".htm", ".xls")) and re.match(r"\s*<[a-z!]", text, re.I)):
        from swarm.documents.formats.web import read_page

        return read_page(reading, data, text)
    return Document(text)
