"""One model call: route the request, call tools for it, or answer it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse, pairwise, takewhile
from typing import Any

from swarm.models.briefing import Briefing, Step
from swarm.models.embedded import quoting
from swarm.models.embedded.answering import ANSWER_TOKENS, NO_DEED, WHICH, Answerer, ask_for, question_in
from swarm.models.embedded.calling import Caller
from swarm.models.embedded.choosing import PLEASANTRIES, nearest
from swarm.models.embedded.conversation import Conversation
from swarm.models.embedded.desk.identity import Identity
from swarm.models.embedded.desk.menu import Menu, menu_of
from swarm.models.embedded.desk.services import Service
from swarm.models.embedded.desk.serving import search_calls, topic_calls, words_for
from swarm.models.embedded.inference.embedding import Embedder, joined
from swarm.models.embedded.inference.language import Language
from swarm.models.embedded.judging import Intent, Judge
from swarm.models.embedded.needs import Need, Needs
from swarm.models.embedded.routing import Parts, Router, author
from swarm.models.embedded.tool import JSON_LAYOUT, Call, tool_of
from swarm.tools.knowledge import SEARCH_KNOWLEDGE
from swarm.tools.tool import FORWARD, TRANSFER

SAME = 0.6  # in cosine similarity
QUESTIONS = 3  # in a row, over which one request is kept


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
        self._identity = identity = Identity(judge, _without_searches(briefing))
        self._briefing = _with_request_completed(embedder, judge, identity.as_if_known())
        self._offered = {schema["function"]["name"]: schema["function"] for schema in schemas}
        self._may_search = SEARCH_KNOWLEDGE.name in self._offered and not any(map(_is_search, briefing.turn.steps))
        self._must_call = must_call and bool(schemas)
        left_out = {FORWARD, SEARCH_KNOWLEDGE.name, identity.tool.name, *(one.via for one in briefing.colleagues)}
        self._tools = [
            tool_of(briefing.me, name, function.get("description", ""), function.get("parameters", {}))
            for name, function in self._offered.items()
            if name not in left_out
        ]
        self._ways = {one.name: one.via for one in briefing.colleagues if one.via and one.via in self._offered}

    @cached_property
    def _menu(self) -> Menu | None:
        identifier = self._identity.tool.name
        return menu_of(self._embedder, self._language, self._judge, self._briefing, self._tools, identifier)

    def respond(self, answer_schema: dict[str, Any] | None = None) -> Iterator[str | Call]:
        """Pieces of text, and then any calls. With `answer_schema`, the answer is JSON that fits it."""
        briefing, me = self._briefing, self._briefing.me.name
        untold = self._untold()
        if [step.kind for step in untold] == ["report"] and FORWARD in self._offered:
            yield Call(FORWARD, {"agent": author(untold[0])})
            return
        own = untold if briefing.supervises else [step for step in untold if step.agent == me]
        if not (answer_schema and own) and (first := self._identify(own, bool(answer_schema))):
            yield from first
            return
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
        services = [] if delegated or only_news else self._services(request)
        pages = [service.passages for service in services if service.is_knowledge]
        if calls := topic_calls(services, own) + (search_calls(services, briefing) if self._may_search else []):
            yield from calls
            return
        need = Need() if delegated or only_news else self._need(request, services, own)
        conversation = Conversation(self._embedder, self._language, briefing, need.tools, request)
        caller = Caller(self._embedder, self._language, self._judge, briefing, conversation, need, self._tools)
        move = caller.move(own, self._must_call and not own)
        if move.calls:
            yield from move.calls
            return
        if self._must_call and self._ways:
            others = others or self._router.route(briefing, set(self._ways), has_tools=False)
        elif answer_schema and not (others or move.missing):  # without a tool's arguments, it could only be made up
            grammar = f"start: %json {json.dumps(answer_schema | {'x-guidance': JSON_LAYOUT})}"
            prompt = conversation.prompt(caller.worth_telling(untold), need.turns)
            if filled := self._language.fill(prompt, grammar, ANSWER_TOKENS):
                yield filled.text
        else:
            answerer = self._answerer(conversation, need.turns)
            # Text sent with a handoff is not the turn's answer, so the next agent reports the results.
            said = list(
                answerer.tell([] if others else [move.choices] if move.choices else caller.worth_telling(untold))
            )
            if move.missing:
                said.append([f"{WHICH} " * bool(move.choices) + ask_for(move.missing)])
            elif not others and answerer.has_done_nothing():
                said.insert(0, [NO_DEED])
            elif pages:
                said.append(answerer.cite(pages))
            elif not own or not (said or others):
                said.append(words_for(services, answerer) if self._menu and request else answerer.talk())
            yield from _paragraphs(said)
        yield from self._transfers(others)

    def _identify(self, own: Sequence[Step], typed: bool) -> Sequence[str | Call]:
        """What comes before the request while the user is unknown: the call that identifies them, or a question."""
        identity, briefing = self._identity, self._briefing
        may_answer = not (typed or self._must_call)
        answerer = self._answerer(Conversation(self._embedder, self._language, briefing, (), briefing.turn.user))
        if may_answer and identity.tried:
            if identity.tried is not identity.proof:
                return [answerer.refusal(identity.tried)]
            if not briefing.turn.said:
                return [answerer.welcome(identity.tried)]
        if not (identity.is_due and briefing.turn.user):
            return []
        missing = identity.missing(details := identity.given())
        if not missing and identity.is_new(details):
            if identity.tool.name in self._offered:
                return [Call(identity.tool.name, details)]
            if identity.owner in self._ways and not own:
                return list(self._transfers([(identity.owner, briefing.turn.user)]))
        if identity.proof:
            return []
        only_details = identity.is_new(details) and not identity.rest_of(briefing.turn.user, [*details.values()])
        if may_answer and (only_details or any(map(identity.blocks, own))):
            return [f"First I need to know who you are. {ask_for(missing or identity.tool.required)}"]
        return []

    def _answerer(self, conversation: Conversation, turns: int | None = None) -> Answerer:
        return Answerer(self._embedder, self._language, self._judge, self._briefing, conversation, self._tools, turns)

    def _services(self, request: str) -> list[Service]:
        """At a desk, those of this agent's services that the request is for."""
        return [service for service, _ in self._menu.parts(request, [self._briefing.me.name])] if self._menu else []

    def _need(self, request: str, services: Sequence[Service], own: Sequence[Step]) -> Need:
        if tools := [one.tool for one in services if one.tool and one.kind != "topic"]:
            return Need(tools, certain=True, turns=1)
        if self._menu and (own or not self._must_call):
            return Need()
        must_call = self._must_call or any(step.kind != "closed" for step in own)
        return Needs(self._embedder, self._language, self._judge, self._briefing, self._tools, request).need(must_call)

    def _untold(self) -> list[Step]:
        """What has come of the team's calls since the user was last answered."""
        recent = list(takewhile(lambda step: step.kind != "answer", reversed(self._briefing.turn.steps)))
        return [step for step in reversed(recent) if step.kind != "handoff"]

    def _route(self, busy: bool) -> Parts:
        reachable = set(self._ways)
        if self._tools or not (self._must_call and reachable):
            reachable.add(self._briefing.me.name)
        parts = self._router.route(self._briefing, reachable, bool(self._tools), self._menu)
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


def _is_search(step: Step) -> bool:
    return step.tool == SEARCH_KNOWLEDGE.name


def _without_searches(briefing: Briefing) -> Briefing:
    """A search has nothing to tell. What it found is among the briefing's passages."""
    *history, turn = (
        replace(one, steps=tuple(filterfalse(_is_search, one.steps))) for one in (*briefing.history, briefing.turn)
    )
    return replace(briefing, history=tuple(history), turn=turn)


def _with_request_completed(embedder: Embedder, judge: Judge, briefing: Briefing) -> Briefing:
    """An answer to the question for an argument is read together with the request that led to the question."""
    request = briefing.turn.user
    for past, later in list(pairwise((*briefing.history, briefing.turn)))[::-1][:QUESTIONS]:
        if not (past.steps and later.user and _answers(embedder, judge, past.steps[-1].text, later.user)):
            break
        request = f"{past.user.rstrip('.?! ')}, {request}"
    return replace(briefing, turn=replace(briefing.turn, user=request))


def _answers(embedder: Embedder, judge: Judge, reply: str, text: str) -> bool:
    """A remark that follows a question is taken for its answer, unless it is only a pleasantry."""
    if not (question := question_in(reply)) or nearest(embedder, text, PLEASANTRIES) >= SAME:
        return False
    if "?" not in text and any(word in quoting.stems(reply) for word in quoting.stems(text) if word.isdigit()):
        return True  # It has the number of one of the choices.
    return judge.answers(question, text) or not (judge.asks(text) or judge.intends(text, Intent.PERSON) > 0)


def _paragraphs(texts: Iterable[Iterable[str]]) -> Iterator[str]:
    for number, pieces in enumerate(texts):
        if number:
            yield "\n\n"
        yield from pieces
