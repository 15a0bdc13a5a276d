"""Small files of each type that can be attached."""

import base64
import io
import struct
import zipfile
import zlib
from email.message import EmailMessage

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

OFFICE = "http://schemas.openxmlformats.org"
LINKS = f"{OFFICE}/officeDocument/2006/relationships"
SPACES = (
    f'xmlns:w="{OFFICE}/wordprocessingml/2006/main" xmlns:r="{LINKS}" xmlns:m="{OFFICE}/officeDocument/2006/math" '
    f'xmlns:a="{OFFICE}/drawingml/2006/main" xmlns:p="{OFFICE}/presentationml/2006/main"'
)


def png(shade=0):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, pixels = struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0), zlib.compress(bytes([0, shade]))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def picture_file(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def pdf(*pages, password=None):
    writer, font = PdfWriter(), {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in pages:
        page, stream = writer.add_blank_page(200, 200), DecodedStreamObject()
        fonts = DictionaryObject({NameObject("/F1"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        stream.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(stream)
    if password:
        writer.encrypt(password)
    writer.write(out := io.BytesIO())
    return out.getvalue()


def zipped(name, content, **more):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for one, data in {name: content, **more}.items():
            archive.writestr(one, data)
    return out.getvalue()


def word(*paragraphs):
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in paragraphs)
    return zipped("word/document.xml", f"<w:document {SPACES}><w:body>{body}</w:body></w:document>")


def b64(data):
    return base64.b64encode(data).decode()


def links(**targets):
    """Each link's id is its kind."""
    rows = (
        f'<Relationship Id="{kind}" Type="{LINKS}/{kind}" Target="{target}"'
        + (' TargetMode="External"/>' if "://" in target else "/>")
        for kind, target in targets.items()
    )
    return f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{"".join(rows)}</Relationships>'


def workbook(rows, styles="", **parts):
    space = f'xmlns="{OFFICE}/spreadsheetml/2006/main" xmlns:r="{LINKS}"'
    parts |= {
        "xl/_rels/workbook.xml.rels": links(worksheet="sheet.xml", styles="styles.xml"),
        "xl/sheet.xml": f"<worksheet {space}><sheetData>{rows}</sheetData></worksheet>",
        "xl/styles.xml": f"<styleSheet {space}>{styles}</styleSheet>",
    }
    sheets = f'<workbook {space}><sheets><sheet name="May" r:id="worksheet"/></sheets></workbook>'
    return zipped("xl/workbook.xml", sheets, **parts)


def mail(text, files=None, **headers):
    message = EmailMessage()
    for name, value in {"Subject": "Kettle", **headers}.items():
        message[name] = value
    message.set_content(text, cte="base64")
    for name, data in (files or {}).items():
        message.add_attachment(data, "application", "octet-stream", filename=name)
    return message.as_bytes()
