"""One shape for every kind of tool: functions, LangChain tools and MCP tools."""

import inspect
import re
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from swarm.background import call_anywhere
from swarm.errors import ToolError, UsageError

TRANSFER = "transfer_to_"
FORWARD, WRITE_NOTE, SEND_NOTE = PROTOCOL_TOOLS = ("forward_message", "write_note", "send_note")
NOTE_PLACEHOLDER = "(the text is in the note)"  # what models see of an earlier write_note
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
Arguments = dict[str, Any]


class OutcomeUnknown(ToolError):
    """A call was sent and no answer came, so it may have taken effect."""


@dataclass
class Thread:
    """What a tool or a condition knows of its thread. A model can neither see nor set it.

    What a tool changes in `values` or `notes` is saved with its result. `messages` holds the user's messages and the
    answers that are still in context, each with `role`, `content` and `agent`.
    """

    id: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    messages: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class CallScope:
    """What LangChain's conventions may ask about the call that is running. `state` builds a LangGraph-style state."""

    id: str = "call"
    state: Callable[[], dict[str, Any]] = lambda: {"messages": []}


current_call: ContextVar[CallScope] = ContextVar("current_call", default=CallScope())  # noqa: B039 - it is frozen


@dataclass(frozen=True)
class Tool:
    """`parameters` is a JSON schema. `checker` replaces it as the test of arguments, and raises ToolError.

    `access` says whether it may read, or also change, the thread's values and notes.
    With `direct`, its result is the agent's answer.
    """

    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[Arguments, Thread], Awaitable[Any]]
    checker: Callable[[Arguments], Any] | None = None
    source: Any = None
    access: Literal["read", "write"] | None = None
    direct: bool = False

    def check(self, arguments: Arguments) -> None:
        if self.checker:
            self.checker(arguments)
            return
        from jsonschema import validators
        from referencing import Registry

        # An empty registry, so that a schema's $ref is never fetched from the network.
        validator = validators.validator_for(self.parameters)(self.parameters, registry=Registry())
        for problem in validator.iter_errors(arguments):
            raise ToolError(": ".join([*map(str, problem.path), problem.message[:300]]))


def schema(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """A tool as chat-completions endpoints take it."""
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def handoff_target(item: Any) -> str | None:
    """The agent that a tool made by `langgraph_swarm.create_handoff_tool` leads to."""
    metadata = getattr(item, "metadata", None)
    return metadata.get("__handoff_destination") if isinstance(metadata, dict) else None


def as_tool(item: Any, where: str) -> Tool:
    try:
        if isinstance(item, Tool):
            tool = item
        elif hasattr(item, "tool_call_schema"):
            tool = _from_langchain(item, where)
        elif callable(item):
            tool = _from_function(item)
        else:
            raise UsageError(f"{where} holds {item!r:.80}, which is neither a function nor a LangChain tool.")
    except (PydanticUserError, NameError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"{where}: the parameters of {item!r:.80} cannot be described to a model: {cause}") from error
    if not TOOL_NAME.fullmatch(tool.name):
        raise UsageError(
            f'{where}: providers refuse the tool name "{tool.name}". Use up to 64 ASCII letters, digits, _ and -.'
        )
    return tool


def _from_function(function: Callable[..., Any]) -> Tool:
    inner = function.func if isinstance(function, partial) else function
    fixed = function.keywords if isinstance(function, partial) else {}
    annotated = inner if inspect.isroutine(inner) else type(inner).__call__
    hints = get_type_hints(annotated, include_extras=True)
    signature = inspect.signature(function).parameters
    wanted: dict[str, Any] = {}
    injected = [name for name in signature if Thread in (hints.get(name), *get_args(hints.get(name)))]
    for name, parameter in signature.items():
        if name in injected or name in fixed or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        kind = hints.get(name, Any)
        notes = [note for note in get_args(kind)[1:] if isinstance(note, str)] if get_origin(kind) is Annotated else []
        default: Any = ... if parameter.default is parameter.empty else parameter.default
        described: dict[str, Any] = {"description": notes[0]} if notes else {}
        # The alias lets a parameter have a name that pydantic keeps for itself, such as "json" or "model_id".
        wanted[f"field_{name}"] = (kind, Field(default, alias=name, **described))
    name = getattr(inner, "__name__", type(inner).__name__)
    model = create_model(name, __config__=ConfigDict(extra="forbid"), **wanted)

    async def run(arguments: Arguments, thread: Thread) -> Any:
        given = {key.removeprefix("field_"): value for key, value in _parse(model, arguments)}
        given |= dict.fromkeys(injected, thread)
        leading = [given.pop(key) for key, value in signature.items() if value.kind is value.POSITIONAL_ONLY]
        return await call_anywhere(partial(function, *leading, **given))

    description = inspect.getdoc(inner) or name.replace("_", " ")
    parameters = _untitled(model.model_json_schema())
    return Tool(name, description, parameters, run, partial(_parse, model), function, "write" if injected else None)


def _from_langchain(tool: Any, where: str) -> Tool:
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.tools import Tool as SimpleTool
    from langchain_core.utils.function_calling import convert_to_openai_tool

    parameters = convert_to_openai_tool(tool)["function"].get("parameters", {"type": "object", "properties": {}})
    if isinstance(tool, StructuredTool | SimpleTool):
        is_async = tool.coroutine is not None
    else:
        is_async = type(tool)._arun is not BaseTool._arun

    async def run(arguments: Arguments, thread: Thread) -> Any:
        config = {"configurable": {**thread.values, "thread_id": thread.id}}
        call = {"type": "tool_call", "id": "call", "name": tool.name, "args": arguments}
        # `ainvoke` would run a sync tool in an executor, which Ctrl-C has to wait for.
        result = await call_anywhere(partial(tool.ainvoke if is_async else tool.invoke, call, config))
        if getattr(result, "status", None) == "error":
            raise ToolError(result.text)
        return getattr(result, "content", result)

    model = tool.tool_call_schema
    typed = isinstance(model, type) and issubclass(model, BaseModel) and tool.args_schema is not None
    if typed and (unmet := _injected(tool, model)):
        raise UsageError(
            f'{where}: "{unmet[0]}" of the tool {tool.name} is injected by a ToolNode, which a team does not use. '
            "Take a RunnableConfig, whose configurable holds the thread's values, or write a function of a Thread."
        )
    checker = partial(_parse, model) if typed else None
    return Tool(tool.name, tool.description, parameters, run, checker, tool, "read" if _takes_config(tool) else None)


def _takes_config(tool: Any) -> bool:
    """Whether a LangChain tool is given the config, which holds the thread's values."""
    functions = [getattr(tool, name) for name in ("func", "coroutine") if hasattr(tool, name)] or [
        tool._run,
        tool._arun,
    ]
    parameters = (
        one for function in filter(None, functions) for one in inspect.signature(function).parameters.values()
    )
    return any("RunnableConfig" in str(parameter.annotation) for parameter in parameters)


def _injected(tool: Any, shown: type[BaseModel]) -> list[str]:
    """The parameters that a LangChain tool needs, hides from the model, and does not fill in itself."""
    from langchain_core.tools import InjectedToolCallId

    return [
        name
        for name, needed in tool.get_input_schema().model_fields.items()
        if name not in shown.model_fields
        and needed.is_required()
        and not any(note is InjectedToolCallId or isinstance(note, InjectedToolCallId) for note in needed.metadata)
    ]


def _parse(model: type[BaseModel], arguments: Arguments) -> BaseModel:
    try:
        parsed = model.model_validate(arguments)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors()[:8]]
        raise ToolError("; ".join(problems)) from None
    # Reading "12" as 12 forgives a slip. Reading true as 1 would invent an amount.
    for key, value in parsed:
        name = key.removeprefix("field_")
        if isinstance(arguments.get(name), bool) and type(value) in (int, float):
            raise ToolError(f"{name}: Input should be a number, not true or false")
    return parsed


def _untitled(node: Any) -> Any:
    """A schema without pydantic's titles, which only repeat the names and cost tokens."""
    if isinstance(node, list):
        return [_untitled(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {key: _untitled(value) for key, value in node.items() if not (key == "title" and isinstance(value, str))}
