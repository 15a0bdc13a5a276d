"""Which of an agent's own tools a request needs, and with what."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from swarm.models.briefing import Briefing, Step
from swarm.models.embedding import Embedder
from swarm.models.local.arguments import REMEMBERED, Arguments, Filler
from swarm.models.local.choosing import FAMILIAR, Chooser, Option, Situation
from swarm.models.local.language import Language
from swarm.models.local.tool import Tool

# No tool can have this name, since providers allow no space in one.
NO_TOOL = "no tool"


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
        self._language = language
        self._briefing = briefing
        self._tools = {tool.name: tool for tool in tools}
        self._chooser = Chooser(embedder, language, self._options(embedder), "tool")

    def plan(self, request: str, must_call: bool = False) -> list[Intent]:
        """An intent for each part of the request."""
        history = self._briefing.history
        barred = [NO_TOOL] if must_call else []
        situation = Situation(self._in_use(), NO_TOOL, history[-1].user if history else "", barred)
        intents: list[Intent] = []
        for name, text in self._chooser.assign(request, situation):
            aside = intents[-1].text if intents else ""
            intents += [Intent(text)] if name == NO_TOOL else self._fill(self._tools[name], text, aside)
        return intents

    def _fill(self, tool: Tool, text: str, aside: str) -> list[Intent]:
        history = self._briefing.history
        calls = Filler(self._language, tool, history, aside).fill(text)
        intent = Intent(text, tool, calls[0])
        if intent.missing and not tool.looks_up and not self._chooser.evident(text):
            return [Intent(text)]
        results = [step for past in history for step in past.steps if step.kind == "result"]
        same = [step for step in results if step.tool == tool.name and step.arguments == intent.arguments]
        # A remark about a result is no reason to make the same call, perhaps a booking, again.
        if same and tool.looks_up and self._chooser.evident(text) != tool.name:
            return [Intent(text, result=same[-1])]
        return [Intent(text, tool, arguments) for arguments in calls]

    def _in_use(self) -> str | None:
        """The tool that the conversation is about: the last one called, or one that still lacks an argument."""
        for past in reversed(self._briefing.history[-REMEMBERED:]):
            if called := [step.tool for step in past.steps if step.tool and step.tool in self._tools]:
                # New material brings its own request with it.
                return None if self._tools[called[-1]].takes_material else called[-1]
            if evident := self._chooser.evident(past.user):
                return evident
            scores = self._chooser.scores(past.user)
            if scores[best := max(scores, key=scores.__getitem__)] >= FAMILIAR + 0.1:
                return best
        return None

    def _options(self, embedder: Embedder) -> list[Option]:
        shown = {name: [sample.user for sample in tool.examples] for name, tool in self._tools.items()}
        options = [Option(name, tool.description, tuple(shown[name])) for name, tool in self._tools.items()]
        alone = Chooser(embedder, self._language, options, "tool")
        spoken = []
        # An example that names no tool may still be meant for one. Taking it for talk would invite a made-up answer.
        for sample in self._briefing.me.examples:
            if sample.tool is None:
                scores = alone.scores(sample.user)
                best = max(scores, key=scores.__getitem__)
                if self._tools[best].looks_up and scores[best] >= FAMILIAR:
                    shown[best].append(sample.user)
                elif all(tool.examples for tool in self._tools.values()):
                    spoken.append(sample.user)
        options = [Option(name, tool.description, tuple(shown[name])) for name, tool in self._tools.items()]
        return [*options, Option(NO_TOOL, "Greetings, thanks and talk.", (*spoken, "Hello!", "Thank you."))]
