"""The command that adds a package or an extra to the environment that is running."""

import os
import re
import shlex
import shutil
import sys
from importlib.metadata import requires
from importlib.util import find_spec
from pathlib import Path

PROJECT = "ringswarm"


def install_command(*packages: str) -> str:
    """A command, for the user's shell and any folder, that installs these requirements beside this program."""
    prefix = Path(sys.prefix)
    if (prefix / "pipx_metadata.json").is_file():
        return _shell("pipx", "inject", prefix.name, *packages)
    # `uv run` leaves alone the packages that its project does not list, so this lasts in a clone too.
    if not find_spec("pip") and (uv := _uv()):
        return _shell(uv, "pip", "install", *packages, "--python", sys.executable)
    install = _shell(sys.executable, "-m", "pip", "install", *packages)
    if find_spec("pip"):
        return install
    # Windows PowerShell has no &&.
    return f"{_shell(sys.executable, '-m', 'ensurepip')}{';' if sys.platform == 'win32' else ' &&'} {install}"


def extra_command(extra: str) -> str:
    """The command for one of this project's extras. It names the extra's packages, as the project is not on PyPI."""
    from packaging.requirements import Requirement

    def needed(requirement: Requirement, extra: str) -> bool:
        return requirement.marker is None or requirement.marker.evaluate({"extra": extra})

    listed = map(Requirement, requires(PROJECT) or ())
    added = (each for each in listed if needed(each, extra) and not needed(each, ""))
    return install_command(*(str(each).partition(";")[0] for each in added))


def _uv() -> str | None:
    """`uv run` tells its own path in UV, which matters where uv is not on PATH."""
    return "uv" if shutil.which("uv") else shutil.which(os.environ.get("UV", ""))


def _shell(*words: str) -> str:
    if sys.platform == "win32":
        # Double quotes are the only kind that cmd and PowerShell share.
        quoted = " ".join(word if re.fullmatch(r"[\w.:\\/-]+", word) else f'"{word}"' for word in words)
        # PowerShell runs a quoted program only after &. Unlike PowerShell, cmd sets PROMPT.
        return f"& {quoted}" if quoted.startswith('"') and "PROMPT" not in os.environ else quoted
    return shlex.join(words)
