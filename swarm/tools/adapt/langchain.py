"""A LangChain tool as a `Tool`.

Each call goes through a copy of the tool, so that its callbacks, error handlers and response format apply. The copy
calls the original's function with what is injected, and reads the result before LangChain would turn it into a repr.
"""

import inspect
from collections.abc import Callable
from functools import partial
from threading import Event
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import Tool as SimpleTool
from langchain_core.tools.base import FILTERED_ARGS, get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, Field, ValidationError, create_model

from swarm.support.background import call_anywhere
from swarm.support.errors import ToolError
from swarm.tools.adapt.calling import finish, settle, stop_signal
from swarm.tools.adapt.injection import Injection, access_of, config_for, injection_for
from swarm.tools.adapt.signature import Signature, explained, parse, refuse_nested_injection
from swarm.tools.results import Illustrated
from swarm.tools.tool import Arguments, Thread, Tool, current_call


def from_langchain(tool: BaseTool) -> Tool:
    adapter = _Adapter(tool)
    access = access_of(adapter.injected.values(), adapter.declared.returns_command)
    checker = adapter.check if adapter.shown else None
    return Tool(tool.name, tool.description, adapter.parameters, adapter.run, checker, tool, access, tool.return_direct)


class _Adapter:
    """`shown` is the schema of the arguments that a model gives. `_whole` adds injected fields and validators."""

    def __init__(self, tool: BaseTool) -> None:
        self._tool = tool
        self._is_async, self._function, written = _functions(tool)
        self._signature = Signature(self._function, FILTERED_ARGS)
        self.declared = self._signature if written is self._function else Signature(written, FILTERED_ARGS)
        schema = tool.args_schema
        if schema is None and type(tool).get_input_schema is not BaseTool.get_input_schema:
            schema = tool.get_input_schema()
        self.injected = _injected_fields(schema) | self.declared.injected | self._signature.injected
        self.shown: type[BaseModel] | None = None
        self._whole: type[BaseModel] | None = None
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            self.shown, self._whole = _split(schema, self.injected)
        elif schema is None and not isinstance(tool, SimpleTool | StructuredTool):
            self.shown = self.declared.model(allow_extra=self.declared.takes_any_keyword)
        parameters = convert_to_openai_tool(self.shown or tool)["function"].get("parameters", {"type": "object"})
        self.parameters = self.declared.describe(_without(parameters, self.injected), self.shown)

    def check(self, arguments: Arguments) -> None:
        try:
            if self.shown:
                self.shown.model_validate(arguments)
        except ValidationError as error:
            handler = self._tool.handle_validation_error
            text = handler(error) if callable(handler) else handler
            raise (ToolError(text) if isinstance(text, str) else explained(error)) from None

    async def run(self, arguments: Arguments, thread: Thread) -> Any:
        arguments = {name: value for name, value in arguments.items() if name not in self.injected}
        filled = {name: injection.value(thread) for name, injection in self.injected.items()}
        call = {"type": "tool_call", "id": current_call.get().id, "name": self._tool.name, "args": arguments}
        unfinished: list[Any] = []
        with stop_signal() as stop:
            copy = self._copy(partial(self._bind, arguments, filled), stop, unfinished)
            # `ainvoke` would run a sync tool in an executor, which Ctrl-C has to wait for.
            invoke = copy.ainvoke if self._is_async else copy.invoke
            result = await call_anywhere(partial(invoke, call, config_for(thread)))
            if unfinished:
                content = await finish(unfinished[0], stop)
                if not isinstance(content, str) or not isinstance(result, ToolMessage):
                    return content
                result.content = content
            return await finish(result, stop)

    def _copy(self, bind: Callable[..., Callable[[], Any]], stop: Event, unfinished: list[Any]) -> BaseTool:
        def shaped(result: Any) -> Any:
            content = settle(result, stop)
            if isinstance(content, str | ToolOutputMixin) and not isinstance(content, Illustrated):
                return content
            unfinished.append(content)
            return ""

        def is_pair(result: Any) -> bool:
            paired = self._tool.response_format == "content_and_artifact"
            return paired and isinstance(result, tuple) and len(result) == 2

        def run(*given: Any, run_manager: Any = None, **named: Any) -> Any:
            result = bind(given, named, run_manager)()
            return (shaped(result[0]), result[1]) if is_pair(result) else shaped(result)

        async def arun(*given: Any, run_manager: Any = None, **named: Any) -> Any:
            result = bind(given, named, run_manager)()
            result = await result if inspect.isawaitable(result) else result
            if is_pair(result):
                return shaped(await finish(result[0], stop)), result[1]
            return shaped(await finish(result, stop))

        # Given a JSON schema, LangChain leaves the arguments for `_bind` to parse.
        copy = self._tool.model_copy(update={"args_schema": self.parameters})
        vars(copy).update(_run=run, _arun=arun)
        return copy

    def _bind(
        self, arguments: Arguments, filled: Arguments, given: tuple[Any, ...], named: Arguments, run_manager: Any
    ) -> Callable[[], Any]:
        if given:  # a tool of a single input, which it takes by position
            parsed = self._parse(arguments, filled)
            given = tuple(parsed[name] for name in arguments if name in parsed) or given
            named = filled
        else:
            named = filled | self._parse(named, filled)
        takes = self._signature.parameters
        if not self._signature.takes_any_keyword:
            named = {name: value for name, value in named.items() if name in takes or name not in filled}
        if "run_manager" in takes:
            named = named | {"run_manager": run_manager}
        if "callbacks" in takes:
            named = named | {"callbacks": run_manager and run_manager.get_child()}
        return partial(self._function, *given, **named) if given else self._signature.bind(self._function, named)

    def _parse(self, arguments: Arguments, filled: Arguments) -> Arguments:
        schema: Any = self._whole or self._tool.args_schema
        if schema is None or isinstance(schema, dict):
            return parse(self.shown, arguments) if self.shown else arguments
        fields = schema.model_fields if self._whole else schema.__fields__
        arguments = arguments | {name: value for name, value in filled.items() if name in fields}
        try:
            parsed = dict(schema.model_validate(arguments) if self._whole else schema.parse_obj(arguments))
        except ValidationError as error:
            if self._tool.handle_validation_error:
                raise
            raise explained(error) from None
        # LangChain's schemas have fields that stand for *args and **kwargs.
        stand_ins = {"args", "kwargs", "v__args", "v__kwargs"} - {*arguments, *self.declared.parameters}
        return {name: value for name, value in parsed.items() if name not in stand_ins}


def _functions(tool: BaseTool) -> tuple[bool, Callable[..., Any], Callable[..., Any]]:
    """Whether the tool is async, the function to call, and the one whose parameters its author wrote."""
    kind = type(tool)
    if isinstance(tool, StructuredTool | SimpleTool) and (written := tool.coroutine or tool.func):
        written = _with_signature(written)
        base = StructuredTool if isinstance(tool, StructuredTool) else SimpleTool
        if tool.coroutine:
            return True, written if kind._arun is base._arun else tool._arun, written
        return False, written if kind._run is base._run else tool._run, written
    if kind._arun in (BaseTool._arun, StructuredTool._arun, SimpleTool._arun):
        run = tool._run
        return False, run, run
    arun = tool._arun
    # An `_arun(*args, **kwargs)` only passes its arguments on.
    return True, arun, arun if Signature(arun).parameters.keys() - FILTERED_ARGS else tool._run


def _with_signature(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        inspect.signature(function)
    except ValueError:  # some built-in functions have none
        return lambda *given, **named: function(*given, **named)
    return function


def _injected_fields(schema: Any) -> dict[str, Injection]:
    if not isinstance(schema, type):
        return {}
    if issubclass(schema, BaseModel):
        schema.model_rebuild()
        found = {name: injection_for(name, one.rebuild_annotation(), one) for name, one in schema.model_fields.items()}
    else:
        found = {name: injection_for(name, kind) for name, kind in get_all_basemodel_annotations(schema).items()}
    return {name: injection for name, injection in found.items() if injection}


def _split(schema: type[BaseModel], injected: dict[str, Injection]) -> tuple[type[BaseModel], type[BaseModel]]:
    """Two schemas: the model's fields without validators (which may block or read injected values), and all fields."""
    shown: dict[str, Any] = {}
    hidden: dict[str, Any] = {}
    for name, field in schema.model_fields.items():
        if name in injected:
            hidden[name] = (Any, Field(None, alias=name))
        else:
            refuse_nested_injection(name, field.annotation)
            shown[name] = (field.annotation, field)
    whole = create_model(schema.__name__, __base__=schema, **hidden) if hidden else schema
    return create_model(schema.__name__, __config__=schema.model_config, **shown), whole


def _without(parameters: dict[str, Any], injected: dict[str, Injection]) -> dict[str, Any]:
    kept = dict(parameters)
    kept["properties"] = {name: one for name, one in kept.get("properties", {}).items() if name not in injected}
    if "required" in kept:
        kept["required"] = [name for name in kept["required"] if name not in injected]
    return kept
