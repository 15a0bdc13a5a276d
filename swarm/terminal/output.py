"""The two output streams, and making text harmless before it reaches them."""

import atexit
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TextIO

from swarm.support.secrets import redact

if TYPE_CHECKING:
    from rich.console import Console

# Control characters, the marks that reorder text on screen, and what UTF-8 cannot encode.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSEEN = re.compile("[\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]")


def safe(text: str) -> str:
    """Text without secrets or escape codes. A control character shows as its symbol, such as ␛."""
    text = redact(text).replace("\r\n", "\n")
    return _HARMFUL.sub(lambda found: chr(0x2400 + ord(found[0])) if found[0] < " " else "\ufffd", text)


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(safe(redact(text)[: width * 4]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def source_lines(sources: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """Each line of a passage is marked, so that none can pass for a source or for the answer."""
    for one in sources:
        yield " ".join(safe(f"[{one['number']}] {one['title']} {one['url'] or ''}").split())
        yield from (f"    > {line}" for line in safe(one["passage"]).splitlines() if line.strip())


def exact_json(value: Any, indent: int | None = None, ascii_only: bool = False) -> str:
    """JSON that loses nothing and is as harmless as `safe` text."""
    text = json.dumps(value, ensure_ascii=ascii_only, indent=indent)
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


class Output:
    """Answers go to `answers`; progress and errors go to standard error."""

    def __init__(self, answers: TextIO) -> None:
        self.answers = answers
        self.printed_json = False
        self.held: list[str] | None = None

    @contextmanager
    def holding_prints(self) -> Iterator[None]:
        """Keep what tools print until the end of the block, so that it does not garble a prompt."""
        self.held = held = list[str]()
        try:
            yield
        finally:
            self.held = None
            if held:
                print("".join(held).removesuffix("\n"), file=sys.stderr, flush=True)

    @cached_property
    def out(self) -> "Console":
        return _console(self.answers)

    @cached_property
    def err(self) -> "Console":
        return _console(sys.stderr)

    def write(self, text: str) -> None:
        print(safe(text), file=self.answers, flush=True)

    def json(self, value: Any, indent: int | None = None) -> None:
        ascii_only = "utf" not in self.answers.encoding.lower()
        self.printed_json = True
        print(redact(exact_json(value, indent, ascii_only)), file=self.answers, flush=True)

    def note(self, text: str, style: str = "dim") -> None:
        if sys.stderr.isatty():
            self.err.print(safe(text), style=style, soft_wrap=True)
        else:
            print(safe(text), file=sys.stderr, flush=True)

    def error(self, text: str) -> None:
        self.note(f"Error: {text}", "red")


@cache
def output() -> Output:
    """Keep standard output for answers. From here on, what a tool or its child prints goes to standard error."""
    sys.stdout.flush()
    answers = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(2, 1)
    sys.stdout = _ToStderr(sys.stderr.buffer, encoding=sys.stderr.encoding, errors="replace", write_through=True)
    atexit.register(_close, answers)
    return Output(answers)


def _close(answers: TextIO) -> None:
    """If its reader has gone, Python 3.13 and later would print an error when they finalise the file."""
    with suppress(OSError):
        answers.close()


class _ToStderr(io.TextIOWrapper):
    def write(self, text: str) -> int:
        held = output().held
        (sys.stderr.write if held is None else held.append)(safe(text))
        return len(text)

    def close(self) -> None:
        self.flush()  # the buffer is standard error's


def _console(file: TextIO) -> "Console":
    from rich.console import Console

    width = None if file.isatty() or "COLUMNS" in os.environ else 160
    return Console(file=file, markup=False, emoji=False, highlight=False, width=width)
