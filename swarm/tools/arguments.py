"""Checking a model's arguments against a JSON schema, after repairing harmless mistakes such as "12" for 12."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from swarm.support.errors import ToolError
from swarm.support.text import finite_float

Schema = dict[str, Any]
Place = tuple[str | int, ...]
_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


class Mender:
    """Repairs mistakes that are unambiguous. `faults` lists each boolean that was given in place of a number."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self.faults: list[str] = []

    def mend(self, value: Any, schema: Any, place: Place = ()) -> Any:
        options = list(self._options(schema))
        if isinstance(value, str) and not _fits(value, options):
            with suppress(ValueError, RecursionError):
                if _fits(decoded := _decode(value), options):
                    value = decoded
        if isinstance(value, bool) and not _fits(value, options) and any(map(_takes_numbers, options)):
            self.faults.append(f"{'.'.join(map(str, place))}: Input should be a number, not true or false")
        options = [option for option in options if _fits(value, [option])]
        if options and isinstance(value, dict):
            return self._mend_object(value, options, place)
        if options and isinstance(value, list):
            return [
                self.mend(item, {"anyOf": [_item(option, at) for option in options]}, (*place, at))
                for at, item in enumerate(value)
            ]
        return value

    def _mend_object(self, value: dict[str, Any], options: list[Schema], place: Place) -> dict[str, Any]:
        options = [option for option in options if _may_be(value, option)] or options
        mended = {}
        for key, item in value.items():
            schema = {"anyOf": [_property(option, key) for option in options]}
            optional = any(key in one.get("properties", ()) and key not in _required(one) for one in options)
            if item is not None or not optional or _fits(None, list(self._options(schema))):
                mended[key] = self.mend(item, schema, (*place, key))
        return mended

    def _options(self, schema: Any, followed: tuple[str, ...] = ()) -> Iterator[Schema]:
        """The alternatives that a schema allows, with no reference or combination left at their top level."""
        if not isinstance(schema, dict):
            if schema is not False:
                yield {}
            return
        groups = [schema[key] for key in ("anyOf", "oneOf") if key in schema]
        groups += [[part] for part in schema.get("allOf", ())]
        if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
            groups.append([follow(self._root, reference)])
            followed = (*followed, reference)
        options = [schema]
        for group in groups:
            choices = [choice for part in group for choice in self._options(part, followed)]
            options = [_both(option, choice) for option in options for choice in choices]
        yield from options


def follow(root: Schema, reference: str) -> Any:
    """The schema that a `$ref` names. One that is not within `root` allows anything."""
    start, *steps = unquote(reference).split("/")
    node: Any = root if start == "#" else {}
    try:
        for step in steps:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return {}
    return node


def validate(arguments: dict[str, Any], schema: Schema) -> None:
    from jsonschema import validators
    from referencing import Registry

    # An empty registry, so that a schema's $ref is never fetched from the network.
    validator = validators.validator_for(schema)(without_unsupported_patterns(schema), registry=Registry())
    for problem in validator.iter_errors(arguments):
        raise ToolError(": ".join([*map(str, problem.path), problem.message[:300]]))


def _decode(text: str) -> Any:
    text = text.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[+-]?[0-9]+", text):
        return int(text)
    value = json.loads(text, parse_float=finite_float, parse_constant=finite_float)
    return _decode(value) if isinstance(value, str) else value


def _types(option: Schema) -> set[str | None]:
    if declared := option.get("type"):
        return {declared} if isinstance(declared, str) else set(declared)
    if (choices := _choices(option)) is not None:
        return {_TYPES.get(type(choice)) for choice in choices}
    return {"object"} if "properties" in option else {"array"} if "items" in option else set(_TYPES.values())


def _choices(option: Any) -> list[Any] | None:
    if not isinstance(option, dict):
        return None
    return [option["const"]] if "const" in option else option.get("enum")


def _takes_numbers(option: Schema) -> bool:
    return bool(_types(option) & {"integer", "number"})


def _fits(value: Any, options: list[Schema]) -> bool:
    """Whether some option accepts the value's type and, if that option has an enum, the value itself."""
    types = {_TYPES.get(type(value))}
    if type(value) is int or (type(value) is float and value.is_integer()):
        types = {"integer", "number"}
    return any(types & _types(option) and value in (_choices(option) or [value]) for option in options)


def _may_be(value: dict[str, Any], option: Schema) -> bool:
    """Whether an object has the keys and the tag of this member of a union."""
    tags = {key: _choices(schema) for key, schema in option.get("properties", {}).items()}
    tagged = all(value[key] in choices for key, choices in tags.items() if choices and key in value)
    return tagged and all(key in value for key in _required(option))


def _required(option: Schema) -> list[str]:
    return required if isinstance(required := option.get("required"), list) else []


def _both(first: Schema, second: Schema) -> Schema:
    merged = first | second
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        merged["properties"] = {key: {"allOf": [ours.get(key, {}), theirs.get(key, {})]} for key in ours | theirs}
    return merged | {"required": _required(first) + _required(second)}


def _property(option: Schema, key: str) -> Any:
    if key in option.get("properties", ()):
        return option["properties"][key]
    for pattern, schema in option.get("patternProperties", {}).items():
        if not _compiles(pattern):
            return {}
        if re.search(pattern, key):
            return schema
    return option.get("additionalProperties", {})


def _item(option: Schema, at: int) -> Any:
    leading, rest = option.get("prefixItems", []), option.get("items", {})
    if isinstance(rest, list):  # how drafts before 2020 describe a tuple
        leading, rest = rest, option.get("additionalItems", {})
    return leading[at] if at < len(leading) else rest


def _compiles(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True


def without_unsupported_patterns(node: Any) -> Any:
    """A schema without the rules that need a pattern which Python cannot read. Those are left to the tool."""
    if isinstance(node, list):
        return [without_unsupported_patterns(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {key: without_unsupported_patterns(value) for key, value in node.items()}
    if isinstance(node.get("pattern"), str) and not _compiles(node["pattern"]):
        del kept["pattern"]
    if not all(map(_compiles, node.get("patternProperties", ()))):
        for key in ("patternProperties", "additionalProperties", "unevaluatedProperties"):
            kept.pop(key, None)
    # Dropping a pattern under "not", "if" or "oneOf" could reject valid arguments, so relax these too.
    for key in ("not", "if"):
        if kept.get(key) != node.get(key):
            del kept[key]
    if kept.get("oneOf") != node.get("oneOf"):
        kept["allOf"] = [*kept.get("allOf", ()), {"anyOf": kept.pop("oneOf")}]
    return kept
