"""Running guardrails outside a turn."""

from typing import Any

from swarm.events import Event
from swarm.graph.journal import Journal
from swarm.graph.roster import Roster
from swarm.log.state import ThreadState
from swarm.log.stored import Stored
from swarm.runtime.chat import Chat
from swarm.runtime.runtime import Runtime
from swarm.support.background import in_thread


class UnsavedJournal(Journal):
    """Lets guardrails read the thread's values."""

    @classmethod
    async def of(cls, runtime: Runtime, roster: Roster, chat: Chat) -> "UnsavedJournal":
        journal = cls(chat.thread_id, ThreadState())
        if roster.input_guardrails or roster.checks_output:
            journal.state.values, journal.user = await in_thread(lambda: (chat.values, chat.user))
            given = runtime.dependencies
            journal.dependencies = await roster.dependencies.get() if given is None else given
        return journal

    def emit(self, event: Event) -> None:
        pass

    async def save(self, entries: list[Stored], status: str | None, checkpoint: str | None) -> None:
        pass

    def update(self, last: bool = False) -> dict[str, Any]:
        return {}
