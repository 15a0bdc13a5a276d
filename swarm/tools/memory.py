"""The tools of an agent that has `memory`."""

from functools import partial
from typing import Any

from swarm.support.background import in_thread
from swarm.support.errors import ToolError
from swarm.support.text import to_json
from swarm.tools.tool import Arguments, Memory, Thread, Tool, current_call


def _memory() -> Memory:
    if memory := current_call.get().memory:
        return memory
    raise ToolError("This thread belongs to no user, so nothing is kept beyond it.")


async def _remember(arguments: Arguments, thread: Thread) -> str:
    await in_thread(partial(_memory().remember, arguments["fact"]))
    return "That is remembered."


async def _forget(arguments: Arguments, thread: Thread) -> str:
    return f"Forgotten: {to_json(await in_thread(partial(_memory().forget, arguments['fact'])))}"


def _takes_fact(description: str) -> dict[str, Any]:
    properties = {"fact": {"type": "string", "description": description}}
    return {"type": "object", "properties": properties, "required": ["fact"]}


REMEMBER = Tool(
    "remember",
    "Remember a lasting fact about the user for later conversations, such as a preference or a need.",
    _takes_fact("One short sentence that is clear on its own."),
    _remember,
)
FORGET = Tool(
    "forget",
    "Forget a remembered fact about the user, when they ask you to or it no longer holds.",
    _takes_fact("The fact, word for word."),
    _forget,
)
