"""`swarm knowledge`, and what `swarm check` says of a team's folders."""

from itertools import chain, zip_longest
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from swarm.cli.options import Json, Team
from swarm.support.errors import UsageError
from swarm.support.files import load_env
from swarm.support.text import plural
from swarm.terminal.output import one_line, output

if TYPE_CHECKING:
    from swarm.team import spec


def knowledge(
    question: Annotated[str, Argument(metavar="QUESTION", help="What a customer might ask.")],
    earlier: Annotated[list[str] | None, Option(metavar="TEXT", help="A message before it. May be repeated.")] = None,
    team: Team = None,
    as_json: Json = False,
) -> None:
    """Show the passages that a question finds in the team's folders. No model is called."""
    out = output()
    from swarm.graph.context.knowledge import numbered
    from swarm.knowledge.indexing import index_folders
    from swarm.team.load import as_team

    load_env()
    if not (folders := index_folders(loaded := as_team(team))):
        raise UsageError(f'The team "{loaded.name}" has no folder of knowledge. Name one with: knowledge = "help"')
    for warning in dict.fromkeys(chain(*(folder.warnings for folder in folders))):
        out.note(warning)
    ranked = [folder.search(question, earlier or []) for folder in folders]
    passages = numbered(filter(None, chain(*zip_longest(*ranked))), {})
    if as_json:
        return out.json(passages)
    for one in passages:
        names = dict.fromkeys(filter(None, (one["file"], one["title"], one["url"])))
        out.write(f"[{one['number']}] {one_line(' · '.join(names), 500)}\n{indent(one['passage'], '    ')}\n")
    if not passages:
        out.write("No passage bears on that.")


def report_on_folders(team: "spec.Team") -> None:
    from swarm.knowledge.indexing import index_folders

    for folder in index_folders(team, retry=True):
        counts = [len(page.passages) for page in folder.pages.values() if page.passages]
        output().write(f"{folder.root}: indexed {plural(len(counts), 'file')}, in {plural(sum(counts), 'passage')}.")
        for warning in folder.warnings:
            output().write(f"warning: {warning}")
