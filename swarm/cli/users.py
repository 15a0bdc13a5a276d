"""`swarm memory` and `swarm erase`. They reach a user's data under every one of the server's tokens."""

import sys
from typing import Annotated

from typer import Argument, Option, Typer, confirm

from swarm.cli.options import Db, Json, Yes, open_store
from swarm.support.errors import UsageError
from swarm.support.text import plural
from swarm.terminal.output import one_line, output

app = Typer(help="List and erase what is remembered of a user.", no_args_is_help=True, rich_markup_mode=None)
Who = Annotated[str, Option("--user", metavar="ID", help="The user.")]


@app.command("list")
def list_facts(user: Who, db: Db = None, as_json: Json = False) -> None:
    """List a user's facts, the oldest first."""
    from swarm.storage.memory.facts import facts_of

    with open_store(db) as store:
        facts = facts_of(store.database, user, None)
    if as_json:
        output().json(facts)
    elif facts:
        from swarm.terminal.display.listings import fact_table

        output().out.print(fact_table(facts))
    else:
        output().note(f"Nothing is remembered of {user}.")


@app.command()
def forget(
    user: Who,
    fact: Annotated[str | None, Argument(metavar="[FACT_ID]", help="As `swarm memory list` shows it.")] = None,
    everything: Annotated[bool, Option("--all", help="Erase every fact of this user.")] = False,
    db: Db = None,
) -> None:
    """Erase one of a user's facts, or all of them."""
    if everything == (fact is not None):
        raise UsageError("Give either a fact's id or --all. `swarm memory list --user ID` shows the ids.")
    from swarm.storage.memory.facts import forget_facts

    with open_store(db) as store:
        output().note(f"Forgot {plural(forget_facts(store.database, user, None, fact), 'fact')}.")


def erase(user: Who, yes: Yes = False, db: Db = None, as_json: Json = False) -> None:
    """Delete all that is stored of a user: their threads, attachments and facts, and what tools kept for them."""
    from swarm.storage.erasing import erase_user, threads_of
    from swarm.storage.memory.facts import facts_of

    with open_store(db) as store:
        facts, threads = facts_of(store.database, user, None), threads_of(store, user, None)
        if not yes and not sys.stdin.isatty():
            raise UsageError("Add --yes to erase without being asked.")
        question = f"Erase {user} for good, with {plural(len(threads), 'thread')} and {plural(len(facts), 'fact')}?"
        if not (yes or confirm(one_line(question, 800), err=True)):
            return
        gone = erase_user(store, user, None)
    if as_json:
        output().json(gone)
    elif any(gone.values()):
        counted = ", ".join(plural(number, kind.removesuffix("s")) for kind, number in gone.items())
        output().note(f"Erased {user}: {counted}.")
    else:
        output().note(f"Nothing is stored of {user}.")
