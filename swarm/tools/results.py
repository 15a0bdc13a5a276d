"""A tool's result as text for a model. Types such as data frames are recognised by their methods, without imports."""

import dataclasses
import inspect
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from functools import cached_property
from io import IOBase
from itertools import islice
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from swarm.documents.attachments import MAX_FILES, Attachment, content_of, read_all
from swarm.documents.pictures import picture_type
from swarm.support.errors import UsageError
from swarm.support.text import to_json

MOST_ITEMS = 100_000  # of one generator
_MOST_OBJECTS, _DEEPEST_OBJECT = 100_000, 6  # Following attributes without a limit could read the whole program.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_TEXT_BLOCK = {"type", "text", "id", "index", "annotations", "extras", "cache_control"}


class Illustrated(str):
    """The text of a result that has pictures too. It is a `str`, so that hooks and adapters pass it on as it is."""

    pictures: tuple[bytes, ...] = ()

    def read(self) -> tuple[list[Attachment], list[str]]:
        """The pictures as a model takes them, and a line for each that is left out. This is slow, so use a thread."""
        files: tuple[Attachment, ...] = ()
        left_out = []
        for data in self.pictures:
            try:
                files = read_all([*files, data])
            except UsageError as reason:
                left_out.append(f"[picture left out: {reason}]")
        return list(files), left_out


def joined(texts: list[str], separator: str = "\n") -> str:
    """Like `str.join`, but the pictures are kept."""
    pictures = [picture for text in texts if isinstance(text, Illustrated) for picture in text.pictures]
    if not pictures:
        return separator.join(texts)
    more = [f"[only the first {MAX_FILES} pictures are shown]"] if len(pictures) > MAX_FILES else []
    whole = Illustrated(separator.join([*texts, *more]))
    whole.pictures = tuple(pictures[:MAX_FILES])
    return whole


def as_picture(data: bytes) -> str | None:
    """None if the bytes are not a picture."""
    if not picture_type(data):
        return None
    text = Illustrated("[picture]")
    text.pictures = (data,)
    return text


def as_text(result: Any) -> str:
    if isinstance(result, str) and not isinstance(result, Enum):
        return result
    if result is None:
        return "Done."
    if isinstance(result, bytes | bytearray):
        return as_picture(bytes(result)) or result.decode(errors="replace")
    if is_a(result, "BaseMessage"):
        return as_text(result.content)
    try:
        if isinstance(result, list | tuple) and any(isinstance(one, bytes) and picture_type(one) for one in result):
            return joined([as_text(item) for item in result])
        if isinstance(result, list) and (text := _from_blocks(result)) is not None:
            return text
        if isinstance(result, dict) and (text := _block_picture(result)):
            return text
        if isinstance(result, dict) and any(isinstance(key, tuple) for key in result):
            return str({key: _JsonConverter().read(value) for key, value in result.items()})  # JSON has no such keys
        return to_json(_JsonConverter().read(result))
    except Exception:  # the tool has run, and must not look as if it had failed
        return _label(result)


def is_a(value: Any, name: str) -> bool:
    """`isinstance` for a class of LangChain or LangGraph, which are slow to import."""
    return any(one.__name__ == name and one.__module__.startswith("lang") for one in type(value).__mro__)


def rows_of(source: Iterator[Any]) -> Iterator[Any]:
    """A database cursor's rows with the names of their columns. Any other iterator is left as it is."""
    if not _has(source, "fetchall") or not getattr(source, "description", None):
        return source
    names = [column[0] for column in source.description]  # type: ignore[attr-defined]
    return (_record(names, row) if type(row) is tuple else row for row in source)


class _JsonConverter:
    """Turns one value into JSON data."""

    def __init__(self) -> None:
        self._open: set[int] = set()
        self._objects = self._depth = 0

    def read(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return self.read(value.value)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, bytes | bytearray):
            return "[picture: not shown]" if picture_type(bytes(value[:64])) else value.decode(errors="replace")
        if id(value) in self._open:
            return _label(value)
        self._open.add(id(value))
        try:
            return self._read(value)
        except Exception:  # One part that cannot be read must not lose the rest.
            return _own_text(value, "__str__") or _own_text(value, "__repr__") or _label(value)
        finally:
            self._open.remove(id(value))

    def _read(self, value: Any) -> Any:
        if isinstance(value, IOBase | type) or inspect.isroutine(value) or inspect.ismodule(value):
            return _label(value)
        if isinstance(value, BaseModel):
            # Use the model's own serializers, and `read` for any field that they cannot turn into JSON.
            with suppress(ValueError):
                return value.model_dump(mode="json", by_alias=True, fallback=self.read, warnings=False)
            return self.read(value.model_dump(by_alias=True, warnings=False))
        if (content := _content(value)) is not value:
            return self.read(content)
        if isinstance(value, Mapping):
            return {self._key(key): self.read(item) for key, item in value.items()}
        if isinstance(value, Set):
            with suppress(TypeError):
                value = sorted(value)
        if isinstance(value, list | tuple | Set):
            return [self.read(item) for item in value]
        if not isinstance(value, Iterator | deque):
            with suppress(ValueError):
                return to_jsonable_python(value)  # dates, paths, decimals and the like
        return _own_text(value, "__str__") or self._read_object(value)

    def _read_object(self, value: Any) -> Any:
        self._objects += 1
        if self._depth >= _DEEPEST_OBJECT or self._objects > _MOST_OBJECTS:
            return _label(value)
        self._depth += 1
        try:
            found = {name: self.read(item) for name, item in _attributes(value).items()}
            if not isinstance(value, Iterable):
                return found or _own_text(value, "__repr__") or _label(value)
            source = rows_of(value) if isinstance(value, Iterator) else iter(value)
            items = [self.read(item) for item in islice(source, MOST_ITEMS)]
            items += [f"[stopped after {MOST_ITEMS:,} items: there are more]" for _ in islice(source, 1)]
            alone = not found or isinstance(value, Iterator | range | deque)
            return items if alone else found if items in found.values() else {"items": items} | found
        finally:
            self._depth -= 1

    def _key(self, key: Any) -> str:
        return text if isinstance(text := self.read(key), str) else to_json(text)


def _content(value: Any) -> Any:
    """A table, an array or a record as lists and dicts. Anything else is returned as it is."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if _has(value, "iloc", "to_dict"):  # pandas
        return _pandas_rows(value.to_frame() if _has(value, "to_frame") else value)
    if _has(value, "collect", "collect_schema"):  # a lazy frame of polars
        return value.collect()
    if _has(value, "dtype", "tolist"):  # numpy
        if value.dtype.kind in "mM":  # `tolist` would give nanoseconds
            return value.astype(str).tolist()
        if value.dtype.names and value.ndim == 1:
            return [_record(value.dtype.names, row) for row in value.tolist()]
    for method in ("to_dicts", "to_pylist", "tolist", "to_list", "_asdict"):
        if _has(value, method):
            return getattr(value, method)()
    if _has(value, "keys", "__getitem__") and not isinstance(value, Mapping):  # a database row
        names = list(value.keys())
        return _record(names, [value[name] for name in names] if len(set(names)) == len(names) else list(value))
    return value


def _pandas_rows(frame: Any) -> list[dict[Any, Any]]:
    if any(frame.index.names) or list(frame.index) != list(range(len(frame))):
        frame = frame.reset_index(allow_duplicates=True)
    return [_record(frame.columns, row) for row in frame.itertuples(index=False, name=None)]


def _record(names: Iterable[Any], row: Iterable[Any]) -> dict[Any, Any]:
    record: dict[Any, Any] = {}
    for name, cell in zip(names, row, strict=True):
        while name in record:  # A join may give two columns one name.
            name = f"{name}_"
        record[name] = cell
    return record


def _attributes(value: Any) -> dict[str, Any]:
    """Its public attributes. Properties may have side effects, so they are read only if there are no others."""
    stored = [*getattr(value, "__dict__", ()), *_members(value, inspect.ismemberdescriptor)]
    computed = _members(value, lambda member: isinstance(member, property | cached_property))
    found = {}
    for name in [name for name in stored if not name.startswith("_")] or computed:
        with suppress(Exception):
            found[name] = getattr(value, name)
    return found


def _members(value: Any, wanted: Any) -> list[str]:
    members = (member for kind in type(value).__mro__ for member in vars(kind).items())
    return [name for name, member in members if not name.startswith("_") and wanted(member)]


def _from_blocks(blocks: list[Any]) -> str | None:
    """The text of a list of content blocks, or None if the list is ordinary data."""
    if not all(isinstance(block, str) or (isinstance(block, dict) and "type" in block) for block in blocks):
        return None
    texts = [_block_text(block) if isinstance(block, dict) else None for block in blocks]
    if all(text is None for text in texts):
        return None
    return joined([as_text(block) if text is None else text for block, text in zip(blocks, texts, strict=True)])


def _block_picture(block: dict[str, Any]) -> str | None:
    content = content_of(block) if block.get("type") in ("image", "image_url") else None
    return as_picture(content[1]) if content else None


def _block_text(block: dict[str, Any]) -> str | None:
    if block["type"] == "text" and isinstance(block.get("text"), str) and block.keys() <= _TEXT_BLOCK:
        return str(block["text"])
    if block["type"] not in ("image", "image_url", "audio", "video", "file", "document"):
        return None
    if picture := _block_picture(block):
        return picture
    inner = block.get("source") or block.get("image_url")
    inner = inner if isinstance(inner, dict) else {"url": inner}
    encoded = "base64" in (*block, block.get("source_type"), inner.get("type")) or {"data", "mimeType"} <= block.keys()
    if encoded or str(inner.get("url")).startswith("data:"):
        return f"[{block['type'].removesuffix('_url')} left out: only text can be shown]"
    return None


def _has(value: Any, *names: str) -> bool:
    """Checks the class, because proxies and mocks claim to have every attribute."""
    return all(hasattr(type(value), name) for name in names)


def _own_text(value: Any, method: str) -> str | None:
    if getattr(type(value), method) is not getattr(object, method):
        with suppress(Exception):
            text = str(getattr(value, method)())
            return None if _ADDRESS.search(text) else text
    return None


def _label(value: Any) -> str:
    return f"[{type(value).__name__}: not shown]"
