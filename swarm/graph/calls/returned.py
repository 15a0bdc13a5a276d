"""What a tool's return value asks for. LangGraph's `Command` and LangChain's artifacts are read here."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langgraph.graph import END
from langgraph.types import Command, Send
from pydantic_core import to_jsonable_python

from swarm.tools.results import as_text, joined


@dataclass
class Returned:
    """`text` is for the model, and `artifact` is not. `goto` names agents to hand off to. `ends` ends the turn."""

    text: str = ""
    goto: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    artifact: Any = None
    ends: bool = False


def read_result(result: Any, known: Container[str | None] = ()) -> Returned:
    """Read the return value of any tool, handoff tools included. `known` has the ids of the thread's messages."""
    items = result if isinstance(result, list) and any(isinstance(item, Command) for item in result) else [result]
    returned, said = Returned(), list[str]()
    for item in items:
        for part in _read_command(item, returned) if isinstance(item, Command) else [item]:
            if isinstance(part, BaseMessage) and part.id in known:
                continue
            if isinstance(part, ToolMessage) and part.artifact is not None:
                returned.artifact = to_jsonable_python(
                    part.artifact, bytes_mode="base64", inf_nan_mode="null", fallback=as_text
                )
            said.append(as_text(part.content if isinstance(part, BaseMessage) else part))
    returned.text = joined(said, "\n\n") if said else "Done."
    return returned


def _read_command(command: Command[Any], returned: Returned) -> list[BaseMessage]:
    """Note where a command goes and what it changes, and return its messages."""
    ways = [command.goto] if isinstance(command.goto, str | Send) else list(command.goto)
    update = _as_mapping(command.update)
    for way in ways:
        if isinstance(way, Send):
            update |= _as_mapping(way.arg) if isinstance(way.arg, Mapping) else {}
    named = update.pop("active_agent", None)
    targets = [way.node if isinstance(way, Send) else way for way in ways] or ([named] if named else [])
    returned.goto += [target for target in targets if target != END]
    returned.ends |= END in targets
    messages = update.pop("messages", [])
    returned.notes |= update.pop("notes", {})
    returned.values |= {**update.pop("values", {}), **update}
    return convert_to_messages(messages if isinstance(messages, list | tuple) else [messages])


def _as_mapping(update: Any) -> dict[str, Any]:
    if update is None:
        return {}
    return dict(update) if isinstance(update, Iterable) else dict(vars(update))
