"""A compiled LangGraph agent as a member of a team."""

import asyncio
import time
from typing import Any

from langchain_core.messages import AIMessage

from swarm.errors import ModelError
from swarm.graph import view
from swarm.graph.apart import apart
from swarm.graph.history import History
from swarm.graph.journal import Journal
from swarm.graph.progress import Line
from swarm.graph.seats import Seat
from swarm.models.langchain import as_messages
from swarm.record import Entry, Usage, new_id
from swarm.secrets import redact_error


async def run_member(seat: Seat, line: Line, history: History, journal: Journal) -> list[Entry]:
    """Run the graph on the conversation's text. Like a tool, it may have side effects, so it is started only once."""
    turns = [
        view.render(
            [e for e in view.visible(turn.entries, seat, line.id) if not e.calls and e.kind != "tool"], seat.name, ""
        )
        for turn in history.turns
    ]
    given = as_messages(view.assemble("", "", turns, seat.limits["context_tokens"])[1:])
    for message in given:  # the graph may trim them, so its own are told apart by id and not by place
        message.id = new_id()
    old = {message.id for message in given}
    config = {"configurable": {"thread_id": new_id()}, "recursion_limit": seat.limits["model_calls"] * 4}
    await journal.record([line.entry("started", data={"member": True})])
    began = time.monotonic()
    try:
        result = await asyncio.create_task(seat.graph.ainvoke({"messages": given}, config), context=apart()) or {}
    except Exception as error:
        raise ModelError(redact_error(f"The graph {seat.name} failed: {type(error).__name__}: {error}")) from error
    if result.get("__interrupt__"):
        raise ModelError(f"The graph {seat.name} paused, which a member cannot do. Put the tool under `approve`.")
    replies = [said for said in result.get("messages", []) if isinstance(said, AIMessage) and said.id not in old]
    if not replies or not replies[-1].text.strip():
        raise ModelError(f'The graph {seat.name} added no answer to "messages".')
    usage = sum((_usage(reply.usage_metadata) for reply in replies), Usage())
    return [line.entry("assistant", str(replies[-1].text), usage=usage, seconds=round(time.monotonic() - began, 3))]


def _usage(said: Any) -> Usage:
    if not said:
        return Usage(1, None, None, None, cached=None)
    cached = said.get("input_token_details", {}).get("cache_read") or 0
    return Usage(1, said["input_tokens"], said["output_tokens"], None, said["total_tokens"], cached=cached)
