"""Folding the oldest turns, and the oldest talk of a long wait, into a summary, which bounds the live state."""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from statistics import median_low

from swarm.graph.context.attached import described
from swarm.graph.context.prompt import today
from swarm.graph.journal import Journal
from swarm.log.entries import (
    MAIN,
    AppEvent,
    AssistantMessage,
    Entry,
    HeldMessage,
    Notice,
    Partial,
    PersonMessage,
    StaffNote,
    Stop,
    Summary,
    ToolResult,
    Transfer,
    UserMessage,
    calls_in,
    parts_in,
)
from swarm.log.state import ThreadState, TurnLog, old_talk, oldest_entries, tokens_of
from swarm.models.base import Model, ModelReply, Request
from swarm.models.embedded import LOCAL
from swarm.models.retry import Retrier
from swarm.support.background import in_thread
from swarm.support.calls import Call
from swarm.support.errors import ContextOverflow, ModelError
from swarm.support.text import estimate_tokens, plural, to_json
from swarm.tools.tool import NOTE_PLACEHOLDER, WRITE_NOTE

LONGEST_SUMMARY = 6000
MOST_BUDGETS = 10  # how large the state may grow while no summary can be had
_GAP = "(Some earlier turns are missing from this summary. Ask the user, and do not guess what was said or done.)"
# To read them all would take it many minutes.
_SKIMMED = "The embedded model summarised the oldest turns from their start and end alone. The transcript keeps them."
_BARRED = "{agent} no longer sees the oldest turns: their summary may repeat a message that its guardrails blocked."
_INSTRUCTIONS = (
    "Summarise this conversation between a user and a team of assistants, for the assistants who carry it on. Keep "
    "names, numbers, ids, decisions, preferences, open questions, and every action that was taken or whose outcome "
    "is unknown. Take in the earlier summary, if there is one. Write {words} words at most, and only the summary."
)


async def compact(journal: Journal, step: Retrier, model: Model, budget: int) -> None:
    """Add summaries if the log is over `budget`; or a notice if none can be had, in which case views leave turns out.

    The summary's requests count against the same limits as those of `step`.
    """
    async with journal.summarising:
        state = journal.state
        if _size(state) <= budget or any(isinstance(entry, Notice) and entry.unsummarised for entry in state.entries):
            return
        retrier = Retrier(over_budget=lambda used: step.over_budget(step.usage + used))
        try:
            await fold_oldest(journal, retrier, model, budget)
        except ModelError as error:
            loss = "the agents will not see them this time"
            if lost := _oldest(state, sum(turn.tokens for turn in state.turns[:-1]) - budget * MOST_BUDGETS):
                loss += f", and {plural(len(lost), 'turn')} never again. The transcript keeps them all"
                text = f"{state.summary.removesuffix(_GAP).rstrip()}\n{_GAP}".lstrip()
                journal.add(Summary(text=text, upto=_after(state, lost)))
            notice = f"The oldest turns could not be summarised, so {loss}."
            await journal.record(Notice(text=notice, detail=str(error), unsummarised=True, usage=retrier.take_usage()))
        finally:
            step.usage += retrier.usage


async def fold_oldest(journal: Journal, retrier: Retrier, model: Model, budget: int) -> None:
    """Each batch is saved by itself, so a failure or a kill does not undo the ones before it."""
    state = journal.state
    writer = _Writer(retrier, model, budget, today(state.timezone))
    for turns, summary in _batches(state, budget):
        # In a thread, since one turn may be megabytes.
        summary.text = await writer.fold(state.summary, await in_thread(partial(_script, turns)))
        summary.usage, barred = retrier.take_usage(), state.summary_barred
        journal.add(summary)
        newly_barred = sorted(state.summary_barred - barred)
        await journal.record(*(Notice(text=_BARRED.format(agent=name)) for name in newly_barred))
        if model.provider == LOCAL and all(entry.text != _SKIMMED for entry in state.entries):
            await journal.record(Notice(text=_SKIMMED))


def is_due_soon(state: ThreadState, budget: int) -> bool:
    """Whether two more turns may not fit. That leaves one for the summary to be written in, if the user is quick."""
    sizes = [turn.tokens for turn in state.turns]
    if len(sizes) < 2 or sum(sizes) <= budget // 2:
        return False
    return _size(state) > max(budget - max(2 * median_low(sizes), budget // 8), budget // 2)


def has_long_talk(state: ThreadState, budget: int) -> bool:
    return any(turn.tokens > budget // 2 and old_talk(turn.entries, budget) for turn in state.turns)


def _size(state: ThreadState) -> int:
    current = sum(tokens_of(entry) for entry in state.entries if entry.branch == MAIN)
    return current + sum(turn.tokens for turn in state.turns[:-1])


def _batches(state: ThreadState, budget: int) -> Iterator[tuple[list[TurnLog], Summary]]:
    """What to read next, and the summary that will stand for it. The caller applies each before it asks for another.

    Folding down to half keeps the start of each request the same for many turns, which prompt caches need.
    """
    while (excess := _size(state) - budget // 2) > 0:
        if talk := old_talk(state.turns[0].entries, budget):
            while batch := oldest_entries(talk, budget):
                yield [TurnLog(batch)], Summary(upto=_after(state, []), through=batch[-1].id)
                talk = talk[len(batch) :]
        elif turns := _oldest(state, min(excess, budget)):
            turns = list(takewhile(lambda turn: not old_talk(turn.entries, budget), turns))
            yield turns, Summary(upto=_after(state, turns))
        else:
            return


def _oldest(state: ThreadState, tokens: int) -> list[TurnLog]:
    """The fewest finished turns that take `tokens`, or else all of them."""
    turns = []
    for turn in state.turns[:-1]:
        if tokens <= 0:
            break
        turns.append(turn)
        tokens -= turn.tokens
    return turns


def _after(state: ThreadState, oldest: list[TurnLog]) -> str:
    return state.turns[len(oldest)].entries[0].id


class _Writer:
    """Has a model read all of a script, in as many requests as that takes."""

    def __init__(self, retrier: Retrier, model: Model, budget: int, today: str) -> None:
        self._retrier, self._model, self._tokens, self._today = retrier, model, budget, today
        self._room = max(min(LONGEST_SUMMARY, budget), 400)
        self._words = self._room // 10

    async def fold(self, summary: str, script: str) -> str:
        while script:
            piece = _start_of(script, max(self._tokens - estimate_tokens(summary), self._tokens // 2))
            try:
                summary = await self._write(f"Earlier summary: {summary}\n\n{piece}" if summary else piece)
            except ContextOverflow:
                self._tokens = estimate_tokens(piece) // 2
                if self._tokens < 125:
                    raise
            else:
                script = script[len(piece) :]
        return summary

    async def _write(self, text: str) -> str:
        """A summary that is cut off, or too long to keep whole, is asked for once more in fewer words."""
        for _ in range(2):
            system = {"role": "system", "content": f"{_INSTRUCTIONS.format(words=self._words)} {self._today}"}
            request = Request(None, [system, {"role": "user", "content": text}], max_tokens=self._room // 24)
            reply = await self._retrier.ask(self._model, request, _validate, patient=False)
            if reply.finish != "length" and len(reply.text) <= self._room:
                return reply.text
            self._words = max(min(self._words, len(reply.text) // 6) // 2, 20)
        fault = "was cut off at the model's token limit" if reply.finish == "length" else "was too long to keep"
        raise ModelError(f"The summary by {self._model.name} {fault}.")


def _start_of(script: str, tokens: int) -> str:
    """As much as fits in `tokens`. It ends between lines if it can, so that a document's lines stay quoted."""
    piece = script[: max(tokens, 1) * 4]
    while (needed := estimate_tokens(piece) - 1) > max(tokens, 1):
        piece = piece[: max(len(piece) * tokens // needed, 1)]
    if len(piece) == len(script):
        return piece
    ends = (piece.rfind(gap, len(piece) // 2) + 1 for gap in ("\n", " ", ",", "。"))
    return piece[: next(filter(None, ends), len(piece))]


def _validate(reply: ModelReply) -> str | None:
    return "it was a tool call" if reply.calls else "it was filtered" if reply.finish == "filter" else None


def _script(turns: list[TurnLog]) -> str:
    return "\n".join(line for turn in turns for line in _lines(turn.entries))


def _lines(turn: list[Entry]) -> Iterator[str]:
    """All that a view may show of one turn, with nothing shortened."""
    calls, answered = calls_in(turn), {entry.call for entry in turn if isinstance(entry, ToolResult)}
    for entry in turn:
        said = entry.text if entry.branch == MAIN else ""
        match entry:
            case StaffNote():
                yield f"staff, in a note that the user must not be told: {entry.text}"
            case AppEvent():
                yield entry.marked
            case UserMessage(marker=False) | HeldMessage():
                yield f"user: {entry.text}"
            case AssistantMessage() | PersonMessage() | Stop() if said:
                yield f"{entry.speaker or 'assistant'}: {said}"
            case Partial() if said:
                yield f"{entry.speaker or 'assistant'}, in a reply that broke off: {said}"
            case Transfer() if said:
                yield f"{entry.agent} gave {entry.holder} the task: {said}"
            case ToolResult() if entry.call in calls and (entry.outcome != "handoff" or entry.queued):
                yield f"{entry.agent} called {_call(calls[entry.call])}: {entry.text}"
        for call in calls_in([entry]).values():
            if call.id not in answered:
                yield f"{entry.agent} called {_call(call)}: outcome unknown"
        yield from map(described, parts_in([entry]))


def _call(call: Call) -> str:
    # A note outlives the summary, and not every agent may read it.
    hidden = {"text": NOTE_PLACEHOLDER} if call.name == WRITE_NOTE else {}
    return f"{call.name}{to_json(call.arguments | hidden)}"
