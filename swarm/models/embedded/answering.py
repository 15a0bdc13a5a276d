"""What the user is told: a tool's result, its failure, a question, or the model's own words."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from swarm.models.briefing import Step
from swarm.models.embedded import quoting
from swarm.models.embedded.conversation import URL, Conversation
from swarm.models.embedded.inference.language import Language
from swarm.support.text import code_block

# A result in words that is no longer than this is shown unchanged, since rewording can only add mistakes.
READABLE_CHARS = 900
ANSWER_TOKENS = 400
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_SUM = re.compile(r"[^`\n]*(?:[+*/%^(!]| - )[^`\n]*")


class Answerer:
    """Writes one agent's answers."""

    def __init__(self, language: Language, conversation: Conversation, turns: int | None = None) -> None:
        self._language, self._conversation, self._turns = language, conversation, turns

    def talk(self, steps: Sequence[Step] = ()) -> Iterator[str]:
        """A reply in the model's own words."""
        return self._language.write(self._conversation.prompt(steps, self._turns), ANSWER_TOKENS)

    def cite(self, passages: Sequence[tuple[int, str]]) -> Iterator[str]:
        """A reply from numbered passages. The model cannot be trusted to cite, so the words that it used decide."""
        known, written = "\n".join([self._conversation.request, *(text for _, text in passages)]), ""
        for piece in faithful(self.talk(), known, passages[0][1]):
            written += piece
            yield piece
        used = quoting.words(written)
        number, text = max(passages, key=lambda passage: len(used & quoting.words(passage[1])))
        if 2 * len(used & quoting.words(text)) >= len(used):
            yield f" [{number}]"

    def tell(self, steps: Sequence[Step]) -> Iterator[Iterable[str]]:
        """The outcome of some calls, as paragraphs."""
        for step in steps:
            if text := ready_text(step):
                yield [text]
        if rest := [step for step in steps if not ready_text(step)]:
            yield self._read(steps, rest)

    def _read(self, steps: Sequence[Step], untold: Sequence[Step]) -> Iterator[str]:
        """An answer drawn from results, with their sources."""
        conversation, last = self._conversation, untold[-1]
        excerpts = [conversation.excerpt(step) for step in untold]
        known = "\n".join([conversation.request, *(f"{step.arguments} {step.text}" for step in steps)])
        excerpt, written = excerpts[-1][0], ""
        for piece in faithful(
            self._language.write(conversation.prompt(steps, self._turns), 120), known, f"`{last.tool}` gave: {excerpt}"
        ):
            written += piece
            yield piece
        figure = _NUMBER.match(excerpt.lstrip("-")) and len(excerpt.split()) <= 2
        if figure and not _roundings(excerpt) & _numbers(written):
            yield f"\n\n`{last.tool}` gave: {excerpt}"
        if links := list(dict.fromkeys(link for _, found in excerpts for link in found)):
            yield "\n\n" + "  \n".join(f"Source: {link}" for link in links[:3])


def ask_for(missing: Sequence[str]) -> str:
    """A question for the required arguments that the user has not given."""
    names = [f"the {name.replace('_', ' ')}" for name in missing]
    return f"Could you give me {' and '.join(filter(None, [', '.join(names[:-1]), names[-1]]))}?"


def ready_text(step: Step) -> str | None:
    """The text to show for a result, or None if the model must put it into words."""
    text = step.text.strip()
    if step.kind == "failure":
        return f"I could not get a result from `{step.tool}`. {text}"
    if step.kind == "report":
        return text
    if not text:
        return f"`{step.tool}` ran and gave no result."
    worked_out = " ".join(map(str, step.arguments.values()))
    if _NUMBER.fullmatch(text.lstrip("-")) and len(step.arguments) == 1 and _SUM.fullmatch(worked_out):
        return f"`{worked_out}` = {text}"  # the user can see whether the right sum was done
    if quoting.indented(text) and not _is_json(text) and len(text) <= 4 * READABLE_CHARS:
        return code_block(text)
    readable = len(text.split()) >= 3 and len(text) <= READABLE_CHARS and not (URL.search(text) or _is_json(text))
    return text.replace("\n", "  \n") if readable else None


def faithful(pieces: Iterable[str], source: str, otherwise: str) -> Iterator[str]:
    """The text, word by word. At a number or link that `source` lacks, it breaks off and gives `otherwise`."""
    known = _roundings(source)
    said = False
    for word in _words(pieces):
        links = [link.rstrip(".,;:)]") for link in URL.findall(word)]
        if not (_numbers(word) <= known and all(link in source for link in links)):
            yield f" …\n\n{otherwise}" if said else otherwise
            return
        said = True
        yield word
    if not said:
        yield otherwise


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


def _roundings(text: str) -> set[str]:
    """The numbers in a text, and each with fewer decimals."""
    fractions = (float(number) for number in _numbers(text) if "." in number and len(number) < 40)
    return _numbers(text) | _numbers(" ".join(f"{number:.{places}f}" for number in fractions for places in range(5)))


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
