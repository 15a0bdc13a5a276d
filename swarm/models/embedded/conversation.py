"""An agent's prompt, tools and conversation, in the chat format that the model was trained on.

Each turn only adds to the last one's tokens, so the model reads little that it has not read before.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from swarm.models.briefing import Briefing, Exchange, Step
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.inference.language import CALL, Language, Prompt
from swarm.models.embedded.quoting import flatten
from swarm.models.embedded.tool import DATE_FORMAT, Call, Tool

# In tokens. When the recent turns outgrow their room, the older two thirds shrink to what the user said in them.
RECENT, OLDER, PROMPT, NOTES, RESULT, PASSAGES, REPLY = 700, 240, 700, 400, 260, 320, 450
EXAMPLES_PER_TOOL = 3
URL = re.compile(r"https?://[^\s\"<>]+")
_YEAR = re.compile(r"\b20\d\d\b")
_TOOLS = """### Tools

You may call one or more functions to assist with the user query.
You are provided with function signatures within <tools></tools> XML tags:

<tools>
{tools}
</tools>

For each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>"""
_CALLING = (
    "If a function does what the user asks, call it, once for each item. If none does, call none. "
    "Keep to the user's own words unless a format is given, and leave out what they did not say."
)
_TALKING = (
    "Help with whatever the user asks, briefly. The whole chat is before you: when asked about it, or about the user, "
    "answer from what was said in it. You are taking no action now, so claim none."
)
_FROM_PASSAGES = "Answer the user briefly from these notes. If they do not say, answer that you do not know."
_TELL_OF_EVENT = "Write to the user now. In a sentence or two, tell them what this means for them."


class Conversation:
    """`request` is the part of the user's message, or the task, that this agent is to serve.

    Without `tools` it is plain talk. A model that sees tools refuses whatever they cannot do.
    """

    def __init__(
        self,
        embedder: Embedder,
        language: Language,
        briefing: Briefing,
        tools: Sequence[Tool],
        request: str,
        passages: str = "",
    ) -> None:
        self._passages = passages
        self._embedder, self._language, self._briefing, self.request = embedder, language, briefing, request
        self._tools = {tool.name for tool in tools}
        # It works dates out badly, so it is given today's only for talk and for a tool that demands a format.
        formatted = any(DATE_FORMAT.search(signature(language, tool)) for tool in tools)
        self._date = f"Today is {briefing.today:%A %Y-%m-%d}." if formatted or not tools else ""
        if formatted and _YEAR.search(request):  # It needs no other date, and would copy today's.
            self._date = "Write the user's date in the format that the function asks for: 4 May 1999 is 1999-05-04."
        self._opening = language.message("system") + language.encode(self._instructions(tools))

    def showing(self, tool: Tool) -> "Conversation":
        """The same conversation, with a tool that this one may not show."""
        if tool.name in self._tools:
            return self
        return Conversation(self._embedder, self._language, self._briefing, [tool], self.request)

    def plain(self, passages: str = "") -> "Conversation":
        """The same conversation with no tools, in which `passages` are put right before the request."""
        return Conversation(self._embedder, self._language, self._briefing, (), self.request, passages)

    def prompt(self, steps: Sequence[Step] = (), turns: int | None = None) -> Prompt:
        """All that comes before the reply, after the calls in `steps`. `turns` keeps only that many earlier turns."""
        language = self._language
        room = language.context - len(self._opening) - REPLY
        asked = self.request
        if self._briefing.task and asked not in self._briefing.turn.user and self._briefing.turn.user not in asked:
            asked = f"{language.clip(self._briefing.turn.user, 200)}\n\n{asked}"
        if events := self._briefing.turn.events:
            asked = f"{language.clip(events[:20_000], 300)}\n\n{asked or _TELL_OF_EVENT}"
        asked = language.clip(asked[:20_000], min(600, room // 3))
        if self._passages:
            asked = (
                f"{_FROM_PASSAGES}\n\n{language.clip(self._passages, min(PASSAGES, room // 3))}\n\nThe user: {asked}"
            )
        now = language.message("user", asked)
        each = max(min(RESULT, room // 3 // max(len(steps), 1)), 20)
        now += [token for step in steps for token in self._call(step, self.excerpt(step, each)[0])]
        now += language.message("assistant")
        return Prompt(self._opening, self._past(room - len(now), turns) + now)

    def excerpt(self, step: Step, room: int = RESULT) -> tuple[str, list[str]]:
        """The sentences of a result that bear most on the request, and the links of their paragraphs."""
        language, paragraphs = self._language, step.text.split("\n\n")[:20]
        if not URL.search(step.text) and len(step.text) < room * 8 and len(language.encode(step.text)) <= room:
            return step.text, []
        sentences = [
            (number, sentence)
            for number, paragraph in enumerate(paragraphs)
            for sentence in re.split(r"\n|(?<=[a-z)]{2}[.!?]) (?=[A-Z])|(?<=}), ", URL.sub("", paragraph))
            if sentence.strip() and not (URL.search(paragraph) and re.fullmatch(r"\w+:\s*", sentence))
        ][:80]
        vectors = self._embedder.embed([sentence for _, sentence in sentences])
        closeness = vectors @ self._embedder.embed([self.request])[0]
        left, kept = room * 2 // 3, list[int]()
        # Tools put their best match first.
        for at in sorted(range(len(sentences)), key=lambda at: 0.1 * sentences[at][0] - closeness[at]):
            left -= len(language.encode(sentences[at][1][:4000]))
            if kept and left < 0:
                break
            kept.append(at)
        text = language.clip("\n".join(sentences[at][1][:4000] for at in sorted(kept)), room)
        used = sorted({sentences[at][0] for at in kept}) or range(len(paragraphs))
        return text, list(dict.fromkeys(link for number in used for link in URL.findall(paragraphs[number])))

    def _instructions(self, tools: Sequence[Tool]) -> str:
        briefing, clip = self._briefing, self._language.clip
        parts = [clip(briefing.prompt or briefing.me.description or "You are a helpful assistant.", PROMPT)]
        duties = [flatten(one.description) for one in (briefing.me, *briefing.colleagues) if one.description]
        if tools:
            parts.append(_TOOLS.format(tools="\n".join(signature(self._language, tool) for tool in tools)))
            if examples := [line for tool in tools for line in _examples(tool)]:
                parts.append("Examples of arguments:\n" + "\n".join(examples))
        elif len(duties) > 1:
            parts.append(clip(f"What you and your team can do: {' '.join(duties)}", 200))
        parts[:0] = [] if tools else ["## Custom Instructions"]
        return "\n\n".join(["Reasoning Mode: /no_think", *parts, _CALLING if tools else _TALKING, ""])

    def _past(self, room: int, only: int | None) -> list[int]:
        """The end of the system message, which changes too often to be part of the opening, and the earlier turns."""
        language, briefing = self._language, self._briefing
        history = briefing.history if only is None else briefing.history[max(len(briefing.history) - only, 0) :]
        turns = [self._turn(past) for past in history[-60:]]
        first = _first_kept([len(turn) for turn in turns], room // 2)
        older = history[: len(history) - len(turns) + first]
        said = "\n".join(f"- {language.clip(flatten(past.user[:1000]), 30)}" for past in older if past.user)
        notes = "\n\n".join(f'The note "{name}":\n{text}' for name, text in briefing.notes.items())
        facts = "\n".join(f"- {fact}" for fact in briefing.facts) if only is None else ""
        summary, share = briefing.summary if only is None else "", min(OLDER, room // 8)
        parts = [
            briefing.identified and f"The user is identified: {language.clip(_proof(briefing.identified), share)}",
            self._date,
            summary and f"Summary of the earlier conversation: {language.clip(summary, share)}",
            facts and f"What you know about the user:\n{language.clip(facts, share)}",
            said and f"The user's earlier messages, in order:\n{language.clip(said, share)}",
            not (self._tools or older or summary) and "That ends the instructions. The user's first message follows.",
            notes and language.clip(notes[:40_000], min(NOTES, room // 6)),
        ]
        return language.ending("\n\n".join(part for part in parts if part)) + [
            token for turn in turns[first:] for token in turn
        ]

    def _turn(self, past: Exchange) -> list[int]:
        """Calls of tools that are not shown are left out. The answer has what came of them."""
        language = self._language
        tokens = language.message("user", language.clip(past.said[:4000], 150))
        own = [step for step in past.steps if step.tool in self._tools and step.kind in ("result", "failure")][-3:]
        for step in own:
            tokens += self._call(step, language.clip(step.text[:4000], 130))
        answers = [step.text for step in past.steps if step.kind == "answer"]
        said = "\n\n".join(answers or [step.text for step in past.steps if step.kind == "report"])
        if own and flatten(said) == flatten(" ".join(step.text for step in own)):
            return tokens
        return tokens + language.message("assistant", language.clip(said[:4000], 130) or "(no answer)")

    def _call(self, step: Step, result: str) -> list[int]:
        shown = {name: self._brief(value) for name, value in step.arguments.items()}
        call = self._language.message("assistant", written(Call(step.tool or "", shown)))
        return call + self._language.message("user", f"<tool_response>\n{result}\n</tool_response>")

    def _brief(self, value: Any) -> Any:
        return self._language.clip(value[:2000], 60) if isinstance(value, str) else value


def _proof(step: Step) -> str:
    return f"{json.dumps(step.arguments, ensure_ascii=False)} {flatten(step.text[:2000])}"


def _first_kept(sizes: Sequence[int], room: int) -> int:
    """The first turn to keep whole. It moves in large steps, since every move has all the rest read again."""
    first, most = 0, min(RECENT, room)
    for last, size in enumerate(sizes):
        if sum(sizes[first : last + 1]) > most:
            while first <= last and sum(sizes[first : last + 1]) > most // 3:
                first += 1
            first = min(first, last) if size <= room else first
    return first


def signature(language: Language, tool: Tool) -> str:
    description = language.clip(flatten(tool.description[:2000]), 120)
    whole = json.dumps({"name": tool.name, "description": description, "parameters": tool.schema}, ensure_ascii=False)
    return language.clip(whole[:20_000], 600)


def written(call: Call) -> str:
    """A call as the model writes it."""
    return f"{opened(call.name)} {json.dumps(call.arguments, ensure_ascii=False)}}}\n</tool_call>"


def opened(tool: str) -> str:
    """A call up to its arguments."""
    return f'{CALL}\n{{"name": "{tool}", "arguments":'


def _examples(tool: Tool) -> list[str]:
    """Spread over the tool's whole examples, since similar ones tend to be listed together."""
    whole = [sample for sample in tool.examples if set(tool.required) <= set(sample.arguments)]
    chosen = whole[:: max(len(whole) // EXAMPLES_PER_TOOL, 1)][:EXAMPLES_PER_TOOL]
    return [f"{flatten(one.user)} -> {tool.name} {json.dumps(one.arguments, ensure_ascii=False)}" for one in chosen]
