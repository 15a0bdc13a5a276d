"""Parsing what a model writes, so that no character of it is lost."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

LONGEST = 100_000
DEEPEST = 12


def parse(parser: MarkdownIt, text: str) -> list[Token]:
    """The tokens of a text, or none if it must be shown as it was typed."""
    tokens = parser.parse(text) if len(text) <= LONGEST else []
    # The parser leaves out what is nested too deeply, and reads the answer "42." as a list with nothing in it.
    empty_item = any(a.type == "list_item_open" and b.type == "list_item_close" for a, b in pairwise(tokens))
    if empty_item or any(token.level >= DEEPEST for token in tokens) or any(_spare_cells(text, tokens)):
        return []
    for token in tokens:
        _keep_literal(token.children or [])
    return tokens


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
            literal.append(token.markup == "__" or bool(re.search(r"[A-Za-z\d)]$", lead)))
        if token.tag in ("em", "strong") and (literal[-1] if token.nesting > 0 else literal.pop()):
            token.type, token.tag, token.nesting, token.content = "text", "", 0, token.markup
        lead = token.content[-1:] or lead
