"""Pictures as providers take them: upright, small enough, in sRGB, and with no metadata."""

import hashlib
import re
from collections import deque
from typing import NamedTuple

from swarm.documents.workers import in_worker

MAX_PICTURE_BYTES = 30_000_000  # before it is scaled
_BOX = rb"\0\0\0.ftyp"
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a.{0,7}[\x00-\x08]",  # its sizes follow, which tells it from a text about GIFs
    "image/webp": rb"RIFF....WEBPVP8",
    "image/avif": _BOX + rb"(avi[fs]|mif1(....){1,6}avif)",
    "image/heic": _BOX + rb"(hei[cxms]|hev[cx]|m[is]f1)",
    "image/tiff": rb"II[*+]\0|MM\0[*+]",
    "image/bmp": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
}
PICTURES = tuple(_SIGNATURES)


class Picture(NamedTuple):
    data: bytes
    media_type: str


# Chat clients send a thread's pictures again with each message, and so does each request to a model.
_fitting_already: deque[bytes] = deque(maxlen=4096)
_converted: deque[tuple[bytes, list[Picture]]] = deque(maxlen=20)


def picture_type(data: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)


def read_pictures(data: bytes) -> list[Picture]:
    """One picture, or the pages of a TIFF, or the pieces of a long screenshot. Raises Unreadable with the cause."""
    digest = hashlib.sha256(data).digest()
    if digest in _fitting_already.copy():
        return [Picture(data, picture_type(data) or "")]
    if known := dict(_converted.copy()).get(digest):
        return known
    pictures: list[Picture] = in_worker("swarm.documents.pictures.fitting:fitted", data)
    _fitting_already.extend(hashlib.sha256(picture.data).digest() for picture in pictures)
    if pictures[0].data != data:
        _converted.append((digest, pictures))
    return pictures
