"""Checking what the user sends before any agent reads it, and what agents write before the user does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from swarm.documents.attachments import Attachment
from swarm.graph.checks.check import REFUSAL, Check, functions_and_rules
from swarm.graph.checks.files import checked_files
from swarm.graph.context.ahead import look_ahead
from swarm.graph.journal import Journal
from swarm.graph.roster import Member, Roster
from swarm.log import citations
from swarm.log.entries import (
    BLOCKED_MESSAGE,
    MAIN,
    AssistantMessage,
    Entry,
    Pause,
    ShownResult,
    Spent,
    Stop,
    ToolResult,
    UserMessage,
)
from swarm.support.calls import Call
from swarm.team.hooks import unique

_CANNOT_BE_SHOWN = "Not run. The call must first be shown to the user, and a guardrail does not let the user see it."


async def checked_message(
    roster: Roster,
    journal: Journal,
    message: UserMessage,
    files: Sequence[Attachment] = (),
    needs_verdict: bool = False,
    starts_turn: bool = False,
) -> UserMessage:
    """Run every input guardrail now. A block by another agent's takes effect only if the turn reaches that agent.

    A rule that cannot be judged blocks the message, or with `needs_verdict` raises its ModelError.
    If it `starts_turn` in this journal, its knowledge and memory are looked up meanwhile.
    """
    if not (guardrails := roster.input_guardrails) and not files:
        return message
    holder, check = roster.member(message.holder), Check(journal, "input", message.text)
    if message.text.strip() or not files:
        ahead = partial(look_ahead, roster, holder, journal) if starts_turn and not journal.rehearsal else None
        await check.run(holder, guardrails, holder.hooks.input, ahead)
    parts, rewritten = await checked_files(roster, holder, check, files)
    if check.outage and needs_verdict:
        raise check.outage
    rewritten |= check.text != message.text
    message = replace(
        message, text=check.text, parts=parts, rewritten=rewritten, usage=check.usage if check.usage.calls else None
    )
    refusals = {name: found for name, member in roster.members.items() if (found := check.refusal(member.hooks.input))}
    message.barred = {name: refusal for name, (refusal, _) in refusals.items()}
    if holder.name in refusals:
        message.text, message.withheld, message.blocked_by = BLOCKED_MESSAGE, check.text, refusals[holder.name][1]
    return message


async def checked_entries(member: Member, journal: Journal, entries: Sequence[Entry]) -> list[Entry]:
    """Entries as the user may see them. A blocked reply becomes the refusal, and its calls are not made."""
    if not member.cites:
        return await _past_guardrails(member, journal, entries)
    shown = citations.shown_in(journal.state.entries)
    # A tool's result or a note that is passed on has no citations of ours.
    own = [e for e in entries if isinstance(e, AssistantMessage) and e.text and (e.author or not e.relayed)]
    for reply in (reply for reply in own if reply.output is None):
        reply.text = citations.citing_only(reply.text, shown)
    kept = await _past_guardrails(member, journal, entries)
    for reply in (reply for reply in own if not reply.blocked_by and any(reply is entry for entry in kept)):
        text = reply.text if reply.output is None else "\n".join(_strings_in(reply.output))
        reply.sources = [shown[number] for number in citations.cited_in(text) if number in shown]
        if reply.sources and member.hooks.output and reply.branch == MAIN:
            kept[:0] = await _check_sources(member, journal, reply)
    return kept


async def _check_sources(member: Member, journal: Journal, reply: AssistantMessage) -> list[Entry]:
    """The user is shown the sources too. If a guardrail blocks them, the reply goes without its citations."""
    guardrails, check = unique(member.hooks.output), Check(journal, "output", "")
    fields = ("title", "url", "file", "passage")
    texts = await check.run_on_data(
        member, guardrails, guardrails, [[one[key] for key in fields] for one in reply.sources]
    )
    reply.sources = [one | dict(zip(fields, new, strict=True)) for one, new in zip(reply.sources, texts, strict=True)]
    if check.blocks:
        reply.text, reply.sources = citations.citing_only(reply.text, ()) if reply.output is None else reply.text, []
    return [Spent(usage=check.usage, agent=reply.agent)] if check.usage.calls else []


def _strings_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _strings_in(item)


async def _past_guardrails(member: Member, journal: Journal, entries: Sequence[Entry]) -> list[Entry]:
    if not (guardrails := member.hooks.output):
        return list(entries)
    kept: list[Entry] = []
    for entry in entries:
        if isinstance(entry, Pause) and entry.needs != "input":
            kept += await _checked_approval(member, journal, entry) if entry.answerer == "user" else [entry]
            continue
        kept.append(entry)
        if not (isinstance(entry, AssistantMessage | Stop | Pause | ShownResult) and entry.text) or entry.blocked_by:
            continue
        check = Check(journal, "output", entry.text)
        try:
            if isinstance(entry, AssistantMessage) and entry.output is not None:
                await check.run_on_answer(member, unique(guardrails), guardrails, member.output)
            else:
                await check.run(member, unique(guardrails), guardrails)
        except BaseException:
            journal.add(*(Spent(usage=one.usage, agent=one.agent, branch=one.branch) for one in entries if one.usage))
            raise
        if check.usage.calls:
            kept.insert(-1, Spent(usage=check.usage, agent=entry.agent, branch=entry.branch))
        found = check.refusal(guardrails)
        if isinstance(entry, AssistantMessage) and (found or check.text != entry.text):
            entry.extra, entry.output = {}, None  # its reasoning may hold the same words
            if not found and entry.answers and member.output:
                entry.output, problem = member.output.read(check.text)
                found = (REFUSAL["output"], f"a rewrite, after which {problem}") if problem else None
        entry.text = check.text
        if found:
            entry.withheld, (entry.text, entry.blocked_by) = entry.text, found
            if isinstance(entry, AssistantMessage) and not entry.inner:
                entry.calls, entry.relayed = [], None
                break
    return kept


async def _checked_approval(member: Member, journal: Journal, pause: Pause) -> list[Entry]:
    """A request that cannot be shown cannot be approved, so its call is refused."""
    guardrails, check = unique(member.hooks.output), Check(journal, "output", pause.text)
    if pause.text:
        await check.run(member, guardrails, guardrails)
    shown = replace(pause, text=check.text)
    if pause.arguments and not check.blocks:
        shown.arguments = await check.run_on_data(member, guardrails, guardrails, pause.arguments)
    spent = [Spent(usage=check.usage, agent=pause.agent, branch=pause.branch)] if check.usage.calls else []
    if not (found := check.refusal(guardrails)):
        return [*spent, shown]
    refusal = ToolResult(text=_CANNOT_BE_SHOWN, call=pause.call, tool=pause.tool, outcome="refused", guarded=True)
    return [*spent, replace(refusal, agent=pause.agent, branch=pause.branch, blocked_by=found[1])]


async def checked_error(roster: Roster, journal: Journal, error: str) -> str:
    """An error may quote a model or a tool. Rules are left out, since their model may be what has failed."""
    functions, _ = functions_and_rules(unique(one for member in roster.members.values() for one in member.hooks.output))
    await (check := Check(journal, "output", error)).run(roster.member(None), functions, functions)
    return "The turn failed, and a guardrail withheld the cause. Its trace has it." if check.blocks else check.text


async def why_barred(roster: Roster, member: Member, journal: Journal, call: Call) -> str | None:
    """Why a handoff must not be made: its task may repeat a message that its target has blocked."""
    if call.name not in member.edges or not (task := str(call.arguments.get("task") or "")):
        return None
    target = roster.member(member.edges[call.name].target)
    return None if await may_read(target, journal, task) else f"The guardrails of {target.name} block that task."


async def may_read(member: Member, journal: Journal, text: str) -> bool:
    """If a member blocked a message that colleagues read, their text may repeat it, so its guardrails check that."""
    if member.name not in journal.state.turns[-1].barred:
        return True
    await (check := Check(journal, "input", text)).run(member, unique(member.hooks.input), member.hooks.input)
    if check.usage.calls:
        journal.add(Spent(usage=check.usage, agent=member.name))
    return not check.blocks
