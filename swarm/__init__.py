"""Teams of LangGraph agents that hand a conversation around a ring.

The names here, `swarm.asgi`, `swarm.events`, `swarm.guardrails` and `swarm.testing` are the public API. Everything
else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarm.comparison import compare
    from swarm.events import Turn
    from swarm.graph.standalone.build import build_graph
    from swarm.runtime.chat import Chat
    from swarm.runtime.runtime import Runtime, open_chat
    from swarm.support.errors import SwarmError, ToolError
    from swarm.team.agent import Agent
    from swarm.team.load import load_team
    from swarm.team.spec import Team
    from swarm.tools.tool import Thread

__all__ = [
    "Agent",
    "Chat",
    "Runtime",
    "SwarmError",
    "Team",
    "Thread",
    "ToolError",
    "Turn",
    "build_graph",
    "compare",
    "load_team",
    "open_chat",
]

# LangGraph takes seconds to import, and the prompt should not wait for it.
_HOMES = {
    "Agent": "team.agent",
    "Chat": "runtime.chat",
    "Runtime": "runtime.runtime",
    "SwarmError": "support.errors",
    "Team": "team.spec",
    "Thread": "tools.tool",
    "ToolError": "support.errors",
    "Turn": "events",
    "build_graph": "graph.standalone.build",
    "compare": "comparison",
    "load_team": "team.load",
    "open_chat": "runtime.runtime",
}


def __getattr__(name: str) -> Any:
    if name in ("events", "guardrails", "testing"):
        return import_module(f"swarm.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'swarm' has no attribute {name!r}")
    return getattr(import_module(f"swarm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "events", "guardrails", "testing"]
