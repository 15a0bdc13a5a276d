"""Finding team files and parsing their TOML."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from swarm.support.errors import UsageError, nearest
from swarm.support.files import path_in, read_text

T = TypeVar("T")
MAX_DEPTH = 8
_loading: ContextVar[tuple[Path, ...]] = ContextVar("loading", default=())


def bundled() -> dict[str, Path]:
    package = Path(__file__).parents[2]
    folder = package / "agents" if (package / "agents").is_dir() else package.parent / "agents"
    return {path.parent.name: path.resolve() for path in sorted(folder.glob("*/team.toml"))}


def find_team_file(name: str, folder: Path) -> Path:
    if name in bundled():
        return bundled()[name]
    path = path_in(folder, name)
    try:
        path = path / "team.toml" if path.is_dir() else path
        if path.exists():
            return path
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    if path.suffix or os.sep in name:
        raise UsageError(f"There is no team file {path}.")
    raise UsageError(f'"{name}" is neither a bundled team nor a file. {nearest(name, bundled())}')


def read_team_file(path: Path, build: Callable[[dict[str, Any], Path], T]) -> T:
    """What `build` makes of the file's tables and its full path. It may read further files, for nested teams."""
    source, above = path.resolve(), _loading.get()
    if source in above:
        raise UsageError(f"these team files form a cycle: {' -> '.join(map(str, (*above, source)))}.")
    if len(above) >= MAX_DEPTH:
        raise UsageError(f"teams may be nested {MAX_DEPTH} deep, and {path} is deeper.")
    text = read_text(path)
    token = _loading.set((*above, source))
    try:
        return build(tomllib.loads(text), source)
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_character_hint(text, str(error))}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be read.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    finally:
        _loading.reset(token)


def _character_hint(text: str, error: str) -> str:
    """Advice for a TOML error at a backtick or a non-ASCII character, such as a word processor's curly quote."""
    if at := re.search(r"line (\d+), column (\d+)", error):
        character = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 : int(at[2])]
        if character == "`":
            return " Remove the ``` lines that came with the text."
        if character and not character.isascii():
            name = unicodedata.name(character, f"U+{ord(character):04X}")
            return f" The character there is a {name.lower()}. Use plain quotes and spaces, and quote other text."
    return ""
