"""A compiled LangGraph agent as a member of a team."""

import asyncio
import time
from typing import Any

from langchain_core.messages import AIMessage

from swarm.errors import ModelError
from swarm.graph.context import view
from swarm.graph.journal import Journal, isolated
from swarm.graph.seats import Seat
from swarm.log.entries import AssistantMessage, Entry, Started
from swarm.log.turn_state import Branch
from swarm.models.langchain import as_messages
from swarm.record import Usage, new_id
from swarm.secrets import redact_error


async def run_subgraph(seat: Seat, branch: Branch, journal: Journal) -> list[Entry]:
    """Run the graph on the conversation's text. Like a tool, it may have side effects, so it is started only once."""
    turns = (
        view.render(view.without_calls(view.visible(turn.entries, seat, branch.id)), seat.name, "", past=back > 0)
        for back, turn in enumerate(reversed(journal.state.turns))
    )
    given = as_messages(view.assemble("", "", turns, seat.limits["context_tokens"])[1:])
    for message in given:  # the graph may trim them, so its own are told apart by id and not by place
        message.id = new_id()
    old = {message.id for message in given}
    config = {"configurable": {"thread_id": new_id()}, "recursion_limit": seat.limits["model_calls"] * 4}
    about: dict[str, Any] = {"agent": branch.holder, "branch": branch.id}
    await journal.record(Started(member=True, **about))
    began = time.monotonic()
    try:
        result = await asyncio.create_task(seat.graph.ainvoke({"messages": given}, config), context=isolated()) or {}
    except Exception as error:
        raise ModelError(redact_error(f"The graph {seat.name} failed: {type(error).__name__}: {error}")) from error
    if result.get("__interrupt__"):
        raise ModelError(f"The graph {seat.name} paused, which a member cannot do. Put the tool under `approve`.")
    replies = [said for said in result.get("messages", []) if isinstance(said, AIMessage) and said.id not in old]
    if not replies or not replies[-1].text.strip():
        raise ModelError(f'The graph {seat.name} added no answer to "messages".')
    usage = sum((_usage(reply.usage_metadata) for reply in replies), Usage())
    seconds = round(time.monotonic() - began, 3)
    return [AssistantMessage(text=str(replies[-1].text), usage=usage, seconds=seconds, **about)]


def _usage(said: Any) -> Usage:
    if not said:
        return Usage(1, None, None, None, cached=None)
    cached = said.get("input_token_details", {}).get("cache_read") or 0
    return Usage(1, said["input_tokens"], said["output_tokens"], None, said["total_tokens"], cached=cached)
