"""Finding and reading team files."""

import os
import re
import tomllib
from contextvars import ContextVar
from dataclasses import fields
from pathlib import Path
from typing import Any

from swarm.errors import UsageError, nearest
from swarm.files import load_env, read_text, setting
from swarm.team.spec import Agent, Team

DEFAULT_TEAM = "assistant"
MAX_DEPTH = 8
_loading: ContextVar[tuple[Path, ...]] = ContextVar("loading", default=())


def load_team(team: str | os.PathLike[str] = DEFAULT_TEAM) -> Team:
    """A bundled team by name, or the team in a file or in a folder's team.toml. This runs the team's Python files."""
    return _read(_find(os.fspath(team).strip(), Path()))


def as_team(team: Team | str | os.PathLike[str] | None) -> Team:
    """The team that a caller gave, or else the one that the settings name."""
    load_env()
    return team if isinstance(team, Team) else load_team(team or setting("SWARM_TEAM") or DEFAULT_TEAM)


def load_member(team: Any, folder: Path, where: str) -> Team:
    if isinstance(team, Team):
        return team
    if not isinstance(team, str | os.PathLike):
        raise UsageError(f"{where} should be a bundled team's name or a team file, not {team!r:.80}.")
    try:
        return _read(_find(os.fspath(team), folder))
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from error


def bundled() -> dict[str, Path]:
    package = Path(__file__).parent.parent
    folder = package / "agents" if (package / "agents").is_dir() else package.parent / "agents"
    return {path.parent.name: path.resolve() for path in sorted(folder.glob("*/team.toml"))}


def reference_to(team: Team) -> str | None:
    """What finds the team again from any folder, and after an upgrade has moved the bundled ones."""
    if team.source is None:
        return None
    return next((name for name, path in bundled().items() if path == team.source), str(team.source))


def _find(name: str, folder: Path) -> Path:
    if name in bundled():
        return bundled()[name]
    path = folder / os.path.expanduser(name)  # noqa: PTH111 - Path's own raises for an unknown user
    try:
        path = path / "team.toml" if path.is_dir() else path
        if path.exists():
            return path
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    if path.suffix or os.sep in name:
        raise UsageError(f"There is no team file {path}.")
    raise UsageError(f'"{name}" is neither a bundled team nor a file. {nearest(name, bundled())}')


def _read(path: Path) -> Team:
    source, above = path.resolve(), _loading.get()
    if source in above:
        raise UsageError(f"these team files form a cycle: {' -> '.join(map(str, (*above, source)))}.")
    if len(above) >= MAX_DEPTH:
        raise UsageError(f"teams may be nested {MAX_DEPTH} deep, and {path} is deeper.")
    text = read_text(path)
    token = _loading.set((*above, source))
    try:
        return _build(tomllib.loads(text), source)
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_culprit(text, str(error))}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be read.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    finally:
        _loading.reset(token)


def _build(data: dict[str, Any], source: Path) -> Team:
    _known_keys(data, Team, "", "source")
    tables = data.pop("agents", {})
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise UsageError("agents should hold a table for each agent, such as [agents.helper].")
    for name, table in tables.items():
        _known_keys(table, Agent, f"agents.{name}.", "name")
    data.setdefault("name", source.parent.name if source.stem == "team" else source.stem)
    return Team([Agent(name, **table) for name, table in tables.items()], source=source, **data)


def _known_keys(table: dict[str, Any], kind: type, prefix: str, hidden: str) -> None:
    keys = [field.name for field in fields(kind) if field.name != hidden]
    for key in table:
        if key not in keys:
            misplaced = prefix and key in {field.name for field in fields(Team)} - {"name", "source"}
            advice = "It belongs at the top of the file, above the first table." if misplaced else nearest(key, keys)
            raise UsageError(f"{prefix}{key} is not a known key. {advice}")


def _culprit(text: str, error: str) -> str:
    """Name the character at an error's position when it is one that word processors put in and eyes miss."""
    import unicodedata

    if at := re.search(r"line (\d+), column (\d+)", error):
        character = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 : int(at[2])]
        if character == "`":
            return " Remove the ``` lines that came with the text."
        if character and not character.isascii():
            name = unicodedata.name(character, f"U+{ord(character):04X}")
            return f" The character there is a {name.lower()}. Use plain quotes and spaces, and quote other text."
    return ""
