"""Lines, headings, tables and columns of a PDF's page, from where its characters stand.

Distances are in font sizes unless they are named otherwise. `y` is a baseline, and grows upwards.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from ctypes import c_double
from dataclasses import dataclass, field, replace
from itertools import groupby
from statistics import median

import pypdfium2 as pdfium
from pypdfium2 import raw

from swarm.documents.formats.reading import LOWERED, RAISED, STRUCK, one_line, paragraphs, table

_CELL_GAP, _ROW_GAP, _PARAGRAPH_GAP, _HEADING_SIZE = 0.9, 4, 1.7, 1.2
_THIN = 2.5  # points
_PROSE_WORDS = 5  # in a line of a column that is text, and not part of a table
_BULLET = re.compile(r"[^\w\s]|\(?(\d{1,2}|[a-z])[.)]")
_LEFTWARD = re.compile("[\u0590-\u065f\u0670-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_RIGHTWARD_RUN = re.compile(r"[\dA-Za-zÀ-ž]+(?:(?:[-.,:/@_]+|(?<=[A-Za-z]) )[\dA-Za-zÀ-ž]+)*%?")
Span = tuple[float, float]


@dataclass(slots=True)
class _Char:
    text: str
    left: float
    right: float
    y: float
    size: float
    struck: bool = False


@dataclass
class _Cell:
    """Characters that follow one another on a line."""

    left: float
    right: float
    y: float
    size: float
    chars: list[_Char] = field(default_factory=list)

    def text(self) -> str:
        letters = "".join(char.text for char in self.chars)
        is_leftward = 2 * len(_LEFTWARD.findall(letters)) > sum(map(str.isalpha, letters))
        chars = self._leftward() if is_leftward else self.chars
        runs = ((marks, "".join(char.text for char in run)) for marks, run in groupby(chars, self._marks))
        text = "".join(
            text.replace(text.strip(), text.strip().join(marks)) if text.strip() else text for marks, text in runs
        )
        return one_line(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))

    def _leftward(self) -> list[_Char]:
        """Hebrew or Arabic in the order of reading, in which numbers and Latin words still run to the right."""
        placed = list[_Char]()
        for char in sorted(self.chars, key=lambda char: char.left + char.right):
            if placed and char.left - placed[-1].right > 0.15 * self.size:
                placed.append(replace(char, text=" "))
            placed.append(replace(char, text=char.text.strip()))
        for run in _RIGHTWARD_RUN.finditer("".join(char.text[0] for char in placed)):
            placed[run.start() : run.end()] = reversed(placed[run.start() : run.end()])
        return placed[::-1]

    def _marks(self, char: _Char) -> tuple[str, str]:
        shift = (char.y - self.y) / self.size if char.size < 0.9 * self.size else 0
        return STRUCK if char.struck else RAISED if shift > 0.15 else LOWERED if shift < -0.08 else ("", "")


class Layout:
    def __init__(self, page: pdfium.PdfPage) -> None:
        text = page.get_textpage()
        self.plain: str = text.get_text_range()
        self._added, matrix = list[_Cell](), raw.FS_MATRIX()
        turns = Counter[int]()
        for at in range(0, text.count_chars(), 7):
            raw.FPDFText_GetMatrix(text, at, matrix)
            turns[round(math.atan2(matrix.b, matrix.a) / (math.pi / 2))] += 1
        self._upright = 1j ** -max(turns, key=turns.__getitem__, default=0)  # undoes the turn of most of the text
        self._chars = list(self._read(text))
        self._body_size = median([char.size for char in self._chars] or [10])
        self._rules = list[tuple[float, float, float, float]]()  # upright lines, which part cells
        for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH], max_depth=1):
            left, bottom, right, top = self._box(path.get_bounds())
            if right - left < _THIN < top - bottom and len(self._rules) < 500:
                self._rules.append((left, bottom, right, top))
            elif top - bottom < _THIN < right - left:
                self._strike(left, right, (bottom + top) / 2, 0.17, 0.45)

    def add(self, box: Sequence[float], text: str) -> None:
        left, bottom, right, top = self._box(box)
        y, size = max(bottom + (top - bottom) * 0.3, top - 16), self._body_size
        self._added.append(_Cell(left, min(right, left + 5 * len(text)), y, size, [_Char(text, left, right, y, size)]))

    def link(self, box: Sequence[float], address: str) -> None:
        left, bottom, right, top = self._box(box)
        inside = [
            one for one in self._chars if left <= (one.left + one.right) / 2 <= right and bottom - 1 <= one.y <= top
        ]
        if inside and address.removeprefix("mailto:") not in self.plain:
            inside[-1].text += f" ({address})"

    def strike(self, box: Sequence[float]) -> None:
        left, bottom, right, top = self._box(box)
        for char in self._chars:
            char.struck |= left <= (char.left + char.right) / 2 <= right and bottom <= char.y + char.size / 4 <= top

    def text(self) -> str:
        blocks = _blocks(_rows([*self._cells(), *self._added]), self._body_size)
        return re.sub(r"\n{3,}", "\n\n", paragraphs(blocks)).strip()

    def _box(self, box: Sequence[float]) -> tuple[float, float, float, float]:
        a, b = complex(box[0], box[1]) * self._upright, complex(box[2], box[3]) * self._upright
        return min(a.real, b.real), min(a.imag, b.imag), max(a.real, b.real), max(a.imag, b.imag)

    def _strike(self, left: float, right: float, y: float, lowest: float, highest: float) -> None:
        crossed = [
            one for one in self._chars if lowest < (y - one.y) / one.size < highest and left < one.left + 1 < right
        ]
        if sum(one.right - one.left for one in crossed) > 0.6 * (right - left):  # A longer line is a border.
            for char in crossed:
                char.struck = True

    def _read(self, text: pdfium.PdfTextPage) -> Iterator[_Char]:
        matrix, box, space = raw.FS_MATRIX(), raw.FS_RECTF(), ""
        x, y = c_double(), c_double()
        for at in range(text.count_chars()):
            code = raw.FPDFText_GetUnicode(text, at)
            letter = "-" if code in (2, 0xFFFE) else chr(code) if 0 < code <= 0x10FFFF else "\ufffd"
            if letter.isspace():
                space = space if letter in "\r\n" else " "
                continue
            raw.FPDFText_GetMatrix(text, at, matrix)
            raw.FPDFText_GetLooseCharBox(text, at, box)
            raw.FPDFText_GetCharOrigin(text, at, x, y)
            size = abs(raw.FPDFText_GetFontSize(text, at)) * math.hypot(matrix.c, matrix.d)
            left, bottom, right, top = self._box((box.left, box.bottom, box.right, box.top))
            if size < 2:  # A font of drawn shapes gives no size.
                size = max(top - bottom, 2)
            yield _Char(space + letter, left, right, (complex(x.value, y.value) * self._upright).imag, size)
            space = ""

    def _cells(self) -> list[_Cell]:
        cells = list[_Cell]()
        for char in self._chars:
            if not (cells and self._continues(cells[-1], char)):
                cells.append(_Cell(char.left, char.right, char.y, char.size))
            cell = cells[-1]
            if cell.chars and char.left - cell.right > 0.25 * cell.size and not char.text.startswith(" "):
                char.text = f" {char.text}"
            cell.chars.append(char)
            cell.left, cell.right = min(cell.left, char.left), max(cell.right, char.right)
            if char.size > cell.size:
                cell.y, cell.size = char.y, char.size
        return cells

    def _continues(self, cell: _Cell, char: _Char) -> bool:
        size, gap, last = max(cell.size, char.size), max(char.left - cell.right, cell.left - char.right), cell.chars[-1]
        if abs(char.y - cell.y) > 0.6 * size:
            return False
        if gap > 0.2 * size and any(
            last.right <= x2 and x1 <= char.left and y1 <= char.y <= y2 for x1, y1, x2, y2 in self._rules
        ):
            return False
        return gap < _CELL_GAP * size or (
            gap < 3 * size and len(cell.chars) < 5 and bool(_BULLET.fullmatch(cell.text()))
        )


def _rows(cells: list[_Cell]) -> list[list[_Cell]]:
    rows = list[list[_Cell]]()
    for cell in sorted(cells, key=lambda cell: -cell.y):
        if not rows or rows[-1][0].y - cell.y > 0.6 * min(cell.size, rows[-1][0].size):
            rows.append([])
        rows[-1].append(cell)
    return [_mended(row) for row in rows]


def _mended(row: list[_Cell]) -> list[_Cell]:
    """From left to right, with the pieces joined in which Hebrew and Arabic lines are drawn."""
    cells = list[_Cell]()
    for cell in sorted(row, key=lambda cell: cell.left):
        last = cells[-1] if cells else None
        if last and cell.left - last.right < _CELL_GAP * cell.size and _LEFTWARD.search(last.text() + cell.text()):
            cells[-1] = replace(last, right=max(last.right, cell.right), chars=last.chars + cell.chars)
        else:
            cells.append(cell)
    return cells


def _blocks(rows: list[list[_Cell]], body_size: float) -> Iterator[str]:
    at, lines = 0, ""
    while at < len(rows):
        end, columns = _aligned(rows, at)
        if end - at > 1:
            yield lines
            yield from _columns(rows[at:end], columns, body_size)
            at, lines = end, ""
            continue
        first, text = rows[at][0], "  ".join(cell.text() for cell in rows[at])
        if first.size >= _HEADING_SIZE * body_size and len(text) < 100:
            text = f"\n## {text}\n"
        is_apart = at and rows[at - 1][0].y - first.y > _PARAGRAPH_GAP * first.size
        at, lines = at + 1, lines + "\n" * (2 if is_apart else 1) + text
    yield lines


def _aligned(rows: list[list[_Cell]], start: int) -> tuple[int, list[Span]]:
    """Where the rows end that leave the same gaps open from top to bottom, and the columns between those gaps."""
    columns, end = _joined([(cell.left, cell.right) for cell in rows[start]]), start + 1
    for at in range(start + 1, len(rows) if len(columns) > 1 else 0):
        row, drop = rows[at], rows[at - 1][0].y - rows[at][0].y
        spans = [(cell.left, cell.right) for cell in row]
        # A cell across two columns is a merged one, if the rest of its row keeps to the columns.
        fitting = [span for span in spans if sum(_overlap(span, column) for column in columns) < 2]
        if drop > _ROW_GAP * row[0].size or not fitting or (len(fitting) < len(spans) and len(columns) < 3):
            break
        columns = _joined([*columns, *fitting])
        if (
            len(row) > 1
            or (end == at > start + 1 and drop < _PARAGRAPH_GAP * row[0].size)
            or row[0].left > columns[0][1]
        ):
            end = at + 1
    return end, columns


def _overlap(a: Span, b: Span) -> bool:
    return a[0] < b[1] and b[0] < a[1]


def _joined(spans: list[Span]) -> list[Span]:
    joined = list[Span]()
    for left, right in sorted(spans):
        if joined and left < joined[-1][1]:
            joined[-1] = joined[-1][0], max(right, joined[-1][1])
        else:
            joined.append((left, right))
    return joined


def _columns(rows: list[list[_Cell]], spans: list[Span], body_size: float) -> Iterator[str]:
    """A table, or columns of running text, which are read one after the other."""
    columns = [[list[_Cell]() for _ in rows] for _ in spans]
    for at, row in enumerate(rows):
        for cell in row:
            place = next((n for n, span in enumerate(spans) if cell.left < span[1]), -1)
            columns[place][at].append(cell)
    columns = [column for column in columns if any(column)]
    texts = [[" ".join(cell.text() for cell in cells) for cells in column] for column in columns]
    filled = [lines for column in texts if len(lines := list(filter(None, column))) > 2]  # not a page's number
    if len(filled) > 1 and all(_is_prose(lines) for lines in filled):
        for column in columns:
            yield from _blocks(_rows([cell for cells in column for cell in cells]), body_size)
        return
    for at in reversed(range(1, len(texts))):
        # Figures that are set to the right may stand clear of a heading that is set to the left.
        if texts[at - 1][0] and not any(texts[at - 1][1:]) and not texts[at][0]:
            texts[at - 1][1:] = texts.pop(at)[1:]
    yield table(list(zip(*texts, strict=True)))


def _is_prose(lines: list[str]) -> bool:
    """Its lines are long, and many of them go on with a sentence."""
    is_long = len(lines) > 4 and median(len(line.split()) for line in lines) >= _PROSE_WORDS
    return is_long and sum(line[0].isupper() or line[0].isdigit() for line in lines) < 0.7 * len(lines)
