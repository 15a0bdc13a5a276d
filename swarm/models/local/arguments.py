"""A tool's arguments, written under a grammar from its schema and then checked against the conversation."""

import json
import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from swarm.models.briefing import Exchange
from swarm.models.local import quoting
from swarm.models.local.choosing import flatten
from swarm.models.local.language import Language, Prompt
from swarm.models.local.tool import Tool

LESSON = """Each call holds the arguments for the user's latest message, copied from the conversation. \
What the user has not given is null.

Function track_parcel(number, country): Finds a parcel.

User: Where is parcel KX-204?
Call: {"number": "KX-204", "country": null}

User: Track parcels B7 and C9 in Peru.
Call: {"number": "B7", "country": "Peru"} {"number": "C9", "country": "Peru"}

User: Has my parcel been sent?
Call: {"number": null, "country": null}

Function find_shop(kind, town): Lists shops.

User: I need a bakery.
Assistant: In which town?
User: Ghent
Call: {"kind": "bakery", "town": "Ghent"}
User: and in porto?
Call: {"kind": "bakery", "town": "porto"}
User: Is there a florist there too?
Call: {"kind": "florist", "town": "porto"}

User: Find a chemist in Graz and in Linz.
Call: {"kind": "chemist", "town": "Graz"} {"kind": "chemist", "town": "Linz"}

Function order(item, day): Orders an item.

User: Show me lamps.
Result: L31: Arc, brass, $80 L17: Dot, white, $25 L40: Moon, glass, $55
User: I'll have the second one today.
Call: {"item": "L17", "day": "today"}

Function work_out(formula): Does a sum.

User: What is 14 plus 8?
Call: {"formula": "14 + 8"}
Result: 22
User: now triple it
Call: {"formula": "22 * 3"}
Result: 66
User: take 5 off that
Call: {"formula": "66 - 5"}
Result: 61
User: What is 90 over 4?
Call: {"formula": "90 / 4"}

Function look_up(topic): Reads an encyclopedia.

User: Who is Jane Goodall?
Call: {"topic": "Jane Goodall"}
User: Where did she study?
Call: {"topic": "Jane Goodall"}
User: What about Darwin?
Call: {"topic": "Darwin"}"""

SHOTS = 10
REMEMBERED = 3
# Pasted material is recognised by how it starts, and is copied from the message and not by the model.
OPENING_CHARS = 400
_LIST = re.compile(r"\w (?:and|or|&) \w")
_LAYOUT = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}

Arguments = dict[str, Any]


class Filler:
    """Fills one tool's arguments from a request and the exchanges before it."""

    def __init__(self, language: Language, tool: Tool, history: Sequence[Exchange], aside: str = "") -> None:
        self._language = language
        self._tool = tool
        self._history = list(history[-REMEMBERED:])
        # The subject was set by the last call that worked, however much talk has followed.
        worked = [past for past in history[-4 * REMEMBERED :] if any(step.kind == "result" for step in past.steps)]
        if worked and worked[-1] not in self._history:
            self._history[0] = worked[-1]
        self._aside = aside

    def fill(self, request: str) -> list[Arguments]:
        """The arguments of one call, or of one for each thing in a list. What was not given is left out."""
        tool = self._tool
        if not tool.parameters:
            return [{}]
        name = tool.text_parameter
        pasting = tool.takes_material or (not tool.examples and (quoting.marked(request) or "\n" in request.strip()))
        if name and pasting:
            material = self._material(name, request)
            return [{name: material} if material else {}]
        recent = f"{request[:2000]}\n{self._aside}"
        calls: list[Arguments] = []
        for written in self._write(request, self._nullable(), several=bool(_LIST.search(request)) and tool.looks_up):
            checked = {name: self._ground(name, value, recent) for name, value in written.items()}
            call = {name: value for name, value in checked.items() if value is not None}
            news = [value for name, value in call.items() if calls and value != calls[0].get(name)]
            listed = news and all(quoting.mentioned(value, request) for value in news)
            if not calls or (listed and call not in calls and call.keys() == calls[0].keys()):
                calls.append(call)
        return calls

    def _material(self, name: str, request: str) -> str | None:
        if found := quoting.marked(request):
            return found
        if not (starts := quoting.starts(request[:OPENING_CHARS])):
            if quoting.points_back(request):
                return self._earlier_material(name)
            asked = any(step.text.endswith(self._tool.purpose) for past in self._history[-1:] for step in past.steps)
            return request if asked else None
        openings = {request[start : start + 24]: start for start in reversed(starts)}
        chosen = self._write(request, _object({name: {"enum": [*openings]}}), alone=True)[0]
        start = openings.get(chosen.get(name, ""), starts[0])
        if found := quoting.pasted(request, start):
            return found
        spans = [request[start:end] for end in quoting.ends(request[: start + OPENING_CHARS]) if end > start]
        chosen = self._write(request, _object({name: {"enum": spans}}), alone=True)[0]
        return str(chosen.get(name, request[start:]))

    def _earlier_material(self, name: str) -> str | None:
        for past in reversed(self._history):
            if given := [step.arguments.get(name) for step in past.steps if step.tool == self._tool.name]:
                return given[-1]
            for text in reversed([past.user, *(step.text for step in past.steps)]):
                if found := quoting.fenced(text) or (text if quoting.indented(text) else None):
                    return found
        return None

    def _ground(self, name: str, value: Any, request: str) -> Any:
        """The value as the conversation gave it, or None if the model made it up."""
        tool, required = self._tool, name in self._tool.required
        if value is None or value == "":
            return None
        if isinstance(value, bool):
            return value if required or tool.shown(name) or quoting.mentioned(name, request) else None
        if isinstance(value, list | dict) or (required and "enum" in tool.parameters[name]):
            return value
        if isinstance(value, str) and tool.quotes(name) and (found := quoting.verbatim(value, request)):
            return found
        if quoting.mentioned(value, request) or self._recalled(name, value):
            return value
        # A value that is worked out, such as a sum said in words, is trusted unless it is an example's own.
        return value if tool.derives(name) and all(value != shown for shown, _ in tool.shown(name)) else None

    def _recalled(self, name: str, value: Any) -> bool:
        """Whether an earlier turn gave this value, and for something like this parameter."""
        tool = self._tool
        steps = [step for past in self._history for step in past.steps if step.kind != "failure"]
        used_as = {key for step in steps for key, given in step.arguments.items() if str(given) == str(value)}
        if name in used_as:
            return True
        if shown := tool.shown(name):
            fits = any(_has_digit(example) == _has_digit(value) for example, _ in shown)
        else:
            fits = not used_as or any(quoting.words(key) & quoting.words(name) for key in used_as)
        said = "\n".join([*(past.user for past in self._history), *(step.text for step in steps)])
        if name not in tool.required and not isinstance(value, str):
            # Some number occurs in most conversations, so only a request that is still waiting may supply one.
            said = "\n".join(
                past.user for past in self._history[-1:] if not any(s.kind == "result" for s in past.steps)
            )
        return fits and quoting.mentioned(value, said)

    def _nullable(self) -> dict[str, Any]:
        properties = {name: {"anyOf": [schema, {"type": "null"}]} for name, schema in self._tool.parameters.items()}
        return _object(properties) | {key: value for key, value in self._tool.schema.items() if key == "$defs"}

    def _write(
        self, request: str, schema: dict[str, Any], alone: bool = False, several: bool = False
    ) -> list[Arguments]:
        language = self._language
        start = '" " call (" " call){0,3} "\\n"' if several else '" " call'
        grammar = f"start: {start}\ncall: %json {json.dumps(schema | {'x-guidance': _LAYOUT})}"
        lines = [] if alone else [line for past in self._history for line in self._recap(past, request)]
        if self._aside and not alone:
            lines.append(f"User: {self._line(self._aside, 60)}")
        lines.append(f"User: {language.clip(request[:2000].strip(), 200)}")
        fixed = [language.encode(LESSON), language.encode(self._manual())]
        prompt = Prompt(fixed, language.encode("\n\n" + "\n".join(lines) + "\nCall:"))
        text = language.fill(prompt, grammar, 200, copying=request[:2000] if self._tool.looks_up else "")
        calls: list[Arguments] = []
        while text and text.strip():
            call, end = json.JSONDecoder().raw_decode(text := text.strip())
            calls.append(call)
            text = text[end:]
        return calls or [{}]

    def _recap(self, past: Exchange, request: str) -> list[str]:
        lines = [f"User: {self._line(past.user, 40)}"]
        own = [step for step in past.steps if step.tool == self._tool.name]
        results = [step for step in past.steps if step.kind == "result"]
        if own:
            lines.append(f"Call: {self._line(self._call(own[-1].arguments), 60)}")
        if results and (own or self._tool.takes_codes):
            latest = not any(
                s.kind == "result" for p in self._history[self._history.index(past) + 1 :] for s in p.steps
            )
            shown = quoting.singled_out(results[-1].text[:4000], request)
            lines.append(f"Result: {self._line(shown, 120 if latest and not own else 24)}")
        elif results:
            given = ", ".join(f"{name} {value}" for name, value in results[-1].arguments.items())
            lines.append(f"Assistant: Done for {self._line(given, 24)}.")
        elif past is self._history[-1] and (answers := [step for step in past.steps if step.kind == "answer"]):
            lines.append(f"Assistant: {self._line(answers[-1].text, 24)}")
        return lines

    def _manual(self) -> str:
        tool = self._tool
        lines = [f"\n\nFunction {tool.name}({', '.join(tool.parameters)}): {self._line(tool.description, 80)}"]
        for name, schema in tool.parameters.items():
            notes = [schema.get("description", ""), " or ".join(map(str, schema.get("enum", ())))]
            if note := " ".join(filter(None, notes)):
                lines.append(f"{name}: {self._line(note, 30)}")
        if re.search(r'"format": "date|YYYY', json.dumps(tool.parameters)):
            lines.append(f"Today is {date.today():%A %Y-%m-%d}.")
        # Shown without its conversation, "Book that one" would teach that what it points to is null.
        whole = [s for s in tool.examples if set(tool.required) <= set(s.arguments) or not quoting.points_back(s.user)]
        for sample in whole[:SHOTS]:
            lines.append(f"\nUser: {sample.user}\nCall: {self._call(sample.arguments)}")
        return self._language.clip("\n".join(lines), 600)

    def _call(self, arguments: Arguments) -> str:
        return json.dumps({name: arguments.get(name) for name in self._tool.parameters}, ensure_ascii=False)

    def _line(self, text: str, limit: int) -> str:
        return self._language.clip(flatten(text[:4000]), limit)


def _has_digit(value: object) -> bool:
    return any(character.isdigit() for character in str(value))


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
