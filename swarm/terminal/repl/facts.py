"""/memories and /forget."""

from typing import Any

from swarm.support.errors import UsageError
from swarm.support.text import plural
from swarm.terminal.display.listings import fact_table
from swarm.terminal.output import safe
from swarm.terminal.session import Session


def show(session: Session, _: str) -> None:
    """Show what is remembered of you."""
    facts = memories_in(session)
    session.console.print(fact_table(facts) if facts else safe(f"Nothing is remembered of {session.chat.user}."))


def forget(session: Session, fact: str) -> None:
    """Erase one remembered fact, or all of them."""
    user, owner = _user(session)
    if not fact:
        raise UsageError('/forget takes the id of a fact, as /memories shows it, or "all".')
    gone = session.runtime.forget(user, None if fact == "all" else fact, owner=owner)
    session.output.note(f"Forgot {plural(gone, 'fact')}.")


def memories_in(session: Session) -> list[dict[str, Any]]:
    user, owner = _user(session)
    return session.runtime.memories(user, owner=owner)


def _user(session: Session) -> tuple[str, str]:
    """The thread's user, and the owner under which its agents keep their facts."""
    if not (user := session.chat.user):
        raise UsageError("This thread has no user, so it has no memories. Start with --user ID.")
    row = session.store.get(session.chat.thread_id)
    return user, row.owner if row else ""
