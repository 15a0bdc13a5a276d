"""One model call: route the request, call tools for it, or answer it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from swarm.models.briefing import Briefing, Step
from swarm.models.embedded.answering import ANSWER_TOKENS, Answerer, ask_for
from swarm.models.embedded.arguments import JSON_LAYOUT
from swarm.models.embedded.calling import Caller
from swarm.models.embedded.conversation import Conversation
from swarm.models.embedded.inference.embedding import Embedder, joined
from swarm.models.embedded.inference.language import Language
from swarm.models.embedded.judging import Judge
from swarm.models.embedded.needs import Need, Needs
from swarm.models.embedded.routing import Parts, Router, author
from swarm.models.embedded.tool import Call, Tool
from swarm.tools.knowledge import SEARCH_KNOWLEDGE
from swarm.tools.tool import FORWARD, TRANSFER

PASSAGES = 2  # Each takes it seconds to read.


class Responder:
    """Works out the next step from the briefing, so that a turn can be carried on by another process."""

    def __init__(
        self,
        embedder: Embedder,
        language: Language,
        router: Router,
        judge: Judge,
        briefing: Briefing,
        schemas: Sequence[dict[str, Any]],
        must_call: bool = False,
    ) -> None:
        self._embedder, self._language, self._router, self._judge = embedder, language, router, judge
        self._briefing = briefing
        self._offered = {schema["function"]["name"]: schema["function"] for schema in schemas}
        self._must_call = must_call and bool(schemas)
        self._tools = [
            Tool(
                name,
                function.get("description", ""),
                function.get("parameters", {}),
                tuple(sample for sample in briefing.me.examples if sample.tool == name),
            )
            for name, function in self._offered.items()
            # It could word no better a query than the request, whose passages are in the briefing.
            if name not in (FORWARD, SEARCH_KNOWLEDGE.name) and all(name != one.via for one in briefing.colleagues)
        ]
        self._ways = {one.name: one.via for one in briefing.colleagues if one.via and one.via in self._offered}

    def respond(self, answer_schema: dict[str, Any] | None = None) -> Iterator[str | Call]:
        """Pieces of text, and then any calls. With `answer_schema`, the answer is JSON that fits it."""
        briefing, me = self._briefing, self._briefing.me.name
        untold = self._untold()
        if [step.kind for step in untold] == ["report"] and FORWARD in self._offered:
            yield Call(FORWARD, {"agent": author(untold[0])})
            return
        own = untold if briefing.supervises else [step for step in untold if step.agent == me]
        delegated = any((step.tool or "").startswith(TRANSFER) for step in own)
        # An event is news to pass on. Taken for a request, "the refund was paid" would call for another refund.
        only_news = bool(briefing.turn.events) and not briefing.turn.user
        parts = [] if delegated or only_news else self._route(busy=bool(own))
        mine = joined([text for name, text in parts if name == me])
        others = [(name, text) for name, text in parts if name != me]
        if others and not mine:
            yield from self._transfers(others)
            return
        request = "" if only_news else mine or briefing.task or briefing.turn.user
        need = Need() if delegated or only_news else self._need(request, own)
        conversation = Conversation(self._embedder, self._language, briefing, need.tools, request)
        caller = Caller(self._embedder, self._language, self._judge, briefing, conversation, need)
        plan = caller.plan(own, self._must_call and not own)
        if plan.calls:
            yield from plan.calls
            return
        if self._must_call and self._ways:
            others = others or self._router.route(briefing, set(self._ways), has_tools=False)
        elif answer_schema and not (others or plan.missing):  # without a tool's arguments, it could only be made up
            grammar = f"start: %json {json.dumps(answer_schema | {'x-guidance': JSON_LAYOUT})}"
            prompt = conversation.prompt(caller.worth_telling(untold), need.turns)
            if filled := self._language.fill(prompt, grammar, ANSWER_TOKENS):
                yield filled.text
        else:
            answerer = Answerer(self._language, conversation, need.turns)
            # Text sent with a handoff is not the turn's answer, so the next agent reports the results.
            told = [] if others else caller.worth_telling(untold)
            said = list(answerer.tell([step for step in told if step.kind != "closed"]))
            if plan.missing:
                said.append([ask_for(plan.missing)])
            elif refused := [step for step in told if step.kind == "closed"]:
                said.append(answerer.talk(refused))  # a guard's reason is written for the agent, not for the user
            elif not own or not (said or others):
                passages = briefing.passages[:PASSAGES]
                known = "\n\n".join(text for _, text in passages)
                plain = Answerer(
                    self._language, Conversation(self._embedder, self._language, briefing, (), request, known)
                )
                said.append(plain.cite(passages) if passages else plain.talk())
            yield from _paragraphs(said)
        yield from self._transfers(others)

    def _need(self, request: str, own: Sequence[Step]) -> Need:
        needs = Needs(self._embedder, self._language, self._judge, self._briefing, self._tools)
        return needs.of(request, must_call=self._must_call or any(step.kind != "closed" for step in own))

    def _untold(self) -> list[Step]:
        """What has come of the team's calls since the user was last answered."""
        recent = list(takewhile(lambda step: step.kind != "answer", reversed(self._briefing.turn.steps)))
        return [step for step in reversed(recent) if step.kind != "handoff"]

    def _route(self, busy: bool) -> Parts:
        reachable = set(self._ways)
        if self._tools or not (self._must_call and reachable):
            reachable.add(self._briefing.me.name)
        parts = self._router.route(self._briefing, reachable, bool(self._tools))
        # Once its tools have run for the whole request, an agent answers it.
        return [(self._briefing.me.name, parts[0][1])] if busy and len(parts) == 1 else parts

    def _transfers(self, parts: Parts) -> Iterator[Call]:
        bound: dict[str, Parts] = {}
        for name, text in parts:
            bound.setdefault(self._ways[name], []).append((name, text))
        for way, group in bound.items():
            task = joined([text for _, text in group])
            receiver = next(one.through for one in self._briefing.colleagues if one.via == way)
            self._router.expect(self._briefing, receiver, task, group)
            parameters = self._offered[way].get("parameters", {})  # a user's own handoff tool may name them otherwise
            names = ["task"] if "task" in parameters.get("properties", {}) else parameters.get("required", ())
            yield Call(way, dict.fromkeys(names, task))


def _paragraphs(texts: Iterable[Iterable[str]]) -> Iterator[str]:
    for number, pieces in enumerate(texts):
        if number:
            yield "\n\n"
        yield from pieces
