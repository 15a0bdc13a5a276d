"""What an agent does for a service that needs no arguments written: a plain call, or words."""

from collections.abc import Iterable, Sequence

from swarm.models.briefing import Briefing, Step
from swarm.models.embedded.answering import Answerer
from swarm.models.embedded.desk.services import DEEDS, OFF_TOPIC, SMALL_TALK, Service
from swarm.models.embedded.judging import SURE, Intent
from swarm.models.embedded.pages import is_on
from swarm.models.embedded.tool import Call
from swarm.tools.knowledge import SEARCH_KNOWLEDGE

NO_PERSON = "Sorry, I cannot put you through to a person here."
QUERY_CHARS = 200  # for each page


def topic_calls(services: Sequence[Service], steps: Sequence[Step]) -> list[Call]:
    due = (one for one in services if one.kind == "topic" and not any(map(one.did, steps)))
    return [Call(one.tool.name, one.arguments) for one in due if one.tool]


def search_calls(services: Sequence[Service], briefing: Briefing) -> list[Call]:
    """A page that the turn's lookup missed is searched for, so that it passes the agent's conditions and is cited."""
    found = [passage for _, passage in briefing.passages]
    missed = (one for one in services if one.passages and not any(is_on(one.passages, text) for text in found))
    lacking = [one.description[:QUERY_CHARS] for one in missed]
    return [Call(SEARCH_KNOWLEDGE.name, {"query": " ".join(lacking)})] if lacking else []


def words_for(services: Sequence[Service], answerer: Answerer) -> Iterable[str]:
    """The answer to a request that neither a tool nor a page has served."""
    briefing, request = answerer.briefing, answerer.conversation.request
    is_own_work = any(one.kind == "agent" for one in services)
    if (
        not any(one.is_person for one in briefing.colleagues)
        and not is_own_work
        and answerer.judge.intends(request, Intent.PERSON) > SURE
    ):
        return [NO_PERSON]
    if services == [SMALL_TALK]:
        return answerer.chat()
    if services == [DEEDS]:
        return [answerer.account()]
    has_knowledge = any(one.has_knowledge for one in (briefing.me, *briefing.colleagues))
    if services == [OFF_TOPIC] and has_knowledge:
        return answerer.decline()
    # Given an order that no tool has carried out, the model writes as if one had. In a team that only has a person,
    # the order may be for words.
    needs_a_tool = (has_knowledge or briefing.identified) and answerer.can_act and not is_own_work
    if needs_a_tool and answerer.judge.intends(request, Intent.ACTION) > SURE:
        return [answerer.no_deed()]
    return answerer.talk()
