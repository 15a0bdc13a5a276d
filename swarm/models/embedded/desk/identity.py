"""Finding out who the user is, and then going on with what they asked for before."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from swarm.models.briefing import Briefing, Exchange, Step
from swarm.models.embedded import quoting
from swarm.models.embedded.judging import SURE, Intent, Judge
from swarm.models.embedded.tool import Tool, tools_of

WAITED = 5  # The earlier turns in which a wish or a detail is looked for.
FEWEST_WORDS = 3  # of a message that says more than who the user is
_DETAIL = re.compile(r"[\d@]")
_PIECES = re.compile(r"(?<=[,.;!?])\s+|\s[-/]\s|\n")


class Identity:
    """A team may have one tool that identifies the user, which `owner` calls. Its arguments are the user's proof."""

    def __init__(self, judge: Judge, briefing: Briefing) -> None:
        self._judge, self._briefing = judge, briefing
        team = [(one.name, tool) for one in (briefing.me, *briefing.colleagues) for tool in tools_of(one)]
        found = (pair for pair in team if len(team) > 1 and judge.identifies(pair[1]) > 0)
        self.owner, self.tool = max(found, key=lambda pair: judge.identifies(pair[1]), default=("", Tool("", "", {})))
        self._exchanges = [*briefing.history, briefing.turn]
        self._tries = [step for one in self._exchanges for step in one.steps if step.tool == self.tool.name]
        self.proof = next(filter(self._succeeded, reversed(self._tries)), None)

    @property
    def is_due(self) -> bool:
        """Whether this turn has yet to identify the user: they are unknown, or seem to be giving other details."""
        if not self.owner or self.tried:
            return False
        return not self.proof or bool(_shapes(*self.proof.arguments.values()) & _shapes(self._briefing.turn.user))

    @property
    def tried(self) -> Step | None:
        """This turn's last call of the tool."""
        return next((step for step in reversed(self._briefing.turn.steps) if step.tool == self.tool.name), None)

    def blocks(self, step: Step) -> bool:
        """Whether a call came to nothing because the user is unknown."""
        unknown = self.owner and not self.proof and step.tool != self.tool.name
        return bool(unknown) and step.kind in ("closed", "failure", "result") and self._judge.lacks_identity(step.text)

    def given(self) -> dict[str, Any]:
        """The details that the user has given. The prompt is not read, since it may hold somebody else's."""
        messages = [one.user for one in self._exchanges[-1 if self.proof else -WAITED :] if one.user]
        asked = any("?" in step.text for past in self._briefing.history[-1:] for step in _answers(past))
        if not (asked or self._tries or _DETAIL.search("".join(messages))):
            return {}
        only_asks = not (asked or "@" in self._briefing.turn.user)  # A number in a general question proves nothing.
        if only_asks and self._judge.intends(self._briefing.turn.user, Intent.GENERAL) > SURE:
            return {}
        said, details = "\n".join(messages), self._judge.details(self.tool, messages)
        return {name: value for name, value in details.items() if value and quoting.mentioned(value, said)}

    def is_new(self, details: dict[str, Any]) -> bool:
        said_now = any(quoting.mentioned(value, self._briefing.turn.user) for value in details.values())
        return said_now and all(step.arguments != details for step in self._tries)

    def missing(self, details: dict[str, Any]) -> list[str]:
        return [name for name in self.tool.required if name not in details]

    def rest_of(self, message: str, details: Sequence[Any]) -> str:
        """What a message says besides who the user is."""
        kept, labels = [], quoting.words(" ".join(self.tool.parameters))
        for piece in _PIECES.split(message):
            rest = piece
            for value in details:
                rest = re.sub(rf"(?<!\w){re.escape(str(value))}(?!\w)", "", rest, flags=re.IGNORECASE)
            if rest == piece or (
                len({*quoting.stems(rest), *re.findall(r"\d+", rest)} - labels) > 1 and self._judge.asks(piece)
            ):
                kept.append(rest)
        text = quoting.flatten(" ".join(kept)).strip(" ,")
        return text if text == quoting.flatten(message) or len(text.split()) >= FEWEST_WORDS else ""

    def as_if_known(self) -> Briefing:
        """The conversation as if the user had been known from the start, and had made their request once.

        The request is empty if they have only said who they are.
        """
        if not self.proof:
            return self._briefing
        at = next(at for at, one in enumerate(self._exchanges) if any(step is self.proof for step in one.steps))
        start, proved = at, self._exchanges[at]
        while start > max(at - WAITED, 0) and not self._served(self._exchanges[start - 1]):
            start -= 1
        details = [value for step in self._tries for value in step.arguments.values()]
        kept, wishes = self._exchanges[:start], list[str]()
        for past in self._exchanges[start:at]:
            said = self.rest_of(past.user, details)
            if said != quoting.flatten(past.user) or self._waited(past) or (wishes and not self._judge.asks(said)):
                wishes.append(said)
            else:
                kept.append(past)
        request = " ".join(_ended(text) for text in (*wishes, self.rest_of(proved.user, details)) if text)
        after = proved.steps[[step is self.proof for step in proved.steps].index(True) + 1 :]
        *history, turn = list(chain(kept, [Exchange(request, after, proved.events)], self._exchanges[at + 1 :]))
        task = self._briefing.task if turn.steps or not self.tried else None
        history = [past for past in history if past.said]
        return replace(self._briefing, history=tuple(history), turn=turn, task=task, identified=self.proof)

    def _succeeded(self, step: Step) -> bool:
        return step.kind == "result" and not self._judge.lacks_identity(step.text)

    def _served(self, past: Exchange) -> bool:
        results = (step for step in past.steps if step.kind == "result" and step.tool != self.tool.name)
        return any(not self._judge.lacks_identity(step.text) for step in results)

    def _waited(self, past: Exchange) -> bool:
        """Whether a message was met with a refusal or a question, when it needed more than words."""
        if any(step.kind in ("closed", "failure", "result") for step in past.steps):
            return True
        asked = any("?" in step.text or self._asks_who(step.text) for step in _answers(past))
        return asked and self._judge.intends(past.user, Intent.SMALL_TALK, Intent.GENERAL) < SURE

    def _asks_who(self, answer: str) -> bool:
        return bool(quoting.stems(answer) & quoting.stems(" ".join(self.tool.required)))


def _shapes(*texts: object) -> set[str]:
    """What the addresses and numbers in some texts look like: "B12" is "a99"."""
    words = (word for text in texts for word in re.findall(r"[\w@]+", str(text)) if _DETAIL.search(word))
    return {"@" if "@" in word else re.sub(r"\d", "9", re.sub(r"\D", "a", word)) for word in words}


def _answers(past: Exchange) -> list[Step]:
    return [step for step in past.steps if step.kind == "answer"]


def _ended(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."
