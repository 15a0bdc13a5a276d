"""Taking metadata out of a picture's file without encoding it again, which Pillow cannot do.

Each function keeps only the parts that it knows to hold pixels. So it also drops what follows the picture, such as the
video of a phone's motion photo.
"""

import re

_PNG_CHUNKS = b"IHDR PLTE IDAT IEND tRNS sRGB gAMA cHRM sBIT bKGD pHYs".split()
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd8\xff]")
_JPEG_HEADERS = (b"\xff\xe0\0\x10JFIF\0", b"\xff\xee\0\x0eAdobe")  # These say how colours are encoded.
_WEBP_CHUNKS = (b"VP8 ", b"VP8L", b"VP8X", b"ALPH")


def bare_png(data: bytes) -> bytes:
    kept, at, kind = [data[:8]], 8, b""
    while at < len(data) and kind != b"IEND":
        kind, end = data[at + 4 : at + 8], at + 12 + int.from_bytes(data[at : at + 4])
        if kind in _PNG_CHUNKS:
            kept.append(data[at:end])
        at = end
    return b"".join(kept)


def bare_jpeg(data: bytes) -> bytes:
    kept, at = [data[:2]], 2
    while (marker := _JPEG_MARKER.search(data, at)) and marker[0] != b"\xff\xd9":
        start, kind = marker.start(), marker[0][1]
        at = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if kind == 0xDA:  # A scan's pixels run on to the next marker.
            at = following.start() if (following := _JPEG_MARKER.search(data, at)) else len(data)
        if kind < 0xE0 or data.startswith(_JPEG_HEADERS, start):
            kept.append(data[start:at])
    return b"".join([*kept, b"\xff\xd9"])


def bare_webp(data: bytes) -> bytes:
    kept, at = [b"WEBP"], 12
    while at < min(len(data), 8 + int.from_bytes(data[4:8], "little")):
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        chunk = data[at : (at := at + 8 + size + size % 2)]
        if chunk.startswith(b"VP8X"):  # Of its flags, only the one for transparency still holds.
            chunk = chunk[:8] + bytes([chunk[8] & 0x10]) + chunk[9:]
        if chunk.startswith(_WEBP_CHUNKS):
            kept.append(chunk)
    body = b"".join(kept)
    return b"RIFF" + len(body).to_bytes(4, "little") + body


# The types that every provider takes. Google takes no GIF.
BARE = {"image/png": bare_png, "image/jpeg": bare_jpeg, "image/webp": bare_webp}
