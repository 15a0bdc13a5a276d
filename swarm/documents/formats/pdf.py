"""A PDF's pages, which PDFium reads, with their form fields, comments and links, which pypdf reads."""

import io
import re
import time
from contextlib import closing, suppress
from typing import Any

import pypdfium2 as pdfium
from pypdf import PdfReader, PdfWriter

from swarm.documents.formats.pdf_hidden import as_text, hide_objects
from swarm.documents.formats.pdf_layout import Layout
from swarm.documents.formats.reading import TICKS, Reading, comment, one_line, paragraphs
from swarm.documents.readers import PDF, Document
from swarm.documents.workers import MAX_SECONDS, Unreadable

_PAGES_SECONDS = MAX_SECONDS * 2 / 3
_SCAN_PIXELS = 2000
_SMALLEST_PICTURE = 30  # points


def read_pdf(reading: Reading, data: bytes) -> Document:
    with closing(_open(data)) as pdf:
        plain, texts, has_words = _decrypted(pdf, data), list[str](), False
        deadline, reader = time.monotonic() + _PAGES_SECONDS, None
        with reading.or_partly():
            reader = PdfReader(io.BytesIO(plain))
        for at in range(len(pdf)):
            if time.monotonic() > deadline:
                texts.append(f"[The pages after page {at} took too long to read, and are left out.]")
                reading.partly_read = True
                break
            with closing(pdf[at]) as page:
                layout, notes = Layout(page), list[str]()
                reading.hidden.append(layout.plain)
                with reading.or_partly():
                    annotations = reader.pages[at].annotations if reader else None
                    notes = [_annotate(layout, one.get_object()) for one in annotations or ()]
                text = layout.text()
                has_words |= bool(text)
                texts += [text, _pictures(reading, page, at + 1, text), *notes]
        if pdf.get_formtype() == pdfium.raw.FORMTYPE_XFA_FULL:
            texts.append("[This is an XFA form, whose fields are not read.]")
        if reading.whole:
            # The decrypted copy lacks the objects that nothing refers to.
            reading.partly_read |= plain is not data
            with reading.or_partly():
                hide_objects(reading, plain)
            with reading.or_partly():
                _hide_versions(reading, data)
        title = one_line(pdf.get_metadata_value("Title"))
        return Document(paragraphs(texts), title, media_type=PDF, pages=len(pdf), is_scan=not has_words)


def pages_only(data: bytes) -> bytes:
    """A PDF without its metadata, its embedded files and its earlier versions."""
    with closing(_open(data)) as pdf:
        (writer := PdfWriter()).append(PdfReader(io.BytesIO(_decrypted(pdf, data))))
    writer.write(out := io.BytesIO())
    return out.getvalue()


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise Unreadable("is encrypted. Save a copy without the password") from None
        raise Unreadable("is a PDF that cannot be read: it is damaged, or has no pages") from None


def _decrypted(pdf: pdfium.PdfDocument, data: bytes) -> bytes:
    """pypdf would need another package to decrypt a file whose password is empty."""
    if pdfium.raw.FPDF_GetSecurityHandlerRevision(pdf) < 0:
        return data
    pdf.save(out := io.BytesIO(), flags=pdfium.raw.FPDF_REMOVE_SECURITY)
    return out.getvalue()


def _pictures(reading: Reading, page: pdfium.PdfPage, number: int, text: str) -> str:
    """A model sees the pictures of an attached PDF in the PDF itself. One inside an email is sent as its pages."""
    sizes = (one.get_px_size() for one in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]))
    if text and not any(min(size) >= _SMALLEST_PICTURE for size in sizes):
        return ""
    if not text and next(page.get_objects(), None) is None:
        return ""
    mark = f"[Page {number} has {'pictures, which are not read' if text else 'no text. It may be a scan'}.]"
    if not (reading.depth and reading.whole) or text:
        return mark
    page.render(_SCAN_PIXELS / max(page.get_size())).to_pil().convert("RGB").save(out := io.BytesIO(), "JPEG")
    return f"{mark} {reading.picture(out.getvalue())}"


def _annotate(layout: Layout, item: Any) -> str:
    """Put a field or a link in its place on the page. Returns a comment's text."""
    if not isinstance(item, dict) or "/Rect" not in item:
        return ""
    kind, box = item.get("/Subtype"), [float(side.get_object()) for side in item["/Rect"]]
    if kind == "/Widget":
        if text := _field(item):
            layout.add(box, text)
    elif kind == "/Link":
        if "/A" in item and "/URI" in item["/A"]:
            layout.link(box, as_text(item["/A"]["/URI"]))
    elif kind == "/StrikeOut":
        layout.strike(box)
    if kind not in ("/Widget", "/Link", "/Popup") and "/Contents" in item and as_text(item["/Contents"]).strip():
        return comment(as_text(item["/Contents"])).strip()
    return f"[{kind[1:]} annotation, not read]" if kind in ("/Ink", "/Stamp", "/FileAttachment") else ""


def _field(widget: Any) -> str:
    name = as_text(widget.get_inherited("/TU") or widget.get_inherited("/T") or "Field")
    kind, filled = widget.get_inherited("/FT"), widget.get_inherited("/V")
    if kind == "/Btn":
        state = widget.get_inherited("/AS") or filled or "/Off"
        return "" if widget.get_inherited("/Ff", 0) & 1 << 16 else f"[{name}: {TICKS[state != '/Off']}]"  # a button
    if kind == "/Sig":
        return f"[{name}: {'signed' if filled else 'not signed'}]"
    # A list may store a code for the choice that it displays.
    options = (one.get_object() for one in widget.get_inherited("/Opt") or ())
    filled = next((one[1] for one in options if isinstance(one, list) and one[0] == filled), filled)
    return f"[{name}: {one_line(as_text(filled))}]" if filled else ""


def _hide_versions(reading: Reading, data: bytes) -> None:
    """An editor may append its changes to a PDF, which then holds the earlier versions too."""
    deadline = time.monotonic() + MAX_SECONDS / 6
    for end in list(re.finditer(rb"startxref\s+[1-9]\d*\s+%%EOF", data))[:-1]:
        if time.monotonic() > deadline:
            raise Unreadable("has too many versions")
        # The mark may belong to an embedded file.
        with suppress(Unreadable), closing(_open(earlier := data[: end.end()])) as pdf:
            reading.hidden += [page.get_textpage().get_text_range() for page in pdf]
            hide_objects(reading, _decrypted(pdf, earlier))
