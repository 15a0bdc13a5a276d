"""Small questions that the model answers from a few worked examples, apart from the conversation."""

import json
import math
from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Any

from swarm.models.briefing import Exchange, Judged
from swarm.models.embedded import lessons
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.inference.language import Language, Prompt
from swarm.models.embedded.quoting import ADDRESS, flatten, spans_of
from swarm.models.embedded.tool import DATE_FORMAT, JSON_LAYOUT, Tool

PIECE = 800  # characters
# In nats.
SURE = 1.5  # of a message's intent
SURELY_BROKEN, SURELY_ALONE, SURELY_MEANT = 2.5, 1, 4.5
# Only a tool that is this much like the sentence is put to the model. A unit of similarity past LIKELY is worth NATS.
_IDENTIFY = "Identify the user, verify who they are, or look up their record by name."
POSSIBLE, LIKELY, NATS = 0.15, 0.3, 10


class Intent(StrEnum):
    """What a message is for. The model tells these apart far better than it answers yes or no about each."""

    GENERAL = "policy question"
    OWN = "my account"
    PERSON = "talk to human"
    ACTION = "do it"
    SMALL_TALK = "small talk"
    WAS_IT_DONE = "was it done"


class Judge:
    """It remembers its answers, since each step of a turn is worked out afresh and asks the same again."""

    def __init__(self, embedder: Embedder, language: Language) -> None:
        self._embedder, self._language = embedder, language
        self._odds = lru_cache(maxsize=4096)(self._label_odds)
        self._continue = lru_cache(maxsize=256)(self._continuation)

    def warm(self) -> None:
        for lesson in (lessons.EFFECT, lessons.SOURCE):
            self._language.begin(Prompt(self._language.encode(lesson)))

    # Tools and their results

    def changes_something(self, tool: Tool) -> bool:
        return self._is(lessons.EFFECT, f"{tool.name}: {self._line(tool.description, 40)}", "acts", "reads")

    def identifies(self, tool: Tool) -> float:
        """The log-odds that a tool establishes who the user is."""
        line = f"{tool.name}({', '.join(tool.parameters)}): {self._line(tool.description, 40)}"
        meaning, wanted = self._embedder.embed([line.replace("_", " "), _IDENTIFY])
        if not tool.required or (likeness := float(meaning @ wanted)) < POSSIBLE:
            return -math.inf
        return self._ask(lessons.IDENTIFIES, f"\n{line} ->", "yes", "no") + NATS * (likeness - LIKELY)

    def lacks_identity(self, note: str) -> bool:
        return self._is(lessons.UNIDENTIFIED, self._line(note, 50), "unknown", "known", "nothing")

    def is_user(self, noun: str) -> bool:
        return self._is(lessons.SERVED, f"the {noun}", "yes", "no")

    def is_several(self, parameter: str, value: str) -> bool:
        return self._is(lessons.ONE_OR_SEVERAL, self._line(f"{parameter}: {value}", 30), "several", "one")

    def in_own_words(self, note: str) -> str:
        """A note that was written for a model, as it would be said to the user."""
        case = f"\n\nNote: {self._line(note, 150)}\nTold:"
        return self._continue(lessons.VOICE, case, r"start: /[^\n]+\n+/", 200).strip()

    # The user's messages

    def asks(self, clause: str) -> bool:
        return self._is(lessons.REQUEST_OR_REMARK, self._line(clause, 40), "request", "remark")

    def refers_back(self, text: str) -> bool:
        """Whether a text cannot be understood without the messages before it."""
        return self._ask(lessons.FOLLOWS, f"\n{self._line(text, 40)} ->", "follow-up", "standalone") > -SURELY_ALONE

    def answers(self, question: str, text: str) -> bool:
        return self._is(lessons.ANSWER_OR_NOT, f"{question} / {self._line(text, 40)}", "answers", "else")

    def gives(self, parameter: str, text: str) -> bool:
        case = f'\n"{self._line(text, 100)}" {parameter.replace("_", " ")}:'
        return self._ask(lessons.GIVEN, case, '"', "none") > 0

    def intents(self, text: str) -> dict[Intent, float]:
        """The log-probability of each."""
        return dict(zip(Intent, self._odds(lessons.INTENT, f"\n{self._line(text, 60)} ->", *Intent), strict=True))

    def intends(self, text: str, *intents: Intent) -> float:
        """The log-odds that a message has one of these intents, and not another."""
        odds = self.intents(text)
        return max(odds.pop(intent) for intent in intents) - max(odds.values())

    def headings(self, lesson: str, headings: Sequence[str], text: str, said: str, last: str) -> dict[str, float]:
        """The log-probability of each heading of a menu, after a message `said` that had the heading `last`."""
        before = f"\nCustomer: {self._line(said, 40)}\nHeading: {last}" if last else ""
        case = f"\n{before}\nCustomer: {self._line(text, 80)}\nHeading:"
        return dict(zip(headings, self._odds(lesson, case, *(f"{one}\n" for one in headings)), strict=True))

    def singles_out(self, items: Sequence[str], text: str) -> str | None:
        """The item of a short list that a text plainly means, by its place or by what it is like."""
        listed = "".join(f"{number}. {self._line(item, 40)}\n" for number, item in enumerate(items, 1))
        case = f"\n\n{listed}Customer: {self._line(text, 60)}\nMeans:"
        unclear, *odds = self._odds(lessons.WHICH, case, "unclear", *(f"{at + 1}." for at in range(len(items))))
        best, second, *_ = sorted(odds, reverse=True)
        # Given only "that one", it leans to the last item, but by less than this.
        return items[odds.index(best)] if best > max(unclear, second + SURELY_MEANT) else None

    def is_answered(self, text: str, passage: str) -> float:
        """The log-odds that a passage answers a message."""
        case = f"\n\nPage: {self._line(passage, 120)}\nMessage: {self._line(text, 60)}\nVerdict:"
        return self._ask(lessons.ANSWERED, case, "answered", "not")

    def is_ordered(self, tool: Tool, request: str, before: Exchange | None = None) -> float:
        """The log-odds that the user wants the tool's action done now."""
        answers = [step.text for step in before.steps if step.kind == "answer"] if before else []
        earlier = f"\nUser: {self._line(before.user, 40)}" if before else ""
        earlier = f"\nAssistant: {self._line(answers[-1], 40)}" if answers else earlier
        action = f"{tool.name.replace('_', ' ')} ({self._line(tool.description, 30)})"
        case = f"\n\nAction: {action}{earlier}\nUser: {self._line(request, 150)}\nWanted:"
        return self._ask(lessons.ORDER, case, "yes", "no")

    def needs_tool(self, request: str, before: str = "", needed_one: bool = False) -> float:
        """The log-odds that words alone cannot serve a request, which may follow the message `before`."""
        earlier = f"\n{self._line(before, 30)} -> {'tool' if needed_one else 'words'}" if before else ""
        return self._ask(lessons.SOURCE, f"{earlier}\n{self._line(request, 60)} ->", "tool", "words")

    def details(self, tool: Tool, messages: Sequence[str]) -> dict[str, Any]:
        """A tool's arguments as the messages give them, with None for each that they lack."""
        wanted = (
            f"{name} ({self._line(kind['description'], 20)})" if kind.get("description") else name
            for name, kind in tool.parameters.items()
        )
        said = "".join(f"\nUser: {self._line(message, 100)}" for message in messages)
        # The model miscopies addresses and codes, so it can only choose among the user's own words.
        spans = [*dict.fromkeys(span for message in messages for span in spans_of(message))]
        copied = {
            name: {"enum": [*(filter(ADDRESS.fullmatch, spans) if _is_address(name) else spans), None]}
            for name, kind in tool.parameters.items()
            if _is_free_text(kind)
        }
        schema = tool.schema_with_nulls(tool.parameters)
        schema |= {
            "properties": schema["properties"] | copied,
            "required": [*tool.parameters],
            "x-guidance": JSON_LAYOUT,
        }
        grammar = f'start: " " details\ndetails: %json {json.dumps(schema)}'
        case = f"\n\nWanted: {'; '.join(wanted)}{said}\nDetails:"
        return dict(json.loads(self._continue(lessons.DETAILS, case, grammar, 120) or "{}"))

    # Any text

    def claims(self, sentence: str) -> float:
        """The log-odds that a sentence says that an action has been done, or is being done."""
        return self._ask(lessons.CLAIM, f"\n{self._line(sentence, 80)} ->", "claims", "informs")

    def breaks(self, judged: Judged) -> bool:
        """A long text is read in pieces, and none of it is left out."""
        language = self._language
        purpose = f"The desk: {self._line(judged.purpose, 150)}\n" if judged.purpose else ""
        opening = language.message("system", lessons.RULE.format(purpose=purpose, rule=self._line(judged.rule, 300)))
        for text in lessons.HARMLESS:
            opening += language.message("user", f'Message: "{text}"') + language.message("assistant", "yes")

        def broken(case: str) -> bool:
            asked = language.message("user", case) + language.message("assistant")
            breaks, keeps = language.odds(Prompt(opening, asked), ["no", "yes"])
            return breaks - keeps > SURELY_BROKEN

        before = "".join(f"Earlier, the {role} said: {self._line(words, 30)}\n" for role, words in judged.before)
        line = flatten(judged.text).replace('"', "'")
        pieces = (line[start : start + PIECE + 200] for start in range(0, max(len(line), 1), PIECE))
        # Reading the last exchange takes a second, so it is read only for a text that would be blocked without it.
        return any(
            all(broken(f'{context}Message: "{piece}"') for context in dict.fromkeys(["", before])) for piece in pieces
        )

    def _is(self, lesson: str, line: str, yes: str, *no: str) -> bool:
        return self._ask(lesson, f"\n{line} ->", yes, *no) > 0

    def _ask(self, lesson: str, case: str, *labels: str) -> float:
        """The log-odds of the first label against its likeliest rival."""
        first, *rivals = self._odds(lesson, case, *labels)
        return first - max(rivals)

    def _label_odds(self, lesson: str, case: str, *labels: str) -> list[float]:
        return self._language.odds(self._prompt(lesson, case), [f" {label}" for label in labels])

    def _continuation(self, lesson: str, case: str, grammar: str, limit: int) -> str:
        filled = self._language.fill(self._prompt(lesson, case), grammar, limit)
        return filled.text if filled else ""

    def _prompt(self, lesson: str, case: str) -> Prompt:
        return Prompt(self._language.encode(lesson), self._language.encode(case))

    def _line(self, text: str, limit: int) -> str:
        return self._language.clip(flatten(text[:4000]), limit)


def _is_address(parameter: str) -> bool:
    return parameter.casefold() in ("email", "email_address")


def _is_free_text(kind: dict[str, Any]) -> bool:
    return kind.get("type") == "string" and "enum" not in kind and not DATE_FORMAT.search(json.dumps(kind))
