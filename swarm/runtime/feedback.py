"""Taking a customer's feedback on a turn. It does not need the thread's lock."""

from typing import Any

from swarm.graph.checks.check import Check, functions_and_rules
from swarm.log.state import ThreadState
from swarm.runtime.engine import Engine
from swarm.runtime.mailbox.posting import CheckOwner, UnsavedJournal, lock_row
from swarm.storage import feedback
from swarm.storage.rows import ThreadRow
from swarm.support.background import in_thread
from swarm.support.errors import SwarmError, UsageError
from swarm.support.text import clean

MAX_COMMENT_CHARACTERS = 2000


async def give_feedback(
    engine: Engine,
    row: ThreadRow,
    turn: int | None,
    good: bool,
    comment: str,
    dependencies: Any,
    check_owner: CheckOwner,
) -> int:
    if not isinstance(good, bool):
        raise UsageError("Feedback says whether the turn was good, true or false.")
    if not isinstance(comment, str) or len(comment) > MAX_COMMENT_CHARACTERS:
        raise UsageError(f"A comment is a text of up to {MAX_COMMENT_CHARACTERS:,} characters.")
    if comment := clean(comment).strip():
        comment = await _rewritten(engine, row, comment, dependencies)

    def write() -> int:
        with engine.store.database.transaction(write=True) as sql:
            check_owner(lock_row(sql, row.thread_id))
            return feedback.give(sql, row.thread_id, turn, good, clean(comment))

    return await in_thread(write)


async def _rewritten(engine: Engine, row: ThreadRow, comment: str, dependencies: Any) -> str:
    """No agent reads a comment, so a block has nothing to prevent, and rules, which need a model, are left out."""
    roster = (await in_thread(engine.compile)).roster
    functions, _ = functions_and_rules(roster.input_guardrails)
    if not functions:
        return comment
    state = await in_thread(lambda: ThreadState.replay(one.stored for one in engine.store.entries(row.thread_id)))
    journal = UnsavedJournal(row.thread_id, state)
    journal.user = row.user or None
    journal.dependencies = await roster.dependencies.get() if dependencies is None else dependencies
    await (check := Check(journal, "input", comment)).run(roster.member(None), functions, ())
    if check.failed:
        raise SwarmError("An input guardrail failed on the comment, so the feedback was not saved.")
    return check.text
