"""Checking Python code with ruff. The code is read, and never run."""

import ast
import json
import os
import re
import subprocess
import textwrap
from typing import Annotated, Any

from swarm.support.errors import ToolError
from swarm.support.folding import shorten

_FENCE = re.compile(r"(`{3,}|~{3,})(?:[ \t]*([\w+#.-]*)[^\n`]*\n|(?:python3? )?)(.*?)(?:\1|\Z)", re.DOTALL)
_PYTHON = {"", "python", "python3", "py", "py3", "text"}
# Rules about faults, not about layout. A fixed target keeps the verdict the same whichever Python runs this.
_OPTIONS = "check --isolated --no-cache --ignore-noqa --select E4,E7,E9,F,B,PLE,W6 --target-version py314"
_MAX_LENGTH = 200_000
_MAX_FINDINGS = 15


def check_code(code: Annotated[str, "The Python code, exactly as written."]) -> str:
    """Check Python code for syntax errors and likely bugs, without running it."""
    if len(code) > _MAX_LENGTH:
        raise ToolError(f"The code is too long to check: the limit is {_MAX_LENGTH:,} characters.")
    blocks = _blocks(code.replace("\r\n", "\n").replace("\r", "\n").encode(errors="replace").decode())
    if len(blocks) == 1:
        return _report(blocks[0])
    if len(blocks) > 10:
        raise ToolError("There are too many blocks of code: give at most 10 at a time.")
    return "\n\n".join(f"Block {number}: {_report(block)}" for number, block in enumerate(blocks, 1))


def _blocks(text: str) -> list[str]:
    """The code without Markdown's fences. A fence inside a Python string is part of the code."""
    fences = _FENCE.findall(text) if _parse_error(textwrap.dedent(text)) and _opens_with_fence(text) else []
    blocks = [body for _, language, body in fences if language.lower() in _PYTHON]
    if fences and not blocks:
        raise ToolError(f"Only Python can be checked, and this code is marked as {shorten(fences[0][1], 20)}.")
    if not fences:
        blocks = [re.sub(r"\A\s*`([^`]*)`\s*\Z", r"\1", text)]
    if not (blocks := [textwrap.dedent(block) for block in blocks if block.strip()]):
        raise ToolError("There is no code to check. Ask the user for it.")
    return blocks


def _opens_with_fence(text: str) -> bool:
    first = re.search(r"```|~~~|\"\"\"|'''|#.*", text)
    while first and first[0].startswith("#"):
        first = first.re.search(text, first.end())
    return bool(first and first[0] in ("```", "~~~"))


def _parse_error(code: str) -> SyntaxError | None:
    try:
        ast.parse(code)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("cannot be parsed")
    return None


def _report(code: str) -> str:
    findings = sorted(_ruff(code), key=lambda finding: (finding["location"]["row"], finding["location"]["column"]))
    if not findings:
        return "No problems found: the syntax is valid and ruff has no findings. The code was not run."
    lines = code.split("\n")

    def entry(row: int, message: str) -> str:
        source = shorten(lines[row - 1], 100) if row <= len(lines) else ""
        return f"Line {row}: {shorten(message, 200)}" + (f"\n    {source}" if source else "")

    # What follows a syntax error is mostly its echo, so only the first is told.
    if broken := next((finding for finding in findings if finding["code"] in (None, "invalid-syntax")), None):
        row, message = broken["location"]["row"], broken["message"]
        # Python words these better, and knows where a bracket opened, but may not know the newest syntax.
        if (error := _parse_error(code)) and error.lineno and (error.lineno == row or "never closed" in error.msg):
            row, message = error.lineno, error.msg
        return f"The code has a syntax error.\n{entry(row, message)}"
    entries = [entry(f["location"]["row"], f"{f['message']} ({f['code']})") for f in findings[:_MAX_FINDINGS]]
    if len(findings) > _MAX_FINDINGS:
        entries.append(f"And {len(findings) - _MAX_FINDINGS} more.")
    return "\n".join([f"Found {len(findings)} problem{'s' * (len(findings) > 1)}.", *entries])


def _ruff(code: str) -> list[dict[str, Any]]:
    from ruff import find_ruff_bin

    # RUFF_OUTPUT_FILE, for one, would send the findings elsewhere.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RUFF_")}
    try:
        command = [find_ruff_bin(), *_OPTIONS.split(), "--output-format", "json", "--stdin-filename", "snippet.py"]
        done = subprocess.run(command, input=code.encode(), capture_output=True, timeout=20, env=environment)
        findings: list[dict[str, Any]] = json.loads(done.stdout)
    except OSError as error:
        raise ToolError(f"The code was not checked, because ruff could not be started: {error}") from None
    except (subprocess.TimeoutExpired, ValueError):
        raise ToolError("The code was not checked: ruff gave up on it. It may be nested too deeply.") from None
    return findings
