"""Keeping a graph from becoming a subgraph of whichever run it happens to be started in."""

from contextvars import Context, copy_context
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.runtime import Runtime

from swarm.graph.journal import Journal


def apart() -> Context:
    """A context that keeps the current run's tracing, store and stream, but not its checkpointer or its interrupts."""
    config, context = ensure_config(), copy_context()
    own = {key: value for key, value in config.get("configurable", {}).items() if _is_callers(key, value)}
    kept = RunnableConfig(callbacks=config.get("callbacks"), tags=config.get("tags", []), configurable=own)
    context.run(var_child_runnable_config.set, kept)
    return context


def _is_callers(key: str, value: Any) -> bool:
    if isinstance(value, Runtime):
        return not isinstance(value.context, Journal)
    return key == "checkpoint_ns" or not key.startswith(("__", "checkpoint_"))  # the stream is labelled with it
