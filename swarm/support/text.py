"""Text as it is stored, counted and cut."""

import json
import math
import re
from typing import Any

from swarm.support.secrets import redact

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def clean(value: Any) -> Any:
    """Text, or JSON data, without API keys and without the characters that a database or UTF-8 cannot hold."""
    if isinstance(value, str):
        return redact(value if value.isascii() and "\0" not in value else _UNSTORABLE.sub("\ufffd", value))
    if isinstance(value, dict):
        return {clean(key): clean(item) for key, item in value.items()}
    return [clean(item) for item in value] if isinstance(value, list | tuple) else value


def check_depth(value: Any, depth: int = 0) -> None:
    if depth > 64:
        raise ValueError("it is nested too deeply to be stored")
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            check_depth(item, depth + 1)


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def finite_float(text: str) -> float:
    """A hook for `json.loads` that refuses NaN and infinities, which JSON cannot store."""
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def estimate_tokens(text: str) -> int:
    """A token is about four ASCII characters, and about one character of a script that takes three bytes."""
    if text.isascii():
        return len(text) // 4 + 1
    return len(text) // 4 + (len(text.encode(errors="replace")) - len(text)) * 3 // 8 + 1


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def clip(text: str, characters: int) -> str:
    """The start and the end of a long text, with a note in place of the rest."""
    if len(text) <= characters:
        return text
    head, tail = characters * 3 // 4, characters // 4
    note = f"[truncated: {len(text) - head - tail:,} of {len(text):,} characters are left out here]"
    return f"{text[:head]}\n{note}\n{text[len(text) - tail :]}"


def code_block(text: str) -> str:
    """A text as a Markdown code block, so that nothing in it is taken for markup."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def shorten(text: str, limit: int) -> str:
    """The text on one line, cut if need be at the end of a sentence, or else of a word."""
    line = " ".join(text.split())
    if len(line) <= limit:
        return line
    head = line[:limit]
    if (stop := max(head.rfind(". "), head.rfind("。"))) > limit // 2:
        return head[: stop + 1]
    return (head[:space] if (space := head.rfind(" ")) > limit // 2 else head) + "…"
