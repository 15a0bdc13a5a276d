"""Which agent, or which tool, a request is for: by embeddings where they are decisive, else with the language model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Literal

import numpy as np

from swarm.models.embedded.inference.embedding import Embedder, clauses, joined, without_shared_names
from swarm.models.embedded.inference.language import Language, Prompt
from swarm.models.embedded.judging import Judge
from swarm.models.embedded.quoting import flatten, stems

# Things said in any conversation, whatever the team. They are compared by meaning, like a team's own examples.
# The places are rare ones, since any request that shared a name would count as a follow-up.
PLEASANTRIES = (
    *("Hello!", "Hi, how are you?", "Good evening.", "Thanks.", "Thank you very much for your help.", "Bye for now."),
    *("Okay.", "Great, that sounds good.", "Perfect, that suits me.", "No thanks, that is all I need."),
    *("No, maybe later.", "I see, that's interesting.", "Sorry, never mind.", "I need some help, please."),
)
FOLLOW_UPS = (
    *("Yes, please do.", "Yes, that is correct.", "No, change it to something else."),
    *("And what about the other one?", "Are there any other options?", "Find me a different one.", "Try that again."),
    *("What would that cost me?", "What is their address and phone number?", "And tomorrow?", "Make it shorter."),
    *("On the 5th of next month.", "At half past 6 in the evening.", "From Monday until Friday.", "For three people."),
    *("In Port Moresby.", "What about Kirkwall?", "Why is that?", "Tell me more about it."),
)

# These are differences of cosine similarity.
HOLDERS_LEAD = 0.06
DECISIVE = 0.08
NAT = 0.03
# Below this, a text resembles nothing that an option has shown.
FAMILIAR = 0.3
# A clause is served on its own only if it is this clearly a request.
STANDS_ALONE = 0.42

NEIGHBOURS = (3, 2, 1)
ENOUGH_EXAMPLES = 2
SHOTS = 14
MOST_CLAUSES = 8


@dataclass(frozen=True)
class Option:
    """An agent or a tool, as far as choosing goes."""

    name: str
    description: str
    examples: tuple[str, ...] = ()
    duties: tuple[str, ...] = ()


@dataclass(frozen=True)
class Situation:
    """What came before a request. A request that says nothing new goes to `holder`, and a pleasantry to `host`."""

    holder: str | None = None
    host: str | None = None
    said: str = ""
    barred: Collection[str] = ()


def nearest(embedder: Embedder, text: str, phrases: Sequence[str]) -> float:
    """A text's similarity to the phrase that is most like it."""
    return float((embedder.embed(phrases) @ embedder.embed([text])[0]).max())


def _parts(pieces: Sequence[str], heads: dict[int, str]) -> list[tuple[str, str]]:
    """Each head's option, with its clause and those up to the next head."""
    order = sorted(heads)
    spans = pairwise([0, *order[1:], len(pieces)])
    return [(heads[at], joined(pieces[start:end])) for at, (start, end) in zip(order, spans, strict=False)]


class Chooser:
    """Chooses among options by their descriptions and examples."""

    def __init__(
        self,
        embedder: Embedder,
        language: Language,
        judge: Judge,
        options: Sequence[Option],
        noun: Literal["agent", "tool"],
    ) -> None:
        self._embedder = embedder
        self._language, self._judge = language, judge
        # In one order for every agent, so that a team shares one saved prompt.
        self._options = sorted(options, key=lambda option: option.name)
        self._noun = noun

    def assign(self, request: str, situation: Situation) -> list[tuple[str, str]]:
        """The option for each part of a request, with that part. Most requests are one part."""
        pieces, heads, remarks = self._heads(request, situation.barred)
        if len(heads) > 1:
            return _parts(pieces, heads)
        rest = " ".join(piece for at, piece in enumerate(pieces) if at in heads or not (heads or at in remarks))
        clear = heads or (remarks and rest and max(self.scores(rest).values()) >= STANDS_ALONE)
        return [(self.choose(rest if clear else request, situation), request)]

    def split(self, request: str, barred: Collection[str]) -> list[tuple[str, str]]:
        """Each part that plainly asks for an option, with that option."""
        pieces, heads, _ = self._heads(request, barred)
        return _parts(pieces, heads)

    def _heads(self, request: str, barred: Collection[str]) -> tuple[list[str], dict[int, str], set[int]]:
        """A request's clauses, the option of each that asks for one, and the places of those that only remark."""
        pieces = clauses(request)
        if not 1 < len(pieces) <= MOST_CLAUSES:
            return pieces, {}, set()
        heads = {at: name for at, clause in enumerate(pieces) if (name := self.evident(clause, barred))}
        # A remark that names a subject ("That is a nice hotel.") must not decide who gets the request after it.
        remarks = {at for at in heads if (len(heads) > 1 or at < len(pieces) - 1) and not self._asks(pieces, at)}
        heads = {at: name for at, name in heads.items() if at not in remarks}
        # Beside one plain request, a vaguer one for somebody else should not be lost.
        for at in set(range(len(pieces))) - remarks - set(heads) if heads else ():
            name = self.evident(pieces[at], barred, FAMILIAR)
            if name and name not in heads.values() and self._asks(pieces, at):
                heads[at] = name
        return pieces, heads, remarks

    def evident(self, text: str, barred: Collection[str] = (), floor: float = STANDS_ALONE) -> str | None:
        """The option that a text plainly asks for, whatever came before it."""
        scores = {name: score for name, score in self.scores(text).items() if name not in barred}
        best = max(scores, key=scores.__getitem__)
        rivals = [score for name, score in scores.items() if name != best]
        rivals += [nearest(self._embedder, text, PLEASANTRIES), nearest(self._embedder, text, FOLLOW_UPS)]
        return best if scores[best] >= max(floor, max(rivals) + DECISIVE) else None

    def choose(self, text: str, situation: Situation) -> str:
        """The one best option for a text."""
        scores = {name: score for name, score in self.scores(text).items() if name not in situation.barred}
        # Without examples, a low similarity says little, and the language model has more of the say.
        taught = all(len(o.examples) >= ENOUGH_EXAMPLES for o in self._options if o.name != situation.host)
        doubt = 1 if taught else 2
        if situation.holder in scores:
            follows = nearest(self._embedder, text, FOLLOW_UPS)
            floor = max(follows, FAMILIAR) if taught or follows >= STANDS_ALONE else 0
            own = max(scores[situation.holder], floor)
            scores[situation.holder] = own + HOLDERS_LEAD
        if situation.host in scores:
            scores[situation.host] = max(scores[situation.host], nearest(self._embedder, text, PLEASANTRIES))
        best = max(scores.values())
        close = [name for name, score in scores.items() if score > best - doubt * DECISIVE or best < FAMILIAR]
        if len(close) == 1:
            return close[0]
        # "Book that one" resembles every agent that books, and is about what the holder has shown.
        holder = situation.holder
        names_another = any(stems(name) & stems(text) for name in close if name != holder)
        if holder and scores.get(holder) == best and not names_another and self._judge.refers_back(text):
            return holder
        odds = self._language.odds(
            self._prompt(text, situation, sorted(close, key=scores.__getitem__)[-2:]), [f" {name}\n" for name in close]
        )
        if situation.host in close and situation.host != situation.holder:
            # The model picks the front desk for anything unfamiliar, so cap its odds at the best rival's.
            desk = close.index(situation.host)
            odds[desk] = min(odds[desk], max(odds[:desk] + odds[desk + 1 :]))
        return max(zip(close, odds, strict=True), key=lambda pair: scores[pair[0]] + doubt * NAT * pair[1])[0]

    def _asks(self, pieces: Sequence[str], at: int) -> bool:
        clause = pieces[at]
        if next((piece[-1] for piece in pieces[at:] if piece[-1] in ".!?"), "?") == "?":
            return True
        return self._judge.asks(clause)

    def scores(self, text: str) -> dict[str, float]:
        """How like each option a text is, by embeddings alone."""
        # What is wanted with a long paste is said in the line that brings it in.
        vector = self._embedder.embed([text, text.strip().partition("\n")[0]]).mean(axis=0)
        vector /= np.linalg.norm(vector)
        scores = {}
        for option in self._options:
            subject = f"{option.name.replace('_', ' ')}: {option.description}"
            known = self._embedder.embed(
                [subject, *option.duties, *without_shared_names(option.examples, text, subject)]
            )
            closest = np.sort(known @ vector)[::-1][: len(NEIGHBOURS)]
            scores[option.name] = float(np.average(closest, weights=NEIGHBOURS[: len(closest)]))
        return scores

    def _prompt(self, text: str, situation: Situation, likeliest: Sequence[str]) -> Prompt:
        """A fixed lesson, then what was said last or else the nearest example of each of the likeliest options."""
        language, label = self._language, self._noun.capitalize()
        room = max(600 // len(self._options), 6)
        lines = [f"Each message is sent to the {self._noun} that can deal with it.\n"]
        lines += [f"{option.name}: {language.clip(flatten(option.description), room)}" for option in self._options]
        # Spread over each option's examples, since similar ones tend to be listed together.
        each = -(-SHOTS // len(self._options))
        shown = [(option.name, option.examples or (option.description, *option.duties)) for option in self._options]
        columns = [[(name, text) for text in texts[:: max(len(texts) // each, 1)]] for name, texts in shown]
        shots = [shot for row in zip_longest(*columns) for shot in row if shot][:SHOTS]
        lines += [f"\nMessage: {language.clip(flatten(example), 30)}\n{label}: {name}" for name, example in shots]
        rest = f"\n\nMessage: {language.clip(flatten(text), 80)}\n{label}:"
        if situation.holder and situation.said:
            rest = f"\n\nMessage: {language.clip(flatten(situation.said), 30)}\n{label}: {situation.holder}{rest}"
        examples = {option.name: option.examples for option in self._options}
        for name in (name for name in reversed(likeliest) if examples[name] and not situation.holder):
            near = max(examples[name], key=lambda example: nearest(self._embedder, text, [example]))
            rest = f"\n\nMessage: {language.clip(flatten(near), 30)}\n{label}: {name}{rest}"
        return Prompt(language.encode("\n".join(lines)), language.encode(rest))
