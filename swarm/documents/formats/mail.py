"""An email with its attachments, or a web page that a browser saved as one file (MHTML)."""

from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import cast

from swarm.documents.formats.reading import Reading, paragraphs
from swarm.documents.formats.web import read_html
from swarm.documents.pictures import picture_type
from swarm.documents.readers import MEDIA_TYPES, Document
from swarm.documents.workers import Unreadable
from swarm.support.files import decode

_SHOWN = ("From", "To", "Cc", "Date", "Subject")


def read_mail(reading: Reading, data: bytes) -> Document:
    mail = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=policy.default)
    for part in mail.walk():
        reading.hidden += [f"{name}: {text}" for name, text in part.items()]
        reading.hidden += [part.get_unixfrom() or "", part.preamble or "", part.epilogue or ""]
    url = str(mail.get("Snapshot-Content-Location", ""))
    return Document(_message(reading, mail), str(mail.get("Subject", "")), url, MEDIA_TYPES["eml"])


def _message(reading: Reading, mail: EmailMessage) -> str:
    headers = "\n".join(f"{name}: {mail[name]}" for name in _SHOWN if mail[name])
    text = paragraphs([headers, _part(reading, mail)])
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _part(reading: Reading, part: EmailMessage) -> str:
    kind, name = part.get_content_type(), part.get_filename() or ""
    if part.is_multipart():
        parts = cast(list[EmailMessage], part.get_payload())
        if kind.startswith("message/"):
            return paragraphs(["[Attached email]", *(_message(reading, one) for one in parts), "[End of email]"])
        texts = [_part(reading, one) for one in parts]
        if kind != "multipart/alternative":
            return paragraphs(texts)
        reading.hidden += texts
        # A mail program shows the last form of the body that it knows, and an invitation beside it.
        bodies = [text for one, text in zip(parts, texts, strict=True) if one.get_content_type() != "text/calendar"]
        return next((text for text in reversed(bodies or texts) if text.strip()), "")
    data = cast(bytes, part.get_payload(decode=True) or b"")
    if kind.startswith("text/") and not name:
        text = _decoded(data, part.get_content_charset())
        if kind == "text/css":
            reading.hidden.append(text)
            return ""
        return read_html(reading, text).text if kind == "text/html" else text.strip()
    if picture_type(data):
        return reading.picture(data, name)
    try:
        return paragraphs([f"[Attachment: {name}]", reading.inner(name, data).text, "[End of attachment]"])
    except Exception as error:  # One bad attachment must not take the email with it.
        reading.partly_read = True
        return f"[Attachment, not read: {name or kind} {error if isinstance(error, Unreadable) else 'is damaged'}.]"


def _decoded(data: bytes, charset: str | None) -> str:
    """Mail often names no encoding, or the wrong one. What it calls Latin-1 is Windows' superset."""
    try:
        return data.decode("cp1252" if charset == "iso-8859-1" else charset or "utf-8")
    except (LookupError, ValueError):
        return decode(data) or data.decode(errors="replace")
