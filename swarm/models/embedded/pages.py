"""Reading and quoting the passages of an agent's knowledge."""

import re
from collections.abc import Collection, Sequence

from swarm.models.embedded import quoting
from swarm.models.embedded.choosing import STANDS_ALONE, nearest
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.judging import Judge

PASSAGES = 2  # Each takes the model a second to read.
NATS = 5  # of the model's opinion, that a whole unit of similarity is worth
LENIENCE = 0.5  # in nats
UNSURE = "Sorry, I have no exact answer. This may help:"
_TABLE = re.compile(r"^\|.*\|\n\|[-:| ]+\|(?:\n\|.*\|$)+", re.MULTILINE)


def heading_of(passage: str) -> str:
    """A passage is a line with its page's title and headings, and then its text."""
    return passage.partition("\n")[0].rpartition(" › ")[2]


def body_of(passage: str) -> str:
    return passage.partition("\n")[2]


def is_on(page: Sequence[str], passage: str) -> bool:
    """Whether a passage is one of a page's, whatever title it was given."""
    return body_of(passage) in map(body_of, page)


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


def likeliest(embedder: Embedder, judge: Judge, request: str, passages: Collection[str]) -> tuple[float, str]:
    """The log-odds that a passage answers the request, and the passage for which they are highest."""
    alike = {text: NATS * (likeness(embedder, request, [text]) - STANDS_ALONE) for text in passages}
    read = sorted(alike, key=lambda text: -alike[text])[:PASSAGES]
    return max((judge.is_answered(request, in_sentences(text)) + alike[text] + LENIENCE, text) for text in read)


def quote(passage: str, citation: str, odds: float) -> str:
    """A passage without its title. It is not reworded, since the model then turns a "no" into a "yes"."""
    return "\n\n".join(filter(None, [UNSURE * (odds <= 0), body_of(passage), citation]))


def is_quoted(answer: str) -> bool:
    return re.search(r"\n\n\[\d+\]\Z", answer) is not None
