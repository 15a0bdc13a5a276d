"""The commands that run turns."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from swarm.cli.options import Db, Fast, Id, Json, Model, Operator, Routing, Team, open_store, operator_name
from swarm.events import Turn
from swarm.support.errors import SwarmError, UsageError
from swarm.support.periods import delay_in
from swarm.terminal.output import output

if TYPE_CHECKING:
    from swarm.storage.store import Store
    from swarm.terminal.session import Flags

Thread = Annotated[str | None, Option("--thread", metavar="ID", help="The thread, which is created if it is new.")]
User = Annotated[str | None, Option("--user", metavar="ID", help="Whose thread it is, for memory.")]
Attach = Annotated[
    list[str] | None, Option("--attach", metavar="FILE", help="A picture or a document for the message. Repeatable.")
]
Values = Annotated[list[str] | None, Option("--set", metavar="NAME=TEXT", help="A per-thread value for tools to read.")]
Continue = Annotated[bool, Option("--continue", help="Go on with the user's latest thread.")]


def repl(
    context: Context,
    thread: Thread = None,
    latest: Continue = False,
    user: User = None,
    attach: Attach = None,
    team: Team = None,
    model: Model = None,
    db: Db = None,
    routing: Routing = None,
    fast_routing: Fast = None,
    values: Values = None,
    as_json: Json = False,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Chat with a team of agents. With no command this is the REPL; with piped input, each line is a turn."""
    if version:
        from importlib.metadata import version as version_of

        output().write(f"ringswarm {version_of('ringswarm')}")
        raise Exit
    if context.invoked_subcommand:
        if any(context.params.values()) or fast_routing is not None:
            raise UsageError(f"Options go after the command: swarm {context.invoked_subcommand} ... --option")
        return
    flags = _flags(team, model, db, routing, fast_routing, values, as_json, user, attach)
    with open_store(db) as store:
        _chat(flags, store, _chosen_thread(store, thread, latest, user))


def resume(
    thread: Annotated[str | None, Argument(metavar="[ID]", help="The id, or enough of its start.")] = None,
    user: User = None,
    attach: Attach = None,
    team: Team = None,
    model: Model = None,
    db: Db = None,
    routing: Routing = None,
    fast_routing: Fast = None,
    values: Values = None,
    as_json: Json = False,
) -> None:
    """Open the REPL on a saved thread. With no id, pick one from a list."""
    flags = _flags(team, model, db, routing, fast_routing, values, as_json, user, attach)
    with open_store(db) as store:
        _chat(flags, store, None if thread is None else store.find(thread).thread_id, pick=thread is None)


def ask(
    text: Annotated[str, Argument(metavar="TEXT", help='The message, or "-" to read it from standard input.')] = "",
    thread: Thread = None,
    latest: Continue = False,
    user: User = None,
    attach: Attach = None,
    team: Team = None,
    model: Model = None,
    db: Db = None,
    routing: Routing = None,
    fast_routing: Fast = None,
    values: Values = None,
    as_json: Json = False,
) -> None:
    """Run one turn, saved like any other."""
    if not (text or attach):
        raise UsageError("The message is empty. Give its TEXT, or a file with --attach.")
    with _json_line_on_error(as_json, thread), open_store(db) as store:
        flags = _flags(team, model, db, routing, fast_routing, values, as_json, user, attach)
        _import_langgraph()
        from swarm.terminal.input import read_message
        from swarm.terminal.mailbox import serve_the_rest
        from swarm.terminal.session import Session
        from swarm.terminal.turns import EXIT_CODES

        session = Session(output(), flags, store, _chosen_thread(store, thread, latest, user))
        session.warn_without_user()
        turn = session.say(read_message() if text == "-" else text)
        if not (thread or latest or as_json):
            output().note(f"Thread {turn.thread_id}")
        serve_the_rest(session)
    raise Exit(EXIT_CODES[session.turns[-1]])


def finish(
    thread: Id,
    approve: Annotated[
        bool, Option("--approve", help="Say yes. Without --call, only to a thread's first request.")
    ] = False,
    deny: Annotated[bool, Option("--deny", help="Say no.")] = False,
    calls: Annotated[
        list[str] | None, Option("--call", metavar="CALL_ID", help="The call that is decided or answered. Repeatable.")
    ] = None,
    reason: Annotated[str, Option(metavar="TEXT", help="With --deny, say why. An operator's reason is private.")] = "",
    answer: Annotated[str | None, Option(metavar="TEXT", help="Answer a tool's question.")] = None,
    operator: Operator = None,
    user: User = None,
    team: Team = None,
    model: Model = None,
    db: Db = None,
    routing: Routing = None,
    fast_routing: Fast = None,
    as_json: Json = False,
) -> None:
    """Carry an interrupted, failed or paused turn on to its end."""
    if approve and deny:
        raise UsageError("Give --approve or --deny, not both.")
    if reason and not deny:
        raise UsageError("--reason goes with --deny.")
    if calls and not (approve or deny or answer is not None):
        raise UsageError("--call goes with --approve, --deny or --answer.")
    with _json_line_on_error(as_json, thread), open_store(db) as store:
        from swarm.terminal.finish import finish_turn
        from swarm.terminal.mailbox import serve_the_rest
        from swarm.terminal.session import Session
        from swarm.terminal.turns import EXIT_CODES

        flags = _flags(team, model, db, routing, fast_routing, None, as_json, user)
        session = Session(output(), flags, store, store.find(thread).thread_id)
        verdict = (approve or reason or False) if approve or deny else None
        finish_turn(session, verdict, answer, calls or [], lambda: operator_name(operator))
        serve_the_rest(session)
    raise Exit(EXIT_CODES[session.turns[-1]])


def notify(
    thread: Id,
    text: Annotated[str, Argument(metavar="TEXT", help='What has happened, or "-" to read it from standard input.')],
    delay: Annotated[str, Option("--in", metavar="PERIOD", help="Set a timer: 90 or 90s, 10m, 2h, 1d.")] = "0",
    key: Annotated[str | None, Option("--key", metavar="KEY", help="An event with a key is posted only once.")] = None,
    team: Team = None,
    model: Model = None,
    db: Db = None,
    routing: Routing = None,
    fast_routing: Fast = None,
    as_json: Json = False,
) -> None:
    """Tell a thread of an event, now or later. Its agent acts on it, and tells the customer."""
    if text.startswith("--") and len(text.split()) == 1:
        raise UsageError(
            f"{text} is not an option of swarm notify. To send it as text, pipe it to `swarm notify ID -`."
        )
    after = delay_in(delay)
    with _json_line_on_error(as_json, thread), open_store(db) as store:
        from swarm.terminal import mailbox
        from swarm.terminal.input import read_message
        from swarm.terminal.session import Session
        from swarm.terminal.turns import EXIT_CODES

        flags = _flags(team, model, db, routing, fast_routing, None, as_json, None)
        session = Session(output(), flags, store, store.find(thread).thread_id)
        mailbox.notify(session, read_message() if text == "-" else text, after, key)
    raise Exit(EXIT_CODES[session.turns[-1]] if session.turns else 0)


@contextmanager
def _json_line_on_error(as_json: bool, thread: str | None) -> Iterator[None]:
    """With --json, print a turn's line even if the turn fails or is cancelled before it starts."""
    try:
        yield
    except (SwarmError, KeyboardInterrupt) as error:
        if as_json and not output().printed_json and not isinstance(error, UsageError):
            cause = str(error) if isinstance(error, SwarmError) else None
            turn = Turn(thread_id=thread or "", status="failed" if cause else "cancelled", agent=None, error=cause)
            output().json(turn.as_dict())
        raise


def _flags(
    team: Team,
    model: Model,
    db: Db,
    routing: Routing,
    fast_routing: Fast,
    values: Values,
    as_json: bool,
    user: User,
    attach: Attach = None,
) -> "Flags":
    from swarm.documents.attachments import read_all
    from swarm.storage.rows import check_user

    user, files = None if user is None else check_user(user), read_all(attach or ())
    from swarm.terminal.session import Flags

    return Flags(team, model, db, routing, fast_routing, _parse_values(values), as_json, user, files)


def _parse_values(pairs: Values) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair.lstrip("="):
            raise UsageError(f'--set takes NAME=TEXT, not "{pair}".')
    return dict(pair.split("=", 1) for pair in pairs or ())


def _import_langgraph() -> None:
    """Import LangGraph, and keep the garbage collector off its objects, also while the interpreter exits.

    This comes before the team's code is loaded, because a frozen object is never finalised.
    """
    gc.disable()
    try:
        for name in ("swarm.runtime.turn", "swarm.graph.build"):
            import_module(name)
        gc.freeze()
    finally:
        gc.enable()


def _chosen_thread(store: "Store", thread: str | None, latest: bool, user: User) -> str | None:
    if not latest:
        return thread
    if thread is not None:
        raise UsageError("Give --thread or --continue, not both.")
    from swarm.storage.search.threads import Filter

    # Skip the threads of the server's clients and of other users. The latest thread is tried first, as that is quick.
    rows = store.recent(1, owner="")
    if rows and rows[0].user != (user or ""):
        rows = store.matching(Filter(owner="", user_id=user or ""), 1)
    if rows:
        return rows[0].thread_id
    output().note("There is no thread to continue, so this is a new one.")
    return None


def _chat(flags: "Flags", store: "Store", thread: str | None, pick: bool = False) -> None:
    if sys.stdin.isatty():
        from swarm.terminal.repl.interactive import run_repl

        run_repl(output(), flags, store, thread, pick)
        return
    from swarm.terminal.repl.piped import run_piped
    from swarm.terminal.session import Session

    if pick:
        raise UsageError("Name the thread to resume. `swarm threads list` shows them.")
    raise Exit(run_piped(Session(output(), flags, store, thread)))
