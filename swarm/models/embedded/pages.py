"""Whether a request is a question for the team's knowledge, and whose."""

import re
from collections.abc import Collection, Sequence

from swarm.models.briefing import Briefing
from swarm.models.embedded import quoting
from swarm.models.embedded.choosing import FAMILIAR, STANDS_ALONE, nearest
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.judging import SURE, Intent, Judge
from swarm.models.embedded.tool import tools_of

PASSAGES = 2  # Each takes the model a second to read.
# In cosine similarity. A question resembles another question more than it does a page or a tool's description.
NOT_A_QUESTION = 0.12
NATS = 5  # of the model's opinion, that a whole unit of similarity is worth
LENIENCE = 0.5  # in nats
UNSURE = "Sorry, I have no exact answer. This may help:"
_QUOTED = re.compile(rf"(?:{UNSURE}\s+)?(.+)\n\n\[\d+\]", re.DOTALL)
_TABLE = re.compile(r"^\|.*\|\n\|[-:| ]+\|(?:\n\|.*\|$)+", re.MULTILINE)


def has_pages(briefing: Briefing) -> bool:
    return briefing.has_knowledge or any(one.folders for one in briefing.colleagues)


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


def own_passages(briefing: Briefing, request: str) -> dict[str, str]:
    """Each with its citation, if it has one.

    The turn's lookup may take a new question for a follow-up, or the reverse. So those for the request alone come too,
    and the one that was quoted last.
    """
    passages = dict.fromkeys(briefing.search(briefing.me, request) if briefing.history else (), "")
    passages |= {text: f"[{number}]" for number, text in briefing.passages}
    for step in (step for past in briefing.history[-1:] for step in past.steps[-1:] if step.agent == briefing.me.name):
        if (quoted := _QUOTED.fullmatch(step.text)) and not any(text.endswith(quoted[1]) for text in passages):
            passages[f"\n{quoted[1]}"] = ""
    return passages


def likeliest(embedder: Embedder, judge: Judge, request: str, passages: Collection[str]) -> tuple[float, str]:
    """The log-odds that a passage answers the request, and the passage for which they are highest."""
    alike = {text: NATS * (likeness(embedder, request, [text]) - STANDS_ALONE) for text in passages}
    read = sorted(alike, key=lambda text: -alike[text])[:PASSAGES]
    return max((judge.is_answered(request, in_sentences(text)) + alike[text] + LENIENCE, text) for text in read)


def quote(passage: str, citation: str, odds: float) -> str:
    """A passage without its title. It is not reworded, since the model then turns a "no" into a "yes"."""
    _, _, body = passage.partition("\n")
    return "\n\n".join(filter(None, [UNSURE * (odds <= 0), body, citation]))


def who_knows(
    embedder: Embedder, judge: Judge, briefing: Briefing, request: str, reachable: Collection[str]
) -> str | None:
    """The agent whose knowledge should answer, or None if the request is for an action, a tool or small talk."""
    pages = {one.name: briefing.search(one, request) for one in briefing.colleagues if one.folders}
    pages = {briefing.me.name: [*own_passages(briefing, request)]} | pages
    pages = {name: found for name, found in pages.items() if found and name in reachable}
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
    general = judge.intends(request, Intent.GENERAL)
    if (odds := general + NATS * (like_a_page - FAMILIAR)) < -SURE:
        return None
    answered, _ = likeliest(embedder, judge, request, pages[best])
    # The question must be plainly a general one, or else the passage must plainly answer it.
    return best if answered > (0 if general > SURE else SURE) and odds + answered > LENIENCE else None
