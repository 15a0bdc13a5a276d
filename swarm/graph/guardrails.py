"""Checking what the user sends before any agent reads it, and what agents write before the user does."""

from collections.abc import Sequence
from dataclasses import replace

from swarm.attachments import Attachment
from swarm.graph.check import REFUSAL, Check
from swarm.graph.checked_files import checked_files
from swarm.graph.journal import Journal
from swarm.graph.seats import Roster, Seat
from swarm.log.entries import BLOCKED_MESSAGE, AssistantMessage, Entry, Pause, Spent, Stop, UserMessage
from swarm.team.hooks import unique


async def checked_message(
    roster: Roster, journal: Journal, message: UserMessage, files: Sequence[Attachment] = ()
) -> UserMessage:
    """All input guardrails run now. One that is not the holder's blocks the turn only if it comes to its agent."""
    if not (guardrails := roster.input_guardrails) and not files:
        return message
    holder, check = roster.seat(message.holder), Check(journal, "input", message.text)
    if message.text.strip() or not files:
        await check.run(holder, guardrails, holder.hooks.input)
    parts, rewritten = await checked_files(roster, holder, check, files)
    rewritten |= check.text != message.text
    message = replace(
        message, text=check.text, parts=parts, rewritten=rewritten, usage=check.usage if check.usage.calls else None
    )
    refusals = {name: found for name, seat in roster.seats.items() if (found := check.refusal(seat.hooks.input))}
    message.barred = {name: refusal for name, (refusal, _) in refusals.items()}
    if holder.name in refusals:
        message.text, message.withheld, message.blocked_by = BLOCKED_MESSAGE, check.text, refusals[holder.name][1]
    return message


async def checked_entries(seat: Seat, journal: Journal, entries: Sequence[Entry]) -> list[Entry]:
    """Entries as the user may see them. A blocked reply becomes the refusal, and its calls are not made."""
    if not (guardrails := seat.hooks.output):
        return list(entries)
    kept: list[Entry] = []
    for entry in entries:
        kept.append(entry)
        for_user = isinstance(entry, AssistantMessage | Stop) or (isinstance(entry, Pause) and entry.answerer == "user")
        if not (for_user and entry.text) or entry.blocked_by:
            continue
        check = Check(journal, "output", entry.text)
        try:
            if isinstance(entry, AssistantMessage) and entry.output is not None:
                await check.run_on_answer(seat, unique(guardrails), guardrails, seat.output)
            else:
                await check.run(seat, unique(guardrails), guardrails)
        except BaseException:
            journal.add(*(Spent(usage=one.usage, agent=one.agent, branch=one.branch) for one in entries if one.usage))
            raise
        if check.usage.calls:
            kept.insert(-1, Spent(usage=check.usage, agent=entry.agent, branch=entry.branch))
        found = check.refusal(guardrails)
        if isinstance(entry, AssistantMessage) and (found or check.text != entry.text):
            entry.extra, entry.output = {}, None  # its reasoning may hold the same words
            if not found and entry.answers and seat.output:
                entry.output, problem = seat.output.read(check.text)
                found = (REFUSAL["output"], f"a rewrite, after which {problem}") if problem else None
        entry.text = check.text
        if found:
            entry.withheld, (entry.text, entry.blocked_by) = entry.text, found
            if isinstance(entry, AssistantMessage) and not entry.inner:
                entry.calls, entry.relayed = [], None
                break
    return kept
