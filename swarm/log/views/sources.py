"""An answer's sources as Markdown, for front ends that show nothing but text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from pydantic_core import from_json

from swarm.support.network import is_web_address

Sources = Sequence[Mapping[str, Any]]
TITLE_CHARACTERS, PASSAGE_CHARACTERS = 100, 300  # Channels such as WhatsApp limit a message's length.
_LISTED = re.compile(r"\n\n\[\d+\] .*\n> “.*”")
_MARKUP = re.compile(r"[\\`*\[\]~|$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")


def to_list(text: str, sources: Sources) -> Sources:
    """A typed answer is JSON for a program, so nothing may follow it."""
    try:
        from_json(text.strip().removeprefix("```json").strip("`"))
    except ValueError:
        return sources
    return ()


def listed(sources: Sources) -> str:
    """The paragraphs that follow the answer. They have no heading, which would be in one language."""
    return "".join(
        f"\n\n[{one['number']}] {_plain(one['title'], TITLE_CHARACTERS)}{_link(one['url'])}"
        f"\n> “{_plain(one['passage'], PASSAGE_CHARACTERS)}”"
        for one in sources
    )


def with_sources(text: str, sources: Sources) -> str:
    return text + listed(to_list(text, sources))


def without_sources(text: str) -> str:
    """A reply as its agents wrote it, from what a client was given."""
    return _LISTED.sub("", text)


def _link(url: str | None) -> str:
    return f" <{quote(url, safe=':/?#@!$&()*+,;=%')}>" if url and is_web_address(url) else ""


def _plain(text: str, most: int) -> str:
    line = " ".join(text.split())
    line = line if len(line) <= most else f"{line[: most - 1]}…"
    return _MARKUP.sub(r"\\\g<0>", line).replace("<", "&lt;")  # Some viewers ignore a backslash before "<".
