"""An answer that must be of a declared type."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from swarm.support.text import to_json

_FENCE = re.compile(r"\A\s*```(?:json)?\s*(.*?)\s*```\s*\Z", re.DOTALL)
_FENCED = re.compile(r"```\w*[ \t]*\r?\n(.*?)```", re.DOTALL)
# A bracket in the middle of a sentence, as in "see [1]", starts JSON only if a string or another bracket follows it.
_OPENING = re.compile(r"""[\[{](?=\s*["'\[{])|(?:^|(?<=[:`]))[ \t]*[\[{]""", re.MULTILINE)
# OpenAI's strict mode refuses a schema that has one of these.
_NOT_STRICT = {"oneOf", "allOf", "not", "prefixItems", "uniqueItems", "patternProperties", "default", "format"}


class TypedAnswer:
    def __init__(self, kind: Any) -> None:
        self.kind, self._adapter = kind, TypeAdapter[Any](kind)
        self.schema = self._adapter.json_schema()

    @cached_property
    def instruction(self) -> str:
        return f"Your answer must be JSON that fits this schema, and nothing else: {to_json(self.schema)}"

    @cached_property
    def response_format(self) -> dict[str, Any] | None:
        """Providers take only an object at the top."""
        if self.schema.get("type") != "object":
            return None
        closed = _closed(self.schema)
        wanted = {"name": "answer", "strict": closed is not None, "schema": closed or self.schema}
        return {"type": "json_schema", "json_schema": wanted}

    def unwrapped(self, text: str) -> str:
        """A model's answer without the words or the fence around it. A text with two valid answers is left whole."""
        if _is_json(text):
            return text
        fenced = [block.strip() for block in _FENCED.findall(text) if _is_json(block)]
        found = list(dict.fromkeys(fenced + _objects_and_arrays(text)))
        # One that does not fit is unwrapped too, so that the model is told what is wrong inside it.
        answers = found if len(found) == 1 else [one for one in found if not self.read(one)[1]]
        return answers[0] if len(answers) == 1 else text

    def read(self, text: str) -> tuple[Any, str | None]:
        """The answer as JSON data, or else what is wrong with it."""
        try:
            data = self._adapter.dump_python(self.instance(text), mode="json", by_alias=True)
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, one['loc'])) or 'the answer'}: {one['msg']}" for one in error.errors()[:6]]
            return None, f"it does not fit the schema ({'; '.join(faults).replace('. ', '; ')})"
        except Exception as error:  # the type's own validator may raise anything
            return None, f"it could not be validated ({type(error).__name__})"
        return data, None if data is not None else "it was null"

    def instance(self, text: str) -> Any:
        """The value of an answer that has been found valid."""
        return self._adapter.validate_json(_FENCE.sub(r"\1", text))

    def fitted(self, valid: Any, rewritten: Any) -> Any:
        """A guardrail's rewrite of a valid answer, with null for each new value that the type does not take."""
        if not self.read(json.dumps(rewritten))[1]:
            return rewritten
        root = [rewritten]
        changes = list(_changes([valid], root))
        for holder, key, old, _ in changes:  # so that each change is tried in an answer that is otherwise valid
            holder[key] = old
        for holder, key, _, new in changes:
            for value in (new, None, new):  # If neither fits, keep the rewrite: the old value must not come back.
                holder[key] = value
                if not self.read(json.dumps(root[0]))[1]:
                    break
        return root[0]


def data_in(text: str) -> tuple[Any, bool]:
    """The JSON data in an answer, and whether that is all of it: of a repeated key, only the last value is kept."""
    complete = True

    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal complete
        complete &= len(found := dict(pairs)) == len(pairs)
        return found

    return json.loads(_FENCE.sub(r"\1", text), object_pairs_hook=as_dict), complete


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _objects_and_arrays(text: str) -> list[str]:
    """The outermost ones in a text. None at all if one is broken, since a part of it could pass for the whole."""
    found, end = [], 0
    while opening := _OPENING.search(text, end):
        start = opening.end() - 1
        try:
            end = json.JSONDecoder().raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            return []
        found.append(text[start:end])
    return found


def _changes(old: Any, new: Any) -> Iterator[tuple[Any, Any, Any, Any]]:
    """(container in `new`, key, old value, new value) for each difference between two values of the same shape."""
    keys = zip(old, new, strict=True) if isinstance(new, dict) else enumerate(range(len(new)))
    for was, key in keys:
        if isinstance(new[key], dict | list):
            yield from _changes(old[was], new[key])
        elif new[key] != old[was]:
            yield new, key, old[was], new[key]


def _closed(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema with every object closed, or None if strict mode cannot say what it means."""
    closed = dict(schema)
    if _NOT_STRICT & schema.keys() or not schema.keys() & {"type", "anyOf", "$ref", "enum"}:
        return None
    if "$ref" in schema and len(schema) > 1:
        return None
    if schema.get("type") == "object":
        if schema.get("additionalProperties") or set(schema.get("required", ())) != set(schema.get("properties", ())):
            return None
        closed["additionalProperties"] = False
    inner: list[Any] = []
    for key in schema.keys() & {"properties", "$defs"}:
        closed[key] = {name: _closed(one) for name, one in schema[key].items()}
        inner += closed[key].values()
    if "anyOf" in schema:
        closed["anyOf"] = [_closed(one) for one in schema["anyOf"]]
        inner += closed["anyOf"]
    if "items" in schema:
        closed["items"] = _closed(schema["items"])
        inner.append(closed["items"])
    return None if None in inner else closed
