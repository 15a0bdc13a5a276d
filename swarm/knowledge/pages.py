"""From a document to passages that can be read on their own: each stays under one heading, and names it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

import yaml
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from swarm.documents import read_document
from swarm.knowledge import Passage
from swarm.support.text import clean, shorten

SIZE = 600  # characters, which is about what the default encoder reads of a text
WHOLE = 1000  # A list, a table or code up to this size is not cut.
_MARKDOWN = MarkdownIt("commonmark").enable("table").disable("inline")
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|(?<=\]\()data:[^)\s]*", re.DOTALL)
_LINK = re.compile(r"!?\[([^\[\]\n]*)\]\([^()\s]*\)")
# Where a long text is cut, the best place first: before an item, a line, a sentence, a word, and anywhere.
_CUTS = (r"(?<=\n)(?=(?:[-*+]|\d+[.)]) )", r"(?<=\n)", r"(?<=[.!?] )|(?<=[。！？।])", r"(?<= )", "")


def passages_in(file: str, data: bytes) -> list[Passage]:
    document = read_document(file, data)
    about, text = _front_matter(re.sub(r"\r\n?", "\n", clean(document.text)).lstrip("\ufeff"))
    sections = list(_sections(text))
    first = next((headings[1] for headings, _ in sections[:2] if 1 in headings), "")
    title, url = about.get("title") or document.title or first, about.get("url") or document.url or None
    passages = []
    for headings, blocks in sections:
        path = " › ".join(shorten(name, 100) for name in dict.fromkeys([title, *headings.values()]) if name)
        passages += [Passage(piece.strip("\n"), file, path, url) for piece in _packed(blocks, SIZE) if piece.strip()]
    return passages


def searched_text(passage: Passage) -> str:
    """What a question is compared with. The address in a link says little, and would crowd out the rest."""
    return "\n".join([passage.title, _LINK.sub(r"\1", passage.text)]).strip()


def searched_name(passage: Passage) -> str:
    return str(PurePosixPath(passage.file).with_suffix(""))


def _front_matter(text: str) -> tuple[dict[str, str], str]:
    if not (found := _FRONT_MATTER.match(text)):
        return {}, text
    try:
        fields = yaml.load(found[1], yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):  # People write `title: Returns: a guide`, which is not YAML.
        fields = dict(re.findall(r"^(\w+): +(.*)", found[1], re.MULTILINE))
    if not fields or not isinstance(fields, dict):  # It was text between two rules.
        return {}, text
    return {key.lower(): value.strip() for key, value in fields.items() if isinstance(value, str)}, text[found.end() :]


def _sections(text: str) -> Iterator[tuple[dict[int, str], list[str]]]:
    """The headings by level, and the blocks under them."""
    lines = text.split("\n")
    headings: dict[int, str] = {}
    blocks: list[str] = []
    for node in SyntaxTreeNode(_MARKDOWN.parse(text)).children:
        if node.type == "heading":
            level, name = int(node.tag[1]), _LINK.sub(r"\1", node.children[0].content)
            yield headings, blocks or _lone(headings, level)
            name = re.sub(r"\{#[\w-]+\}$|\*\*", "", name).strip()
            headings, blocks = {at: above for at, above in headings.items() if at < level} | {level: name}, []
        elif node.map and node.type != "hr":
            blocks += (f"{piece.rstrip()}\n\n" for piece in _pieces(node.type, lines[slice(*node.map)]))
    yield headings, blocks or _lone(headings, 0)


def _lone(headings: dict[int, str], next_level: int) -> list[str]:
    """A heading with nothing under it, such as "Closed on Sundays", is its own text."""
    return [headings[max(headings)]] if headings and max(headings) >= next_level else []


def _pieces(kind: str, lines: list[str]) -> list[str]:
    """A block, cut if it is long. Each piece of a table has the header, and each piece of code has the fences."""
    if kind == "table":
        lines = [re.sub(r"( |-)\1{3,}", r"\1\1\1", line) for line in lines]
    text = "\n".join(lines) if kind in ("fence", "code_block") else _UNSEEN.sub("", "\n".join(lines))
    if len(text) <= (SIZE if kind == "paragraph" else WHOLE):
        return [text]
    if kind == "table" and len(head := "\n".join(lines[:2])) < SIZE:
        rows = (piece for row in lines[2:] for piece in _cut(f"{row}\n", WHOLE))
        return [f"{head}\n{piece}" for piece in _packed(rows, max(SIZE - len(head), SIZE // 2))]
    if kind == "fence":
        fence = lines[0].strip()[:3]
        code = "\n".join(lines[1 : -1 if lines[-1].strip().startswith(fence) else None])
        return [f"{lines[0][:40]}\n{piece.rstrip()}\n{fence}" for piece in _cut(code, SIZE)]
    return _cut(text, SIZE)


def _cut(text: str, size: int, cuts: tuple[str, ...] = _CUTS) -> list[str]:
    if len(text) <= size:
        return [text]
    return _packed((piece for part in re.split(cuts[0], text) for piece in _cut(part, size, cuts[1:])), size)


def _packed(parts: Iterable[str], size: int) -> list[str]:
    """Neighbours joined, up to the size. A few words, such as those that lead into a list, never stand alone."""
    packed: list[str] = []
    for part in parts:
        if packed and (len(packed[-1]) + len(part) <= size or len(packed[-1]) < size // 5):
            packed[-1] += part
        else:
            packed.append(part)
    return packed
