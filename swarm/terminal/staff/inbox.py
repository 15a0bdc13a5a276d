"""The inbox, for staff at a terminal."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from rich.table import Table

from swarm.log.stored import timestamp
from swarm.log.views.reading import last_end
from swarm.pauses import Pauses
from swarm.storage.store import Store
from swarm.terminal.display.listings import call_in_words, duration, seconds_to, table
from swarm.terminal.output import one_line
from swarm.terminal.session import command_for


def with_details(store: Store, row: dict[str, Any], options: Sequence[str]) -> dict[str, Any]:
    """A row of the inbox, with the calls that an operator is to decide and the time of its fallback.

    Each call has the `command` that approves it, with `options`. A turn that has failed has its `error`.
    """
    end = last_end([one.entry for one in store.entries(row["thread_id"], last_turns=1)])
    due = end.wait.get("due")
    return row | {
        "pending": [
            call.as_dict()
            | {"command": command_for(row["thread_id"], ["finish", "--approve", "--call", call.id], options)}
            for call in end.pending.for_operator
        ],
        "fallback_at": timestamp(due) if due else None,
        "fallback_due": due is not None and due <= time.time(),
        "error": end.error,
    }


def inbox_table(rows: Iterable[dict[str, Any]]) -> Table:
    cells = (
        (row["thread_id"], "" if row["answered"] else duration(-seconds_to(row["since"])), _need(row), row["title"])
        for row in rows
    )
    return table(["thread", "waited", "waits for", "title"], cells)


def _need(row: dict[str, Any]) -> str:
    needs = [
        f"approval of {call_in_words(call)} (call {call.id})" for call in Pauses.from_dicts(row["pending"]).approvals
    ]
    if row["waits_for"] == "human":
        reply = "the customer (answered)" if row["answered"] else "a reply"
        if row["fallback_due"]:
            reply += " (fallback due)"
        elif row["fallback_at"]:
            reply += f" (fallback in {duration(seconds_to(row['fallback_at']))})"
        needs.append(reply)
    if row["waits_for"] == "failure":
        needs.append(f"help after a failure: {one_line(row['error'] or 'the turn was interrupted', 300)}")
    return "\n".join(needs)
