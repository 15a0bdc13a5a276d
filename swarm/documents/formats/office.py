"""Office, OpenDocument, RTF and EPUB files, which anydoc parses.

anydoc skips some of what a person sees, such as headers, comments and tracked changes. So each format's `reveal` first
rewrites those as ordinary text. anydoc's own Markdown is not used: it has no pictures, and its escapes and bold marks
would split the addresses and numbers that guardrails look for.
"""

import re
from collections.abc import Iterable
from itertools import groupby

import anydoc

from swarm.documents.formats import excel, opendocument, powerpoint, rtf, word
from swarm.documents.formats.package import Package
from swarm.documents.formats.reading import MERGED, TICKS, Reading, one_line, paragraphs, table
from swarm.documents.readers import MEDIA_TYPES, Document
from swarm.documents.workers import Unreadable

_REVEAL = {"docx": word.reveal, "xlsx": excel.reveal, "pptx": powerpoint.reveal}
_REVEAL |= dict.fromkeys(("odt", "ods", "odp"), opendocument.reveal)
_OLD = (
    "[This older format is read only in part. Headers, comments, text boxes, equations and charts may be missing, and "
    "struck, deleted or raised text may pass for ordinary text.]"
)


def read_office(reading: Reading, data: bytes, kind: anydoc.Format) -> Document:
    extension, notes, title = str(kind), list[str](), ""
    if data.startswith(b"PK"):
        package = Package(data)
        if reading.whole:
            package.hide_all(reading)
        if kind in _REVEAL:
            notes = _REVEAL[kind](package, reading)
        title, data = package.title(), package.saved()
    else:
        reading.partly_read = True  # Of what these formats hide, only plain runs of letters are found.
        runs = re.findall(rb"[ -~]{8,}|(?:[ -~]\0){8,}", data) if reading.whole else []
        reading.hidden += [run.replace(b"\0", b"").decode() for run in runs if not re.fullmatch(rb"[\da-f]+", run)]
        if kind == "rtf":
            data = rtf.reveal(data)
        else:
            extension, notes = "xls" if kind == "xlsx" else kind, [_OLD]
    try:
        parsed = anydoc.to_document(data, kind)
    except anydoc.EncryptedError:
        raise Unreadable("is encrypted. Save a copy without the password") from None
    except anydoc.ResourceLimitError as error:
        raise Unreadable(f"is too large to read ({error!s:.100})") from None
    text = paragraphs([_Writer(parsed, reading).whole(), *notes])
    return Document(text, title, media_type=MEDIA_TYPES[extension])


class _Writer:
    def __init__(self, parsed: anydoc.Document, reading: Reading) -> None:
        self._parsed, self._reading, self._assets = parsed, reading, parsed.assets
        self._notes = {note.id: number for number, note in enumerate(parsed.notes, 1)}

    def whole(self) -> str:
        body = self._blocks(self._parsed.blocks)
        notes = [f"[^{self._notes[note.id]}]: {self._blocks(note.blocks)}" for note in self._parsed.notes]
        return paragraphs([body, *notes])

    def _blocks(self, blocks: Iterable[anydoc.Block]) -> str:
        return paragraphs(map(self._block, blocks))

    def _block(self, block: anydoc.Block) -> str:
        if grid := block.table:
            return table([[self._blocks(one.cell.blocks) if one.cell else MERGED for one in row] for row in grid.grid])
        if listed := block.list:
            items = (
                f"{item.marker_label or _marker(listed.marker, number)} {self._blocks(item.blocks)}"
                for number, item in enumerate(listed.items, listed.start)
            )
            return "\n".join(re.sub(r"\n+", "\n  ", item) for item in items)
        text = self._inlines(block.content or ()).strip() or block.text or self._blocks(block.blocks or ())
        forms = {"heading": f"{'#' * (block.level or 1)} {one_line(text)}", "math": f"$${text}$$"}
        return forms.get(block.kind, text) if text else "---" * (block.kind == "rule")

    def _inlines(self, inlines: Iterable[anydoc.Inline]) -> str:
        runs = groupby(inlines, lambda one: bool(one.style and one.style.strike))
        texts = ((struck, "".join(map(self._inline, run))) for struck, run in runs)
        return "".join(f"~~{text}~~" if struck and text.strip() else text for struck, text in texts)

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "link":
                text, target = self._inlines(inline.content or ()), inline.target
                return f"[{text}]({target.value})" if target and target.kind != "anchor" else text
            case "image":
                at, alt = inline.source.asset_id if inline.source else None, inline.alt or ""
                if at is not None and "ole-object" in self._assets[at].media_type:
                    return f"[Embedded object, not read: {alt.removeprefix('Embedded object: ')}]"
                return self._reading.picture(b"" if at is None else self._assets[at].data, alt)
            case "note_ref":
                return f"[^{self._notes.get(inline.note_id or '', '?')}]"
            case "math":
                return f"${inline.text}$"
            case "checkbox":
                return TICKS[bool(inline.checked)]
        return "\n" if inline.kind == "line_break" else inline.text or ""


def _marker(kind: str, number: int) -> str:
    """A list item's label as it is displayed, since the text may refer to "clause (b)"."""
    label = str(number)
    if kind.endswith("alpha") and number > 0:
        label = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26 % 10)
    elif kind.endswith("roman") and 0 < number < 40:
        label = "x" * (number // 10) + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[number % 10]
    return "-" if kind == "bullet" else f"{label.upper() if kind.startswith('upper') else label}."
