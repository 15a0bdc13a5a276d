"""Options and arguments that several commands share."""

from getpass import getuser
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from swarm.support.errors import UsageError
from swarm.support.files import load_env, setting

if TYPE_CHECKING:
    from swarm.storage.store import Store

Team = Annotated[str | None, Option("--team", metavar="NAME|FILE", help="A bundled team or a team file.")]
Model = Annotated[str | None, Option("--model", metavar="NAME", help='A model\'s name, "provider:model" or "local".')]
Db = Annotated[str | None, Option("--db", metavar="FILE|URL", help="A SQLite file or a postgresql:// URL.")]
Routing = Annotated[str | None, Option("--routing", metavar="NAME", help="swarm, supervisor or single.")]
Fast = Annotated[
    bool | None, Option("--fast-routing/--no-fast-routing", help="Route clear requests without a model call.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Id = Annotated[str, Argument(metavar="ID", help="The id, or enough of its start.")]
Limit = Annotated[int, Option(min=0, max=10**9, metavar="N", help="How many to show; 0 for all.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask.")]
Feedback = Annotated[
    Literal["good", "bad"] | None, Option("--feedback", help="The saved threads that a customer rated so.")
]
Operator = Annotated[
    str | None, Option("--operator", metavar="NAME", help="Your name in the log. SWARM_OPERATOR, or your login name.")
]

# A message, a title or a search may start with a dash.
ANY_TEXT = {"ignore_unknown_options": True}


def open_store(db: str | None) -> "Store":
    from swarm.storage.store import Store

    load_env()
    return Store(db)


def operator_name(given: str | None) -> str:
    """Call it after `open_store`, which reads .env."""

    try:
        return (given or "").strip() or setting("SWARM_OPERATOR") or getuser()
    except (KeyError, OSError):
        raise UsageError("You have no login name. Give your name with --operator or SWARM_OPERATOR.") from None
