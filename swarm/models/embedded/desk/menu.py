"""Which of a desk's services a request is for. The model reads them all in one prompt, which is saved.

Three opinions are added up: the model's odds for each heading, the encoder's similarity, and the message's intent.
"""

import math
from collections.abc import Collection, Sequence
from functools import cached_property

from swarm.models.briefing import Briefing, Step
from swarm.models.embedded import quoting
from swarm.models.embedded.choosing import PLEASANTRIES, Chooser, Option, nearest
from swarm.models.embedded.desk.lesson import lesson_for
from swarm.models.embedded.desk.services import DEEDS, OFF_TOPIC, SMALL_TALK, Kind, Service, examples_of, services_of
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.inference.language import Language
from swarm.models.embedded.judging import Intent, Judge
from swarm.models.embedded.pages import likeness
from swarm.models.embedded.tool import Tool
from swarm.models.embedded.wishes import how_wanted

CASE_TOKENS = 300  # for the request and the message before it

# In nats. The first three were fitted on 300 model-labelled turns with three desks.
ODDS, SIMILARITY, FOLLOWS_ON = 0.6, 10, 1
OWN_CODE, OTHER_CODE = 2.5, -1.5  # The encoder makes nothing of a code, but its form shows what it is a code of.
JUST_IDENTIFIED, IDENTIFIED = 2.5, 1  # Users say who they are in order to ask about their own things.
LEAST_ODDS, LEAST_INTENT = -10, -6
ABOUT_AN_ACTION = -1  # for a question on whether it was done
FAR_AHEAD = 2
UNRELATED = 0.1  # the similarity that an off-topic request is taken to have
# The intents that each kind of service is for, and what it costs to have the others.
INTENTS: dict[Kind, dict[Intent, float]] = {
    "lookup": {Intent.OWN: 0, Intent.WAS_IT_DONE: 0, Intent.GENERAL: -3, Intent.ACTION: -3},
    "topic": {Intent.GENERAL: 0, Intent.OWN: -3},
    "action": {Intent.ACTION: 0},
    "page": {Intent.GENERAL: 0},
    "pages": {Intent.GENERAL: 0},
    "person": {Intent.PERSON: 0},
    "agent": dict.fromkeys(Intent, -1),
    "deeds": {Intent.WAS_IT_DONE: 0, Intent.OWN: -3},
    "small talk": {Intent.SMALL_TALK: -2},
    "off topic": {Intent.SMALL_TALK: -0.5, Intent.GENERAL: -0.5, Intent.ACTION: -2},
}
# In cosine similarity.
SAME_AS_AN_EXAMPLE, OWN_LEAD = 0.85, 0.1


class Menu:
    """Services with one heading are one entry, whichever agents offer them."""

    def __init__(
        self, embedder: Embedder, language: Language, judge: Judge, briefing: Briefing, services: Sequence[Service]
    ) -> None:
        self._embedder, self._judge, self._briefing = embedder, judge, briefing
        self._team = {agent.name: agent for agent in (briefing.me, *briefing.colleagues)}
        self._entries: dict[str, list[Service]] = {}
        for service in services:
            self._entries.setdefault(service.heading, []).append(service)
        options = [_option(entry) for entry in self._entries.values()]
        self._chooser = Chooser(embedder, language, judge, options, "tool")
        self.lesson = lesson_for(language, [*self._entries.values()])

    def parts(self, request: str, agents: Collection[str]) -> list[tuple[Service, str]]:
        """Each part of a request, with the service of one of `agents`. Nothing, if a part is for another."""
        parts = self._chooser.split(request, barred=[one.heading for one in (DEEDS, SMALL_TALK, OFF_TOPIC)])
        texts = [text for _, text in parts] if len({heading for heading, _ in parts}) > 1 else [request]
        served = [(service, text) for text in texts if (service := self._best(text, agents))]
        return served if len(served) == len(texts) else []

    def _best(self, request: str, agents: Collection[str]) -> Service | None:
        """An action that was not ordered is passed over. So is another agent's service, unless it is far ahead."""
        agents, scores = self._taught(request, agents) or agents, self._scores(request)
        floor = -math.inf
        for heading in sorted(scores, key=lambda heading: -scores[heading]):
            offered = [one for one in self._entries[heading] if one.agent in ("", *agents)]
            service = max(offered or self._entries[heading], key=lambda one: self._claim(one, request))
            if scores[heading] < floor:
                break
            if self._is_wanted(service, request):
                if offered:
                    return service
                floor = max(floor, scores[heading] - FAR_AHEAD)
        return None

    def _taught(self, request: str, agents: Collection[str]) -> list[str]:
        """The agents that have this very request as an example."""
        examples = {name: [sample.user for sample in self._team[name].examples] for name in agents}
        alike = {name: nearest(self._embedder, request, texts) for name, texts in examples.items() if texts}
        return [name for name in alike if alike[name] >= SAME_AS_AN_EXAMPLE]

    def _claim(self, service: Service, request: str) -> float:
        """Of agents that offer the same, the one that has the request keeps it, unless another's example is nearer."""
        alike = nearest(self._embedder, request, [service.description, *service.examples])
        return alike + OWN_LEAD * (service.agent == self._briefing.me.name)

    def _is_wanted(self, service: Service, request: str) -> bool:
        if service.kind != "action" or not service.tool:
            return True
        agent = self._team[service.agent]
        doubt = min(self._judge.intends(request, Intent.ACTION), 0)
        return how_wanted(self._embedder, self._judge, self._briefing, agent, service.tool, request) + doubt > 0

    def _scores(self, request: str) -> dict[str, float]:
        subjects, intents = self._subjects(request), self._judge.intents(request)
        services = [entry[0] for entry in self._entries.values()]
        scores = {}
        for service in services:
            subject = subjects[service.heading]
            if service.kind == "lookup" and self._briefing.identified:
                # A question about an action ("What would I get back?") is about the things that it can be done to.
                acted_on = (subjects[one.heading] for one in services if service.lists_for(one))
                subject = max(
                    subject + (IDENTIFIED if self._briefing.history else JUST_IDENTIFIED),
                    max(acted_on, default=-math.inf),
                )
            elif service is DEEDS:
                actions = (subjects[one.heading] for one in services if one.kind == "action")
                subject = max(subject, max(actions) + ABOUT_AN_ACTION)
            intent = max(intents[name] + cost for name, cost in INTENTS[service.kind].items())
            scores[service.heading] = subject + max(intent, LEAST_INTENT)
        return scores

    def _subjects(self, request: str) -> dict[str, float]:
        """How much a request is about each heading, whatever its intent."""
        said, last, step = self._last
        odds = self._judge.headings(self.lesson, [*self._entries], request, said, last.heading if last else "")
        alike = self._similarities(request)
        if last and step and last.kind == "topic":  # What a topic covers is known only once it has been looked up.
            alike[last.heading] = max(alike[last.heading], likeness(self._embedder, request, [step.text]))
        known = {form for entry in self._entries.values() for form in entry[0].forms}
        forms = quoting.forms_of_codes(request.upper()) & known
        # With no code of its own, a request may be about the last call's.
        given = quoting.forms_of_codes(str([*step.arguments.values()])) if step and not forms else set()
        return {
            heading: ODDS * max(odds[heading], LEAST_ODDS)
            + SIMILARITY * alike[heading]
            + (OWN_CODE if forms & service.forms else OTHER_CODE * bool(forms and service.forms))
            + FOLLOWS_ON * bool(last and (last.heading == heading or last.lists_for(service) or given & service.forms))
            for heading, (service, *_) in self._entries.items()
        }

    def _similarities(self, request: str) -> dict[str, float]:
        alike = self._chooser.scores(request)
        for heading, entry in self._entries.items():
            if entry[0].kind == "pages":
                found = (self._briefing.search(self._team[one.agent], request) for one in entry)
                alike[heading] = max(alike[heading], *(likeness(self._embedder, request, one) for one in found))
        chat = nearest(self._embedder, request, [*PLEASANTRIES, *SMALL_TALK.examples])
        return alike | {SMALL_TALK.heading: chat, OFF_TOPIC.heading: UNRELATED}

    @cached_property
    def _last(self) -> tuple[str, Service | None, Step | None]:
        """The user's last message, and the service and the step that served it, if any did."""
        for past in self._briefing.history[-1:]:
            for step in reversed(past.steps):
                if service := next((entry[0] for entry in self._entries.values() if entry[0].did(step)), None):
                    return past.user, service, step
        return "", None, None


def menu_of(
    embedder: Embedder, language: Language, judge: Judge, briefing: Briefing, tools: Sequence[Tool], identifier: str
) -> Menu | None:
    """A desk is a team with knowledge, a person or an `identifier` tool. One that is too large to read has no menu."""
    if not (identifier or any(one.has_knowledge or one.is_person for one in (briefing.me, *briefing.colleagues))):
        return None
    menu = Menu(embedder, language, judge, briefing, services_of(judge, briefing, tools, identifier))
    return menu if len(language.encode(menu.lesson)) + CASE_TOKENS <= language.context else None


def _option(entry: Sequence[Service]) -> Option:
    service = entry[0]
    parts = quoting.sentences(service.description)[:20] if service.passages else filter(None, [service.topic])
    return Option(service.heading, service.description, examples_of(entry), tuple(parts))
