"""What is remembered of a user, for people to read."""

from collections.abc import Iterable
from typing import Any

from rich.table import Table

from swarm.terminal.listings import table


def fact_table(facts: Iterable[dict[str, Any]]) -> Table:
    """A fact from a request that was not saved has no turn."""
    rows = (
        (one["id"], one["fact"], one["time"][:10], f"{one['thread_id']}, turn {one['turn']}" if one["turn"] else "")
        for one in facts
    )
    drawn = table(["id", "fact", "since", "from"], rows)
    drawn.columns[0].no_wrap = True
    return drawn
