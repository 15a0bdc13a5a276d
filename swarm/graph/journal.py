"""Where nodes put what has happened, before they return it as an update."""

from collections.abc import Collection, Iterator
from typing import Any

from langgraph.config import get_config, get_stream_writer

from swarm import events
from swarm.graph.history import Known
from swarm.graph.state import Stored, as_messages, changes
from swarm.record import Entry


class Journal:
    """The journal of a graph that is run directly: events go to LangGraph's "custom" stream, and `messages` is kept."""

    keeps_messages = True
    # Calls that were put to the user. They wait for the answer even if the team has since dropped their gate.
    asked: Collection[str] = ()

    @property
    def thread_id(self) -> str:
        return str(get_config().get("configurable", {}).get("thread_id", ""))

    def emit(self, event: events.Event) -> None:
        get_stream_writer()(event)

    async def save(self, entries: list[Stored]) -> None:
        """The checkpointer of whoever compiled the graph does that."""

    def known_turns(self) -> Known:
        """Nothing is kept here: a caller chooses its messages' ids, which need not be unique."""
        return {}

    async def stand_in(self, tool: str) -> str | None:
        """A result to use in place of running a tool."""
        return None

    async def record(self, entries: list[Entry], known: int = 0) -> dict[str, Any]:
        """Save and announce entries, and return the state's update. The first `known` came from `messages`."""
        stored = [entry.dump() for entry in entries]
        if stored:
            await self.save(stored)
        for entry in stored[known:]:
            for event in events_of(Entry.load(entry)):
                self.emit(event)
        update = changes(stored)
        return {**update, "messages": as_messages(stored[known:])} if self.keeps_messages else update


def events_of(entry: Entry) -> Iterator[events.Event]:
    agent, branch = entry.agent or "", entry.line
    if entry.kind in ("assistant", "stop") and entry.text:
        yield events.Message(agent=entry.speaker or "", text=entry.text, answer=entry.answers, branch=branch)
    elif entry.kind in ("transfer", "task") and entry.data.get("reason") != "user":
        reason = entry.data.get("reason", "delegation")
        yield events.Handoff(source=agent, target=entry.holder or "", task=entry.text, reason=reason, branch=branch)
    elif entry.kind == "tool" and entry.outcome != "handoff":
        yield events.ToolResult(
            id=entry.call or "",
            agent=agent,
            tool=entry.tool or "",
            text=entry.text,
            outcome=entry.outcome or "ok",
            seconds=entry.seconds or 0,
            branch=branch,
        )
    elif entry.kind == "notice":
        yield events.Notice(text=entry.text)
