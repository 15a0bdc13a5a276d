"""Whether a request needs a tool at all, and which tools bear on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from swarm.models.briefing import Briefing
from swarm.models.embedded.choosing import (
    FAMILIAR,
    FOLLOW_UPS,
    PLEASANTRIES,
    STANDS_ALONE,
    Chooser,
    Option,
    nearest,
)
from swarm.models.embedded.conversation import signature
from swarm.models.embedded.inference.embedding import Embedder, clauses
from swarm.models.embedded.inference.language import Language
from swarm.models.embedded.judging import SURE, Intent, Judge
from swarm.models.embedded.tool import Tool

# The tokens that the tools' signatures may take. Of more tools, those most like the request are shown.
SIGNATURES = 1400
# Differences of cosine similarity. A tool within NEAR of the best is shown too. A request that resembles a tool's
# examples more than small talk by CLEAR_LEAD needs no judge.
NEAR, CLEAR_LEAD = 0.1, 0.2
# Below this, a similarity is noise, as it is for any language that the encoder does not read.
UNRELATED = 0.2
# How many nats of the judge's opinion a whole unit of similarity is worth.
NATS = 10
QUESTIONS = (Intent.GENERAL, Intent.OWN, Intent.WAS_IT_DONE)
LONGEST_TOPIC = 3


@dataclass(frozen=True)
class Need:
    """`certain` is false if the model must still say whether to call one of `tools`.

    `turns` is how many earlier turns the request rests on, or None if that is not known.
    It is `doubtful` if no example is like the request, in which case missing arguments are not asked for.
    """

    tools: Sequence[Tool] = ()
    certain: bool = False
    turns: int | None = None
    doubtful: bool = False


class Needs:
    """Examples settle most requests without the language model, and let it read one tool in place of all."""

    def __init__(
        self,
        embedder: Embedder,
        language: Language,
        judge: Judge,
        briefing: Briefing,
        tools: Sequence[Tool],
        request: str,
    ) -> None:
        self._embedder, self._language, self._judge, self._briefing = embedder, language, judge, briefing
        self._request = request
        reading = [tool for tool in tools if not judge.changes_something(tool)]
        self._can_serve = len(reading) < len(tools)
        self._only_asks = (
            0 < len(reading) < len(tools)
            and nearest(embedder, request, [text for tool in reading for text in tool.uses]) >= UNRELATED
            and judge.intends(request, *QUESTIONS) > SURE
        )
        self._tools = tools = reading if self._only_asks else tools
        options = [Option(tool.name, tool.description, tuple(one.user for one in tool.examples)) for tool in tools]
        self._chooser = Chooser(embedder, language, judge, options, "tool")

    def need(self, must_call: bool = False) -> Need:
        request = self._request
        if not self._tools:
            return Need()
        # Of a request in several sentences, the one that is most like a tool's work decides.
        parts, likeness = clauses(request)[:8], self._likeness
        main = max([request, *(part for part in parts if likeness(part) >= STANDS_ALONE)], key=likeness)
        scores = self._chooser.scores(main)
        best = max(self._tools, key=lambda tool: scores[tool.name])
        shown = [best.description, *(one.user for one in best.examples)]
        # Pasted material looks alike whatever is wanted with it, so the words that bring it in are also tried alone.
        texts = {main, request, re.split(r": |\n", request.strip())[0]} if best.takes_pasted_text else {main}
        lead = max(max(nearest(self._embedder, text, shown), UNRELATED) - self._like_words(text) for text in texts)
        evident = scores[best.name] >= STANDS_ALONE and lead >= CLEAR_LEAD
        if not all(tool.examples for tool in self._tools):
            return Need(self._that_fit(scores), must_call or (evident and bool(best.examples)))
        alone = self._stands_alone(request)
        if not (
            must_call
            or (evident and alone)
            or (scores[best.name] >= STANDS_ALONE and (self._only_asks or self._is_business(0)))
            or (self._is_business() if scores[best.name] >= FAMILIAR or self._in_use() else self._goes_ahead())
            or self._judged(request if best.takes_pasted_text else main, alone) + NATS * lead > 0
            or (alone and self._judge.changes_something(best) and self._judge.is_ordered(best, request) > 0)
        ):
            return Need()
        names = {name for part in {request, *parts} for name in self._nearest(part)}
        names |= set() if alone else self._in_use()
        tools = [tool for tool in self._tools if tool.name in names]
        # An action that goes ahead without an optional argument may be done to the wrong thing.
        loose = any(len(one.required) < len(one.parameters) and self._judge.changes_something(one) for one in tools)
        turns = int(loose) if alone else self._topic()
        return Need(tools or self._that_fit(scores), True, turns, scores[best.name] < STANDS_ALONE)

    def _is_business(self, sure: float = SURE) -> bool:
        """Whether the user wants something done, or asks about their own things, and this agent can see to that."""
        return self._can_serve and self._judge.intends(self._request, Intent.ACTION, Intent.OWN) > sure

    def _goes_ahead(self) -> bool:
        """Whether the user orders, in words that name nothing, what this agent has just spoken of."""
        spoke = [step.agent for past in self._briefing.history[-1:] for step in past.steps[-1:]]
        mine = spoke == [self._briefing.me.name] and self._can_serve
        return mine and self._judge.intends(self._request, Intent.ACTION) > 2 * SURE

    def _likeness(self, text: str) -> float:
        return max(self._chooser.scores(text).values())

    def _nearest(self, text: str) -> list[str]:
        scores = self._chooser.scores(text)
        best = max(scores.values())
        floor = max(UNRELATED, nearest(self._embedder, text, FOLLOW_UPS))
        return [name for name, score in scores.items() if score > best - NEAR and best >= floor]

    def _like_words(self, request: str) -> float:
        """The request's similarity to what the team answers without a tool."""
        briefing = self._briefing
        plain = [one.user for agent in (briefing.me, *briefing.colleagues) for one in agent.examples if not one.tool]
        return max(nearest(self._embedder, request, [*plain, *PLEASANTRIES]), FAMILIAR)

    def _stands_alone(self, text: str) -> bool:
        floor = max(STANDS_ALONE, nearest(self._embedder, text, FOLLOW_UPS))
        return self._likeness(text) >= floor and not (self._briefing.history and self._judge.refers_back(text))

    def _judged(self, request: str, alone: bool) -> float:
        last = self._briefing.history[-1:]
        earlier = () if alone or not last else (last[0].user, bool(self._in_use()))
        return self._judge.needs_tool(request, *earlier)

    def _in_use(self) -> set[str]:
        called = {step.tool or "" for past in self._briefing.history[-1:] for step in past.steps}
        return called & {tool.name for tool in self._tools}

    def _topic(self) -> int:
        """The number of turns since the last request that stood alone, that one included."""
        recent = reversed(self._briefing.history[-LONGEST_TOPIC:])
        return next((back for back, past in enumerate(recent, 1) if self._stands_alone(past.user)), LONGEST_TOPIC)

    def _that_fit(self, scores: dict[str, float]) -> list[Tool]:
        sizes = {tool.name: len(self._language.encode(signature(self._language, tool))) for tool in self._tools}
        room, kept = SIGNATURES, set()
        for name in sorted(scores, key=lambda name: -scores[name]):
            if (room := room - sizes[name]) < 0:
                break
            kept.add(name)
        return [tool for tool in self._tools if tool.name in kept]
