"""`swarm owners`: whose the threads are, among a server's back ends."""

import sys
from typing import Annotated

from typer import Argument, Typer, confirm

from swarm.cli.options import Db, Json, Yes, open_store
from swarm.support.errors import UsageError
from swarm.support.text import plural
from swarm.terminal.output import one_line, output

app = Typer(help="List the owners of threads, and give one to a name.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_owners(db: Db = None, as_json: Json = False) -> None:
    """List the back ends that own threads or items, the last active first."""
    from swarm.storage.owners import NONE, owners_in
    from swarm.terminal.display.listings import table

    with open_store(db) as store:
        owners = [one | {"owner": one["owner"] or NONE} for one in owners_in(store)]
    if as_json:
        output().json(owners)
    elif owners:
        rows = ([*(one[key] for key in ("owner", "threads", "users", "items")), one["updated"][:10]] for one in owners)
        output().out.print(table(list(owners[0]), rows, ["threads", "users", "items"]))
    else:
        output().note("Nothing is stored yet.")


@app.command()
def give(
    owner: Annotated[str, Argument(metavar="OWNER", help="As `swarm owners list` shows it.")],
    name: Annotated[str, Argument(metavar="NAME", help="The NAME in SWARM_TOKEN=NAME:TOKEN.")],
    yes: Yes = False,
    db: Db = None,
) -> None:
    """Give an owner's threads, facts and items to a named back end. The old token is not needed."""
    from swarm.storage.owners import LONGEST_NAME, NONE, give_to_owner, owner_named, owners_in

    name = name.removeprefix(owner_named(""))
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable() or set(name) & set(" ,:"):
        raise UsageError(f"A name is 1 to {LONGEST_NAME} characters, with no space, comma or colon. Give no token.")
    with open_store(db) as store:
        owners = {one["owner"] or NONE: one for one in owners_in(store)}
        if not (found := owners.get(owner)):
            raise UsageError("There is no such owner. `swarm owners list` shows those that there are.")
        if owner == owner_named(name):
            raise UsageError(f"These threads already belong to {name}.")
        if not yes and not sys.stdin.isatty():
            raise UsageError("Add --yes to give the threads without being asked.")
        question = f"Give {plural(found['threads'], 'thread')} to {name}? They cannot be told apart afterwards."
        if yes or confirm(one_line(question, 800), err=True):
            moved = give_to_owner(store, found["owner"], owner_named(name))
            output().note(f"Gave {plural(moved, 'thread')} to {name}.")
