"""Rewriting as ordinary text what anydoc skips in an OpenDocument file."""

from xml.etree.ElementTree import Element

from swarm.documents.formats.package import Package, every, tag, value, words
from swarm.documents.formats.reading import DELETED, INSERTED, LOWERED, RAISED, TICKS, Reading, comment

_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_SHAPES = ("custom-shape", "rect", "ellipse", "caption")


def reveal(package: Package, reading: Reading) -> list[str]:
    content, styles = package.xml("content.xml"), package.xml("styles.xml")
    notes = list[str]()
    if (body := content.find("{*}body/{*}text")) is not None:
        body[:0] = _margins(styles, "header")
        body.extend(_margins(styles, "footer"))
    for sheets in every(content, "spreadsheet"):
        _drop_hidden(content, sheets)
        # anydoc reads nothing that floats over a sheet.
        for frame in every(sheets, "frame", *_SHAPES):
            notes.append(_floating(package, reading, frame))
            frame[:] = []
    for frame in every(content, "frame"):
        if frame.find("{*}table") is not None:  # Its picture is only a preview of the table.
            frame[:] = frame.findall("{*}table")
    changes = {value(one, "id"): one for one in every(content, "changed-region")}
    controls = {value(one, "id"): one for form in every(content, "form") for one in form}
    positions = {
        value(style, "name"): value(style.find("{*}text-properties"), "text-position") or "0"
        for style in (*every(styles, "style"), *every(content, "style"))
    }
    for parent in list(content.iter()):
        for element in parent:
            if tag(element) == "span":
                _mark_position(element, positions.get(value(element, "style-name"), "0"))
            elif (text := _text_for(package, element, parent, changes, controls)) is not None:
                inline = tag(parent) in ("p", "h", "span", "a")
                if tag(parent) == "page":  # A slide's text must be in a shape.
                    notes.append(f"{value(parent, 'name')}: {text.strip()}")
                element.tag, element.text, element.attrib = f"{_TEXT}{'span' if inline else 'p'}", text, {}
                element[:] = []
    return notes


def _margins(styles: Element, kind: str) -> list[Element]:
    parts = {words(one): one for one in every(styles, kind, f"{kind}-first", f"{kind}-left") if words(one)}
    start, end = Element(f"{_TEXT}p"), Element(f"{_TEXT}p")
    start.text, end.text = f"[{kind.title()}]", f"[End of {kind}]"
    return [block for part in parts.values() for block in (start, *part, end)]


def _drop_hidden(content: Element, sheets: Element) -> None:
    styles = every(content, "style")
    hidden = {value(one, "name") for one in styles if value(one.find("{*}table-properties"), "display") == "false"}
    sheets[:] = [sheet for sheet in sheets if value(sheet, "style-name") not in hidden]
    for row in every(sheets, "table-row"):
        if value(row, "visibility") in ("collapse", "filter"):
            row[:] = []


def _floating(package: Package, reading: Reading, frame: Element) -> str:
    if frame.find("{*}object") is not None or frame.find("{*}object-ole") is not None:
        return "[Chart or embedded object, not read]"
    if (image := frame.find("{*}image")) is not None:
        return reading.picture(package.parts.get(value(image, "href") or "", b""))
    return f"[Text box: {words(frame)}]" if words(frame) else ""


def _mark_position(span: Element, position: str) -> None:
    shift = position.split()[0]
    if shift not in ("0", "0%") and words(span):
        start, end = LOWERED if shift.startswith(("sub", "-")) else RAISED
        span.text, span.tail = start + (span.text or ""), end + (span.tail or "")


def _text_for(
    package: Package,
    element: Element,
    parent: Element,
    changes: dict[str | None, Element],
    controls: dict[str | None, Element],
) -> str | None:
    match tag(element):
        case "annotation":
            return comment(words(element), element.findtext("{*}creator"))
        case "change" | "change-start" | "change-end" if (
            change := changes.get(value(element, "change-id"))
        ) is not None:
            if tag(element) == "change":
                return words(change).join(DELETED)
            marks = next(
                (m for k, m in (("insertion", INSERTED), ("deletion", DELETED)) if list(every(change, k))), None
            )
            return marks[tag(element) == "change-end"] if marks else None
        case "control" if (control := controls.get(value(element, "control"))) is not None:
            if tag(control) in ("checkbox", "radio"):
                ticked = value(control, "current-state") == "checked" or value(control, "current-selected") == "true"
                return f"{TICKS[ticked]} {value(control, 'label') or ''}"
            return value(control, "current-value") or ""
        case "fieldmark" if "CHECKBOX" in (value(element, "type") or ""):
            return TICKS[any(value(one, "value") == "true" for one in element)]
        case name if name in _SHAPES and tag(parent) in ("p", "h", "span", "text") and words(element):
            return f" [Text box: {words(element)}] "
        case "frame" if (embedded := next(every(element, "object", "object-ole"), None)) is not None:
            part = f"{(value(embedded, 'href') or '').removeprefix('./')}/content.xml"
            is_equation = (
                b"/MathML" in package.parts.get(part, b"")[:500] and b"office:" not in package.parts[part][:200]
            )
            return None if is_equation or list(every(embedded, "math")) else "[Chart or embedded object, not read]"
    return None
