"""Checking what the user sends before any agent reads it, and what agents write before the user does."""

from collections.abc import Sequence
from dataclasses import replace

from swarm.documents.attachments import Attachment
from swarm.graph.checks.check import REFUSAL, Check, functions_and_rules
from swarm.graph.checks.files import checked_files
from swarm.graph.journal import Journal
from swarm.graph.seats import Roster, Seat
from swarm.log.entries import BLOCKED_MESSAGE, AssistantMessage, Entry, Pause, Spent, Stop, ToolResult, UserMessage
from swarm.support.calls import Call
from swarm.team.hooks import unique

_CANNOT_BE_SHOWN = "Not run. It needs the user's approval, and a guardrail does not let the user see it."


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
        if isinstance(entry, Pause) and entry.needs == "approval":
            kept += await _checked_approval(seat, journal, entry) if entry.answerer == "user" else [entry]
            continue
        kept.append(entry)
        if not (isinstance(entry, AssistantMessage | Stop | Pause) and entry.text) or entry.blocked_by:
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


async def _checked_approval(seat: Seat, journal: Journal, pause: Pause) -> list[Entry]:
    """A request that cannot be shown cannot be approved, so its call is refused."""
    guardrails, check = unique(seat.hooks.output), Check(journal, "output", pause.text)
    if pause.text:
        await check.run(seat, guardrails, guardrails)
    shown = replace(pause, text=check.text)
    if pause.arguments and not check.blocks:
        shown.arguments = await check.run_on_data(seat, guardrails, guardrails, pause.arguments)
    spent = [Spent(usage=check.usage, agent=pause.agent, branch=pause.branch)] if check.usage.calls else []
    if not (found := check.refusal(guardrails)):
        return [*spent, shown]
    refusal = ToolResult(text=_CANNOT_BE_SHOWN, call=pause.call, tool=pause.tool, outcome="refused", guarded=True)
    return [*spent, replace(refusal, agent=pause.agent, branch=pause.branch, blocked_by=found[1])]


async def checked_error(roster: Roster, journal: Journal, error: str) -> str:
    """An error may quote a model or a tool. Rules are left out, since their model may be what has failed."""
    functions, _ = functions_and_rules(unique(one for seat in roster.seats.values() for one in seat.hooks.output))
    await (check := Check(journal, "output", error)).run(roster.seat(None), functions, functions)
    return "The turn failed, and a guardrail withheld the cause. Its trace has it." if check.blocks else check.text


async def why_barred(roster: Roster, seat: Seat, journal: Journal, call: Call) -> str | None:
    """Why a handoff must not be made: its task may repeat a message that its target has blocked."""
    if call.name not in seat.edges or not (task := str(call.arguments.get("task") or "")):
        return None
    target = roster.seat(seat.edges[call.name].target)
    return None if await may_read(target, journal, task) else f"The guardrails of {target.name} block that task."


async def may_read(seat: Seat, journal: Journal, text: str) -> bool:
    """Once an agent has blocked a message that others read, what they write for it must pass its guardrails too."""
    if seat.name not in journal.state.turns[-1].barred:
        return True
    await (check := Check(journal, "input", text)).run(seat, unique(seat.hooks.input), seat.hooks.input)
    if check.usage.calls:
        journal.add(Spent(usage=check.usage, agent=seat.name))
    return not check.blocks
