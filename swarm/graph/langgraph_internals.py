"""Every use of LangGraph that its public API does not cover. tests/graph/test_langgraph_internals.py checks each."""

from collections.abc import Callable
from functools import partial
from itertools import count
from types import SimpleNamespace
from typing import Any

from swarm.support import background

RUNTIME = "__pregel_runtime"  # The key in `configurable` from which `get_runtime` reads.


def is_reserved(key: str) -> bool:
    """Whether a key in `configurable` is LangGraph's own."""
    return key.startswith(("__", "checkpoint_"))


def interrupt_answers(answers: list[Any]) -> dict[str, Any]:
    """The keys in `configurable` that make a tool's `interrupt` calls return these answers, and then pause.

    The public way is `Command(resume=...)` on a graph with a checkpoint. It would need a graph and a stored checkpoint
    for each tool call, or else one more run of the tool for each earlier answer. Our answers come from the transcript.
    """
    scratchpad = SimpleNamespace(
        interrupt_counter=count().__next__, resume=list(answers), get_null_resume=lambda _: None
    )
    return {"__pregel_scratchpad": scratchpad, "__pregel_send": lambda writes: None}


def streams_messages(handler: object) -> bool:
    """Whether a callback handler feeds a graph's stream of messages."""
    return type(handler).__module__.startswith("langgraph.pregel")


def tools_in(graph: Any) -> list[Any]:
    """The tools of a compiled graph's ToolNodes."""
    nodes = getattr(graph, "nodes", {}).values()
    return [tool for node in nodes for tool in getattr(getattr(node, "bound", None), "tools_by_name", {}).values()]


def redirect_start(graph: Any, starter: Callable[[str], str]) -> None:
    """Make langgraph-swarm's router go to `starter(active_agent)`, also for an agent that has left the team."""

    class Starts(dict[str, str]):
        def __missing__(self, agent: str) -> str:
            return starter(agent)

    routers = graph.branches["__start__"]
    for name, router in routers.items():
        # LangGraph would run the router in an executor, whose threads may all be busy with tools.
        router.path.afunc = partial(background.on_this_loop, router.path.func)
        routers[name] = router._replace(ends=Starts({agent: starter(agent) for agent in router.ends}))
