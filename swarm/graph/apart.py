"""Keeping a graph from becoming a subgraph of whichever run it happens to be started in."""

from contextvars import Context, copy_context

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config


def apart() -> Context:
    """A context that keeps the current run's tracing, and drops its checkpointer, its thread and its interrupts."""
    config, context = ensure_config(), copy_context()
    kept = RunnableConfig(callbacks=config.get("callbacks"), tags=config.get("tags", []), configurable={})
    context.run(var_child_runnable_config.set, kept)
    return context
