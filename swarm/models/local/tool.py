"""An offered tool, and what its examples show about its parameters."""

from dataclasses import dataclass
from typing import Any

from swarm.models.briefing import Sample
from swarm.models.local import quoting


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
    def purpose(self) -> str:
        """What ends a question for a missing argument. It lets the next turn see which tool is waiting."""
        return f"I need that for `{self.name}`."

    def shown(self, name: str) -> list[tuple[Any, str]]:
        """Each value that the examples give a parameter, with the message that it came from."""
        return [(sample.arguments[name], sample.user) for sample in self.examples if name in sample.arguments]

    def quotes(self, name: str) -> bool:
        """Whether every example copies this parameter from the message."""
        shown = self.shown(name)
        return bool(shown) and all(isinstance(value, str) and value.lower() in user.lower() for value, user in shown)

    def derives(self, name: str) -> bool:
        """Whether some example works this parameter out, so that it need not occur in the message."""
        return any(
            not quoting.words(str(value)) <= quoting.words(user) or (isinstance(value, str) and not self.quotes(name))
            for value, user in self.shown(name)
        )

    @property
    def looks_up(self) -> bool:
        """Whether it takes names and plain values, and so knows things that the model would have to make up."""
        name = self.text_parameter
        return not (self.takes_material or (name and self.derives(name)))

    @property
    def takes_codes(self) -> bool:
        """Whether it may need a figure or an identifier out of another tool's result."""
        values = [str(value) for name in self.required for value, _ in self.shown(name)]
        return not self.examples or any(character.isdigit() for value in values for character in value)

    @property
    def text_parameter(self) -> str | None:
        """The one required parameter, if it is text."""
        only = self.required[0] if len(self.required) == 1 else None
        return only if only and self.parameters[only].get("type") == "string" else None

    @property
    def takes_material(self) -> bool:
        """Whether the examples show the tool being given something pasted, such as code."""
        name = self.text_parameter
        if name is None or not self.quotes(name):
            return False
        return any(
            value == quoting.marked(user) or (" " in value and f": {value}" in user) or "\n" in value
            for value, user in self.shown(name)
        )
