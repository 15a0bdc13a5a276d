"""`swarm backup` and `swarm restore`."""

from typing import Annotated

from typer import Argument, Option

from swarm.cli.options import Db, open_store
from swarm.support.errors import UsageError
from swarm.support.files import path_named
from swarm.support.text import plural
from swarm.terminal.output import output

File = Annotated[str, Argument(metavar="FILE", help="The backup, which is a SQLite file.")]


def backup(
    file: File,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
    db: Db = None,
) -> None:
    """Copy the whole database into a file, as it stands now. Servers can keep running."""
    from swarm.storage.backup import back_up

    with open_store(db) as store:
        threads = back_up(store.database, path_named(_file(file)), overwrite)
    output().note(f"Backed up {plural(threads, 'thread')} from {store.database.label} to {file}.")


def restore(file: File, db: Db = None) -> None:
    """Copy a backup, whole, into a new or empty database."""
    from swarm.storage.backup import copy_whole

    with open_store(_file(file)) as saved, open_store(db) as store:
        threads = copy_whole(saved.database, store.database)
    output().note(f"Restored {plural(threads, 'thread')} to {store.database.label}.")


def _file(name: str) -> str:
    if "://" in name or not name.strip():
        raise UsageError("A backup is a file, such as backup.db. Name the database with --db.")
    return name
