"""The quick way to print transcripts and traces draws what Rich would."""

import io
import random

import pytest
from rich.console import Console
from rich.text import Text

from swarm.terminal.display import listings, simple_prose
from swarm.terminal.display.markdown import Prose
from swarm.terminal.display.sheet import Sheet

WORDS = ["The", "parcel", "is", "here,", "it's", "42", "a_b", "café", "→", "北京的路由器", "🙂", "x" * 45, "R&D"]
WORDS += ["**bold words**", "**Note:**", "`a *b*`", "(`c`)", "1.5", "a|b", "&", "!", "]", "#7", ">", "-", ""]
ODD = ["*", "**", "_", "__init__", "2*3", "`", "[a](b)", "<b>", "&amp;", "\\", "~~a~~", "\t", "**a**b", "7.", "\xa0"]
BREAKS = ["\n", "\n\n", "\n\n\n", "\n- ", "\n- ", "\n\n- ", "\n* ", "\n1. ", "\n2. ", "\n\n9. "]
ODD += ["\n# ", "\n  ", "\n---", "\n> ", "\n1) ", "\n===", "\n```", " \n"]


def look(draw, width):
    """Each line's characters with their styles. A space has no style that shows, unless it has a background."""
    console = Console(file=io.StringIO(), width=width, force_terminal=True, color_system="standard", highlight=False)
    draw(console)
    lines = []
    for line in console.file.getvalue().split("\n"):
        parts = Text.from_ansi(line).render(console)
        cells = [
            (c, style if style and (c != " " or style.bgcolor) else None) for text, style, _ in parts for c in text
        ]
        while cells and cells[-1][0].isspace():
            cells.pop()
        lines.append(cells)
    return lines


def on_a_sheet(write, *arguments):
    def draw(console):
        with Sheet(console) as sheet:
            write(sheet, *arguments)

    return draw


def by_rich(renderable):
    return lambda console: console.print(renderable)


def sentence(chance, odd=0.0):
    words = [chance.choice(ODD if chance.random() < odd else WORDS) for _ in range(chance.randint(0, 9))]
    return " ".join([chance.choice(WORDS[:6]), *words]).strip()


@pytest.mark.parametrize("width", [24, 80])
def test_answers_look_as_markdown_does(width):
    chance, quick = random.Random(width), 0
    for _ in range(150):
        lines = (chance.choice(BREAKS) + sentence(chance, 0.05) for _ in range(chance.randint(1, 3)))
        text = "".join(lines).lstrip("\n")
        if simple_prose._parse(text):
            quick += 1
            assert look(on_a_sheet(simple_prose.write_prose, text), width) == look(by_rich(Prose(text)), width), text
    assert quick > 50


@pytest.mark.parametrize("width", [20, 40, 160])
def test_steps_look_as_a_table_does_and_lines_wrap_alike(width):
    chance = random.Random(width)
    for _ in range(15):
        figures = [("1,200 + 34", "0.25 s"), ("", ""), ("", "112.00 s")][: chance.randint(0, 3)]
        rows = [listings._StepRow(f"  {sentence(chance)}", f"  {sentence(chance)}", *pair) for pair in figures]
        cells = [(Text.assemble(row.what, (row.detail, "dim")), row.tokens, row.time) for row in rows]
        table = listings.table(["step", "tokens", "time"], cells, ["tokens", "time"])
        assert look(on_a_sheet(listings._write_steps, rows), width) == look(by_rich(table), width), rows
        spans = [("you › ", "bold"), (sentence(chance, 0.3), "")]
        assert look(on_a_sheet(Sheet.write, *spans), width) == look(by_rich(Text.assemble(*spans)), width), spans
