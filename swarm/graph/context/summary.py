"""Folding the oldest turns into a summary, so that the live state stays bounded."""

from dataclasses import replace

from swarm.background import in_thread
from swarm.errors import ContextOverflow, ModelError
from swarm.graph.context.attached import described, with_documents
from swarm.graph.context.prompt import today
from swarm.graph.journal import Journal
from swarm.log.entries import (
    MAIN,
    Answer,
    AssistantMessage,
    Entry,
    HeldMessage,
    Notice,
    PersonMessage,
    StaffNote,
    Stop,
    Summary,
    ToolResult,
    UserMessage,
    calls_in,
)
from swarm.log.state import tokens_of
from swarm.models.base import Model, Reply, Request
from swarm.models.retry import Retrier
from swarm.record import clip, estimate_tokens, to_json

LONGEST_SUMMARY = 6000
_SAID = UserMessage | HeldMessage | AssistantMessage | PersonMessage | Stop
_INSTRUCTIONS = (
    "Summarise this conversation between a user and a team of assistants, for the assistants who carry it on. Keep "
    "names, numbers, ids, decisions, preferences, open questions, and every action that was taken or whose outcome "
    "is unknown. Take in the earlier summary, if there is one. Write {words} words at most, and only the summary."
)


async def compact(journal: Journal, step: Retrier, model: Model, budget: int) -> None:
    """Add a summary if the log is over `budget`; or a notice if none can be had, in which case views leave turns out.

    The summary's requests count against the same limits as those of `step`.
    """
    state = journal.state
    old, current = state.turns[:-1], state.entries
    total = sum(turn.tokens for turn in old) + sum(tokens_of(entry) for entry in current if entry.branch == MAIN)
    if total <= budget or not old or any(isinstance(entry, Notice) and entry.unsummarised for entry in current):
        return
    # Folding down to half keeps the start of each request the same for many turns, which prompt caches need.
    count, remaining = 0, total
    while count < len(old) and remaining > budget // 2:
        remaining -= old[count].tokens
        count += 1
    upto = state.turns[count].entries[0].id
    folded = [entry for turn in old[:count] for entry in turn.entries]
    room = max(min(LONGEST_SUMMARY, budget), 400)
    retrier = Retrier(over_budget=lambda used: step.over_budget(step.usage + used))
    try:
        # In a thread, since a caller's own history may be megabytes.
        script = await in_thread(lambda: _script(state.summary, folded, budget))
        entry: Entry = Summary(text=clip(await _summarise(retrier, model, script, budget, room), room), upto=upto)
    except ModelError as error:
        notice = f"The oldest turns could not be summarised, so the agents will not see them this time. {error}"
        entry = Notice(text=notice, unsummarised=True)
        if total >= budget * 3:  # the state must not grow without end. The transcript still has everything.
            entry = Summary(
                text=clip(await in_thread(lambda: _script(state.summary, folded, room // 4)), room), upto=upto
            )
    except BaseException:
        step.usage += retrier.usage
        raise
    await journal.record(replace(entry, usage=retrier.usage))


async def _summarise(retrier: Retrier, model: Model, script: str, budget: int, room: int) -> str:
    system = {"role": "system", "content": f"{_INSTRUCTIONS.format(words=room // 10)} {today()}"}
    length = len(script) * budget // max(estimate_tokens(script), budget)
    while True:
        request = Request(None, [system, {"role": "user", "content": clip(script, length)}], max_tokens=room // 24)
        try:
            return (await retrier.ask(model, request, _validate, patient=False)).text
        except ContextOverflow:
            if (length := length // 2) < 500:
                raise


def _validate(reply: Reply) -> str | None:
    return "it was a tool call" if reply.calls else "it was filtered" if reply.finish == "filter" else None


def _script(earlier: str, entries: list[Entry], budget: int) -> str:
    calls, lines = calls_in(entries), []
    for entry in entries:
        if isinstance(entry, StaffNote):
            lines.append(f"staff, in a note that the user must not be told: {clip(entry.text, budget)}")
        elif isinstance(entry, Answer):
            lines += [f"user: {clip(described(part), budget)}" for part in entry.parts]
        elif isinstance(entry, _SAID) and entry.branch == MAIN and (said := with_documents(entry, budget)):
            who = "user" if isinstance(entry, UserMessage | HeldMessage) else entry.speaker or "assistant"
            lines.append(f"{who}: {clip(said, budget)}")
        elif isinstance(entry, ToolResult) and entry.call in calls and entry.outcome not in ("handoff", "refused"):
            arguments = clip(to_json(calls[entry.call].arguments), 300)
            lines.append(f"{entry.agent} called {entry.tool}{arguments}: {clip(entry.text, 1000)}")
    return "\n".join([f"Earlier summary: {earlier}\n", *lines] if earlier else lines)
