"""A run of the REPL: the open thread, and what can be done with it, from a terminal or a pipe."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from swarm.chat import Chat
from swarm.errors import UsageError
from swarm.events import Event, Turn
from swarm.record import Usage
from swarm.terminal.output import Output
from swarm.threads.store import Store

if TYPE_CHECKING:
    from rich.console import Console


@dataclass(frozen=True)
class Flags:
    """What the command line said. Everything else comes from the thread, the settings or the team file."""

    team: str | None = None
    model: str | None = None
    db: str | None = None
    routing: str | None = None
    fast_routing: bool | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    as_json: bool = False

    def open(self, store: Store, thread: str | None) -> Chat:
        return Chat._open(store, self.team, thread, self.model, self.routing, self.fast_routing, self.values)


class Session:
    """Reads nothing itself, so every question that it would ask has its safe answer. The REPL asks."""

    def __init__(self, output: Output, flags: Flags, store: Store, thread: str | None) -> None:
        self.output, self.flags, self.store = output, flags, store
        self.chat = flags.open(store, thread)
        self.turns: list[str] = []
        self.ended = False

    @property
    def console(self) -> "Console":
        return self.output.err if self.flags.as_json else self.output.out

    def enter(self, chat: Chat) -> None:
        self.chat = chat

    def run(self, stream: AsyncGenerator[Event, None]) -> Turn:
        from swarm.terminal.turns import fetch_models, run_turn

        fetch_models(self.chat._setup)
        turn = run_turn(self.output, self.chat, stream, self.flags.as_json)
        self.turns.append(turn.status)
        return turn

    def converse(self, stream: AsyncGenerator[Event, None]) -> Turn:
        from swarm.terminal.turns import explain_pause

        turn = self.run(stream)
        explain_pause(self.output, self.chat, turn, self.flags.db)
        return turn

    def confirm(self, question: str) -> bool:
        return False

    def pick_thread(self) -> str:
        raise UsageError("There is no thread to pick from. Name one; /threads lists them.")

    def usage_by_turn(self, last_turns: int | None = None) -> dict[int, Usage]:
        """Undone turns count too: they were paid for."""
        used: dict[int, Usage] = {}
        for row in self.store.entries(self.chat.thread_id, last_turns, undone=True):
            if "usage" in row.stored:
                used[row.turn] = used.get(row.turn, Usage()) + Usage(*row.stored["usage"])
        return used
