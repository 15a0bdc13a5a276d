"""The commands for writing a team."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from swarm.cli.knowledge import report_on_folders
from swarm.cli.options import Model, Routing, Team
from swarm.support.errors import UsageError
from swarm.support.files import path_named, write_new
from swarm.support.text import plural
from swarm.terminal.output import output

if TYPE_CHECKING:
    from swarm.team import spec

Named = Annotated[str | None, Argument(metavar="[TEAM]", help="The same as --team.")]
STARTER = ("team.toml", "tools.py", "cases.jsonl", "help/delivery.md", "help/returns.md")
CONTAINER = ("Dockerfile", ".dockerignore", "compose.yaml")


def init(folder: Annotated[Path, Argument(metavar="[FOLDER]", help="Where to write it.")] = Path()) -> None:
    """Write a small working team: its file, its tools, its cases, its help pages, and what runs it in a container."""

    folder = path_named(folder)
    if taken := [name for name in STARTER if (folder / name).exists()]:
        raise UsageError(f"{folder / taken[0]} exists, so nothing was written. Name a new folder: swarm init my-team")
    try:
        (folder / "help").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"The folder {folder} cannot be made: {error.strerror}.") from error
    own = [name for name in (*CONTAINER, "compose.yml", "docker-compose.yml") if (folder / name).exists()]
    names = STARTER if own else STARTER + CONTAINER
    in_quotes = re.sub(r'["$\\]', r"\\\g<0>", " ".join(folder.resolve().name.splitlines()))
    for name in names:
        text = (Path(__file__).parent / "starter" / name.lstrip(".")).read_text("utf-8")
        write_new(folder / name, text.replace("FOLDER_NAME", in_quotes), private=False)
    if own:
        output().note(f"{folder / own[0]} exists, so no files for a container were written.")
    team = shlex.quote(str(folder / "team.toml"))
    output().write(f"Wrote {', '.join(str(folder / name) for name in names)}. Next:\n")
    output().write(f"  swarm check --team {team}\n  swarm --team {team}\n  swarm compare --team {team}")


def check(
    named: Named = None,
    team: Team = None,
    model: Model = None,
    routing: Routing = None,
    live: Annotated[bool, Option("--live", help="Also try a handoff and a tool call on each model.")] = False,
) -> None:
    """Validate a team. An error or an unreachable agent gives exit code 2, and a model that fails --live gives 1."""
    out = output()
    from swarm.graph.audit import audit

    loaded = _load(named, team)
    findings = audit(loaded, routing, model)
    for level, text in findings:
        out.write(f"{level}: {text}")
    if any(level == "error" for level, _ in findings):
        raise Exit(2)
    report_on_folders(loaded)
    if live and not _try_models(loaded, model):
        raise Exit(1)
    out.write(f"{loaded.source}: {plural(len(loaded.agents), 'agent')}, ready to run.")


def _try_models(team: "spec.Team", model: str | None) -> bool:
    from swarm.models.choose import choices_in
    from swarm.runtime.probe import probe

    findings = []
    for choice in choices_in(team, model):
        findings.append(probe(choice))
        output().write(f"{'ok' if findings[-1].works else 'error'}: {findings[-1].text}")
    return all(finding.works for finding in findings)


def graph(
    named: Named = None,
    team: Team = None,
    routing: Routing = None,
    form: Annotated[Literal["text", "mermaid"], Option("--format")] = "text",
) -> None:
    """Draw a team's edges, in the terminal or as Mermaid."""
    out = output()
    from swarm.team.settings import routing_named
    from swarm.terminal.display.team import as_mermaid, as_text

    loaded = _load(named, team)
    out.write((as_text if form == "text" else as_mermaid)(loaded, routing_named(routing or loaded.routing)))


def _load(named: Named, team: Team) -> "spec.Team":
    from swarm.team.load import as_team

    if named and team and named != team:
        raise UsageError(f'Two teams are named: "{named}" and, with --team, "{team}". Give one.')
    return as_team(named or team)
