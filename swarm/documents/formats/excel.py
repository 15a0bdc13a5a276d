"""Rewriting as ordinary text what anydoc skips in an Excel workbook."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from xml.etree.ElementTree import Element, SubElement

from swarm.documents.formats.package import Package, every, is_on, space, value, words
from swarm.documents.formats.reading import LOWERED, RAISED, STRUCK, Reading, comment, one_line

_POSITIONS = {"superscript": RAISED, "subscript": LOWERED}
_MARGINS = ("oddHeader", "oddFooter", "firstHeader", "firstFooter", "evenHeader", "evenFooter")
_MARGIN_CODES = re.compile(r'&("[^"]*"|K[\dA-Fa-f+-]{6}|\d+|[A-Z])')
_DATE_FORMATS: dict[str | None, str] = {"15": "d-mmm-yy", "16": "d-mmm", "17": "mmm-yy"}
_DATE_TOKEN = re.compile(r'"[^"]*"|\\.|\[[^]]*]|am/pm|y+|m+|d+|h+|s+|.', re.IGNORECASE)
_DATE_CODES = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "dddd": "%A", "ddd": "%a", "dd": "%d"}
_DATE_CODES |= {"hh": "%H", "ss": "%S", "am/pm": "%p"}


def reveal(package: Package, reading: Reading) -> list[str]:
    _mark_runs(package.xml("xl/sharedStrings.xml"))
    styles, notes = package.xml("xl/styles.xml"), list[str]()
    fonts = {str(at) for at, font in enumerate(styles.findall("{*}fonts/*")) if is_on(font.find("{*}strike"))}
    struck = {str(at) for at, style in enumerate(styles.findall("{*}cellXfs/*")) if style.get("fontId") in fonts}
    codes = _DATE_FORMATS | {one.get("numFmtId"): one.get("formatCode", "") for one in styles.findall("{*}numFmts/*")}
    formats = {str(at): codes.get(one.get("numFmtId")) for at, one in enumerate(styles.findall("{*}cellXfs/*"))}
    is_1904 = value(package.xml("xl/workbook.xml").find("{*}workbookPr"), "date1904") in ("1", "true")
    day_zero = datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 30)
    sheets = package.targets("xl/workbook.xml", "worksheet")
    for listed in every(package.xml("xl/workbook.xml"), "sheet"):
        name = sheets.get(value(listed, "id") or "", "")
        if listed.get("state", "visible") == "visible" and name.endswith(".xml"):
            _write_dates(package.xml(name), formats, day_zero)
            found = [*_annotate(package, name, struck), *_around_cells(package, name, reading)]
            notes += [f"{listed.get('name')}: {note}" for note in found]
    return [*notes, *package.charts()]


def _mark_runs(root: Element) -> None:
    for run in every(root, "r"):
        marks = _POSITIONS.get(value(run.find("{*}rPr/{*}vertAlign")) or "")
        marks = STRUCK if is_on(run.find("{*}rPr/{*}strike")) else marks
        if marks and (text := run.find("{*}t")) is not None:
            text.text = (text.text or "").join(marks)


def _write_dates(sheet: Element, formats: dict[str, str | None], day_zero: datetime) -> None:
    """anydoc writes each date as 2024-05-09. That is kept where the display depends on the reader's country."""
    for cell in every(sheet, "c"):
        if (code := formats.get(cell.get("s", "0"))) and cell.get("t", "n") == "n":
            tokens = _DATE_TOKEN.findall(code.partition(";")[0])
            if any(token[0] in "dyDY" for token in tokens):
                with suppress(ValueError, OverflowError, KeyError):
                    moment = day_zero + timedelta(seconds=round(float(cell.findtext("{*}v") or "") * 86400))
                    _write(cell, _displayed(moment, tokens))


def _displayed(moment: datetime, tokens: list[str]) -> str:
    """Raises KeyError for a code that is not known."""
    codes, text = _DATE_CODES | ({"hh": "%I"} if "am/pm" in map(str.lower, tokens) else {}), ""
    for token in tokens:
        if not (token[0].isascii() and token[0].isalpha()):
            text += "" if token[0] == "[" else token.removeprefix("\\").strip('"')
            continue
        shown = moment.strftime(codes[token.lower() * (2 if len(token) == 1 else 1)])
        text += shown.removeprefix("0") if len(token) == 1 else shown
        codes["mm"] = "%M" if token[0] in "hH" else "%m"  # After hours, "m" is minutes.
    return text


def _annotate(package: Package, name: str, struck: set[str]) -> list[str]:
    """Put what is said of a row's cells in a new last column. Returns what belongs to no row."""
    sheet, said = package.xml(name), defaultdict[str, list[str]](list)
    _mark_runs(sheet)

    def say(place: str, text: str) -> None:
        said[re.sub(r":.*|\D", "", place)].append(f"{place}{text}")

    cells = list(every(sheet, "c"))
    for cell in cells:
        if (formula := cell.findtext("{*}f")) and not cell.findtext("{*}v") and cell.get("t") != "str":
            _write(cell, f"[Formula, never calculated: ={formula}]")
        if cell.get("s") in struck and len(cell):
            say(cell.get("r", ""), " is struck out.")
    addresses = package.targets(name, "hyperlink")
    for link in every(sheet, "hyperlink"):
        if address := addresses.get(value(link, "id") or ""):
            say(link.get("ref", ""), f" links to {address}")
    for part in package.targets(name, "comments").values():
        for note in every(package.xml(part), "comment"):
            say(note.get("ref", ""), comment("".join(text.text or "" for text in every(note, "t"))))
    columns = {cell.get("r", "A").rstrip("0123456789") for cell in cells if len(cell)}
    column = _next_column(max(columns, key=lambda letters: (len(letters), letters), default=""))
    for row in every(sheet, "row"):
        if texts := said.pop(row.get("r", "?"), None):
            _write(SubElement(row, f"{space(row)}c", r=f"{column}{row.get('r')}"), " ".join(texts))
    return [text for texts in said.values() for text in texts]


def _next_column(letters: str) -> str:
    if not letters:
        return "A"
    return f"{_next_column(letters[:-1])}A" if letters[-1] == "Z" else letters[:-1] + chr(ord(letters[-1]) + 1)


def _write(cell: Element, text: str) -> None:
    cell[:] = []
    cell.set("t", "inlineStr")
    SubElement(SubElement(cell, f"{space(cell)}is"), f"{space(cell)}t").text = text


def _around_cells(package: Package, name: str, reading: Reading) -> Iterator[str]:
    for margin in package.xml(name).findall("{*}headerFooter/*"):
        if margin.tag.endswith(_MARGINS) and (text := one_line(_MARGIN_CODES.sub(" ", margin.text or ""))):
            yield f"[{margin.tag[-6:]}: {text}]"
    for drawing in package.targets(name, "drawing").values():
        boxes = dict.fromkeys(map(words, every(package.xml(drawing), "txBody")))
        yield from (f"[Text box: {text}]" for text in boxes if text)
        yield from (reading.picture(package.parts.get(one, b"")) for one in package.targets(drawing, "image").values())
    if package.targets(name, "oleObject") or package.targets(name, "package"):
        yield "[Embedded object, not read]"
