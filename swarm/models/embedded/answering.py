"""What the user is told: a tool's result, its failure, a question, or the model's own words."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from swarm.models.briefing import Briefing, Step
from swarm.models.embedded import items, quoting
from swarm.models.embedded.choosing import FAMILIAR, STANDS_ALONE, nearest
from swarm.models.embedded.conversation import URL, Conversation
from swarm.models.embedded.figures import NUMBER, faithful, holds, names_only, numbers, roundings
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.inference.language import Language
from swarm.models.embedded.judging import SURE, Intent, Judge
from swarm.models.embedded.pages import is_on, likeliest, likeness, quote
from swarm.models.embedded.tool import Tool, tools_of
from swarm.support.text import code_block

# A result in words that is no longer than this is shown unchanged, since rewording can only add mistakes.
READABLE_CHARS = 900
ANSWER_TOKENS, SHORT_TOKENS = 400, 120
GROUNDED = 0.55  # of an answer's words must be in what it is drawn from
FAR_OFF = -2.5  # in nats, for a passage not to be offered at all
CHOSEN = 2  # in nats, for a passage that was chosen from the whole menu
ITEMS_LEAD = 0.12  # in cosine similarity, for one item of a list to be the whole answer
ABOUT_FACTS, BRIEF_SENTENCES = -1, 2  # the log-odds of needing a tool from which a reply is cut to this length
CHAT_SENTENCES = 3
WHICH = "Which one do you mean?"
OFFER = "How can I help?"
UNKNOWN = "Sorry, I do not have that information."
DECLINED = "Sorry, I cannot help with that here."
FAILED = "Sorry, I could not do that."
NO_DEED = "I have not done that. Nothing has been changed in this conversation."
DONE, MOST_DEEDS = "This is what I have done:", 3
NO_DEED_NOW = "I have not changed anything just now."
_QUESTION = re.compile(r"Could you give me the [^?]+\?\Z")
_THE_NOUN = re.compile(r"\b(?:[Tt]he|[Tt]his) ([a-z]+)")
_SUM = re.compile(r"[^`\n]*(?:[+*/%^(!]| - )[^`\n]*")


@dataclass
class Answerer:
    """Writes one agent's answers. What was done is told only from results, and never in the model's free words."""

    embedder: Embedder
    language: Language
    judge: Judge
    briefing: Briefing
    conversation: Conversation
    tools: Sequence[Tool]
    turns: int | None = None

    def talk(self) -> Iterator[str]:
        """A reply in the model's own words. In a team that can act, it is read through before it is given."""
        if self.briefing.turn.events or not self.can_act:
            yield from self.language.write(self.conversation.plain().prompt(), ANSWER_TOKENS)
            return
        # Asked for facts that no tool has given, it says what it knows in a sentence or two, and then invents.
        brief = self._is_about_facts()
        written = self._write(self._own_facts(), BRIEF_SENTENCES if brief else None)
        if self._claims(written):
            yield self.no_deed()
        elif brief and not self._is_drawn_from(written, self._said) and self.judge.asks(self.conversation.request):
            yield self.passage()[1]
        else:
            yield written.strip()

    def chat(self) -> Iterator[str]:
        """A short reply to small talk, less any sentence that could be a claim, or has a made-up name or number."""
        if self.judge.intends(self.conversation.request, Intent.SMALL_TALK) <= 0:
            return self.talk()
        known = f"{self._said} {self.conversation.request}"
        written = quoting.sentences(self._write("", CHAT_SENTENCES))
        kept = [
            one.strip() for one in written if holds(one, known) and names_only(one, known) and not self._claims(one)
        ]
        is_whole = kept and (len(kept) == len(written) or kept[-1].endswith("?"))
        return iter([" ".join(kept if is_whole else [*kept, OFFER])])

    def decline(self) -> Iterator[str]:
        """For a request that is for none of a desk's services, where the model would answer as a chatbot does."""
        request = self.conversation.request
        if self.judge.intends(request, Intent.SMALL_TALK) > SURE:
            return self.chat()
        in_prompt = likeness(self.embedder, request, [self.briefing.prompt]) >= STANDS_ALONE
        is_order = self.judge.intends(request, Intent.ACTION) > SURE
        return self.talk() if in_prompt and not is_order else iter([DECLINED])

    def account(self) -> str:
        """The answer to "did you do it?": all that the thread shows to have been done."""
        return "\n\n".join([DONE, *map(self.in_own_voice, self._done[-MOST_DEEDS:])]) if self._done else self.no_deed()

    def _write(self, facts: str, sentences: int | None) -> str:
        written = ""
        for piece in self.language.write(self.conversation.plain(facts).prompt(), ANSWER_TOKENS):
            if sentences and len(whole := quoting.sentences(written + piece)) > sentences:
                return (written + piece).rpartition(whole[sentences])[0]
            written += piece
        return written

    def _is_about_facts(self) -> bool:
        request = self.conversation.request
        if self.briefing.me.has_knowledge and self.judge.intends(request, Intent.SMALL_TALK) < SURE:
            return True
        return self.judge.intends(request, Intent.OWN) > 0 or self.judge.needs_tool(request) > ABOUT_FACTS

    def _own_facts(self) -> str:
        """For a question about the user's own things, the lines that bear on it. Without them, the model refuses."""
        request, briefing = self.conversation.request, self.briefing
        if self.judge.intends(request, Intent.OWN) <= 0:
            return ""
        results = [step.text[:4000] for past in briefing.history[-2:] for step in past.steps if step.kind == "result"]
        lines = dict.fromkeys(line for text in (briefing.prompt, *results) for line in text.splitlines())
        asked = quoting.stems(request)
        return "\n".join(line for line in lines if NUMBER.search(line) and quoting.stems(line) & asked)

    def has_done_nothing(self) -> bool:
        """Whether the user asks if something was done, in a thread that shows no action."""
        unknown = self.briefing.summary or self.briefing.turn.events or self.briefing.supervises
        if unknown or not self._actions or self._done:
            return False
        request, actions = self.conversation.request, [name.replace("_", " ") for name in self._actions]
        alike = nearest(self.embedder, request, actions)
        doubt = SURE if alike >= STANDS_ALONE else 0
        return alike >= FAMILIAR / 2 and self.judge.intends(request, Intent.WAS_IT_DONE) > -doubt

    def cite(self, pages: Sequence[Sequence[str]]) -> Iterator[str]:
        """The passage of each page that was asked for, or else what the agent's prompt says."""
        request, prompt = self.conversation.request, self.briefing.prompt
        found = [self.passage(page) for page in pages]
        if max(odds for odds, _ in found) <= 0 and likeness(self.embedder, request, [prompt]) >= STANDS_ALONE:
            written = "".join(self.language.write(self.conversation.plain(prompt).prompt(turns=0), SHORT_TOKENS))
            if self._is_drawn_from(written, prompt) and not (self.can_act and self._claims(written)):
                yield written
                return
        yield "\n\n".join(dict.fromkeys(text for _, text in found))

    def passage(self, page: Sequence[str] = ()) -> tuple[float, str]:
        """The log-odds that a passage answers the request, and what to tell the user. It must be one of any `page`."""
        passages = {text: f"[{number}]" for number, text in self.briefing.passages if not page or is_on(page, text)}
        if not passages:
            return 0, UNKNOWN
        odds, text = likeliest(self.embedder, self.judge, self.conversation.request, passages)
        odds += CHOSEN * bool(page)
        return odds, quote(text, passages[text], odds) if odds > FAR_OFF else UNKNOWN

    def tell(self, steps: Sequence[Step]) -> Iterator[Iterable[str]]:
        """The outcome of some calls, as paragraphs."""
        for step in steps:
            if ready_text(step):
                yield [self.in_own_voice(step)]
        if rest := [step for step in steps if not ready_text(step)]:
            yield self._read(steps, rest)

    def in_own_voice(self, step: Step) -> str:
        """An error, and a result that speaks of the user, are written for a model and must be reworded."""
        if step.kind in ("failure", "closed"):
            return self.refusal(step)
        text = self._item(step) or ready_text(step) or step.text
        if step.kind != "result" or len(text) > READABLE_CHARS // 3:
            return text
        # Asked to reword a result, the model only copies it. It does mend the grammar after this swap.
        addressed = _THE_NOUN.sub(lambda found: "you" if self._is_user(found[1]) else found[0], text)
        told = self.judge.in_own_words(addressed[0].upper() + addressed[1:]) if addressed != text else ""
        return told if told and holds(told, text) and holds(text, told) else text

    def refusal(self, step: Step) -> str:
        told = self.judge.in_own_words(step.text)
        return told if told and holds(told, step.text) and not self._claims(told) else FAILED

    def welcome(self, proof: Step) -> str:
        """The answer to a user who has only said who they are."""
        told = self.judge.in_own_words(proof.text)
        return f"{told if told and holds(told, proof.text) else 'Thank you.'} {OFFER}"

    @property
    def _said(self) -> str:
        """All that the agent has been told, apart from the request."""
        briefing = self.briefing
        steps = [step.text[:4000] for one in (*briefing.history, briefing.turn) for step in one.steps]
        known = (briefing.prompt, briefing.summary, *briefing.facts, *briefing.notes.values(), *steps)
        return " ".join([*known, *(one.said[:4000] for one in briefing.history), f"{briefing.today:%A %d %B %Y}"])

    def _is_drawn_from(self, text: str, source: str) -> bool:
        """Whether what a text states is mostly in its source's words, with none but the source's numbers."""
        used = quoting.stems(" ".join(one for one in quoting.sentences(text) if not one.endswith("?")))
        known = len(used & quoting.stems(source)) >= GROUNDED * len(used)
        return known and holds(text, f"{source} {self.conversation.request}")

    def _is_user(self, noun: str) -> bool:
        """Whether a noun is the agent's word for whoever it serves."""
        own = [self.briefing.prompt, self.briefing.me.description, *(one.description for one in self.tools), "the user"]
        return noun in _THE_NOUN.findall(" ".join(own)) and self.judge.is_user(noun)

    def _item(self, step: Step) -> str | None:
        """The one line of a list that the request is plainly about."""
        request, lines = self.conversation.request, step.text.strip().splitlines()
        if step.kind != "result" or len(lines) < 2 or ready_text(step) != "  \n".join(lines):
            return None
        best, *tied = items.best_described(lines, request)
        told = [one.text for past in self.briefing.history[-1:] for one in past.steps[-1:] if one.text in lines]
        uses = [text for tool in self.tools if tool.name == step.tool for text in tool.uses]
        asks_for_all = uses and nearest(self.embedder, request, uses) >= STANDS_ALONE
        if told and len(tied) + 1 == len(lines) and not asks_for_all:
            return told[0]
        rival = nearest(self.embedder, request, [line for line in lines if line != best] or [best])
        listing = all(line.split()[:1] == best.split()[:1] for line in lines)
        return best if listing and not tied and nearest(self.embedder, request, [best]) >= rival + ITEMS_LEAD else None

    @property
    def _actions(self) -> set[str]:
        tools = (*self.tools, *(tool for one in self.briefing.colleagues for tool in tools_of(one)))
        return {tool.name for tool in tools if self.judge.changes_something(tool)}

    @property
    def can_act(self) -> bool:
        return bool(self._actions) or any(one.is_person for one in self.briefing.colleagues)

    def _claims(self, text: str) -> bool:
        """After an order, a doubtful sentence counts as a claim."""
        odds = max(map(self.judge.claims, quoting.sentences(text)), default=-SURE)
        return odds > 0 or (odds > -SURE and self.judge.intends(self.conversation.request, Intent.ACTION) > 0)

    @property
    def _done(self) -> list[Step]:
        steps = (step for one in (*self.briefing.history, self.briefing.turn) for step in one.steps)
        return [step for step in steps if step.kind == "result" and step.tool in self._actions]

    def no_deed(self) -> str:
        """What the thread shows to have been done, in place of the model's word for it."""
        if self._done:
            return f"{NO_DEED_NOW} The last thing that I did was this: {self.in_own_voice(self._done[-1])}"
        return NO_DEED_NOW if self.briefing.summary or self.briefing.supervises else NO_DEED

    def _read(self, steps: Sequence[Step], untold: Sequence[Step]) -> Iterator[str]:
        """An answer drawn from results, with their sources."""
        conversation, last = self.conversation, untold[-1]
        excerpts = [conversation.excerpt(step) for step in untold]
        known = "\n".join([conversation.request, *(f"{step.arguments} {step.text}" for step in steps)])
        excerpt, written = excerpts[-1][0], ""
        plain = f"`{last.tool}` gave: {excerpt}"
        pieces = faithful(self.language.write(conversation.prompt(steps, self.turns), SHORT_TOKENS), known, plain)
        if self._actions and not any(step.tool in self._actions for step in steps):
            pieces = iter([plain if self._claims(whole := "".join(pieces)) else whole])
        for piece in pieces:
            written += piece
            yield piece
        figure = NUMBER.match(excerpt.lstrip("-")) and len(excerpt.split()) <= 2
        if figure and not roundings(excerpt) & numbers(written):
            yield f"\n\n{plain}"
        if links := list(dict.fromkeys(link for _, found in excerpts for link in found)):
            yield "\n\n" + "  \n".join(f"Source: {link}" for link in links[:3])


def ask_for(missing: Sequence[str]) -> str:
    """A question for the required arguments that the user has not given."""
    names = [f"the {name.replace('_', ' ')}" for name in missing]
    return f"Could you give me {' and '.join(filter(None, [', '.join(names[:-1]), names[-1]]))}?"


def question_in(answer: str) -> str:
    """The question of `ask_for` that an answer ends with, if any."""
    return found[0] if (found := _QUESTION.search(answer)) else ""


def ready_text(step: Step) -> str | None:
    """The text to show for a result, or None if the model must put it into words."""
    text = step.text.strip()
    if step.kind != "result":
        return text or FAILED
    if not text:
        return f"`{step.tool}` ran and gave no result."
    worked_out = " ".join(map(str, step.arguments.values()))
    if NUMBER.fullmatch(text.lstrip("-")) and len(step.arguments) == 1 and _SUM.fullmatch(worked_out):
        return f"`{worked_out}` = {text}"  # the user can see whether the right sum was done
    if quoting.indented(text) and not _is_json(text) and len(text) <= 4 * READABLE_CHARS:
        return code_block(text)
    readable = len(text.split()) >= 3 and len(text) <= READABLE_CHARS and not (URL.search(text) or _is_json(text))
    return text.replace("\n", "  \n") if readable else None


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
