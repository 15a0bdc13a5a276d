"""Whether a request is a question for the team's knowledge, and whose."""

import re
from collections.abc import Collection, Sequence

from swarm.models.briefing import Briefing
from swarm.models.embedded import quoting
from swarm.models.embedded.choosing import FAMILIAR, STANDS_ALONE, nearest
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.judging import Intent, Judge
from swarm.models.embedded.tool import tools_of

PASSAGES = 2  # Each takes the model seconds to read.
# In cosine similarity. A question resembles another question more than it does a page or a tool's description.
NOT_A_QUESTION = 0.12
NATS = 5  # of the model's opinion, that a whole unit of similarity is worth
NEARLY_ANSWERED = -0.5  # in nats
_TABLE = re.compile(r"^\|.*\|\n\|[-:| ]+\|(?:\n\|.*\|$)+", re.MULTILINE)


def likeness(embedder: Embedder, text: str, passages: Sequence[str]) -> float:
    """A text's similarity to the passage, or the sentence of one, that is most like it."""
    sentences = [sentence for passage in passages for sentence in quoting.sentences(passage)[:20]]
    return nearest(embedder, text, [*passages, *sentences]) if passages else 0


def in_sentences(passage: str) -> str:
    """A passage with each row of a table as a sentence, since the model reads a cell under the wrong column."""

    def rows(table: re.Match[str]) -> str:
        header, _, *body = ([cell.strip() for cell in line[1:-1].split("|")] for line in table[0].splitlines())
        return "\n".join("; ".join(map(": ".join, zip(header, row, strict=False))) + "." for row in body)

    return _TABLE.sub(rows, passage)


def likeliest(embedder: Embedder, request: str, passages: Sequence[str]) -> list[str]:
    """The few that the model reads. A lookup also goes by earlier messages, so those like the request come first."""
    return sorted(passages, key=lambda one: -max(likeness(embedder, request, [one]), FAMILIAR))[:PASSAGES]


def answers(embedder: Embedder, judge: Judge, request: str, passage: str) -> bool:
    alike = NATS * (likeness(embedder, request, [passage]) - STANDS_ALONE)
    return judge.is_answered(request, in_sentences(passage)) + alike > NEARLY_ANSWERED


def who_knows(
    embedder: Embedder, judge: Judge, briefing: Briefing, request: str, reachable: Collection[str]
) -> str | None:
    """The agent whose knowledge should answer, or None if the request is for an action, a tool or small talk."""
    pages = {one.name: briefing.search(one, request) for one in briefing.colleagues if one.folders}
    pages = {briefing.me.name: [text for _, text in briefing.passages]} | pages
    pages = {name: likeliest(embedder, request, found) for name, found in pages.items() if found and name in reachable}
    if not pages:
        return None
    scores = {name: likeness(embedder, request, passages) for name, passages in pages.items()}
    best = max(scores, key=scores.__getitem__)
    tools = (tool for one in (briefing.me, *briefing.colleagues) for tool in tools_of(one))
    rivals = [0.0]
    for tool in (tool for tool in tools if not judge.changes_something(tool)):
        rivals.append(nearest(embedder, request, [f"{tool.name.replace('_', ' ')}: {tool.description}"]))
        rivals[-1] += NOT_A_QUESTION
        rivals += [nearest(embedder, request, [sample.user]) for sample in tool.examples]
    if max(scores[best] + NOT_A_QUESTION, STANDS_ALONE) < max(rivals):
        return None
    like_a_page = scores[best] - max(max(rivals) - FAMILIAR, 0)
    is_general = judge.intends(request, Intent.GENERAL) + NATS * (like_a_page - FAMILIAR) > 0
    return best if is_general and any(answers(embedder, judge, request, one) for one in pages[best]) else None
