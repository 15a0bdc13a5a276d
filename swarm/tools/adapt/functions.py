"""From a user's function or LangChain tool to a `Tool`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import PydanticUserError

from swarm.support.errors import UsageError
from swarm.tools.adapt.calling import call_to_the_end
from swarm.tools.adapt.injection import access_of
from swarm.tools.adapt.signature import Signature, json_schema, parse
from swarm.tools.tool import TOOL_NAME, Arguments, Thread, Tool


def as_tool(item: Any, where: str) -> Tool:
    try:
        if isinstance(item, Tool):
            tool = item
        elif hasattr(type(item), "tool_call_schema"):
            from swarm.tools.adapt.langchain import from_langchain

            tool = from_langchain(item)
        elif callable(item):
            tool = _from_function(item)
        else:
            raise UsageError(f"{where} holds {item!r:.80}, which is neither a function nor a LangChain tool.")
    except (PydanticUserError, NameError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        name = getattr(item, "__name__", None) or getattr(item, "name", None) or f"{item!r:.80}"
        raise UsageError(f"{where}: the parameters of {name} cannot be described to a model: {cause}") from error
    if not TOOL_NAME.fullmatch(tool.name):
        raise UsageError(
            f'{where}: providers refuse the tool name "{tool.name}". Use up to 64 ASCII letters, digits, _ and -.'
        )
    return tool


def _from_function(function: Callable[..., Any]) -> Tool:
    signature = Signature(function)
    model = signature.model()

    async def run(arguments: Arguments, thread: Thread) -> Any:
        filled = {name: injection.value(thread) for name, injection in signature.injected.items()}
        return await call_to_the_end(signature.bind(function, parse(model, arguments) | filled))

    return Tool(
        signature.name,
        next(iter(signature.docstrings), signature.name.replace("_", " ")),
        signature.describe(json_schema(model), model),
        run,
        checker=partial(parse, model),
        source=function,
        access=access_of(signature.injected.values(), signature.returns_command),
        direct=getattr(function, "return_direct", False) is True,
    )
