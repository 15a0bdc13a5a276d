"""The text that a PDF holds besides its pages, which guardrails must read as well."""

import io
import time
from typing import Any

from pypdf import PageObject, PdfReader
from pypdf.generic import IndirectObject, NameObject, StreamObject

from swarm.documents.formats.reading import Reading
from swarm.documents.workers import MAX_SECONDS

_CODES = {"/ID", "/O", "/U", "/OE", "/UE", "/Perms", "/DA", "/CharSet", "/Panose", "/CheckSum", "/Cert"}
_TEXT_STREAMS = {"/XFA", "/RV", "/RC", "/JS", "/V", "/Metadata"}


def hide_objects(reading: Reading, data: bytes) -> None:
    """Every object is read, whether or not anything refers to it."""
    reader, deadline = PdfReader(io.BytesIO(data)), time.monotonic() + MAX_SECONDS / 6
    listed = [(number, age) for age, numbers in reader.xref.items() for number in numbers if number and age < 65535]
    _hide(reading, reader.trailer, "")
    for number, age in [*listed, *((number, 0) for number in reader.xref_objStm)]:
        if time.monotonic() > deadline:
            raise TimeoutError
        _hide(reading, reader.get_object(IndirectObject(number, age, reader)), "")


def _hide(reading: Reading, value: Any, key: str) -> None:
    if isinstance(value, IndirectObject) and key in _TEXT_STREAMS:
        if isinstance(value := value.get_object(), StreamObject):
            reading.hidden.append(as_text(value))
        elif isinstance(value, list):
            _hide(reading, value, key)
    elif isinstance(value, dict):
        if isinstance(value, StreamObject) and value.get("/Type") == "/Metadata":
            reading.hidden.append(as_text(value))
        if "/AP" in value and "/N" in value["/AP"] and "/BBox" in (drawn := value["/AP"]["/N"]):
            reading.hidden.append(PageObject(drawn.indirect_reference.pdf).extract_xform_text(drawn))
        for file in value["/EF"].values() if "/EF" in value else ():
            reading.hide_file("", file.get_object().get_data())
        for name, item in value.items():
            if name not in _CODES and not (name == "/Contents" and "/ByteRange" in value):  # a signature
                _hide(reading, item, name)
    elif isinstance(value, list):
        for item in value:
            _hide(reading, item, key)
    elif isinstance(value, str | bytes) and not isinstance(value, NameObject):
        reading.hidden.append(as_text(value))


def as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(as_text(item.get_object()) for item in value)
    if isinstance(value, StreamObject):
        value = value.get_data()
    if isinstance(value, bytes):
        return value.decode("utf-16" if value[:2] == b"\xfe\xff" else "utf-8", "replace")
    return str(value)
