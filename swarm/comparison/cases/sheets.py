"""Cases from a CSV file, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from swarm.support.errors import UsageError

# A title or a few remarks may stand above the heading.
ROWS_ABOVE = 10
# Each column, and the headings that name it, in lower case and without spaces.
_COLUMNS = {
    "user": "user message messages usermessage text utterance query question input request",
    "agent": "agent expectedagent expectedagents expected label route",
    "tools": "tools tool expectedtools expectedtool",
    "contains": "contains expectedtext",
    "never_tools": "nevertools nevertool",
    "never_contains": "nevercontains",
    "sources": "sources expectedsource expectedsources",
    "status": "status expectedstatus",
    "rubric": "rubric",
    "id": "id case",
}


def rows_of(
    path: Path, text: str, agents: Collection[str], warn: Callable[[int, str], None]
) -> Iterator[tuple[int, Callable[[], Any]]]:
    """Each row's line number, and a function that gives its case."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    layouts = [layout for delimiter in ",;\t" for layout in _layouts(text, delimiter, agents)]
    if not layouts:
        raise UsageError(f'{path}, line 1: a row at the top should name the columns, such as "message" and "agent".')
    _, skipped, delimiter, columns = max(layouts, key=lambda layout: layout[0])
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True)
    number = 1
    try:
        for place, row in enumerate(reader):
            cells = [cell.strip() for cell in row]
            for heading in (cell for cell in cells if place == skipped - 1 and cell and not _column(cell)):
                [near] = get_close_matches(heading[:200].lower(), _COLUMNS, 1, 0)
                warn(number, f'"{heading}" is not a known column, so it is ignored. The nearest known one is "{near}".')
            if place >= skipped and any(cells) and cells != ["```"]:
                yield number, partial(_case, cells, columns, agents)
            number = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {number} is not valid CSV: {error}. Look for a stray quote.") from None


def _layouts(text: str, delimiter: str, agents: Collection[str]) -> Iterator[tuple[int, int, str, list[str]]]:
    """Ways to read the file: how many columns each recognises, the rows before the cases, and the columns."""
    rows = islice(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), ROWS_ABOVE)
    for place, row in enumerate(rows):
        if len(row) > 1 and _agents(row[1], agents)[0] in agents:  # the cases have begun
            if not any(line.strip() for line in text.split("\n", place)[:place]):
                yield 2, place, delimiter, ["user", "agent"]
            return
        columns = [_column(cell) for cell in row]
        if "user" in columns:
            yield len(set(columns) - {""}), place + 1, delimiter, columns


def _column(cell: str) -> str:
    word = re.sub(r"[\W_]", "", cell.lower())
    return next((key for key, spellings in _COLUMNS.items() if word in spellings.split()), "")


def _agents(cell: str, agents: Collection[str]) -> list[str]:
    spelt = {name.lower(): name for name in agents}
    return [name if name in agents else spelt.get(name.lower(), name) for name in _listed(cell)] or [""]


def _listed(cell: str) -> list[str]:
    return [item.strip() for item in re.split(r"[,;|+]", cell) if item.strip()]


def _case(cells: list[str], columns: list[str], agents: Collection[str]) -> dict[str, Any]:
    if any(cells[len(columns) :]):
        raise UsageError("it has more cells than there are columns. Put quotes around a message that has commas.")
    row = {column: cell for column, cell in reversed(list(zip(columns, cells, strict=False))) if cell}
    if "agent" not in columns and row.get("", "").lower() in (name.lower() for name in agents):
        raise UsageError(f'"{row[""]}" is an agent, but no column is headed "agent". Rename that column.')
    turn: dict[str, Any] = {"user": row.get("user", ""), "contains": row.get("contains")}
    turn["agent"] = _agents(row["agent"], agents) if "agent" in row else None
    turn["tools"] = _listed(row["tools"]) if "tools" in row else None
    turn["never_tools"] = _listed(row["never_tools"]) if "never_tools" in row else None
    turn["sources"] = _listed(row["sources"]) if "sources" in row else None
    turn |= {key: row[key] for key in ("never_contains", "status", "rubric") if key in row}
    return {"id": row.get("id", ""), "turns": [turn]}
