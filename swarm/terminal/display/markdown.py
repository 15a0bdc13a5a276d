"""Markdown for a terminal. No text is dropped, and none can become an escape code."""

import re
import zlib

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.markdown import Markdown, TableElement
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from swarm.support.markdown import parse
from swarm.terminal.output import safe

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
        self.parsed = parse(_PARSER, self.markup)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self.parsed:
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
