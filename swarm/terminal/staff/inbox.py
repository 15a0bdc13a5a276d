"""The inbox, for staff at a terminal."""

from collections.abc import Sequence
from typing import Any

from rich.table import Table

from swarm.pauses import Pauses
from swarm.terminal.display.listings import call_in_words, duration, seconds_to, table
from swarm.terminal.output import one_line
from swarm.terminal.session import command_for


def with_commands(row: dict[str, Any], options: Sequence[str]) -> dict[str, Any]:
    """A row of the inbox in which each call has the `command` that approves it, with `options`."""
    pending = [
        call | {"command": command_for(row["thread_id"], ["finish", "--approve", "--call", call["id"]], options)}
        for call in row["pending"]
    ]
    return row | {"pending": pending}


def inbox_table(rows: Sequence[dict[str, Any]]) -> Table:
    """The columns for the customer and the claim are left out where no row has one."""
    optional = {"customer": "user", "claimed by": "claimed_by"}
    keys = {name: key for name, key in optional.items() if any(row.get(key) for row in rows)}
    cells = (
        (
            row["thread_id"],
            "" if row["answered"] else duration(-seconds_to(row["since"])),
            _need(row),
            *(row.get(key) or "" for key in keys.values()),
            row["title"],
        )
        for row in rows
    )
    return table(["thread", "waited", "waits for", *keys, "title"], cells)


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
    if row["bad_feedback"] is not None:
        needs.append(f"a look at bad feedback: {one_line(row['bad_feedback'] or 'no comment', 300)}")
    return "\n".join(needs)
