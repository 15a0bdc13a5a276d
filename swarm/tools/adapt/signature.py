"""What a function declares: the parameters that a model gives, those that are injected, and their descriptions."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from inspect import Parameter
from typing import Any, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from swarm.support.errors import ToolError
from swarm.tools.adapt.hints import Scope, patch_typed_dict, types_within, unwrap
from swarm.tools.adapt.injection import injection_for
from swarm.tools.tool import Arguments

# The prefix lets a parameter have a name that pydantic keeps for itself, such as "json" or "model_id".
_FIELD = "field_"


class Signature:
    """`skip` names parameters that the caller fills in itself."""

    def __init__(self, function: Callable[..., Any], skip: Collection[str] = ()) -> None:
        self._layers = list(_layers(function))
        signature, scope = _inspect(function), Scope(self._layers[-1])
        fixed = {name for layer in self._layers if isinstance(layer, partial) for name in layer.keywords}
        self.parameters = {
            name: parameter
            for name, parameter in signature.parameters.items()
            if name not in fixed and parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        }
        self.takes_any_keyword = any(one.kind is Parameter.VAR_KEYWORD for one in signature.parameters.values())
        self._hints = {
            name: scope.evaluate(Any if parameter.annotation is Parameter.empty else parameter.annotation)
            for name, parameter in self.parameters.items()
            if name not in skip
        }
        self.injected = {
            name: injection
            for name, hint in self._hints.items()
            if (injection := injection_for(name, hint.kind, self.parameters[name].default))
        }
        returned = signature.return_annotation
        self.returns_command = "Command" in f"{returned} {scope.evaluate(returned, importing=False).kind}"

    @property
    def name(self) -> str:
        named = next(layer for layer in self._layers if hasattr(layer, "__name__") or not isinstance(layer, partial))
        return str(getattr(named, "__name__", type(named).__name__))

    @property
    def docstrings(self) -> list[str]:
        """The docstrings of the callable and of what it wraps, outermost first. Generated ones are skipped."""
        own = [layer for layer in self._layers if not isinstance(layer, partial) or "__doc__" in vars(layer)]
        found = [(inspect.getdoc(layer), f"{type(layer).__name__}(") for layer in own]
        return [text for text, made in found if text and not text.startswith((made, "Call self as a function"))]

    def model(self, *, allow_extra: bool = False) -> type[BaseModel]:
        """The parameters that a model gives. Raises TypeError for one that cannot be described."""
        fields: dict[str, Any] = {}
        for name, (kind, problem) in self._hints.items():
            if name in self.injected:
                continue
            if problem:
                raise TypeError(f'the type of "{name}" cannot be found ({problem}).')
            refuse_nested_injection(name, kind)
            for inner in types_within(kind):
                patch_typed_dict(get_origin(inner) or inner)
            default = self.parameters[name].default
            fields[_FIELD + name] = kind if default is Parameter.empty else (kind, default)
        config = ConfigDict(extra="allow" if allow_extra else "forbid", alias_generator=_parameter_name)
        return create_model(self.name, __config__=config, **fields)

    def describe(self, schema: dict[str, Any], model: type[BaseModel] | None = None) -> dict[str, Any]:
        """The schema, with a description from `Annotated` or a docstring for each parameter that has none."""
        found = {name: text for doc in reversed(self.docstrings) for name, text in _documented(doc).items()}
        for name, hint in self._hints.items():
            if notes := [note for note in unwrap(hint.kind)[1] if isinstance(note, str)]:
                found[name] = notes[0]
        for name, field in model.model_fields.items() if model else ():
            if isinstance(alias := field.validation_alias, str) and _parameter_name(name) in found:
                found[alias] = found[_parameter_name(name)]
        properties = {
            name: {"description": found[name]} | shape if name in found and isinstance(shape, dict) else shape
            for name, shape in schema.get("properties", {}).items()
        }
        return schema | {"properties": properties}

    def bind(self, function: Callable[..., Any], given: Arguments) -> Callable[[], Any]:
        leading = [name for name, one in self.parameters.items() if one.kind is one.POSITIONAL_ONLY and name in given]
        named = {name: value for name, value in given.items() if name not in leading}
        return partial(function, *(given[name] for name in leading), **named)


def refuse_nested_injection(name: str, kind: Any) -> None:
    for inner in types_within(kind):
        if injection := injection_for(name, inner):
            raise TypeError(
                f'"{name}" has {injection.source} inside it, where a model could set it. Make that a parameter.'
            )


def parse(model: type[BaseModel], arguments: Arguments) -> Arguments:
    """The arguments as the Python objects that `Signature.model` asks for, under their parameters' names."""
    try:
        parsed = model.model_validate(arguments)
    except ValidationError as error:
        raise explained(error) from None
    return (parsed.model_extra or {}) | {_parameter_name(name): getattr(parsed, name) for name in model.model_fields}


def explained(error: ValidationError) -> ToolError:
    problems = [(".".join(map(str, found["loc"])), found["msg"]) for found in error.errors()[:8]]
    return ToolError("; ".join(f"{place}: {text}" if place else text for place, text in problems))


def json_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Without pydantic's titles, which only repeat the names and cost tokens."""
    return dict(_untitled(model.model_json_schema()))


def _untitled(node: Any) -> Any:
    if isinstance(node, list):
        return [_untitled(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {key: _untitled(value) for key, value in node.items() if not (key == "title" and isinstance(value, str))}


def _parameter_name(field: str) -> str:
    return field.removeprefix(_FIELD)


def _layers(function: Any) -> Iterator[Any]:
    """A callable and everything that it wraps, down to the function that has the annotations."""
    yield function
    if isinstance(function, partial):
        yield from _layers(function.func)
    elif inspect.ismethod(function):
        yield from _layers(function.__func__)
    elif hasattr(function, "__wrapped__"):
        yield from _layers(function.__wrapped__)
    elif not inspect.isroutine(function) and not isinstance(function, type):
        yield from _layers(type(function).__call__)


def _inspect(function: Callable[..., Any]) -> inspect.Signature:
    if isinstance(function, partial):
        # After `update_wrapper`, a partial would report the parameters that it has already filled.
        function = partial(function.func, *function.args, **function.keywords)
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _documented(docstring: str) -> dict[str, str]:
    """Parameters' descriptions, in the style of Google, NumPy or Sphinx."""
    if "\n" not in docstring and ":param" not in docstring:
        return {}
    import docstring_parser

    with suppress(Exception):  # a docstring is free text, and the model is shown it whole in any case
        return {
            name.strip(): " ".join(entry.description.split())
            for entry in docstring_parser.parse(docstring).params
            for name in entry.arg_name.split(",")
            if entry.description
        }
    return {}
