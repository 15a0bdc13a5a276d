"""The parameters that are filled in for a tool, and that a model can neither see nor set."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from inspect import Parameter
from typing import TYPE_CHECKING, Any, Literal, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from swarm.support.errors import ToolError
from swarm.tools.adapt.hints import unwrap
from swarm.tools.tool import Thread, current_call

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig
    from langgraph.runtime import Runtime

_TYPES = ("RunnableConfig", "ToolRuntime", "Runtime")
_MARKERS = ("InjectedState", "InjectedStore", "InjectedToolCallId", "InjectedToolArg")  # the last is their base


@dataclass(frozen=True)
class Injection:
    """`source` is the name of the type or marker that asks for it. `key` picks one field of the state or the config."""

    source: str
    kind: Any = Any
    key: str | None = None
    default: Any = Parameter.empty

    def value(self, thread: Thread) -> Any:
        match self.source:
            case "Thread":
                return thread
            case "RunnableConfig":
                return config_for(thread)
            case "Runtime":
                return _runtime()
            case "ToolRuntime":
                return _tool_runtime(thread)
            case "InjectedToolCallId":
                return current_call.get().id
            case "InjectedStore":
                store = _runtime().store
                return self._absent("a store. Compile the graph with one") if store is None else store
            case "InjectedState":
                state = current_call.get().state()
                return self._pick(state) if self.key else self._converted(state)
            case _:
                return self._pick(config_for(thread)["configurable"])

    def _pick(self, values: dict[str, Any]) -> Any:
        if self.key in values:
            return self._converted(values[self.key])
        return self._absent(f'"{self.key}", which the application must set among the thread\'s values')

    def _absent(self, needed: str) -> Any:
        if isinstance(self.default, FieldInfo):
            if not self.default.is_required():
                return self.default.get_default(call_default_factory=True, validated_data={})
        elif self.default is not Parameter.empty:
            return self.default
        raise ToolError(f"This tool needs {needed}.")

    def _converted(self, value: Any) -> Any:
        """Values are stored as JSON, and `--set` gives only text, so build the type that was asked for."""
        kinds = [kind for kind in unwrap(self.kind)[0] if isinstance(kind, type) and kind is not type(None)]
        if len(kinds) != 1 or value is None:
            return value
        [kind] = kinds
        is_record = isinstance(value, dict) and (issubclass(kind, BaseModel) or is_dataclass(kind))
        if not is_record and kind not in (int, float, bool):
            return value
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            first = error.errors()[0]  # without its input, which the model must not see
            where = ".".join(map(str, [self.key or "state", *first["loc"]]))
            raise ToolError(f'The thread\'s "{where}" does not suit this tool: {first["msg"]}.') from None


def injection_for(name: str, kind: Any, default: Any = Parameter.empty) -> Injection | None:
    members, notes = unwrap(kind)
    if any(member is Thread for member in members):
        return Injection("Thread")
    for source in _TYPES:
        if any(_descends(member, source) for member in members):
            return Injection(source)
    for source in _MARKERS:
        for note in notes:
            if _descends(note if isinstance(note, type) else type(note), source):
                key = getattr(note, "field", None) if source == "InjectedState" else name
                return Injection(source, kind, key, default)
    return None


def access_of(injections: Iterable[Injection], returns_command: bool) -> Literal["read", "write"] | None:
    sources = {injection.source for injection in injections}
    # A tool takes its call's id in order to build the message of a Command.
    if returns_command or sources & {"Thread", "ToolRuntime", "InjectedToolCallId"}:
        return "write"
    return "read" if sources & {"RunnableConfig", "InjectedState", "InjectedToolArg"} else None


def config_for(thread: Thread) -> "RunnableConfig":
    from langchain_core.runnables import ensure_config

    config = ensure_config()
    config["configurable"] = {**thread.values, **config["configurable"], "thread_id": thread.id}
    return config


def _descends(kind: Any, name: str) -> bool:
    """Whether `kind` inherits from a LangChain class. Names are compared, to avoid importing LangChain."""
    kind = get_origin(kind) or kind
    if not isinstance(kind, type):
        return False
    if kind.__name__ == name and kind.__module__.startswith(("langchain", "langgraph")):
        return True
    return any(_descends(base, name) for base in vars(kind).get("__orig_bases__", kind.__bases__))


def _runtime() -> "Runtime[Any]":
    from langgraph.runtime import Runtime, get_runtime

    with suppress(RuntimeError, KeyError):  # outside a graph
        return get_runtime() or Runtime()
    return Runtime()


def _tool_runtime(thread: Thread) -> Any:
    from langgraph.prebuilt import ToolRuntime

    call, runtime = current_call.get(), _runtime()
    return ToolRuntime(
        state=call.state(),
        context=runtime.context,
        config=config_for(thread),
        stream_writer=runtime.stream_writer,
        tool_call_id=call.id,
        store=runtime.store,
        execution_info=runtime.execution_info,
        server_info=runtime.server_info,
    )
