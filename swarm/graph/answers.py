"""From a caller's decisions and answers to the entries that let paused calls go on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from swarm.attachments import Attachment
from swarm.errors import Conflict, Forbidden, UsageError
from swarm.graph.allowed_calls import fault_in
from swarm.graph.guardrails import checked_message
from swarm.graph.journal import Journal
from swarm.graph.seats import Roster
from swarm.log import closing
from swarm.log.entries import Answer, Entry, Notice, Pause, Spent, UserMessage
from swarm.log.state import ThreadState, changes
from swarm.record import Call, to_json
from swarm.requests import Finish
from swarm.team.resolved import require


def answers_in(request: Finish, roster: Roster, state: ThreadState, paused: bool, crashed: bool) -> list[Entry]:
    """A yes or an answer covers only the calls that were shown, never one that has come up since."""
    waiting, given = state.turn.pauses, dict[str, Any]()
    for needs, value in (("approval", request.approve), ("input", request.answer)):
        if value is None:
            continue
        alike = [call for call, pause in waiting.items() if pause.needs == needs]
        alike = [call for call in alike if request.operator or waiting[call].answerer == "user"] or alike
        shown = [call for call in alike if call in request.shown]
        if alike and not shown and paused:
            raise Conflict("What waits now is not what was shown. Read the pending calls, and decide on those.")
        if not alike and (needs == "input" or waiting or state.turn.with_person):
            raise UsageError(f"Nothing waits for {'an answer' if needs == 'input' else 'approval'} in this thread.")
        given |= dict.fromkeys(shown[:1] if needs == "input" else shown, value)
    # After a crash, the same decisions may come again for calls that already have theirs.
    decided = {entry.call for entry in state.entries if isinstance(entry, Pause)} - waiting.keys()
    allowed = [call for call, pause in waiting.items() if request.operator or pause.answerer == "user"]
    if any(call in waiting and call not in allowed for call in (*given, *request.decisions)):
        raise Forbidden("That waits for a member of staff, and only an operator can decide it.")
    for call, verdict in request.decisions.items():
        if call not in decided or not crashed:
            require(call, allowed, "The decision", "a call that waits for one")
            given[call] = _checked(roster, waiting[call], verdict)
    return [closing.answer(waiting[call], value, request.operator) for call, value in given.items()]


def _checked(roster: Roster, pause: Pause, verdict: Any) -> Any:
    if pause.needs == "input":
        return changes({}, {"answer": verdict}).get("answer")
    if isinstance(verdict, Mapping):
        verdict = changes({}, verdict) | {name: None for name in verdict if verdict[name] is None}
        if problem := fault_in(roster.seat(pause.agent), Call(pause.tool, verdict)):
            raise UsageError(f"{pause.tool} cannot be called like that. {problem}")
    elif not isinstance(verdict, bool | str):
        raise UsageError(f"A decision is true, false, a reason or edited arguments, not {verdict!r:.80}.")
    return verdict


async def past_guardrails(
    roster: Roster, journal: Journal, answers: list[Entry], files: Sequence[Attachment] = ()
) -> tuple[list[Entry], bool]:
    """An answer and a reason for saying no are the user's words too. Also says whether any was rewritten."""
    kept, rewritten = list[Entry](), False
    for entry in answers:
        said = entry.value if isinstance(entry, Answer) else closing.reason_in(entry)
        if not (said and roster.input_guardrails) and not files:
            kept.append(entry)
            continue
        text = said if isinstance(said, str) else to_json(said)
        checked = await checked_message(roster, journal, UserMessage(text=text, holder=entry.agent), files)
        rewritten |= checked.rewritten
        kept += [Spent(usage=checked.usage)] if checked.usage else []
        if checked.blocked_by:  # the question goes on waiting, and a no stays a no
            refusal = checked.barred[roster.seat(entry.agent).name]
            kept.append(Notice(text=refusal, withheld=checked.withheld, blocked_by=checked.blocked_by))
        if not isinstance(entry, Answer):
            kept.append(replace(entry, text=closing.said_no("" if checked.blocked_by else checked.text)))
        elif not checked.blocked_by:
            kept.append(
                replace(entry, value=_like(said, checked.text) if checked.rewritten else said, parts=checked.parts)
            )
    return kept, rewritten


def _like(said: Any, rewritten: str) -> Any:
    """An answer that was data stays data, where the rewrite has left it readable."""
    try:
        return rewritten if isinstance(said, str) else json.loads(rewritten)
    except ValueError:
        return rewritten
