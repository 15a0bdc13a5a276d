"""A shortcut for the Markdown of most answers: paragraphs and flat lists, with bold text and code spans.

It draws them exactly as `Prose` does, in a twentieth of the time, and leaves all else to `Prose`.
"""

import re
from dataclasses import dataclass

from swarm.terminal.display.sheet import Sheet, Span
from swarm.terminal.output import safe

_NARROWEST = 20
_LONGEST = 10_000
_LINE = re.compile(
    r"(?:(?P<bullet>[-*]) |(?P<number>[1-9][0-9]{0,2})\. )?(?P<text>(?![0-9]+[.)])[\w*`\"'(¿¡].*(?<=\S))"
)
_MARKED = re.compile(r"(?<![^ ])\*\*([^\W_](?:[^*`]*[\w:.!?])?)\*\*(?![^ ,.:;!?])|(?<!`)`([^` ](?:[^`]*[^` ])?)`(?!`)")
_OTHER_MARKUP = re.compile(r"[\\*`\[<~]|&[#\w]|_(?:(?<![^\W_]_)|(?![^\W_]))")


@dataclass
class _Block:
    """A paragraph if `mark` is empty, and otherwise a list. Each line is a list of spans."""

    mark: str
    first_number: int
    lines: list[list[Span]]


def write_prose(sheet: Sheet, text: str) -> None:
    blocks = _parse(safe(text)) if sheet.width >= _NARROWEST and len(text) <= _LONGEST else None
    if not blocks:
        from swarm.terminal.display.markdown import Prose

        sheet.print(Prose(text))
        return
    for block in blocks:
        if block is not blocks[0]:
            sheet.add("")
        digits = len(str(block.first_number + len(block.lines)))
        for number, spans in enumerate(block.lines, block.first_number):
            if block.mark == ".":
                _write_item(sheet, f" {number:>{digits}} ", "markdown.item.number", spans)
            elif block.mark:
                _write_item(sheet, " • ", "markdown.item.bullet", spans)
            else:
                sheet.write(*spans)


def _write_item(sheet: Sheet, lead: str, style: str, spans: list[Span]) -> None:
    for line, _ in sheet.wrap(spans, sheet.width - len(lead)):
        sheet.add(sheet.paint(lead, style) + line)
        lead = " " * len(lead)


def _parse(text: str) -> list[_Block] | None:
    blocks: list[_Block] = []
    after_blank = True
    for line in text.split("\n"):
        if not line:
            after_blank = True
            continue
        if not (found := _LINE.fullmatch(line)) or not line.isprintable() or not (spans := _spans(found["text"])):
            return None
        mark, number = "." if found["number"] else found["bullet"] or "", int(found["number"] or 1)
        if blocks and mark == blocks[-1].mark and (mark or not after_blank):
            blocks[-1].lines.append(spans)
        elif after_blank or (mark and number == 1):
            blocks.append(_Block(mark, number, [spans]))
        else:  # Markdown would join this line to the one above.
            return None
        after_blank = False
    return blocks


def _spans(line: str) -> list[Span] | None:
    parts = _MARKED.split(line) if "*" in line or "`" in line else [line]
    styles = ("", "markdown.strong", "markdown.code")
    spans = [(part, styles[at % 3]) for at, part in enumerate(parts) if part]
    return None if any(style != "markdown.code" and _OTHER_MARKUP.search(part) for part, style in spans) else spans
