"""One ReAct step: which calls to make now, if any."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from swarm.models.briefing import Briefing, Step
from swarm.models.embedded import items, quoting
from swarm.models.embedded.answering import ready_text
from swarm.models.embedded.arguments import Arguments, Filler
from swarm.models.embedded.choosing import nearest
from swarm.models.embedded.conversation import Conversation, opened, written
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.inference.language import CALL, Language, Prompt
from swarm.models.embedded.judging import Judge
from swarm.models.embedded.needs import Need
from swarm.models.embedded.tool import Call, Tool
from swarm.models.embedded.wishes import how_wanted

MOST_CALLS = 6
PLAIN_ORDER = 2.5  # in nats
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Words are compared with these by meaning.
TODAY, DAYS, A_DAY = ("today", "tonight", "now"), ("tomorrow", "Friday", "weekend", "week", "January"), 0.6


@dataclass(frozen=True)
class Move:
    """The calls to make now, or else the required arguments that must first be asked for."""

    calls: list[Call] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    choices: Step | None = None  # the list from which the user must choose them


@dataclass
class Caller:
    """`tools` are all the agent's, and `conversation` shows those of `need`."""

    embedder: Embedder
    language: Language
    judge: Judge
    briefing: Briefing
    conversation: Conversation
    need: Need
    tools: Sequence[Tool]

    def move(self, steps: Sequence[Step], must_call: bool) -> Move:
        """What to do after the calls in `steps`."""
        if not self.need.tools or len(steps) >= MOST_CALLS:
            return Move()
        if action := self._action_after(steps):
            return self._act(action, steps[0])
        if not self._wants_a_tool(steps):
            return Move()
        # A call may have failed for want of something that was said earlier.
        turns = None if steps and steps[-1].kind == "failure" else self.need.turns
        tool, calls, missing = self._write_calls(self.conversation.prompt(steps, turns), steps)
        earlier = len(self.briefing.history) > (turns or 0) or self.briefing.summary
        finder = next(filter(None, (self._finder(tool, name) for name in missing)), None)
        if finder and not steps:
            seen = items.listing_of(self.briefing, finder)
            if seen and self._is_wanted(tool) and (move := self._act(tool, seen)).calls:
                return move
            arguments, _, lacking = self._fill(finder, self.conversation.showing(finder).prompt((), turns))
            if not lacking:
                return Move([Call(finder.name, arguments)])
        if missing and turns is not None and earlier:  # it may have been said longer ago
            tool, calls, missing = self._write_calls(self.conversation.prompt(steps), steps)
        if missing:
            return Move(missing=missing if not (steps or self.need.doubtful) and self._is_wanted(tool) else [])
        calls = [(tool, call) for tool, call in calls if not self._is_suggested(call, steps)]
        return Move([call for tool, call in calls if must_call or self._is_wanted(tool)])

    def _is_suggested(self, call: Call, steps: Sequence[Step]) -> bool:
        """Whether a call drops what the user named, or swaps it for something that an error lists."""
        request = self.conversation.request

        def is_swapped(value: Any, error: str) -> bool:
            return quoting.mentioned(value, error) and not quoting.words(str(value)) & quoting.words(request)

        return any(
            quoting.mentioned(named, request)
            and (name not in call.arguments or is_swapped(call.arguments[name], step.text))
            for step in steps
            if step.kind == "failure" and step.tool == call.name
            for name, named in step.arguments.items()
        )

    def _finder(self, tool: Tool, parameter: str) -> Tool | None:
        """The tool that lists the values of a parameter."""
        named = (one for one in self.tools if items.lists(one, tool, parameter))
        reading = (one for one in named if not self.judge.changes_something(one))
        return min(reading, key=lambda one: len(one.required), default=None)

    def _action_after(self, steps: Sequence[Step]) -> Tool | None:
        """The action that the user has ordered, if the turn has so far only listed what it could be done to."""
        if len(steps) != 1 or steps[0].kind != "result":
            return None
        actions = [
            tool
            for tool in self.tools
            if any((finder := self._finder(tool, name)) and finder.name == steps[0].tool for name in tool.required)
            and self.judge.changes_something(tool)
        ]
        action = max(actions, key=self._how_wanted, default=None)
        if not action:
            return None
        # The model chose the list over the action, so it takes the action's name or a plain order to go on.
        verbs = quoting.stems(action.name) - quoting.stems(steps[0].tool or "")
        named = verbs & quoting.stems(self.conversation.request)
        return action if self._how_wanted(action) > (0 if named else PLAIN_ORDER) else None

    def _act(self, tool: Tool, listing: Step) -> Move:
        meant = items.meant(self.judge, self.briefing, self.conversation.request, listing)
        choices = replace(listing, text="\n".join(meant))
        arguments, _, missing = self._fill(tool, self.conversation.showing(tool).prompt([choices], self.need.turns))
        if not missing:
            return Move([Call(tool.name, arguments)])
        return Move(missing=missing, choices=choices if len(meant) > 1 else None)

    def _fill(self, tool: Tool, prompt: Prompt) -> tuple[Arguments, Arguments, list[str]]:
        """The arguments that the conversation supports, those that the model wrote, and the names of any missing."""
        request, prompt = self.conversation.request, prompt.then(self.language.encode(opened(tool.name)))
        filler = Filler(self.embedder, self.language, self.briefing, tool, prompt)
        arguments, draft = filler.fill(request)
        if tool.parameters and not (draft or tool.required or self.judge.changes_something(tool)):
            arguments = filler.overlooked(request)
        for name in (name for name in tool.required if name in arguments):
            if not self._is_meant(tool, name, arguments[name]):
                del arguments[name]
        named = {name: value for name, value in arguments.items() if quoting.mentioned(value, request)}
        arguments |= self._pointed_at(tool) | named
        return arguments, draft, [name for name in tool.required if name not in arguments]

    def _pointed_at(self, tool: Tool) -> Arguments:
        """The optional arguments that another tool was given for this message, or a turn ago in a lookup of "that"."""

        def shared(steps: Sequence[Step]) -> Arguments:
            last = next((step for step in reversed(steps) if step.kind == "result"), None)
            given = last.arguments if last and last.tool != tool.name else {}
            return {name: given[name] for name in tool.parameters if name in given and name not in tool.required}

        if now := shared(self.briefing.turn.steps):
            return now
        before = shared([step for past in self.briefing.history[-1:] for step in past.steps])
        is_lookup = before and not self.judge.changes_something(tool)
        return before if is_lookup and self.judge.refers_back(self.conversation.request) else {}

    def _is_meant(self, tool: Tool, parameter: str, value: Any) -> bool:
        """A value that the request does not spell out must be an item that it describes, or be put in other words."""
        request, history = self.conversation.request, self.briefing.history
        if isinstance(value, bool) or not isinstance(value, str | int | float) or quoting.mentioned(value, request):
            return True
        if finder := self._finder(tool, parameter):
            listing = items.listing_of(self.briefing, finder)
            meant = items.meant(self.judge, self.briefing, request, listing) if listing else []
            return len(meant) == 1 and quoting.mentioned(value, meant[0])
        turns = (*history[-items.REMEMBERED :], self.briefing.turn)
        known = [f"{step.arguments} {step.text}" for one in turns for step in one.steps if step.kind == "result"]
        known += [self.briefing.prompt, str(self.briefing.identified), *self.briefing.facts]
        # A number could be of anything, so it counts only in a text that speaks of the same thing.
        known = [text for text in known if isinstance(value, str) or quoting.stems(parameter) & quoting.stems(text)]
        if not self.judge.changes_something(tool) or quoting.mentioned(value, " ".join(known)):
            return True
        said = " ".join([*(one.user for one in history[-2:]), request])
        if _DATE.search(str(value)):  # For want of a day, the model takes today's, and judges that it was stated.
            is_today = str(self.briefing.today) in str(value)
            days, words = TODAY if is_today else DAYS, said.split()[-80:]
            in_figures = not is_today and any(word[0].isdigit() for word in words)
            return in_figures or any(nearest(self.embedder, word, days) >= A_DAY for word in words)
        return self.judge.gives(parameter, said)

    def worth_telling(self, steps: Sequence[Step]) -> list[Step]:
        """The steps less mended failures, lists that only led to an item, and failures of a needless tool."""
        last_round = {step.tool: step.round for step in steps}
        kept = [step for step in steps if step.kind != "failure" or step.round == last_round[step.tool]]
        done = [tool for tool in self.tools if kept and kept[-1].kind == "result" and kept[-1].tool == tool.name]
        finders = {one.name for tool in done for name in tool.required if (one := self._finder(tool, name))}
        kept = [step for step in kept if step.tool not in finders]
        if not kept or not all(step.mendable for step in kept):
            return kept
        acted = any(self.judge.changes_something(tool) for tool in self.need.tools if tool.name in last_round)
        return kept if acted or self.judge.needs_tool(self.conversation.request) > 0 else []

    def _wants_a_tool(self, steps: Sequence[Step]) -> bool:
        if not steps:
            # After turns without a call, the model tends to go on without one, so it is also asked afresh.
            views = (None, 0) if self.briefing.history else (None,)
            return self.need.certain or any(self._leans(steps, turns) for turns in views)
        # After an error, a call may be mended once. A refusal and an unknown outcome are final.
        failures = [step for step in steps if step.kind != "result"]
        if len({step.round for step in failures}) > 1 or not all(step.mendable for step in failures):
            return False
        if steps[-1].kind == "failure":
            return self._may_mend(steps[-1])
        all_called = {tool.name for tool in self.need.tools} <= {step.tool for step in steps}
        return not (all_called and all(map(ready_text, steps))) and self._leans(steps, self.need.turns)

    def _may_mend(self, failed: Step) -> bool:
        """An action, or a number that the user gave, must not be swapped for another that the error suggests."""
        values = failed.arguments.values()
        given = all(isinstance(value, int) and quoting.mentioned(value, self.conversation.request) for value in values)
        acts = any(self.judge.changes_something(tool) for tool in self.tools if tool.name == failed.tool)
        return not (acts or (values and given))

    def _leans(self, steps: Sequence[Step], turns: int | None) -> bool:
        return self.language.lean(self.conversation.prompt(steps, turns), CALL) > 0

    def _write_calls(self, prompt: Prompt, steps: Sequence[Step]) -> tuple[Tool, list[tuple[Tool, Call]], list[str]]:
        """The last tool that was chosen, the new calls, and what the first of them lacks."""
        language, made = self.language, [Call(step.tool or "", step.arguments) for step in steps]
        calls: list[tuple[Tool, Call]] = []
        while True:
            tool = self._choose(prompt)
            arguments, draft, missing = self._fill(tool, prompt)
            if missing:
                return tool, calls, [] if calls else missing
            if (call := Call(tool.name, arguments)) in made:
                return tool, calls, []
            made.append(call)
            calls += [(tool, one) for one in self._for_each_item(call)]
            # Continue from the model's own draft, not the checked arguments: those tokens are already cached.
            prompt = prompt.then(language.encode(written(Call(tool.name, draft))))
            if len(made) >= MOST_CALLS or language.lean(prompt, "\n") < 0:
                return tool, calls, []
            prompt = prompt.then(language.encode("\n"))

    def _for_each_item(self, call: Call) -> list[Call]:
        """The model sometimes puts two items into one argument."""
        for name, value in call.arguments.items():
            items = value.split(" and ") if isinstance(value, str) and len(value.split()) <= 7 else []
            if len(items) > 1 and self.judge.is_several(name, value):
                return [Call(call.name, call.arguments | {name: item.strip(" ,")}) for item in items]
        return [call]

    def _choose(self, prompt: Prompt) -> Tool:
        tools = self.need.tools
        if len(tools) == 1:
            return tools[0]
        head, _, _ = opened("\0").partition("\0")
        odds = self.language.odds(prompt.then(self.language.encode(head)), [f'{tool.name}",' for tool in tools])
        return tools[odds.index(max(odds))]

    def _is_wanted(self, tool: Tool) -> bool:
        return not self.judge.changes_something(tool) or self._how_wanted(tool) > 0

    def _how_wanted(self, tool: Tool) -> float:
        return how_wanted(self.embedder, self.judge, self.briefing, self.briefing.me, tool, self.conversation.request)
