"""Markdown for a terminal, in which no text is lost or becomes an escape."""

import re

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown
from rich.segment import Segment
from rich.text import Text

from swarm.terminal.output import safe

LONGEST = 100_000
# Rich drops what parses as HTML, such as List<String>, and hides where images and references point.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable(["image", "reference"])
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")


class Prose(Markdown):
    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False, code_theme="ansi_dark")
        self.markup = safe(text)
        self.parsed = _PARSER.parse(self.markup) if len(text) <= LONGEST else []
        for token in self.parsed:
            for child in token.children or ():
                if child.type == "softbreak":  # in a chat, a line break is meant
                    child.type, child.tag = "hardbreak", "br"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Beyond its limit on nesting, the parser leaves text out.
        if not self.parsed or any(token.level >= 12 for token in self.parsed):
            yield Text(self.markup)
            return
        started = False
        for line in Segment.split_lines(
            segment
            for part in super().__rich_console__(console, options)
            for segment in _render(console, part, options)
        ):
            while line and not line[-1].text.strip():  # Rich pads each line to the full width
                line.pop()
            if started := started or bool(line):
                # Parsing decodes entities and %-escapes, which could make new control characters.
                yield from (Segment(safe(segment.text), segment.style) for segment in line)
                yield Segment.line()


def _render(console: Console, part: object, options: ConsoleOptions) -> list[Segment]:
    return [part] if isinstance(part, Segment) else list(console.render(part, options))  # type: ignore[arg-type]


def settled(text: str) -> int:
    """How much of a growing text is whole blocks, whose look no later text can change."""
    end = at = 0
    fence, blank = "", False
    for line in text.splitlines(keepends=True):
        if blank and not fence and not line[0].isspace():
            end = at
        if mark := _FENCE.match(line):
            fence = mark[1] if not fence else "" if mark[1].startswith(fence) else fence
        blank, at = not line.strip(), at + len(line)
    return end
