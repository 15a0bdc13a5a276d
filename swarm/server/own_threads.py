"""Which threads a server may carry on. Its database may also hold those of other teams and routings."""

from functools import partial
from pathlib import PurePath
from typing import Any

from swarm.log.stored import EntryRow
from swarm.log.views.audience import CUSTOMER, STAFF, Audience
from swarm.log.views.reading import messages_in
from swarm.runtime.runtime import Runtime
from swarm.server.openai.schema import HttpError
from swarm.storage.rows import CLOSED, ThreadRow
from swarm.support.background import in_thread


def is_ours(runtime: Runtime, row: ThreadRow) -> bool:
    """Replicas may keep the team in different folders, so one of the same name that has the thread's agent counts."""
    if row.routing != runtime.routing:
        return False
    if row.team and row.team == runtime.reference:
        return True
    roster = runtime.compile().roster
    return _name(row.team) == _name(runtime.reference) and row.agent in (None, roster.person, *roster.members)


def audience_of(runtime: Runtime, staff: bool, row: ThreadRow | None = None) -> Audience:
    """Another team's guardrails and operators' tools are not known here, so its threads show only what was said."""
    if staff:
        return STAFF
    return runtime.compile().roster.back_end if row is None or is_ours(runtime, row) else CUSTOMER


def messages_for(runtime: Runtime, row: ThreadRow, rows: list[EntryRow], staff: bool) -> list[dict[str, Any]]:
    return messages_in(rows, audience_of(runtime, staff, row).of_messages([one.entry for one in rows]))


def require_ours(runtime: Runtime, row: ThreadRow) -> None:
    if not is_ours(runtime, row):
        message = (
            f'The thread "{row.thread_id}" ran under another team or routing than this server\'s, and was not changed. '
            "Carry it on with its own team's server, or from the command line."
        )
        raise HttpError(409, "other_team", message, {"x-should-retry": "false"})


async def admit(runtime: Runtime, row: ThreadRow) -> None:
    """Before any turn. Another team's thread may take a new one if it has none open, and is this team's from then."""
    if row.status not in CLOSED:
        require_ours(runtime, row)
    elif not is_ours(runtime, row):
        await in_thread(partial(runtime.store.move, row.thread_id, runtime.reference, runtime.routing))


def _name(reference: str | None) -> str:
    path = PurePath(reference or "")
    return path.parent.name if path.stem == "team" else path.stem
