"""A tool's parameters in the part of JSON Schema that providers take. One schema that they refuse fails the request.

Only what the model is shown changes. Its arguments are still checked against the tool's own schema.
"""

import json
from functools import lru_cache
from typing import Any

from swarm.support.text import to_json
from swarm.tools.arguments import Schema, follow, without_unsupported_patterns

MOST_TOOLS = 128
_NOT_AT_THE_TOP = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_INNER_SCHEMAS = (
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)


def portable(tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [_portable(tool) for tool in tools]


def _portable(tool: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(parameters := tool.get("function", {}).get("parameters"), dict):  # a hook may add any tool
        return tool
    return tool | {"function": tool["function"] | {"parameters": _parameters(to_json(parameters))}}


@lru_cache(maxsize=1024)
def _parameters(written: str) -> Schema:
    # OpenAI compiles patterns with Python's `re`, which lacks JavaScript's \p{...} and (?<name>...).
    schema = _plain(without_unsupported_patterns(json.loads(written)))
    top = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    if rules := {key: schema[key] for key in _NOT_AT_THE_TOP if key in schema}:
        top["properties"], top["required"] = _fields(schema, schema, ())
        top["description"] = f"{top.get('description', '')} The arguments must also fit: {to_json(rules)}".strip()
    return top | {"type": "object", "properties": top.get("properties") or {}}


def _fields(schema: Any, root: Schema, followed: tuple[str, ...]) -> tuple[Schema, list[str]]:
    """Every property that a combination of schemas may have, and the names of those that it always has."""
    if not isinstance(schema, dict):
        return {}, []
    properties, required = dict(schema.get("properties") or {}), _listed(schema, "required")
    groups = [*([part] for part in _listed(schema, "allOf")), _listed(schema, "anyOf"), _listed(schema, "oneOf")]
    if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
        groups, followed = [[follow(root, reference)], *groups], (*followed, reference)
    for group in filter(None, groups):
        found = [_fields(part, root, followed) for part in group]
        required += [name for name in found[0][1] if all(name in needed for _, needed in found)]
        for name in dict.fromkeys(name for named, _ in found for name in named):
            properties.setdefault(name, _any_of([named[name] for named, _ in found if name in named]))
    return properties, list(dict.fromkeys(required))


def _plain(node: Any) -> Any:
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = dict(node)
    for key, value in node.items():
        if key in _INNER_SCHEMAS:
            schema[key] = _plain(value)
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            schema[key] = {name: _plain(inner) for name, inner in value.items()}
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:  # as draft 4 writes it
            schema[flag] = schema.pop(bound)
    if isinstance(schema.get("items"), list):  # a tuple, as drafts before 2020 write it
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", True)
    if "array" in (schema.get("type"), *_listed(schema, "type")) and not isinstance(schema.get("items"), dict):
        leading = _listed(schema, "prefixItems")
        if schema.get("items") is False:
            schema.setdefault("maxItems", len(leading))
        schema["items"] = _any_of(leading) if leading else {}
    return schema


def _any_of(schemas: list[Any]) -> Any:
    distinct = [one for at, one in enumerate(schemas) if one not in schemas[:at]]
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _listed(schema: Schema, key: str) -> list[Any]:
    return list(value) if isinstance(value := schema.get(key), list) else []
