"""Whose a thread is. The database may also hold the threads of other teams, routings, tokens and users."""

from functools import partial
from typing import Any

from swarm.log.stored import EntryRow
from swarm.log.views.audience import CUSTOMER, STAFF, Audience
from swarm.log.views.reading import messages_in
from swarm.runtime.chat import Chat
from swarm.runtime.open_thread import as_customer
from swarm.runtime.runtime import Runtime
from swarm.server.access.caller import Caller, Role
from swarm.server.errors import NO_RETRY, HttpError
from swarm.storage.rows import CLOSED, ThreadRow, check_user
from swarm.support.background import in_thread
from swarm.support.errors import Forbidden, OtherUser


def chat_for(
    runtime: Runtime,
    thread: str | None,
    caller: Caller,
    values: dict[str, Any] | None = None,
    user: Any = None,
    row: ThreadRow | None = None,
) -> Chat:
    """The thread of a request, for the `user` that it names. `row` is that thread, if it is saved."""
    user = caller.user_named(None if user is None or user == "" else check_user(user))
    if caller.customer:
        if values:
            raise Forbidden("A customer cannot set values. The back end can put them in the token.")
        return as_customer(runtime.chat(thread, values=caller.values, owner=caller.owner, user=user))
    if user and row and caller.owns(row) and row.user not in ("", user):
        raise OtherUser(f'The thread "{row.thread_id}" belongs to another user.')
    if caller.has_customers and row and caller.owns(row) and row.user and not user:
        # A customer may have guessed the id, and taken it before the back end came to use it.
        raise OtherUser(f'The thread "{row.thread_id}" belongs to a user. To write in it, name them in "user".')
    return runtime.chat(thread, values=values, owner=caller.owner, user=user)


def audience_of(runtime: Runtime, role: Role, row: ThreadRow | None = None) -> Audience:
    """Another team's guardrails and operators' tools are not known here, so its threads show only what was said."""
    if role == "staff":
        return STAFF
    return runtime.compile().roster.back_end if role == "back_end" and (not row or runtime.owns(row)) else CUSTOMER


def messages_for(runtime: Runtime, row: ThreadRow, rows: list[EntryRow], role: Role) -> list[dict[str, Any]]:
    return messages_in(rows, audience_of(runtime, role, row).of_messages([one.entry for one in rows]))


def require_ours(runtime: Runtime, row: ThreadRow) -> None:
    if not runtime.owns(row):
        message = (
            f'The thread "{row.thread_id}" ran under another team or routing than this server\'s, and was not changed. '
            "Carry it on with its own team's server, or from the command line."
        )
        raise HttpError(409, "other_team", message, NO_RETRY)


async def admit(runtime: Runtime, row: ThreadRow) -> None:
    """Runs before every turn. Another team's thread moves to this team, unless it has an open turn."""
    if row.status not in CLOSED:
        require_ours(runtime, row)
    elif not runtime.owns(row):
        await in_thread(partial(runtime.store.move, row.thread_id, runtime.reference, runtime.routing))
