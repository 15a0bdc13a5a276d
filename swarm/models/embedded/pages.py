"""Whether a request is a question for the team's knowledge, and whose."""

from collections.abc import Collection, Sequence

from swarm.models.briefing import Briefing
from swarm.models.embedded import quoting
from swarm.models.embedded.choosing import FAMILIAR, PLEASANTRIES, STANDS_ALONE, nearest
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.judging import Judge
from swarm.models.embedded.tool import tools_of

PASSAGES = 2  # Each takes the model seconds to read.
# In cosine similarity. A question resembles another question more than it does a page or a tool's description.
NOT_A_QUESTION = 0.12
NATS = 5  # of the model's opinion, that a whole unit of similarity is worth


def likeness(embedder: Embedder, text: str, passages: Sequence[str]) -> float:
    """A text's similarity to the passage, or the sentence of one, that is most like it."""
    sentences = [sentence for passage in passages for sentence in quoting.sentences(passage)[:20]]
    return nearest(embedder, text, [*passages, *sentences]) if passages else 0


def who_knows(
    embedder: Embedder, judge: Judge, briefing: Briefing, request: str, reachable: Collection[str]
) -> str | None:
    """The agent whose knowledge should answer, or None if the request is for an action, a tool or small talk."""
    pages = {one.name: briefing.search(one, request) for one in briefing.colleagues if one.folders}
    pages = {name: passages for name, passages in pages.items() if name in reachable}
    if briefing.has_knowledge and briefing.me.name in reachable:
        pages = {briefing.me.name: [text for _, text in briefing.passages]} | pages
    if not pages:
        return None
    scores = {name: likeness(embedder, request, passages[:PASSAGES]) for name, passages in pages.items()}
    best = max(scores, key=scores.__getitem__)
    tools = (tool for one in (briefing.me, *briefing.colleagues) for tool in tools_of(one))
    rivals = [nearest(embedder, request, PLEASANTRIES)]
    for tool in (tool for tool in tools if not judge.changes_something(tool)):
        rivals.append(nearest(embedder, request, [f"{tool.name.replace('_', ' ')}: {tool.description}"]))
        rivals[-1] += NOT_A_QUESTION
        rivals += [nearest(embedder, request, [sample.user]) for sample in tool.examples]
    if max(scores[best] + NOT_A_QUESTION, STANDS_ALONE) < max(rivals):
        return None
    return best if is_for_pages(judge, request, scores[best] - max(max(rivals) - FAMILIAR, 0)) else None


def is_for_pages(judge: Judge, request: str, like_a_page: float) -> bool:
    """Whether a request is a general question. The less it is like any page, the surer of that the model must be."""
    return judge.is_general(request) + NATS * (like_a_page - FAMILIAR) > 0
