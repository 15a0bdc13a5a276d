"""A thread as a Markdown document. Its messages cannot add headings, HTML or images.

A message keeps its lists, quotes, emphasis, tables and code. Other markup is escaped, and so shows as it was typed.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from swarm.storage.rows import ThreadRow
from swarm.support.text import code_block, to_json
from swarm.terminal.display.listings import CUT_SHORT, attachment_in_words, feedback_in_words, marks_of
from swarm.terminal.output import exact_json, safe

# Beyond these, parsers become slow or drop text.
_MAX_CHARACTERS = 100_000
_MAX_NESTING = 12

_ROLES = ("user", "note", "event")
_FENCE = re.compile(r"( *)(`{3,}|~{3,}) *+([\w+#.-]*) *")
# Viewers draw blocks in these languages, and a drawing can hold links and images.
_DRAWN = {"mermaid", "math", "geojson", "topojson", "stl"}
_LIST_AND_QUOTE_MARKS = re.compile(r"(?:[ \t>]|(?:[-+*]|[0-9]{1,9}[.)])[ \t])*")
_HEADING_OR_RULE = re.compile(r"#|[-=+*|: \t]+$")
_TABLE_RULE = re.compile(r"(\| *:?-+:? *)+\|")
_CODE_OR_URL = re.compile(
    r"(?P<code>(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`))"
    r"|(?:[a-z0-9+]{0,20}://|www\.)(?:[^\s`]*[^\s`.,;:!?)*>])?",
    re.IGNORECASE,
)
# An underscore within a word is plain text already. A star within a word, as in 2*3*4, is not.
_INLINE_MARK = re.compile(
    r"[\\`\[~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|(?:(?<=[a-zA-Z0-9])|(?<=[a-zA-Z0-9]\*))\*(?=\*?[a-zA-Z0-9])"
)


def as_markdown(
    row: ThreadRow,
    messages: Iterable[dict[str, Any]],
    values: Mapping[str, Any] | None = None,
    feedback: Iterable[dict[str, Any]] = (),
) -> str:
    parts = [f"# {_heading(row.title) or _heading(row.thread_id)}"]
    if values:
        parts += ["Values:", code_block(safe(exact_json(values, indent=2)))]
    for message in messages:
        content, marks = safe(message["content"]), _heading(marks_of(message))
        if message["role"] == "tool":
            parts += [marks, code_block(content), *_attached(message)]
            if "private_reason" in message:
                parts += ["Private reason (staff only):", code_block(safe(message["private_reason"]))]
            continue
        parts += [f"## {_speaker(message)} {marks}".rstrip(), _body(content), *_attached(message)]
        for one in message.get("sources", ()):
            parts += [
                _heading(f"[{one['number']}] {one['title']} {one['url'] or ''}"),
                code_block(safe(one["passage"])),
            ]
        if message.get("partial"):
            parts.append(f"*{CUT_SHORT}*")
        for call in message.get("tool_calls", ()):
            parts.append(code_block(safe(f"{call['name']} {to_json(call['arguments'])}")))
    for one in feedback:
        parts += [f"## feedback on turn {one['turn']}", _heading(feedback_in_words(one))]
    return "\n\n".join(filter(None, parts))


def _attached(message: dict[str, Any]) -> Iterator[str]:
    for attachment in message.get("attachments", ()):
        saved = f", saved as {attachment['file']}" if "file" in attachment else ""
        yield f"Attached: {_heading(attachment_in_words(attachment) + saved)}"


def _speaker(message: dict[str, Any]) -> str:
    if message["role"] in _ROLES:
        return str(message["role"])
    name = _heading(message["agent"] or "") or "assistant"
    # A client of the server may name an agent, and so could make it pass for the user or for staff.
    misleads = re.sub(r"[\W_]", "", name).casefold() in _ROLES or "(" in name or not name.isascii()
    return f"{name} (agent)" if misleads and not message.get("human") else name


def _heading(text: str) -> str:
    line = " ".join(safe(text).split())
    return _inline(line, also="*#")


def _body(text: str) -> str:
    from markdown_it import MarkdownIt  # not at the top, which the prompt waits for

    if len(text) > _MAX_CHARACTERS:
        return code_block(text)
    body = "\n\n".join(_blocks(text))
    # HTML reads best as code, and indented code would show our escapes.
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(body)
    has_html = re.search("&lt;[a-zA-Z/!?]", body)
    if has_html or any(token.type == "code_block" or token.level > _MAX_NESTING for token in tokens):
        return code_block(text)
    return body


def _blocks(text: str) -> Iterator[str]:
    """Paragraphs and fenced code. Fences are rewritten at the margin, so that none stays open past its message."""
    lines = iter(text.split("\n"))
    prose: list[str] = []
    for line in lines:
        if opening := _FENCE.fullmatch(line):
            yield from _paragraphs(prose)
            prose = []
            yield _fenced(opening, lines)
        else:
            prose.append(line.rstrip())
    yield from _paragraphs(prose)


def _fenced(opening: re.Match[str], lines: Iterator[str]) -> str:
    """Take the lines up to the closing fence, or all that are left."""
    indent, fence, language = opening.groups()
    code = []
    for line in lines:
        if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
            break
        code.append(line.removeprefix(indent))
    language = "" if language.lower() in _DRAWN else language
    return code_block("\n".join(code)).replace("\n", f"{language}\n", 1)


def _paragraphs(lines: list[str]) -> Iterator[str]:
    for has_text, group in groupby(lines, bool):
        if has_text:
            rows = list(group)
            yield "\n".join(map(_table_row if _is_table(rows) else _line, rows))


def _is_table(rows: list[str]) -> bool:
    """Only a regular table counts, since viewers drop the surplus cells of a row."""
    return (
        len(rows) > 1
        and bool(_TABLE_RULE.fullmatch(rows[1]))
        and all(row[0] == row[-1] == "|" and row.count("|") == rows[1].count("|") and "\\" not in row for row in rows)
    )


def _table_row(row: str) -> str:
    # Viewers split a row into cells before they look for code, so no code span may cross a bar.
    return "|".join(map(_inline, row.split("|")))


def _line(line: str) -> str:
    marks = _LIST_AND_QUOTE_MARKS.match(line)
    start = marks.end() if marks else 0
    rest = line[start:]
    if _HEADING_OR_RULE.match(rest):
        return f"{line[:start]}\\{rest[0]}{_inline(rest[1:])}"
    if re.fullmatch(r"[0-9]+[.)]", rest):  # The answer "42." would be a list with nothing in it.
        return f"{line[:-1]}\\{line[-1]}"
    return line[:start] + _inline(rest)


def _inline(text: str, also: str = "") -> str:
    """Keep code spans, show addresses as code so that they do not become links, and escape the rest."""
    parts: list[str] = []
    end = 0
    for found in _CODE_OR_URL.finditer(text):
        # Two spans that touched would join their backticks into one run.
        parts.append(_escape(text[end : found.start()], also) or (" " if parts else ""))
        parts.append(found["code"] or f"`{found[0]}`")
        end = found.end()
    return "".join(parts) + _escape(text[end:], also)


def _escape(text: str, also: str) -> str:
    marks = f"{_INLINE_MARK.pattern}|[{also}]" if also else _INLINE_MARK.pattern
    # Some viewers do not honour a backslash before "<".
    return re.sub(marks, r"\\\g<0>", text).replace("<", "&lt;")
