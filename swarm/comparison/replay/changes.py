"""Comparing a request with its recording. Each is a list of texts, without ids or dates."""

import re
from collections.abc import Sequence
from datetime import date
from difflib import SequenceMatcher
from os.path import commonprefix

from swarm.models.base import Request
from swarm.models.media import FILES
from swarm.support.text import clip, to_json

HIDDEN = "[hidden]"
SHOWN_CHANGES, SHOWN_CHARACTERS, CONTEXT = 6, 400, 40
_TIME_OF_DAY = re.compile(r"(?<=<today>)(,? at |,? |T)\d\d?:\d\d(:\d\d(\.\d+)?)?")


def parts_of(request: Request) -> list[str]:
    """Without call ids, and without the reasoning that a provider wants back."""
    parts = []
    for message in request.messages:
        calls = (call["function"] for call in message.get("tool_calls") or ())
        content = message.get("content") or ""
        said = [content if isinstance(content, str) else to_json(content)]
        said += [f"{call['name']}({call['arguments']})" for call in calls]
        said += [f"file: {file['digest']}" for file in message.get(FILES, ())]
        parts.append(f"{message['role']}: " + "\n".join(filter(None, said)))
    parts += [f"offered tool: {to_json(tool.get('function', tool))}" for tool in request.tools]
    options = {name: getattr(request, name) for name in ("must_call", "response_format", "max_tokens")}
    return parts + [f"{name}: {to_json(value)}" for name, value in options.items() if value]


def without_days(part: str, days: Sequence[date]) -> str:
    """Replace these days with <today>. In a system prompt, the usual written forms of a date are replaced too."""
    for day in days:
        part = part.replace(day.isoformat(), "<today>")
    if not part.startswith("system: "):
        return part
    forms: list[str] = []
    for day in days:
        for number in (f"{day:%d}", day.day):
            forms += [f"{number} {month} {day.year}" for month in (f"{day:%B}", f"{day:%b}")]
            forms += [f"{month} {number}, {day.year}" for month in (f"{day:%B}", f"{day:%b}")]
        forms += [f"{day:%d/%m/%Y}", f"{day:%m/%d/%Y}", f"{day:%d.%m.%Y}", f"{day:%Y/%m/%d}", f"{day:%A}"]
    return _TIME_OF_DAY.sub("", re.sub(rf"\b({'|'.join(map(re.escape, forms))})\b", "<today>", part))


def same(recorded: str, now: str) -> bool:
    """Equality, except that a secret hidden in the recording matches any one word, or nothing."""
    if recorded == now or HIDDEN not in recorded:
        return recorded == now
    return bool(re.fullmatch(r"\S{0,4096}?".join(map(re.escape, recorded.split(HIDDEN))), now))


def difference(recorded: list[str], now: list[str]) -> str:
    """Lines that start with - for what was recorded, and with + for what is asked now."""
    now = [next((old for old in recorded if same(old, part)), part) for part in now]
    changes = [
        step for step in SequenceMatcher(None, recorded, now, autojunk=False).get_opcodes() if step[0] != "equal"
    ]
    lines = []
    for _, start, end, new_start, new_end in changes[:SHOWN_CHANGES]:
        old, new = "\n".join(recorded[start:end]), "\n".join(now[new_start:new_end])
        head = len(commonprefix([old, new]))  # noqa: RUF071
        tail = len(commonprefix([old[head:][::-1], new[head:][::-1]]))  # noqa: RUF071
        lines += [f"{sign} {_excerpt(text, head, tail)}" for sign, text in (("-", old), ("+", new)) if text]
    if len(changes) > SHOWN_CHANGES:
        lines.append(f"and {len(changes) - SHOWN_CHANGES} more changes")
    return "\n".join(lines)


def _excerpt(text: str, head: int, tail: int) -> str:
    """The label of a part, and its text around what lies between an unchanged head and tail."""
    label = text.partition(": ")[0] + ": "
    start, end = max(head - CONTEXT, 0), len(text) - max(tail - CONTEXT, 0)
    start = start if start > len(label) else 0
    shown = (f"{label}…" if start else "") + clip(text[start:end], SHOWN_CHARACTERS) + "…" * (end < len(text))
    return shown.replace("\n", "\\n")
