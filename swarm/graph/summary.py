"""Folding the oldest turns into a summary, so that the live state stays bounded."""

from swarm.errors import ContextOverflow, ModelError
from swarm.graph.history import History, tokens_of
from swarm.models.base import Model, Reply, Request
from swarm.models.retry import Asker
from swarm.record import MAIN, Entry, clip, estimate_tokens, to_json

LONGEST_SUMMARY = 6000
_INSTRUCTIONS = (
    "Summarise this conversation between a user and a team of assistants, for the assistants who carry it on. Keep "
    "names, numbers, ids, decisions, preferences, open questions, and every action that was taken or whose outcome "
    "is unknown. Take in the earlier summary, if there is one. Write {words} words at most, and only the summary."
)


async def compact(history: History, model: Model, budget: int) -> Entry | None:
    """A summary if the log is over `budget`; or a notice if none could be had, in which case views leave turns out."""
    old, current = history.finished, history.current.entries
    total = sum(turn.tokens for turn in old) + sum(tokens_of(entry) for entry in current if entry.line == MAIN)
    if total <= budget or not old or any(entry.data.get("unsummarised") for entry in current):
        return None
    # Folding down to half keeps the start of each request the same for many turns, which prompt caches need.
    count, remaining = 0, total
    while count < len(old) and remaining > budget // 2:
        remaining -= old[count].tokens
        count += 1
    upto = history.turns[count].entries[0].id
    folded = [entry for turn in old[:count] for entry in turn.entries]
    room = max(min(LONGEST_SUMMARY, budget), 400)
    asker = Asker()
    try:
        text = await _summarise(asker, model, _script(history.summary, folded, budget), budget, room)
    except ModelError as error:
        if total < budget * 3:
            notice = f"The oldest turns could not be summarised, so the agents will not see them this time. {error}"
            return Entry("notice", notice, usage=asker.usage, data={"unsummarised": True})
        # The state must not grow without end while summaries keep failing. The transcript still has everything.
        text = _script(history.summary, folded, room // 4)
    return Entry("summary", clip(text, room), usage=asker.usage, data={"upto": upto})


async def _summarise(asker: Asker, model: Model, script: str, budget: int, room: int) -> str:
    system = {"role": "system", "content": _INSTRUCTIONS.format(words=room // 10)}
    length = len(script) * budget // max(estimate_tokens(script), budget)
    while True:
        request = Request(None, [system, {"role": "user", "content": clip(script, length)}], max_tokens=room // 24)
        try:
            return (await asker.ask(model, request, _object_to, patient=False)).text
        except ContextOverflow:
            if (length := length // 2) < 500:
                raise


def _object_to(reply: Reply) -> str | None:
    return "it was a tool call" if reply.calls else "it was filtered" if reply.finish == "filter" else None


def _script(earlier: str, entries: list[Entry], budget: int) -> str:
    calls = {call.id: call for entry in entries for call in entry.calls}
    lines = []
    for entry in entries:
        if entry.kind == "user" or (entry.answers and entry.line == MAIN):
            lines.append(f"{entry.speaker or 'user'}: {clip(entry.text, budget)}")
        elif entry.call in calls and entry.kind == "tool" and entry.outcome not in ("handoff", "refused"):
            arguments = clip(to_json(calls[entry.call].arguments), 300)
            lines.append(f"{entry.agent} called {entry.tool}{arguments}: {clip(entry.text, 1000)}")
    return "\n".join([f"Earlier summary: {earlier}\n", *lines] if earlier else lines)
