"""Tool calls that arrive as text, from a server that does not parse its model's markup."""

import json
import re
from typing import Any

from swarm.models.base import Request, parse_call
from swarm.support.calls import Call

_MARKUP = re.compile(
    r"<tool_call>|\[TOOL_CALLS\]|<function[=_]|<\|python_tag\|>|<\|tool_calls?_|<｜(tool▁calls▁begin|DSML)｜"
)
_AS_JSON = re.compile(
    r'\s*(```\w*\s*)?\[?\s*\{\s*("type":\s*"function",\s*)?"name":\s*"(?P<name>[^"]*)",\s*"(arguments|parameters)":'
)
_OPENINGS = (
    *("<tool_call>", "[TOOL_CALLS]", "<function=", "<|python_tag|>", "<|tool_call"),
    *('{"name"', '[{"name"', '{"type":"function"', '```json{"name"'),
)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_BETWEEN = re.compile(r"[\s;]*(<\|eo[mt]_id\|>\s*)?")
_MISTRAL = re.compile(r"\[TOOL_CALLS\]\s*([\w-]+)(\[CALL_ID\]\w+)?(\[ARGS\])?\s*")
_BEFORE_JSON = re.compile(r"(\[TOOL_CALLS\]|<\|python_tag\|>)?\s*")
_FUNCTION = re.compile(r"<function=([\w-]+)>\s*")
_PARAMETER = re.compile(r"<parameter=([^<>]+)>\n?((?:(?!<parameter=).)*?)\n?</parameter>\s*", re.DOTALL)


def may_open_call(text: str) -> bool:
    """Whether the start of a reply could turn out to be a call."""
    start = "".join(text.lstrip()[:200].split())
    return any(start.startswith(opening) or opening.startswith(start) for opening in _OPENINGS)


def looks_like_call(text: str, request: Request) -> bool:
    """An answer may quote a call, so markup after other words counts only outside code, and for an offered tool."""
    offered = [tool["function"]["name"] for tool in request.tools]
    if _MARKUP.match(text.lstrip()):
        return True
    prose = _CODE.sub(" ", text)
    if marked := _MARKUP.search(prose):
        return any(name in prose[marked.end() :][:150] for name in offered)
    named = _AS_JSON.match(text)
    return bool(named and named["name"] in offered)


def read_calls(text: str, request: Request) -> list[Call]:
    """The calls that `text` consists of. Empty unless it is nothing but whole calls to offered tools."""
    schemas = {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in request.tools}
    try:
        calls = [parse_call(name, arguments) for name, arguments in _Parser(text.strip(), schemas).calls()]
    except (ValueError, RecursionError):
        return []
    if any(call.name not in schemas or call.raw is not None for call in calls):
        return []
    # A model that repeats what a user or a tool gave it is only quoting. Running it would be an injection.
    sources = (message["content"] or "" for message in request.messages if message["role"] in ("user", "tool"))
    written = _bare(text)
    return [] if calls and any(written in _bare(source) for source in sources) else calls


def _bare(text: str) -> str:
    return re.sub(r"\\n|[\s\\]", "", text)


class _Parser:
    """Reads the forms of Hermes, Qwen, Mistral and Llama, and bare JSON. Raises ValueError at anything else."""

    def __init__(self, text: str, schemas: dict[str, Any]) -> None:
        self._text, self._schemas, self._at = text, schemas, 0

    def calls(self) -> list[tuple[str, Any]]:
        found = []
        while self._at < len(self._text):
            wrapped = self._take(r"<tool_call>\s*")
            found += self._next()
            if wrapped:
                self._expect("</tool_call>")
            self._take(_BETWEEN)
        return found

    def _next(self) -> list[tuple[str, Any]]:
        if named := self._take(_MISTRAL):
            return [(named[1], self._json())]
        if named := self._take(_FUNCTION):
            arguments = self._json() if self._text.startswith("{", self._at) else self._parameters(named[1])
            self._expect("</function>")
            return [(named[1], arguments)]
        self._take(_BEFORE_JSON)
        data = self._json()
        return [_named(item) for item in (data if isinstance(data, list) else [data])]

    def _parameters(self, tool: str) -> dict[str, Any]:
        """Qwen writes strings without quotes, so only the tool's schema tells "12" from 12."""
        properties = self._schemas.get(tool, {}).get("properties", {})
        arguments = {}
        while parameter := self._take(_PARAMETER):
            name, value = parameter.groups()
            arguments[name] = value if _takes_string(properties.get(name)) else _typed(value)
        return arguments

    def _json(self) -> Any:
        data, self._at = json.JSONDecoder().raw_decode(self._text, self._at)
        return data

    def _take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if found := re.compile(pattern).match(self._text, self._at):
            self._at = found.end()
        return found

    def _expect(self, tag: str) -> None:
        if not self._take(rf"\s*{tag}"):
            raise ValueError(f"{tag} is missing")


def _named(item: Any) -> tuple[str, Any]:
    keys = set(item) - {"type", "id"} if isinstance(item, dict) else set()
    if keys not in ({"name", "arguments"}, {"name", "parameters"}):
        raise ValueError("it is not a call")
    return item["name"], item.get("arguments", item.get("parameters"))


def _takes_string(schema: Any) -> bool:
    options = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    return any(isinstance(option, dict) and "string" in option.get("type", "") for option in options)


def _typed(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
