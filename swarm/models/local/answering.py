"""What the user is told: a tool's result, its failure, a question, or the model's own words."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from swarm.models.briefing import Briefing, Step
from swarm.models.local import quoting
from swarm.models.local.choosing import flatten, is_pleasantry
from swarm.models.local.embedding import Embedder, clauses
from swarm.models.local.language import Language, Prompt
from swarm.models.local.tool import Tool
from swarm.record import code_block

READING = "Answer the question in one or two sentences, using only the result. Copy its numbers exactly."
READINGS = (
    ("Result of work_out(48 / 6 + 1): 9\nQuestion: whats 48 over 6 plus one", "48 / 6 + 1 = 9"),
    (
        'Result of track_parcel(KX-204): {"state": "in transit", "due": "14 May"}\nQuestion: Where is my parcel?',
        "Parcel KX-204 is in transit, and is due on 14 May.",
    ),
    (
        "Result of look_up(Tagus): The Tagus is a river in Spain and Portugal.\nQuestion: How deep is the Tagus?",
        "I found that the Tagus is a river in Spain and Portugal, but not how deep it is.",
    ),
    (
        "Result of look_up(Dvorak): Antonin Dvorak (1841 to 1904) was a Czech composer.\nQuestion: When did he die?",
        "Antonin Dvorak died in 1904.",
    ),
)
# A result in words that is no longer than this is given as it stands, since retelling it can only add mistakes.
READABLE_CHARS = 900
EXCERPT_TOKENS = 160
HISTORY_TOKENS = 320
ANSWER_TOKENS = 400

_URL = re.compile(r"https?://[^\s\"<>]+")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class Answerer:
    """Writes one agent's answers."""

    def __init__(self, embedder: Embedder, language: Language, briefing: Briefing) -> None:
        self._embedder = embedder
        self._language = language
        self._briefing = briefing

    def tell(self, step: Step) -> Iterator[str]:
        """The outcome of a call."""
        text = step.text.strip()
        if step.kind == "failure":
            yield f"I could not get a result from `{step.tool}`. {text}"
        elif step.kind == "report":
            yield text
        elif not text:
            yield f"`{step.tool}` ran and gave no result."
        elif quoting.indented(text) and not _is_json(text) and len(text) <= 4 * READABLE_CHARS:
            yield code_block(text)
        elif len(text.split()) >= 3 and len(text) <= READABLE_CHARS and not (_URL.search(text) or _is_json(text)):
            yield text.replace("\n", "  \n")
        else:
            about = quoting.words(" ".join(map(str, step.arguments.values())))
            asked = [*clauses(self._briefing.task or ""), *clauses(self._briefing.turn.user), ""]
            yield from self.read(step, max(asked, key=lambda clause: len(quoting.words(clause) & about)))

    def talk(self, request: str, grounded: bool) -> Iterator[str]:
        """A reply without a tool. If `grounded`, it may give no figure or link that the conversation lacks."""
        language, briefing = self._language, self._briefing
        system = language.message("system", language.clip(briefing.prompt or briefing.me.description, 300))
        notes = "".join(f"{name}:\n{text}\n\n" for name, text in briefing.notes.items())
        if briefing.task and briefing.task not in briefing.turn.user and briefing.turn.user not in request:
            request = f"{language.clip(briefing.turn.user, 200)}\n\n{request}"
        brief = is_pleasantry(self._embedder, request)
        earlier: list[int] = []
        for past in () if brief else reversed(briefing.history):
            said = next((step.text for step in reversed(past.steps) if step.kind in ("answer", "report")), None)
            exchange = language.message("user", language.clip(past.user, 120))
            exchange += language.message("assistant", language.clip(said, 180)) if said else []
            if len(earlier) + len(exchange) > HISTORY_TOKENS:
                break
            earlier = exchange + earlier
        question = language.message("user", language.clip(notes, 350) + language.clip(request, 600))
        pieces = language.write(Prompt([system], earlier + question + language.message("assistant")), ANSWER_TOKENS)
        if brief:
            pieces = _opening(pieces)
        if not grounded:
            return pieces
        known = [text for past in briefing.history[-2:] for text in (past.user, *(step.text for step in past.steps))]
        return faithful(pieces, "\n".join([*known, briefing.prompt, notes, request]), "I do not have that information.")

    def compose(self, request: str) -> str:
        """A text written from the notes, with their links. A sentence with a figure that they lack is left out."""
        language = self._language
        steps = [step for past in self._briefing.history for step in past.steps if step.agent == self._briefing.me.name]
        # What it wrote for an earlier request is not a source.
        own = [str(value).strip() for step in steps for value in step.arguments.values()]
        notes = "\n\n".join(text for text in self._briefing.notes.values() if text not in own)
        facts = language.clip(re.sub(r"(?:\w+: )?" + _URL.pattern, "", notes), 700)
        asked = language.message("user", f"{facts}\n\nUse only the facts above. {language.clip(request, 150)}")
        text = "".join(language.write(Prompt([], asked + language.message("assistant")), ANSWER_TOKENS))
        sentences = re.findall(r".+?(?:[.!?](?=\s|$)|\n)\s*", text, re.DOTALL) or [text]
        known = _numbers(f"{notes} {request}")
        kept = "".join(one for one in sentences if _numbers(one) <= known and not _URL.search(one)).strip()
        return "\n\n".join([kept or facts, *(f"Source: {link}" for link in dict.fromkeys(_URL.findall(notes)))])

    def read(self, step: Step, question: str) -> Iterator[str]:
        """An answer drawn from a result, with its sources."""
        language = self._language
        excerpt, links = self._excerpt(step.text, question)
        arguments = language.clip(flatten(", ".join(map(str, step.arguments.values()))), 40)
        asked = f"Result of {step.tool}({arguments}): {excerpt}\nQuestion: {language.clip(flatten(question), 80)}"
        prompt = Prompt([reading_lesson(language)], language.message("user", asked) + language.message("assistant"))
        written = ""
        for piece in faithful(language.write(prompt, 100), asked, f"`{step.tool}` gave: {excerpt}"):
            written += piece
            yield piece
        figure = _NUMBER.match(excerpt.lstrip("-")) and len(excerpt.split()) <= 2
        if figure and not _numbers(excerpt) <= _numbers(written):
            yield f"\n\n`{step.tool}` gave: {excerpt}"
        elif figure and not _numbers(arguments) <= _numbers(written) and "`" not in arguments:
            # The user should be able to see whether the right sum was done.
            yield f" (`{arguments}`)"
        if links:
            yield "\n\n" + "  \n".join(f"Source: {link}" for link in links[:3])

    def _excerpt(self, text: str, question: str) -> tuple[str, list[str]]:
        """The sentences of a result that bear most on the question, and the links of their paragraphs."""
        paragraphs = text.split("\n\n")[:20]
        sentences = [
            (number, sentence)
            for number, paragraph in enumerate(paragraphs)
            for sentence in re.split(r"\n|(?<=[a-z)]{2}[.!?]) (?=[A-Z])|(?<=}), ", _URL.sub("", paragraph))
            if sentence.strip() and not (_URL.search(paragraph) and re.fullmatch(r"\w+:\s*", sentence))
        ][:80]
        closeness = self._embedder.embed([sentence for _, sentence in sentences]) @ self._embedder.embed([question])[0]
        room, kept = EXCERPT_TOKENS, list[int]()
        # Tools put their best match first.
        for at in sorted(range(len(sentences)), key=lambda at: 0.1 * sentences[at][0] - closeness[at]):
            room -= len(self._language.encode(sentences[at][1]))
            if kept and room < 0:
                break
            kept.append(at)
        excerpt = self._language.clip("\n".join(sentences[at][1] for at in sorted(kept)), EXCERPT_TOKENS + 20)
        used = sorted({sentences[at][0] for at in kept}) or range(len(paragraphs))
        return excerpt, list(dict.fromkeys(link for number in used for link in _URL.findall(paragraphs[number])))


def reading_lesson(language: Language) -> list[int]:
    """The opening of every prompt that answers from a result."""
    tokens = language.message("system", READING)
    for asked, answered in READINGS:
        tokens += language.message("user", asked) + language.message("assistant", answered)
    return tokens


def ask_for(tool: Tool, missing: Sequence[str]) -> str:
    """A question for the required arguments that the user has not given."""
    names = [f"the {name.replace('_', ' ')}" for name in missing]
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"Could you give me {listed}? {tool.purpose}"


def faithful(pieces: Iterable[str], source: str, otherwise: str) -> Iterator[str]:
    """The text, word by word. At a number or link that `source` lacks, it breaks off and gives `otherwise`."""
    known = _numbers(source)
    said = False
    for word in _words(pieces):
        links = [link.rstrip(".,;:)]") for link in _URL.findall(word)]
        if not (_numbers(word) <= known and all(link in source for link in links)):
            yield f" …\n\n{otherwise}" if said else otherwise
            return
        said = True
        yield word
    if not said:
        yield otherwise


def _opening(pieces: Iterable[str]) -> Iterator[str]:
    """The first two sentences. Given nothing to answer, a small model goes on to invent something."""
    text = ""
    for piece in pieces:
        if "\n" in piece or (piece[0].isspace() and len(re.findall(r"[.!?](?: |$)", text)) >= 2):
            return
        text += piece
        yield piece


def _words(pieces: Iterable[str]) -> Iterator[str]:
    held = ""
    for piece in pieces:
        if piece[0].isspace() and held.strip():
            yield held
            held = ""
        held += piece
    if held.strip():
        yield held


def _numbers(text: str) -> set[str]:
    figures = _NUMBER.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)) + _NUMBER.findall(text) * (" " in text.strip())
    return {(figure.rstrip("0").rstrip(".") if "." in figure else figure).lstrip("0") for figure in figures}


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
