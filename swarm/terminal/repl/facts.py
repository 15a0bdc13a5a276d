"""What is remembered of a user, for people to read and erase."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich.table import Table

from swarm.support.errors import UsageError
from swarm.support.text import plural
from swarm.terminal.display.listings import table
from swarm.terminal.output import safe

if TYPE_CHECKING:
    from swarm.terminal.session import Session


def fact_table(facts: Iterable[dict[str, Any]]) -> Table:
    """A fact from a request that was not saved has no turn."""
    rows = (
        (one["id"], one["fact"], one["time"][:10], f"{one['thread_id']}, turn {one['turn']}" if one["turn"] else "")
        for one in facts
    )
    drawn = table(["id", "fact", "since", "from"], rows)
    drawn.columns[0].no_wrap = True
    return drawn


def show(session: "Session", _: str) -> None:
    """Show what is remembered of you."""
    facts = memories_in(session)
    session.console.print(fact_table(facts) if facts else safe(f"Nothing is remembered of {session.chat.user}."))


def forget(session: "Session", fact: str) -> None:
    """Erase one remembered fact, or all of them."""
    user, owner = _user(session)
    if not fact:
        raise UsageError('/forget takes the id of a fact, as /memories shows it, or "all".')
    gone = session.runtime.forget(user, None if fact == "all" else fact, owner=owner)
    session.output.note(f"Forgot {plural(gone, 'fact')}.")


def memories_in(session: "Session") -> list[dict[str, Any]]:
    user, owner = _user(session)
    return session.runtime.memories(user, owner=owner)


def _user(session: "Session") -> tuple[str, str]:
    """The thread's user, and the owner under which its agents keep their facts."""
    if not (user := session.chat.user):
        raise UsageError("This thread has no user, so it has no memories. Start with --user ID.")
    row = session.store.get(session.chat.thread_id)
    return user, row.owner if row else ""
