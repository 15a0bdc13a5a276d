"""Converting an MCP server's tool names, annotations and results for use in a team."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from swarm.documents.attachments import content_of
from swarm.tools.results import as_picture, joined
from swarm.tools.tool import PROTOCOL_TOOLS, TOOL_NAME, TRANSFER, Tool

if TYPE_CHECKING:
    from mcp import types


@dataclass(frozen=True)
class Offer:
    """What a server gives an agent. `destructive` and `read_only` name the tools that count as such."""

    tools: list[Tool]
    instructions: str
    destructive: set[str]
    read_only: set[str]


def is_read_only(tool: "types.Tool") -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)


def is_destructive(tool: "types.Tool") -> bool:
    """The protocol takes a tool to be destructive unless its hints say otherwise."""
    return not is_read_only(tool) and not (tool.annotations and tool.annotations.destructive_hint is False)


def safe_names(names: list[str]) -> dict[str, str]:
    """Names that providers take. They do not depend on the server's order, because `approve` refers to them."""
    counts = Counter(map(_clean, names))
    safe = {}
    for name in names:
        plain = _clean(name)
        fits = TOOL_NAME.fullmatch(plain) and (plain == name or (counts[plain] == 1 and plain.strip("_")))
        safe[name] = plain if fits else with_hash(plain, name)
    return safe


def with_hash(name: str, of: str) -> str:
    return f"{name[:55]}_{hashlib.sha256(of.encode()).hexdigest()[:8]}"


def _clean(name: str) -> str:
    plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return f"mcp_{plain}" if plain.startswith(TRANSFER) or plain in PROTOCOL_TOOLS else plain


def text_of(result: "types.CallToolResult") -> str:
    parts = [_block(block) for block in result.content]
    data = result.structured_content
    if data is not None and not (parts and _repeats(parts, data)):
        parts.append(json.dumps(data, ensure_ascii=False))
    return joined(parts)


def _repeats(parts: list[str], data: Any) -> bool:
    """Whether the text already holds the data. SDKs wrap a plain value in an object, and give a block to each item."""
    [value] = data.values() if isinstance(data, dict) and len(data) == 1 else [data]
    if any(_encodes(part, data) or _encodes(part, value) for part in parts):
        return True
    return isinstance(value, list) and len(value) == len(parts) and all(map(_encodes, parts, value))


def _encodes(text: str, value: Any) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def _block(block: Any) -> str:
    """A model is given only text and pictures, so anything else is named and left out."""
    item = getattr(block, "resource", block)
    if isinstance(text := getattr(item, "text", None), str):
        return text
    content = content_of({"data": getattr(item, "data", None) or getattr(item, "blob", None)})
    if content and (picture := as_picture(content[1])):
        return picture
    facts = [str(fact) for fact in (getattr(item, "mime_type", None), getattr(item, "uri", None)) if fact]
    return f"[{block.type} not shown: {', '.join(facts)}]"
