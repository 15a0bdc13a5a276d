"""Printing thousands of lines as Rich would. Its own layout takes a third of a millisecond for each."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Self

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.text import Text

Span = tuple[str, str]  # a text and the name of its style
_LINES_AT_ONCE = 1000
# Characters that take one cell, and no white space but the space.
_NARROW = re.compile("[ -~\xa1-\xac\xae-\u02ff\u0370-\u0482\u2010-\u2027\u20ac\u2190-\u21ff\u203a]*")


class Sheet:
    """Collects lines for a console, and prints them in large pieces. Texts must be `safe` already."""

    def __init__(self, console: Console) -> None:
        self.console, self.width = console, console.width
        self._lines: list[str] = []
        self._escapes = {"": ["", ""]}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()

    def add(self, line: str) -> None:
        """A line that is painted, and fits."""
        self._lines.append(line)
        if len(self._lines) >= _LINES_AT_ONCE:
            self._flush()

    def write(self, *spans: Span) -> None:
        for line, _ in self.wrap(spans, self.width):
            self.add(line)

    def print(self, renderable: RenderableType) -> None:
        """Leave this to Rich."""
        self._flush()
        self.console.print(renderable)

    def paint(self, text: str, style: str) -> str:
        if style not in self._escapes:
            with self.console.capture() as sample:
                self.console.print(Text("x", "" if self.console.legacy_windows else style), end="")
            self._escapes[style] = sample.get().split("x")
        before, after = self._escapes[style]
        return text and before + text + after

    def wrap(self, spans: Sequence[Span], width: int) -> list[tuple[str, int]]:
        """Painted lines, each with the number of cells that it takes."""
        whole = "".join([text for text, _ in spans])
        if not _NARROW.fullmatch(whole):
            if whole.isprintable() and (cells := cell_len(whole)) <= width:
                return [("".join([self.paint(*span) for span in spans]), cells)]
            return self._wrap_with_rich(spans, width)
        if len(whole) <= width:
            return [("".join([self.paint(*span) for span in spans]), len(whole))]
        lines = _line_of(width).findall(whole)
        if sum(map(len, lines)) < len(whole):  # A word is longer than a line.
            return self._wrap_with_rich(spans, width)
        wrapped, start = [], 0
        for line in lines:
            length = len(line.rstrip())
            wrapped.append((self._painted_part(spans, start, start + length), length))
            start += len(line)
        return wrapped

    def _painted_part(self, spans: Sequence[Span], start: int, end: int) -> str:
        painted = ""
        for text, style in spans:
            painted += self.paint(text[max(start, 0) : max(end, 0)], style)
            start, end = start - len(text), end - len(text)
        return painted

    def _wrap_with_rich(self, spans: Sequence[Span], width: int) -> list[tuple[str, int]]:
        wrapped = []
        for line in Text.assemble(*spans).wrap(self.console, width, overflow="fold"):
            painted = (self.paint(part.text, str(part.style or "")) for part in line.render(self.console))
            wrapped.append(("".join(painted), line.cell_len))
        return wrapped

    def _flush(self) -> None:
        lines, self._lines = self._lines, []
        if lines:
            self.console.print(Segments([Segment("\n".join(lines) + "\n")]), crop=False)


def cells_in(line: str) -> int:
    return len(line) if _NARROW.fullmatch(line) else cell_len(line)


@cache
def _line_of(width: int) -> re.Pattern[str]:
    return re.compile(f".{{0,{width - 1}}}[^ ](?: +|$)")
