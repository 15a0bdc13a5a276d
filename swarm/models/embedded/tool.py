"""An offered tool, and what its examples show about its parameters."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from swarm.models.briefing import Profile, Sample
from swarm.models.embedded import quoting

DATE_FORMAT = re.compile(r'yyyy|iso.?8601|"format": "date', re.IGNORECASE)
JSON_LAYOUT = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}


@dataclass(frozen=True)
class Call:
    """A tool call that the model makes."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Tool:
    """An offered tool, with the examples that call it."""

    name: str
    description: str
    schema: dict[str, Any]
    examples: tuple[Sample, ...] = ()

    @property
    def parameters(self) -> dict[str, Any]:
        return {
            key: value if isinstance(value, dict) else {} for key, value in self.schema.get("properties", {}).items()
        }

    @property
    def required(self) -> list[str]:
        return [name for name in self.parameters if name in self.schema.get("required", ())]

    @property
    def duty(self) -> str:
        """What it does, with the choices that it offers."""
        choices = [str(choice) for kind in self.parameters.values() for choice in kind.get("enum", ())][:12]
        return f"{self.description or self.name.replace('_', ' ')} {', '.join(choices)}".strip()

    @property
    def uses(self) -> list[str]:
        """Its duty and its examples' messages, to compare a request with."""
        return [self.duty, *(sample.user for sample in self.examples)]

    def schema_with_nulls(self, names: Collection[str]) -> dict[str, Any]:
        """Its schema, in which these parameters may be null."""
        nullable = {name: {"anyOf": [self.parameters[name], {"type": "null"}]} for name in names}
        return self.schema | {"properties": self.parameters | nullable, "additionalProperties": False}

    def shown(self, name: str) -> list[tuple[Any, str]]:
        """Each value that the examples give a parameter, with the message that it came from."""
        return [(sample.arguments[name], sample.user) for sample in self.examples if name in sample.arguments]

    def quotes(self, name: str) -> bool:
        """Whether every example copies this parameter from the message."""
        shown = self.shown(name)
        return bool(shown) and all(isinstance(value, str) and value.lower() in user.lower() for value, user in shown)

    @property
    def text_parameter(self) -> str | None:
        """The one required parameter, if it is text."""
        only = self.required[0] if len(self.required) == 1 else None
        return only if only and self.parameters[only].get("type") == "string" else None

    @property
    def takes_pasted_text(self) -> bool:
        """Whether the examples show the tool being given something pasted, such as code."""
        name = self.text_parameter
        if name is None or not self.quotes(name):
            return False
        return any(
            value == quoting.marked(user) or (" " in value and f": {value}" in user) or "\n" in value
            for value, user in self.shown(name)
        )


def tool_of(agent: Profile, name: str, description: str, schema: dict[str, Any]) -> Tool:
    return Tool(name, description, schema, tuple(sample for sample in agent.examples if sample.tool == name))


def tools_of(agent: Profile) -> list[Tool]:
    """The tools that an agent declares."""
    return [tool_of(agent, tool.name, tool.description, tool.parameters) for tool in agent.tools]
