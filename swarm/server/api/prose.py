"""Agents' Markdown as a tree, from which a page builds its nodes without parsing anything."""

import re
from dataclasses import dataclass
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from swarm.server.openapi.shapes import Element
from swarm.support.markdown import parse

GROWTH = 1.05  # A reply that is being written is parsed again when it has grown by this, so the work stays linear.
MOST_MARKS = 50  # of emphasis, one inside another
Tree = list[Element | str]


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match("https?://|mailto:", url, re.IGNORECASE))

    def normalizeLinkText(self, link: str) -> str:
        return link


_PARSER = _Parser("gfm-like", {"html": False}).disable(["entity", "reference"])
_PARSER.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # type: ignore[union-attr]  # setup.py is no site.


def tree_of(text: str) -> Tree:
    tokens = parse(_PARSER, text)
    if not tokens or any(child.level > MOST_MARKS for token in tokens for child in token.children or ()):
        return [Element(tag="p", children=[text])]
    return _children(SyntaxTreeNode(tokens))


def _children(node: SyntaxTreeNode) -> Tree:
    return [part for child in node.children for part in _parts(child) if part]


def _parts(node: SyntaxTreeNode) -> Tree:
    match node.type:
        case "inline":
            return _children(node)
        case "text" | "text_special":
            return [node.content]
        case "fence" | "code_block":
            return [Element(tag="pre", children=[Element(tag="code", children=[node.content.removesuffix("\n")])])]
        case "code_inline":
            return [Element(tag="code", children=[node.content])]
        case "image":  # Loading it would tell its host what a model has put in the address.
            address = str(node.attrs["src"])
            label = f"Image: {node.content or address}"
            return [Element(tag="a", href=address, children=[label]) if address else label]
    element = Element(tag=node.tag, children=_children(node))
    if node.type == "link":
        if not node.attrs["href"]:
            return element["children"]
        element["href"] = str(node.attrs["href"])
    if "start" in node.attrs:
        element["start"] = int(node.attrs["start"])
    if "style" in node.attrs:
        element["align"] = str(node.attrs["style"]).removeprefix("text-align:")
    return [element]


@dataclass
class Prose:
    """Adds `markdown` to those of one reader's events that hold an agent's words."""

    _written: str = ""
    _parsed: int = 0

    def add_to(self, event: dict[str, Any]) -> dict[str, Any]:
        kind, is_main = event["type"], not event.get("branch")
        if kind == "text" and is_main:
            self._written += event["text"]
            if len(self._written) >= self._parsed * GROWTH:
                self._parsed = len(self._written)
                return event | {"markdown": tree_of(self._written)}
        elif kind in ("message", "partial", "retry", "turn") and is_main:
            self._written, self._parsed = "", 0
        if kind in ("message", "partial", "shown") and not event.get("human"):
            return event | {"markdown": tree_of(event["text"])}
        if kind == "turn":
            return event | {"pending": [_with_question(call) for call in event["pending"]]}
        return event


def add_to_answers(steps: list[dict[str, Any]]) -> None:
    """Adds `markdown` to the agents' answers in traces, or in their steps."""
    for step in steps:
        if step.get("kind") == "answer":
            step["markdown"] = tree_of(step.get("text", ""))
        add_to_answers(step.get("steps", []))


def _with_question(call: dict[str, Any]) -> dict[str, Any]:
    return call | {"markdown": tree_of(call["question"])} if call.get("question") else call
