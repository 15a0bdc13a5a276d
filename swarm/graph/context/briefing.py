"""The team and the conversation as data, for the embedded model."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import islice
from typing import Any, Literal

from swarm.graph.calls.allowed import AllowedCalls
from swarm.graph.context import view
from swarm.graph.context.attached import with_documents
from swarm.graph.context.prompt import day_in
from swarm.graph.roster import Member, Roster
from swarm.log.entries import (
    AppEvent,
    AssistantMessage,
    Entry,
    HeldMessage,
    Passages,
    PersonMessage,
    Task,
    ToolResult,
    Transfer,
    is_users_message,
)
from swarm.log.state import ThreadState
from swarm.models.briefing import Briefing, Exchange, Profile, Step
from swarm.support.errors import SwarmError
from swarm.tools.tool import TRANSFER

DOCUMENT_CHARACTERS = 3000
FEW_PASSAGES = 24
_KINDS: dict[str, Literal["result", "failure", "handoff", "report"]] = {
    "ok": "result",
    "handoff": "handoff",
    "report": "report",
}


def briefing(
    roster: Roster,
    member: Member,
    branch: str,
    allowed: AllowedCalls,
    state: ThreadState,
    notes: dict[str, str],
    facts: dict[str, date],
    prompt: str,
) -> Briefing:
    turns = [view.visible(turn, member, branch) for turn in state.turns]
    moves = [entry for entry in turns[-1] if isinstance(entry, Transfer | Task) and entry.branch == branch]
    handed = [move for move in moves if move.holder == member.name]
    task = next((move.text for move in (*handed[-1:], *(m for m in moves if isinstance(m, Task))) if move.text), None)
    *history, turn = (exchange for turn in turns for exchange in _exchanges(turn, member))
    found = [entry for entry in turns[-1] if isinstance(entry, Passages) and entry.agent == member.name]
    today = day_in(state.timezone)
    return Briefing(
        me=member.profile,
        prompt=prompt,
        colleagues=tuple(
            other if other.via in allowed.tools else replace(other, via=None) for other in member.colleagues
        ),
        history=tuple(exchange for exchange in history if exchange.said),
        turn=turn if turn.said else replace(turn, user=task or ""),
        task=task,
        supervises=member.supervision is not None,
        notes=notes,
        facts=tuple(fact if learnt >= today else f"{fact} (learnt on {learnt})" for fact, learnt in facts.items()),
        passages=tuple(
            (one["number"], f"{one['title']}\n{one['passage']}") for entry in found[-1:] for one in entry.passages
        ),
        today=today,
        search=partial(_passages, roster.team.embedding_model),
        contents=partial(_contents, roster.team.embedding_model),
        learnt=member.learnt,
        summary=state.summary_for(member.name) if member.agent.context != "task" else "",
    )


def _passages(encoder: str | None, colleague: Profile, text: str) -> list[str]:
    """They only decide who gets the request. The colleague looks them up again, and reports a folder that fails."""
    from swarm.knowledge.folder import folder_at

    with suppress(SwarmError):
        found = (passage for folder in colleague.folders for passage in folder_at(folder, encoder).search(text))
        return [f"{passage.title}\n{passage.text}" for passage in found]
    return []


def _contents(encoder: str | None, agent: Profile) -> list[str]:
    """As with `_passages`, none is shown to the user unless the agent's own lookup finds it."""
    from swarm.knowledge.folder import folder_at

    with suppress(SwarmError):
        found = (passage for folder in agent.folders for passage in folder_at(folder, encoder).passages())
        if len(few := list(islice(found, FEW_PASSAGES + 1))) <= FEW_PASSAGES:
            return [f"{passage.title or passage.file}\n{passage.text}" for passage in few]
    return []


def _exchanges(turn: list[Entry], member: Member) -> Iterator[Exchange]:
    """What comes after a person's answer starts another exchange."""
    replies = (entry for entry in turn if isinstance(entry, AssistantMessage))
    calls = {call.id: (call.arguments, number) for number, reply in enumerate(replies) for call in reply.calls}
    start, answered = 0, False
    for at, entry in enumerate(turn):
        if answered and isinstance(entry, HeldMessage | AppEvent):
            yield _exchange(turn[start:at], member, calls)
            start, answered = at, False
        answered |= isinstance(entry, PersonMessage)
    yield _exchange(turn[start:], member, calls)


def _exchange(entries: list[Entry], member: Member, calls: dict[str, tuple[dict[str, Any], int]]) -> Exchange:
    """The model knows the agents of its own team by their short names."""
    prefix, steps = member.name.removesuffix(member.agent.name), []
    for entry in entries:
        if entry.answers or isinstance(entry, PersonMessage):
            steps.append(Step((entry.speaker or "").removeprefix(prefix), "answer", entry.text))
        elif isinstance(entry, ToolResult) and entry.call in calls:
            agent, kind = (entry.author or entry.agent or "").removeprefix(prefix), _KINDS.get(entry.outcome, "failure")
            mendable = entry.outcome in ("error", "refused") and not entry.guarded
            tool = TRANSFER + entry.worker if entry.worker else entry.tool
            steps.append(
                Step(agent, "closed" if entry.guarded else kind, entry.text, tool, *calls[entry.call], mendable)
            )
    said = (with_documents(entry, DOCUMENT_CHARACTERS) for entry in entries if is_users_message(entry))
    events = (entry.marked for entry in entries if isinstance(entry, AppEvent))
    return Exchange("\n".join(said), tuple(steps), "\n".join(events))
