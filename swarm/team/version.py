"""Which version of a team this is. The digest holds no path or address, so every machine computes the same one."""

import ast
import hashlib
import inspect
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePath
from typing import Any

from swarm.support.files import is_file
from swarm.team.spec import Team, members

DIGITS = 12


def version_of(team: Team) -> str:
    if team.version:
        return team.version
    folder = team.source.parent if team.source else Path.cwd()
    given = _given_fields(team)
    for key in ("source", "name"):  # By default the name is the folder's.
        given.pop(key, None)
    if not (isinstance(team.dependencies, str) or callable(team.dependencies)):  # An object holds one machine's state.
        given.pop("dependencies", None)
    declared = _as_data(given, folder)
    prompts = [one.code.prompt for one in members(team).values() if isinstance(one.code.prompt, str)]
    prompts += [team._prompt] if team._prompt and isinstance(team._prompt, str) else []
    nested = [version_of(one.team) for one in members(team).values() if one.team]
    whole = json.dumps([declared, [one.splitlines() for one in prompts], nested, _own_code(declared, folder)])
    return hashlib.sha256(whole.encode()).hexdigest()[:DIGITS]


def _given_fields(item: Any) -> dict[str, Any]:
    """Fields that have their default are left out, so that a release that adds one changes no version."""
    defaults = {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(item)}
    values = ((name, getattr(item, name), default) for name, default in defaults.items())
    return {name: value for name, value, default in values if type(value) is not type(default) or value != default}


def _as_data(value: Any, folder: Path) -> Any:
    data = partial(_as_data, folder=folder)
    match value:
        case None | int() | float():
            return value
        case Team():  # A nested team has a version of its own.
            return None
        case str() if f"{value}{os.sep}".startswith(f"{folder}{os.sep}"):
            return "." + value.removeprefix(str(folder)).replace(os.sep, "/")
        case str():
            return value
        case PurePath():
            return data(str(value))
        case Mapping():
            return {str(key): data(item) for key, item in value.items()}
        case list() | tuple():
            return [data(item) for item in value]
        case partial():
            return data(value.func)
    if is_dataclass(value) and type(value).__module__.startswith("swarm."):
        return data(_given_fields(value))
    if inspect.isroutine(value) or inspect.isclass(value):
        with suppress(OSError, TypeError):
            return inspect.getsource(value).splitlines()
        return value.__qualname__
    # A LangChain tool, a chat model or a graph.
    known = (getattr(value, name, None) for name in ("name", "description", "model_name", "func", "coroutine"))
    return [type(value).__name__, *(data(one) for one in known if isinstance(one, str) or inspect.isfunction(one))]


def _own_code(declared: Any, folder: Path) -> list[str]:
    """The digests of the Python files that the team names, and of those beside them that they import."""
    waiting, digests = list(_named_files(declared, folder)), dict[Path, str]()
    while waiting:
        if is_file(path := waiting.pop()) and (path := path.resolve()) not in digests:
            source = path.read_bytes().replace(b"\r\n", b"\n")
            digests[path] = hashlib.sha256(source).hexdigest()
            for level, name in _imports_in(source):
                for root in path.parents[level - 1 : level] if level else {folder, path.parent}:
                    waiting += _module_files(name, root)
    return sorted(digests.values())


def _named_files(declared: Any, folder: Path) -> Iterator[Path]:
    if isinstance(declared, dict | list):
        for item in declared.values() if isinstance(declared, dict) else declared:
            yield from _named_files(item, folder)
    elif isinstance(declared, str):
        place, colon, _ = declared.strip().partition(":")
        if place.endswith(".py"):
            yield folder / place
        elif colon and all(part.isidentifier() for part in place.split(".")):
            yield from _module_files(place, folder)


@lru_cache(256)
def _imports_in(source: bytes) -> set[tuple[int, str]]:
    """Each import's leading dots and name. What a process has imported so far would differ between replicas."""
    found = set[tuple[int, str]]()
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
                found |= {(level, f"{package}.{alias.name}".strip(".")) for alias in node.names}
    return found


def _module_files(dotted: str, root: Path) -> Iterator[Path]:
    for part in dotted.split("."):
        yield from (root / f"{part}.py", root / part / "__init__.py")
        root /= part
