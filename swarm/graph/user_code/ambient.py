"""What a user's LangChain and LangGraph code finds around it: the config, the runtime and the state."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context
from copy import deepcopy
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.runtime import Runtime

from swarm import events
from swarm.graph.journal import Journal, isolated
from swarm.graph.langgraph_internals import RUNTIME, is_reserved, streams_messages
from swarm.log.entries import MAIN, AssistantMessage, Entry, Stop, ToolResult, is_users_message
from swarm.support.text import clean, clip
from swarm.tools.results import as_text


def callers_runtime() -> Runtime[Any]:
    """The runtime of whoever runs `build_graph`'s graph, or else an empty one."""
    found = ensure_config().get("configurable", {}).get(RUNTIME)
    return found if isinstance(found, Runtime) and not isinstance(found.context, Journal) else Runtime()


def runtime_for(journal: Journal, agent: str, tool: str, branch: str) -> Runtime[Any]:
    """The runtime for a tool or a compiled agent. In a chat, what it writes to the stream becomes a Progress event."""
    if journal.in_graph_state:
        return callers_runtime().override(context=journal.dependencies)
    return Runtime(
        context=journal.dependencies, store=journal.store, stream_writer=_progress(journal, agent, tool, branch)
    )


def surroundings(journal: Journal, **configurable: Any) -> Context:
    """A context with the thread's values in `configurable`. The caller's keys win, since tools can change values."""
    callers = ensure_config().get("configurable", {})
    own = {name: value for name, value in journal.state.values.items() if name not in callers and not is_reserved(name)}
    return isolated(**{**deepcopy(own), "thread_id": journal.thread_id, **configurable})


def leave_callers_stream() -> None:
    """Keep what runs in this context out of an enclosing graph's stream of messages. Tracing goes on."""
    config = var_child_runnable_config.get() or {}
    if isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
        kept = callbacks.copy()
        for handler in callbacks.handlers:
            if streams_messages(handler):
                kept.remove_handler(handler)
        var_child_runnable_config.set({**config, "callbacks": kept})


def graph_state(journal: Journal, entries: list[Entry], agent: str) -> dict[str, Any]:
    """The thread as a LangGraph state. Each of its values is also a key of its own."""
    values, notes = deepcopy(journal.state.values), dict(journal.state.notes)
    messages = as_messages(entries, with_user=True)
    return {**values, "messages": messages, "active_agent": agent, "values": values, "notes": notes}


def _progress(journal: Journal, agent: str, tool: str, branch: str) -> Callable[[Any], None]:
    loop = asyncio.get_running_loop()

    def write(data: Any) -> None:
        event = events.Progress(agent=agent, tool=tool, text=clean(clip(as_text(data), 4000)), data=data, branch=branch)
        with suppress(RuntimeError):  # a tool that timed out may outlive the loop
            loop.call_soon_threadsafe(journal.emit, event)

    return write


def as_messages(entries: Iterable[Entry], with_user: bool = False) -> list[AnyMessage]:
    """The conversation itself as LangChain messages."""
    messages: list[AnyMessage] = []
    for entry in (entry for entry in entries if entry.branch == MAIN):
        if is_users_message(entry) and with_user:
            messages.append(HumanMessage(entry.text, id=entry.id))
        elif isinstance(entry, AssistantMessage | Stop):
            made = entry.calls if isinstance(entry, AssistantMessage) else []
            calls = [{"id": call.id, "name": call.name, "args": call.arguments} for call in made]
            messages.append(AIMessage(entry.text, id=entry.id, name=entry.speaker, tool_calls=calls))
        elif isinstance(entry, ToolResult):
            status = "success" if entry.outcome in ("ok", "handoff", "report") else "error"
            messages.append(
                ToolMessage(
                    entry.text,
                    id=entry.id,
                    name=entry.tool,
                    tool_call_id=entry.call,
                    status=status,
                    artifact=entry.artifact,
                )
            )
    return messages
