"""Entries as they are stored. Fields that have their default are left out, and unknown ones are passed over."""

from collections.abc import Iterable
from dataclasses import MISSING, dataclass, fields
from datetime import UTC, datetime
from typing import Any

from swarm.log.entries import KINDS, MAIN, Entry, Part
from swarm.pauses import Pauses
from swarm.support.calls import Call, Usage

Stored = dict[str, Any]
_CLASSES = {cls.kind: cls for cls in KINDS}
_DEFAULTS: dict[type[Entry], dict[str, Any]] = {
    cls: {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(cls)} | {"id": ""}
    for cls in KINDS
}
# The stored names of the fields that stand at the top of an entry. All others stand under "data".
_TOP = {
    name: name for name in ("text", "agent", "id", "calls", "call", "tool", "outcome", "holder", "usage", "seconds")
}
_TOP["branch"] = "line"


@dataclass
class EntryRow:
    """`turn` counts undone turns too. It is 0 for what happened between turns, which no undo takes back."""

    seq: int
    turn: int
    undone: int
    at: float
    stored: dict[str, Any]

    @property
    def entry(self) -> Entry:
        return load(self.stored)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def dump(entry: Entry) -> Stored:
    stored: Stored = {"kind": entry.kind}
    for name, default in _DEFAULTS[type(entry)].items():
        value = getattr(entry, name)
        if value == default:
            continue
        if name == "usage":
            value = [getattr(value, part) for part in Usage.__slots__]
        elif name in ("calls", "parts"):
            value = [_present(item) for item in value]
        elif name == "pending":
            value = value.as_dicts()
        if name in _TOP:
            stored[_TOP[name]] = value
        else:
            stored.setdefault("data", {})[name] = value
    return stored


def load(stored: Stored) -> Entry:
    cls = _CLASSES.get(stored["kind"], Entry)
    given = {**stored.get("data", {}), **stored, "branch": stored.get("line", MAIN)}
    known = {name: given[name] for name in _DEFAULTS[cls].keys() & given.keys()}
    if "usage" in known:
        known["usage"] = Usage(*known["usage"][: len(Usage.__slots__)])
    if "pending" in known:
        known["pending"] = Pauses.from_dicts(known["pending"])
    for name, part in (("calls", Call), ("parts", Part)):
        if name in known:
            known[name] = [part(**{key: item[key] for key in item.keys() & part.__slots__}) for item in known[name]]
    return cls(**known)


def digests_in(entries: Iterable[Stored]) -> set[str]:
    """Those of all the bytes that these entries name."""
    parts = (part for stored in entries for part in stored.get("data", {}).get("parts", ()))
    return {part[key] for part in parts for key in ("digest", "text_digest") if key in part}


def _present(item: Call | Part) -> dict[str, Any]:
    values = ((name, getattr(item, name)) for name in item.__slots__ if name != "text")
    return {name: value for name, value in values if value or isinstance(value, str)}
