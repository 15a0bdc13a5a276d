"""Loading a team by its name or path."""

import os
from pathlib import Path

from swarm.support.files import load_env, setting
from swarm.team.loading.team_file import bundled, find_team_file, read_team_file
from swarm.team.spec import Team, team_from_tables

DEFAULT_TEAM = "assistant"


def load_team(team: str | os.PathLike[str] = DEFAULT_TEAM) -> Team:
    """A bundled team by name, or the team in a file or in a folder's team.toml. This runs the team's Python files."""
    return read_team_file(find_team_file(os.fspath(team).strip(), Path()), team_from_tables)


def as_team(team: Team | str | os.PathLike[str] | None) -> Team:
    """The team that a caller gave, or else the one that the settings name."""
    load_env()
    return team if isinstance(team, Team) else load_team(team or setting("SWARM_TEAM") or DEFAULT_TEAM)


def reference_to(team: Team) -> str | None:
    """What finds the team again from any folder, and after an upgrade has moved the bundled ones."""
    if team.source is None:
        return None
    return next((name for name, path in bundled().items() if path == team.source), str(team.source))
