"""Markdown for a terminal. No text is dropped, and none can become an escape code."""

import re
import zlib
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.markdown import Markdown, TableElement
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from swarm.terminal.output import safe

LONGEST = 100_000
# Rich drops what parses as HTML, such as List<String>, and hides where images and references point.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable(["image", "reference"])
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_COLOURS = ("cyan", "magenta", "green", "blue", "yellow", "bright_cyan", "bright_magenta", "bright_green")


def speaker(agent: str, marks: str = "") -> Text:
    """An agent's name, always in the same colour."""
    colour = _COLOURS[zlib.crc32(agent.encode()) % len(_COLOURS)]
    return Text.assemble((safe(agent), f"bold {colour}"), (marks, "yellow"))


def answer(agent: str, text: str, marks: str = "") -> Group:
    return Group(speaker(agent, marks), Prose(text))


class _WholeTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"  # Rich would cut a long word, such as a URL
            yield table


class Prose(Markdown):
    elements = Markdown.elements | {"table_open": _WholeTable}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False, code_theme="ansi_dark")
        self.markup = safe(text)
        self.parsed = _PARSER.parse(self.markup) if len(text) <= LONGEST else []
        for token in self.parsed:
            _keep_literal(token.children or [])

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # The parser leaves out what is nested too deeply, and reads the answer "42." as a list with nothing in it.
        empty_item = any(a.type == "list_item_open" and b.type == "list_item_close" for a, b in pairwise(self.parsed))
        too_deep = any(token.level >= 12 for token in self.parsed)
        if not self.parsed or empty_item or too_deep or any(_spare_cells(self.markup, self.parsed)):
            yield Text(self.markup.rstrip())
            return
        started = False
        drawn = Group(
            *(Segments([p]) if isinstance(p, Segment) else p for p in super().__rich_console__(console, options))
        )
        for line in Segment.split_lines(console.render(drawn, options)):
            while line and not line[-1].text.strip():  # Rich pads each line to the full width
                line.pop()
            if started := started or bool(line):
                # Parsing decodes entities and %-escapes, which could make new control characters.
                yield from (Segment(safe(s.text.rstrip() if s is line[-1] else s.text), s.style) for s in line)
                yield Segment.line()


def _spare_cells(text: str, tokens: list[Token]) -> Iterator[bool]:
    """For each row of a table, whether it has more cells than the heading. The parser drops those."""
    lines, columns = text.split("\n"), 0
    for before, token in pairwise(tokens):
        if token.type == "tr_open" and token.map:
            cells = len(re.split(r"(?<!\\)\|", lines[token.map[0]].strip(" \t>").strip("|")))
            columns = cells if before.type == "thead_open" else columns
            yield cells > columns


def _keep_literal(inline: list[Token]) -> None:
    """Keep single line breaks, and the stars and underscores in texts such as 2*3*4 and __init__."""
    literal, lead = [], ""
    for token in inline:
        if token.type == "softbreak":
            token.type, token.tag, lead = "hardbreak", "br", ""
        elif token.type in ("em_open", "strong_open"):
            literal.append(token.markup == "__" or bool(re.search(r"[A-Za-z0-9)]$", lead)))
        if token.tag in ("em", "strong") and (literal[-1] if token.nesting > 0 else literal.pop()):
            token.type, token.tag, token.nesting, token.content = "text", "", 0, token.markup
        lead = token.content[-1:] or lead


def settled(text: str) -> int:
    """The length of the finished blocks at the start of a streamed text. Later text cannot change how they look."""
    end = at = 0
    fence, blank = "", False
    for line in text.splitlines(keepends=True):
        if blank and not fence and not line[0].isspace():
            end = at
        if mark := _FENCE.match(line):
            fence = mark[1] if not fence else "" if mark[1].startswith(fence) else fence
        blank, at = not line.strip(), at + len(line)
    return end
