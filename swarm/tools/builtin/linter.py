"""Checking Python code with flake8. The code is read, and never run."""

import ast
import re
import subprocess
import sys
import textwrap
from typing import Annotated

from swarm.support.errors import ToolError
from swarm.support.text import plural, shorten

_FENCE = re.compile(r"(`{3,}|~{3,})(?:[ \t]*([\w+#.-]*)[^\n`]*\n|(?:python3? )?)(.*?)(?:\1|\Z)", re.DOTALL)
_PYTHON = {"", "python", "python3", "py", "py3", "text"}
# Only rules about faults are selected, and none about layout.
_OPTIONS = "--isolated --disable-noqa --color never --select E4,E7,E9,F,B0,W6 --extend-ignore E704"
_FINDING = re.compile(r"^stdin:(\d+):\d+: (\w+) (.*)", re.MULTILINE)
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
    except ValueError as error:
        return SyntaxError(str(error))
    except (RecursionError, MemoryError):
        raise ToolError("The code was not checked: it is nested too deeply.") from None
    return None


def _report(code: str) -> str:
    lines = code.split("\n")

    def entry(row: int, message: str) -> str:
        source = shorten(lines[row - 1], 100) if row <= len(lines) else ""
        return f"Line {row}: {shorten(message, 200)}" + (f"\n    {source}" if source else "")

    if error := _parse_error(code):
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        return f"The code has a syntax error in Python {version}.\n{entry(error.lineno or 1, error.msg)}"
    if not (findings := _flake8(code)):
        return "No problems found: the syntax is valid and flake8 has no findings. The code was not run."
    entries = [entry(int(row), f"{shorten(message, 190)} ({rule})") for row, rule, message in findings[:_MAX_FINDINGS]]
    if len(findings) > _MAX_FINDINGS:
        entries.append(f"And {len(findings) - _MAX_FINDINGS} more.")
    return "\n".join([f"Found {plural(len(findings), 'problem')}.", *entries])


def _flake8(code: str) -> list[tuple[str, str, str]]:
    """The line, rule and message of each finding."""
    # -P stops Python from importing a file in the current folder in place of one of flake8's modules.
    command = [sys.executable, "-P", "-X", "utf8", "-m", "flake8", *_OPTIONS.split(), "-"]
    try:
        done = subprocess.run(command, input=code, capture_output=True, timeout=20, encoding="utf-8", errors="replace")
    except (OSError, subprocess.TimeoutExpired):
        raise ToolError("The code was not checked: flake8 did not start, or took too long.") from None
    findings = _FINDING.findall(done.stdout)
    if done.returncode and not findings:
        raise ToolError("The code was not checked: flake8 failed on it. It may be nested too deeply.")
    return findings
