"""What every reader shares: the pictures and hidden text found so far, and how tables and changes are written."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from swarm.documents.pictures import Picture
from swarm.documents.pictures.fitting import fitted
from swarm.documents.readers import Document
from swarm.documents.workers import Unreadable

MERGED = "(merged)"
TICKS = {True: "☒", False: "☐"}
STRUCK, RAISED, LOWERED = ("~~", "~~"), ("<sup>", "</sup>"), ("<sub>", "</sub>")
INSERTED, DELETED = ("[inserted: ", "]"), ("[deleted: ", "]")
_MAX_PICTURES, _DEEPEST = 9, 4
# Word's symbol fonts put their signs among Unicode's private characters.
_SIGNS = str.maketrans("\uf0fc\uf0fb\uf0fe\uf0fd\uf078\uf0a8\uf06f\uf071\uf0b7\uf0a7", "✓✗☑☒☒☐☐☐•▪")


@dataclass
class Reading:
    """One file, with the files inside it. Only a `whole` reading collects pictures and hidden text."""

    read: Callable[["Reading", str, bytes], Document]
    whole: bool
    depth: int = 0
    pictures: list[Picture] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    partly_read: bool = False
    _numbers: dict[bytes, str] = field(default_factory=dict)

    def picture(self, data: bytes, description: str = "") -> str:
        """Keep a picture, and return the mark that stands for it in the text."""
        if self.whole and data and data not in self._numbers:
            self._numbers[data], room = "", _MAX_PICTURES - len(self.pictures)
            with suppress(Exception):  # A picture that cannot be used keeps its mark.
                if room and (found := fitted(data)[:room]):
                    self._numbers[data] = ",".join(f" {len(self.pictures) + at + 1}" for at in range(len(found)))
                    self.pictures += found
        label = f"Picture{self._numbers.get(data) or ', not shown'}"
        return f"[{label}: {one_line(description)}]" if description.strip() else f"[{label}]"

    def inner(self, name: str, data: bytes) -> Document:
        """A file inside this one that a person would open, such as an email's attachment."""
        if self.depth >= _DEEPEST:
            raise Unreadable("is inside too many other files")
        self.depth += 1
        try:
            return self.read(self, name, data)
        finally:
            self.depth -= 1

    def hide_file(self, name: str, data: bytes) -> None:
        """A file inside this one that only guardrails read."""
        with self.or_partly():
            apart = replace(self, pictures=list(self.pictures), _numbers={})
            self.hidden.append(apart.inner(name, data).text)
            self.partly_read |= apart.partly_read

    @contextmanager
    def or_partly(self) -> Iterator[None]:
        try:
            yield
        except Exception:  # A damaged part can raise almost anything.
            self.partly_read = True

    def finish(self, document: Document) -> Document:
        document.text = document.text.translate(_SIGNS)
        if self.whole:
            shown = {piece.strip() for piece in re.split(r"[\n|]", document.text)}
            lines = (line.strip() for text in self.hidden for line in text.splitlines())
            document.hidden = "\n".join(line for line in dict.fromkeys(lines) if line and line not in shown)
        return replace(document, pictures=self.pictures, partly_read=self.partly_read)


def one_line(text: str) -> str:
    return " ".join(text.split())


def paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def comment(text: str, author: str | None = None) -> str:
    return f" [Comment{f' by {author}' if author else ''}: {one_line(text)}]"


def table(rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table without its empty rows. One of a single column is only a frame around paragraphs."""
    rows = [row for row in rows if any(cell.strip() not in ("", MERGED) for cell in row)]
    if (width := max(map(len, rows), default=0)) < 2:
        return paragraphs(row[0] for row in rows)
    cells = [[re.sub(r"\s*\n\s*", " <br> ", cell.strip()).replace("|", r"\|") for cell in row] for row in rows]
    cells.insert(1, ["---"] * width)
    return "\n".join(f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in cells)
