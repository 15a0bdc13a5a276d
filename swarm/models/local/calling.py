"""Which of an agent's own tools a request needs, and with what."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from swarm.models.briefing import Briefing, Sample, Step
from swarm.models.local import quoting
from swarm.models.local.arguments import REMEMBERED, Arguments, Filler
from swarm.models.local.choosing import (
    DECISIVE,
    FAMILIAR,
    PLEASANT,
    STANDS_ALONE,
    Chooser,
    Option,
    Situation,
    is_pleasantry,
    nearest,
)
from swarm.models.local.embedding import Embedder
from swarm.models.local.language import Language
from swarm.models.local.tool import Tool

# No tool can have this name, since providers allow no space in one.
NO_TOOL = "plain answer"
# Below this, a request has nothing to do with a tool.
RELATED = 0.2
AGAIN = ("Try again.", "Please retry that.", "One more time.")


@dataclass(frozen=True)
class Intent:
    """What to do about one part of a request: call `tool`, ask for what is `missing`, or with no tool, just reply.

    `result` is an earlier one that the reply should be drawn from.
    """

    text: str
    tool: Tool | None = None
    arguments: Arguments = field(default_factory=dict)
    result: Step | None = None

    @property
    def missing(self) -> list[str]:
        return [name for name in self.tool.required if name not in self.arguments] if self.tool else []


class Caller:
    """Plans one agent's tool calls."""

    def __init__(self, embedder: Embedder, language: Language, briefing: Briefing, tools: Sequence[Tool]) -> None:
        self._embedder = embedder
        self._language = language
        self._history = briefing.history
        self._message = briefing.turn.user
        self._tools = {tool.name: tool for tool in tools}
        options = self._options(briefing.me.examples)
        self._chooser = Chooser(embedder, language, options, "tool")

    def plan(self, request: str, must_call: bool = False) -> list[Intent]:
        """An intent for each part of the request."""
        if not must_call and is_pleasantry(self._embedder, request, max(self._chooser.scores(request).values())):
            return [Intent(request)]
        holder = self._in_use()
        said = self._history[-1].user if self._history else ""
        intents: list[Intent] = []
        for name, text in self._chooser.assign(request, Situation(holder, None, said, [NO_TOOL] * must_call)):
            aside = self._message[: max(self._message.find(text), 0)] if quoting.points_back(text) else ""
            intents += [Intent(text)] if name == NO_TOOL else self._fill(self._tools[name], text, aside, name == holder)
        return intents

    def _fill(self, tool: Tool, text: str, aside: str, in_use: bool) -> list[Intent]:
        scores = self._chooser.scores(text)
        score = scores[tool.name]
        # Earlier material is taken up again only for a request that is plainly for this tool.
        afresh = tool.takes_material and not in_use and score < scores.get(NO_TOOL, 0) + DECISIVE
        evident = self._chooser.evident(text) == tool.name
        # Earlier turns cost time, and lead a small model astray on a request that is complete.
        alone = afresh or (evident and not (in_use or tool.takes_material or quoting.points_back(text)))
        calls = Filler(self._language, tool, () if alone else self._history, aside).fill(text)
        if alone and not afresh and self._history and Intent(text, tool, calls[0]).missing:
            calls = Filler(self._language, tool, self._history, aside).fill(text)
        intent = Intent(text, tool, calls[0])
        if intent.missing and not in_use and (first := self._comes_first(tool, scores)):
            return self._fill(first, text, aside, in_use=False)
        if intent.missing:
            wanted = not afresh if tool.takes_material else tool.looks_up and (in_use or score >= RELATED / 2)
            return [intent if evident or wanted else Intent(text)]
        if evident or not tool.looks_up or self._is_news(intent, in_use, score):
            return [Intent(text, tool, arguments) for arguments in calls]
        best = max(scores, key=scores.__getitem__)
        if in_use and best not in (tool.name, NO_TOOL) and scores[best] >= max(FAMILIAR, score + DECISIVE):
            return self._fill(self._tools[best], text, aside, in_use=False)
        steps = [step for past in self._history[-REMEMBERED:] for step in past.steps]
        return [Intent(text, result=next((step for step in reversed(steps) if step.kind == "result"), None))]

    def _comes_first(self, tool: Tool, scores: dict[str, float]) -> Tool | None:
        """For a tool that needs a code, a search that fits the request almost as well and has not been made yet."""
        if not (tool.examples and tool.looks_up and tool.takes_codes):
            return None
        used = {step.tool for past in self._history[-REMEMBERED:] for step in past.steps}
        searches = [one for one in self._tools.values() if one.looks_up and not (one.takes_codes or one.name in used)]
        best = max(searches, key=lambda one: scores[one.name], default=None)
        return best if best and scores[best.name] >= max(FAMILIAR, scores[tool.name] - 2 * DECISIVE) else None

    def _is_news(self, intent: Intent, in_use: bool, score: float) -> bool:
        """Whether a request that is not plainly for a tool adds enough to call it. A mere remark must book nothing."""
        assert intent.tool
        calls = [step for past in self._history for step in past.steps if step.tool == intent.tool.name]
        if in_use and calls and calls[-1].kind == "failure" and nearest(self._embedder, intent.text, AGAIN) > PLEASANT:
            return True
        before = calls[-1].arguments if in_use and calls else {}
        changed = [value for name, value in intent.arguments.items() if before.get(name) != value]
        if any(quoting.mentioned(value, intent.text) for value in changed):
            return True
        return not in_use and score >= (STANDS_ALONE if intent.tool.examples and intent.tool.required else RELATED)

    def _in_use(self) -> str | None:
        """The tool that the conversation is about: the last one called, or one that still lacks an argument."""
        for past in reversed(self._history[-REMEMBERED:]):
            if called := [step.tool for step in past.steps if step.tool and step.tool in self._tools]:
                # New material brings its own request with it.
                return None if self._tools[called[-1]].takes_material else called[-1]
            answer = past.steps[-1].text if past.steps else ""
            if asked := [tool.name for tool in self._tools.values() if tool.purpose in answer]:
                return asked[-1]
            if evident := self._chooser.evident(past.user):
                return evident
        return None

    def _options(self, examples: Sequence[Sample]) -> list[Option]:
        shown = {name: [sample.user for sample in tool.examples] for name, tool in self._tools.items()}
        options = [Option(name, tool.description, tuple(shown[name])) for name, tool in self._tools.items()]
        alone = Chooser(self._embedder, self._language, options, "tool")
        spoken = []
        # An example that names no tool may still be meant for one. Taking it for talk would invite a made-up answer.
        for sample in examples:
            if sample.tool is None:
                scores = alone.scores(sample.user)
                best = max(scores, key=scores.__getitem__)
                if self._tools[best].looks_up and scores[best] >= FAMILIAR:
                    shown[best].append(sample.user)
                elif all(tool.examples for tool in self._tools.values()):
                    spoken.append(sample.user)
        options = [Option(name, tool.description, tuple(shown[name])) for name, tool in self._tools.items()]
        return [*options, Option(NO_TOOL, "Talks, writes or explains.", tuple(spoken))] if spoken else options
