"""A tool's arguments, written under a grammar from its schema and then checked against the conversation."""

import json
from difflib import get_close_matches
from typing import Any

from swarm.models.briefing import Briefing
from swarm.models.embedded import items, quoting
from swarm.models.embedded.choosing import nearest
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.inference.language import Filled, Language, Prompt
from swarm.models.embedded.tool import JSON_LAYOUT, Tool

# A value that nobody said is kept if the model wrote it with less doubt than this, in nats. One that it works out,
# such as a sum said in words or a translated name, has little doubt. One that it makes up has much.
DOUBT = 1.2
# The similarity of "kilograms" to "kg" is above this, and that of two cities mostly below.
SYNONYM = 0.7
REMEMBERED = 6
LONGEST = 400
# Pasted material is recognised by how it starts, and is copied from the message and not by the model.
OPENING_CHARS = 400

Arguments = dict[str, Any]


class Filler:
    """Fills one tool's arguments. `prompt` ends where they begin."""

    def __init__(self, embedder: Embedder, language: Language, briefing: Briefing, tool: Tool, prompt: Prompt) -> None:
        self._embedder, self._language, self._briefing = embedder, language, briefing
        self._tool, self._prompt = tool, prompt

    def fill(self, request: str) -> tuple[Arguments, Arguments]:
        """The arguments that the conversation supports, and all the arguments as the model wrote them."""
        tool = self._tool
        if not tool.parameters:
            return {}, {}
        name = tool.text_parameter
        if name and tool.takes_pasted_text and not self._failed_this_turn:
            material = self._material(name, request)
            return {name: material} if material else {}, {name: (material or "")[:80]}
        filled = self._write(tool.schema_with_nulls(tool.parameters.keys() - tool.required))
        written: Arguments = json.loads(filled.text)
        said = self._said()
        checked = {
            name: self._ground(name, value, _doubt(filled, name), request, said) for name, value in written.items()
        }
        return {name: value for name, value in checked.items() if value is not None}, written

    def overlooked(self, request: str) -> Arguments:
        """For a call that the model left empty, the values that it takes from the user when it must write each."""
        tool = self._tool
        written = json.loads(
            self._write(tool.schema_with_nulls(tool.parameters) | {"required": [*tool.parameters]}).text
        )
        last = self._briefing.history[-1:]
        said = " ".join(
            [request, *(str(step.arguments) for past in last for step in past.steps if step.kind == "result")]
        )
        return {name: value for name, value in written.items() if value and quoting.mentioned(value, said)}

    @property
    def _failed_this_turn(self) -> bool:
        return any(step.kind == "failure" and step.tool == self._tool.name for step in self._briefing.turn.steps)

    def _ground(self, name: str, value: Any, doubt: float, request: str, said: str) -> Any:
        """The value as the conversation gave it, or None if the model made it up."""
        tool = self._tool
        if value is None or value == "":
            return None
        required = name in tool.required
        proof = self._briefing.identified.arguments if self._briefing.identified else {}
        if any(
            str(value) == str(given) and not quoting.words(name) & quoting.words(key) for key, given in proof.items()
        ):
            return None  # such as a postcode for an order's number
        if (
            type(value) is int
            and (code := items.code_for(str(tool.parameters[name].get("description")), request, value)) != value
        ):
            return code
        if isinstance(value, bool | list | dict) or (required and "enum" in tool.parameters[name]):
            return value
        if isinstance(value, str) and tool.quotes(name) and (found := quoting.verbatim(value, request[:2000])):
            return found
        if isinstance(value, str) and quoting.ADDRESS.fullmatch(value) and (given := quoting.ADDRESS.findall(said)):
            return next(iter(get_close_matches(value, given, 1)), None)  # The model miscopies an address.
        if quoting.mentioned(value, said):
            return value
        if isinstance(value, str) and nearest(self._embedder, value, request.split()[:60] or [""]) >= SYNONYM:
            return value
        sure = doubt < (DOUBT if required else DOUBT / 4)
        copied = any(value == shown for shown, _ in tool.shown(name))
        # Reject a phrase copied from the tool's description or an error. A code such as "en" is allowed.
        errors = [step.text for step in self._briefing.turn.steps if step.kind == "failure"]
        samples = " ".join([tool.description, str(tool.parameters[name]), *errors])
        copied |= isinstance(value, str) and " " in value and value in samples
        return value if sure and not copied else None

    def _said(self) -> str:
        briefing = self._briefing
        turns = (*briefing.history[-REMEMBERED:], briefing.turn)
        texts = [turn.user for turn in turns]
        texts += [step.text for turn in turns for step in turn.steps if step.kind != "failure"]
        earlier = [past.user for past in briefing.history[:-REMEMBERED]]
        texts += [f"{step.arguments} {step.text}" for step in [briefing.identified] if step]
        known = (*earlier, *texts, briefing.task or "", briefing.summary, *briefing.facts, *briefing.notes.values())
        return "\n".join(text[:4000] for text in known)

    def _material(self, name: str, request: str) -> str | None:
        if found := quoting.marked(request):
            return found
        if not (starts := quoting.starts(request[:OPENING_CHARS])):
            return self._earlier_material(name)
        openings = {request[start : start + 24]: start for start in reversed(starts)}
        start = openings.get(self._pick(name, [*openings]), starts[0])
        if found := quoting.pasted(request, start):
            return found
        spans = [request[start:end] for end in quoting.ends(request[: start + OPENING_CHARS]) if end > start]
        return self._pick(name, spans) or request[start:]

    def _earlier_material(self, name: str) -> str | None:
        for past in reversed(self._briefing.history[-REMEMBERED:]):
            if given := [step.arguments.get(name) for step in past.steps if step.tool == self._tool.name]:
                return given[-1]
            for text in reversed([past.user, *(step.text for step in past.steps)]):
                if found := quoting.fenced(text) or (text if quoting.indented(text) else None):
                    return found
        return None

    def _pick(self, name: str, texts: list[str]) -> str:
        if len(texts) == 1:
            return texts[0]
        schema = {
            "type": "object",
            "properties": {name: {"enum": texts}},
            "required": [name],
            "additionalProperties": False,
        }
        return str(json.loads(self._write(schema).text).get(name, ""))

    def _write(self, schema: dict[str, Any]) -> Filled:
        # With the brace that closes the call, since the model writes the two closing braces as one token.
        grammar = f'start: " " call "}}\\n"\ncall: %json {json.dumps(schema | {"x-guidance": JSON_LAYOUT})}'
        filled = self._language.fill(self._prompt, grammar, LONGEST)
        return Filled(filled.text.removesuffix("}\n"), filled.doubts) if filled else Filled("{}", [])


def _doubt(filled: Filled, name: str) -> float:
    """How unsure the model was of one value."""
    key = f"{json.dumps(name, ensure_ascii=False)}: "
    start = filled.text.find(key) + len(key)
    try:
        _, end = json.JSONDecoder().raw_decode(filled.text, start)
    except ValueError:  # the name also occurs inside another value
        return sum(doubt for _, doubt in filled.doubts)
    return sum(doubt for place, doubt in filled.doubts if start < place <= end)
