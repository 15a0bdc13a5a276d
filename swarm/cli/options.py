"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from swarm.support.errors import UsageError

if TYPE_CHECKING:
    from swarm.storage.store import Store

Team = Annotated[str | None, Option("--team", metavar="NAME|FILE", help="A bundled team or a team file.")]
Model = Annotated[str | None, Option("--model", metavar="NAME", help='A model\'s name, "provider:model" or "local".')]
Db = Annotated[str | None, Option("--db", metavar="FILE|URL", help="A SQLite file or a postgresql:// URL.")]
Routing = Annotated[str | None, Option("--routing", metavar="NAME", help="swarm, supervisor or single.")]
Fast = Annotated[
    bool | None, Option("--fast-routing/--no-fast-routing", help="Route clear requests without a model call.")
]
Values = Annotated[list[str] | None, Option("--set", metavar="NAME=TEXT", help="A per-thread value for tools to read.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Operator = Annotated[
    str | None, Option("--operator", metavar="NAME", help="Your name in the log. SWARM_OPERATOR, or your login name.")
]

# A message, a title or a search may start with a dash.
ANY_TEXT = {"ignore_unknown_options": True}


def open_store(db: str | None) -> "Store":
    from swarm.storage.store import Store
    from swarm.support.files import load_env

    load_env()
    return Store(db)


def operator_name(given: str | None) -> str:
    """Call it after `open_store`, which reads .env."""
    from getpass import getuser

    from swarm.support.files import setting

    try:
        return (given or "").strip() or setting("SWARM_OPERATOR") or getuser()
    except (KeyError, OSError):
        raise UsageError("You have no login name. Give your name with --operator or SWARM_OPERATOR.") from None


def parse_values(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair.lstrip("="):
            raise UsageError(f'--set takes NAME=TEXT, not "{pair}".')
    return dict(pair.split("=", 1) for pair in pairs or ())
