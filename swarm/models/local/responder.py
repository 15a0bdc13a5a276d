"""One model call: route the request, call tools for it, or answer it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from swarm.models.briefing import Briefing, Step
from swarm.models.local.answering import Answerer, ask_for
from swarm.models.local.calling import Caller, Intent
from swarm.models.local.embedding import Embedder, clauses, joined
from swarm.models.local.language import Language
from swarm.models.local.routing import Parts, Router, author
from swarm.models.local.tool import Tool
from swarm.team.tool import FORWARD, PROTOCOL_TOOLS, SEND_NOTE, TRANSFER, WRITE_NOTE

# A shorter result is most likely a notice that nothing was found.
WORTH_NOTING = 100


@dataclass(frozen=True)
class Call:
    """A tool call that the model makes."""

    name: str
    arguments: dict[str, Any]


class Responder:
    """Works out the next step from the briefing, so that a turn can be carried on by another process."""

    def __init__(
        self,
        embedder: Embedder,
        language: Language,
        router: Router,
        briefing: Briefing,
        schemas: Sequence[dict[str, Any]],
        must_call: bool = False,
    ) -> None:
        self._embedder = embedder
        self._language = language
        self._router = router
        self._briefing = briefing
        self._answerer = Answerer(embedder, language, briefing)
        self._offered = {schema["function"]["name"]: schema["function"] for schema in schemas}
        self._must_call = must_call and bool(schemas)
        self._tools = {
            name: Tool(
                name,
                function.get("description", ""),
                function.get("parameters", {}),
                tuple(sample for sample in briefing.me.examples if sample.tool == name),
            )
            for name, function in self._offered.items()
            if not name.startswith(TRANSFER) and name not in PROTOCOL_TOOLS
        }
        self._ways = {one.name: one.via for one in briefing.colleagues if one.via and one.via in self._offered}

    def respond(self) -> Iterator[str | Call]:
        """Pieces of text, and then any calls."""
        briefing, me = self._briefing, self._briefing.me.name
        untold = self._untold()
        own = untold if briefing.supervises else [step for step in untold if step.agent == me]
        delegated = any((step.tool or "").startswith(TRANSFER) for step in own)
        parts = [] if delegated else self._route(busy=bool(own))
        mine = joined([text for name, text in parts if name == me])
        others = [(name, text) for name, text in parts if name != me]
        if [step.kind for step in untold] == ["report"] and FORWARD in self._offered:
            yield Call(FORWARD, {"agent": author(untold[0])})
            return
        if not others and (passed := self._pass_work_on(own)):
            yield from passed
            return
        if own:
            rest = self._unserved(mine, len(own))
        else:
            rest = self._plan(mine) if mine or not others else []
            if calls := [Call(i.tool.name, i.arguments) for i in rest if i.tool and not i.missing]:
                yield from calls
                return
        if self._must_call and self._ways and not others:
            others = self._router.route(briefing, set(self._ways), has_tools=False)
        # Words beside a handoff are not the turn's answer, so results are left for the agent that gives it.
        told = [] if others else [self._answerer.tell(step) for step in untold]
        yield from _paragraphs([*told, *map(self._speak, [] if self._must_call else rest)])
        yield from self._transfers(others)

    def _pass_work_on(self, own: Sequence[Step]) -> list[Call]:
        """The next step in a team that works through notes: save results, write from them, or send what is written."""
        briefing = self._briefing
        request = briefing.task or briefing.turn.user
        handed = briefing.task is not None and not briefing.supervises
        worked = bool(own) and all(step.kind == "result" for step in own)
        if handed and not own and (ready := [name for name in self._note_names(SEND_NOTE) if briefing.notes.get(name)]):
            return [Call(SEND_NOTE, {"name": ready[0]})]
        ways = set(self._ways.values())
        if len(ways) != 1 or briefing.supervises:
            return []
        if worked and self._must_call:
            return list(self._transfers([(ways.pop().removeprefix(TRANSFER), request)]))
        if worked and any(len(step.text) >= WORTH_NOTING for step in own) and (names := self._note_names(WRITE_NOTE)):
            note = Call(WRITE_NOTE, {"name": names[0], "text": "\n\n".join(step.text for step in own)})
            return [note, *self._transfers([(ways.pop().removeprefix(TRANSFER), request)])]
        # An agent that reads notes and may not answer has only its tool to put its writing in.
        takers = [tool for tool in self._tools.values() if tool.text_parameter and not tool.examples]
        if handed and not own and self._must_call and briefing.notes and len(takers) == 1:
            return [Call(takers[0].name, {str(takers[0].text_parameter): self._answerer.compose(request)})]
        return []

    def _note_names(self, tool: str) -> list[str]:
        properties = self._offered.get(tool, {}).get("parameters", {}).get("properties", {})
        return list(properties.get("name", {}).get("enum", ()))

    def _untold(self) -> list[Step]:
        """What has come of the team's calls since the user was last answered."""
        recent = list(takewhile(lambda step: step.kind != "answer", reversed(self._briefing.turn.steps)))
        return [
            step for step in reversed(recent) if step.kind != "handoff" and step.tool not in (WRITE_NOTE, SEND_NOTE)
        ]

    def _route(self, busy: bool) -> Parts:
        reachable = set(self._ways)
        if self._tools or not (self._must_call and reachable):
            reachable.add(self._briefing.me.name)
        parts = self._router.route(self._briefing, reachable, bool(self._tools))
        # Once its tools have run for the whole request, an agent answers it.
        return [(self._briefing.me.name, parts[0][1])] if busy and len(parts) == 1 else parts

    def _plan(self, request: str) -> list[Intent]:
        if not self._tools:
            return [Intent(request)]
        caller = Caller(self._embedder, self._language, self._briefing, list(self._tools.values()))
        return caller.plan(request, self._must_call)

    def _unserved(self, request: str, served: int) -> list[Intent]:
        """The parts of a request that no call was made for."""
        intents = self._plan(request) if self._tools and len(clauses(request)) > served else []
        return [intent for intent in intents if len(intents) > 1 and (not intent.tool or intent.missing)]

    def _speak(self, intent: Intent) -> Iterable[str]:
        if intent.tool:
            return [ask_for(intent.tool, intent.missing)]
        if intent.result:
            return self._answerer.read(intent.result, intent.text)
        grounded = bool(self._tools) and all(tool.looks_up for tool in self._tools.values())
        return self._answerer.talk(intent.text, grounded)

    def _transfers(self, parts: Parts) -> Iterator[Call]:
        bound: dict[str, Parts] = {}
        for name, text in parts:
            bound.setdefault(self._ways[name], []).append((name, text))
        for way, group in bound.items():
            task = joined([text for _, text in group])
            self._router.expect(self._briefing, way.removeprefix(TRANSFER), task, group)
            takes_task = "task" in self._offered[way].get("parameters", {}).get("properties", {})
            yield Call(way, {"task": task} if takes_task else {})


def _paragraphs(texts: Iterable[Iterable[str]]) -> Iterator[str]:
    for number, pieces in enumerate(texts):
        if number:
            yield "\n\n"
        yield from pieces
