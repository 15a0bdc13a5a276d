"""What one user may use in a day, over all their threads. A day starts at midnight, UTC."""

import time
from typing import Any

from swarm.graph.roster import Roster
from swarm.storage import quotas
from swarm.storage.database import Database
from swarm.storage.rows import VISITOR, ThreadRow
from swarm.support.background import in_thread
from swarm.support.errors import LimitReached

DAY = 86400
_FOR_VISITORS = {"user_messages": 50, "visitor_messages": 5000}


def daily_limits(roster: Roster, user: str) -> dict[str, Any]:
    """Anyone can become a visitor, so visitors have limits even if the team declares none."""
    if user.startswith(VISITOR):
        return _FOR_VISITORS | roster.daily_limits
    return {key: value for key, value in roster.daily_limits.items() if user and key != "visitor_messages"}


async def count_messages(database: Database, roster: Roster, thread: ThreadRow, messages: int = 1) -> None:
    """Raises LimitReached, and counts nothing, if these are more than the thread's user may send."""
    if not (limits := daily_limits(roster, thread.user)):
        return

    def count() -> None:
        with database.transaction(write=True) as sql:
            used = quotas.add(sql, (thread.owner, thread.user), DAY, messages)
            over = used.total > limits.get("user_messages", used.total) or used.cost >= limits.get("user_cost", 1e30)
            if most := limits.get("visitor_messages"):
                over |= quotas.add(sql, (thread.owner, VISITOR), DAY, messages).total > most
            if over:
                message = "You have reached today's limit for this chat. Please try again tomorrow."
                raise LimitReached(message, used.until - time.time())
            if used.total == messages:
                quotas.drop_expired(sql)

    await in_thread(count)


async def count_cost(database: Database, roster: Roster, thread: ThreadRow, cost: float) -> None:
    def count() -> None:
        with database.transaction(write=True) as sql:
            quotas.add(sql, (thread.owner, thread.user), DAY, cost=cost)

    if cost and "user_cost" in daily_limits(roster, thread.user):
        await in_thread(count)
