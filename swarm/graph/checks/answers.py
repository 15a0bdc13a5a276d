"""From a caller's decisions and answers to the entries that let paused calls go on."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from swarm.documents.attachments import Attachment
from swarm.graph.calls.allowed import fault_in
from swarm.graph.checks.guardrails import checked_message
from swarm.graph.journal import Journal
from swarm.graph.requests import Finish
from swarm.graph.roster import Roster
from swarm.log import closing
from swarm.log.entries import Answer, End, Entry, Notice, Pause, Spent, ToolResult, UserMessage
from swarm.log.state import ThreadState, changes
from swarm.support.calls import Call
from swarm.support.errors import AlreadyDecided, AmbiguousYes, Conflict, Forbidden, UsageError
from swarm.support.secrets import redact
from swarm.support.text import clip, to_json
from swarm.team.resolved import require

_RESULT_BLOCKED = "The client ran it, but a guardrail blocked its result."
_MARK = re.compile(r"\[[^\[\]\"]+\]")


def answers_in(request: Finish, roster: Roster, state: ThreadState, paused: bool, crashed: bool) -> list[Entry]:
    """A yes or an answer covers only the calls that were shown, never one that has come up since."""
    waiting, given = state.turn.pauses, dict[str, Any]()
    for needs, value in (("approval", request.approve), ("input", request.answer)):
        if value is None:
            continue
        alike = calls_for(request, state, needs)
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
            given[call] = _checked(roster, waiting[call], unmasked(state, waiting[call], verdict))
    return [closing.answer(waiting[call], value, request.operator) for call, value in given.items()]


def require_undecided(request: Finish, transcript: Sequence[Entry], may_repeat: bool) -> None:
    """Tell the second to decide a call what the first decided. With `may_repeat`, they can send their own again."""
    asked = {e.call: e for e in transcript if isinstance(e, Pause) and e.needs == "approval"}
    decided: dict[str, Answer | ToolResult] = {}
    for entry in transcript:
        if isinstance(entry, Answer | ToolResult) and entry.call in asked.keys() & request.decisions.keys():
            decided.setdefault(entry.call, entry)
    for call, first in decided.items():
        verdict = request.decisions[call]
        edit = dict(verdict) if isinstance(verdict, Mapping) and verdict != asked[call].arguments else None
        approved, approves = isinstance(first, Answer), verdict is True or isinstance(verdict, Mapping)
        same = approved == approves and (edit is None) == (getattr(first, "arguments", None) is None)
        if not (request.operator or asked[call].answerer == "user") or (
            may_repeat and same and first.by == request.operator
        ):
            continue
        who = (first.by if request.operator else "a member of staff") if first.by else "the customer"
        if not (approved or first.by or first.text.startswith(closing.said_no(""))):
            raise AlreadyDecided("Nothing was decided: that call has been given up, and did not run.")
        how = "approved it with other arguments" if getattr(first, "arguments", None) else "approved it"
        raise AlreadyDecided(f"Nothing was decided: {who} has already {how if approved else 'denied it'}.")


def calls_for(request: Finish, state: ThreadState, needs: str) -> list[str]:
    """The calls that a verdict without ids would cover: the asker's own, or if there are none, the other party's."""
    alike = {call: pause for call, pause in state.turn.pauses.items() if pause.needs == needs}
    asker = "operator" if request.operator else "user"
    return [call for call, pause in alike.items() if pause.answerer == asker] or list(alike)


def require_one_meaning(request: Finish, state: ThreadState, transcript: Sequence[Entry]) -> None:
    """Refuse a yes or an answer without ids that may be a repeat, or come from someone who saw an earlier request.

    `transcript` has undone turns too.
    """
    calls = [call for call in calls_for(request, state, "approval") if call not in request.decisions]
    may_decide = request.operator or all(state.turn.pauses[call].answerer == "user" for call in calls)
    if request.approve and calls and may_decide and not only_ever_asked(calls, transcript):
        raise AmbiguousYes(calls)
    said = [entry.value for entry in state.entries if isinstance(entry, Answer) and entry.value is not None]
    if said[-1:] == [request.answer] and (questions := calls_for(request, state, "input")):
        raise AmbiguousYes(questions[:1])


def only_ever_asked(calls: Sequence[str], transcript: Sequence[Entry]) -> bool:
    """Whether these calls were in every request for approval, and no call of the other party's has been decided."""
    ends = (entry for entry in transcript if isinstance(entry, End))
    asked = [{call.id: call.for_operator for call in end.pending.approvals} for end in ends]
    if not (asked := [shown for shown in asked if shown]) or not calls:
        return True
    decided = {party for shown in asked for call, party in shown.items() if call not in asked[-1]}
    return all(shown.keys() >= set(calls) for shown in asked) and decided <= {asked[-1][calls[0]]}


def unmasked(state: ThreadState, pause: Pause, verdict: Any) -> Any:
    """Edited arguments, with the real value wherever the user left a value that a guardrail had rewritten."""

    def restored(edited: Any, shown: Any, real: Any) -> Any:
        if edited == shown:
            return real
        if isinstance(edited, Mapping) and isinstance(shown, dict) and isinstance(real, dict):
            pairs = dict(zip(shown, real.items(), strict=False))  # A key may have been rewritten too.
            return dict(
                (pairs[key][0], restored(item, shown[key], pairs[key][1])) if key in pairs else (key, item)
                for key, item in edited.items()
            )
        if all(isinstance(one, list) and len(one) == len(edited) for one in (edited, shown, real)):
            return list(map(restored, edited, shown, real))
        if to_json(shown) != to_json(real) and any(mark in to_json(edited) for mark in _MARK.findall(to_json(shown))):
            raise UsageError("That edit keeps a placeholder for hidden text. Write the value in full, or leave it be.")
        return edited

    real = state.turn.branches[pause.branch].open[pause.call].arguments
    if not isinstance(verdict, Mapping) or pause.needs != "approval" or pause.arguments == real:
        return verdict
    return True if verdict == pause.arguments else restored(verdict, pause.arguments, real)


def _checked(roster: Roster, pause: Pause, verdict: Any) -> Any:
    if pause.needs == "input":
        return changes({}, {"answer": verdict}).get("answer")
    if pause.needs == "result":
        if not (isinstance(verdict, str) or verdict is False):
            raise UsageError(f"The client runs {pause.tool}. Give its result as text, or false if there is none.")
        return verdict and clip(redact(verdict), roster.member(pause.agent).limits["result_characters"])
    if isinstance(verdict, Mapping):
        verdict = changes({}, verdict) | {name: None for name in verdict if verdict[name] is None}
        if problem := fault_in(roster.member(pause.agent), Call(pause.tool, verdict)):
            raise UsageError(f"{pause.tool} cannot be called like that. {problem}")
    elif not isinstance(verdict, bool | str):
        raise UsageError(f"A decision is true, false, a reason or edited arguments, not {verdict!r:.80}.")
    return verdict


async def past_guardrails(
    roster: Roster, journal: Journal, answers: list[Entry], files: Sequence[Attachment] = ()
) -> tuple[list[Entry], bool]:
    """An answer, a reason for a no and a client's result are checked as messages. Also says if any was rewritten."""
    kept, rewritten = list[Entry](), False
    for entry in answers:
        by_client = isinstance(entry, ToolResult) and entry.by_client
        said = entry.value if isinstance(entry, Answer) else entry.text if by_client else closing.reason_in(entry)
        if not (said and roster.input_guardrails) and not files:
            kept.append(entry)
            continue
        text = said if isinstance(said, str) else to_json(said)
        checked = await checked_message(roster, journal, UserMessage(text=text, holder=entry.agent), files)
        rewritten |= checked.rewritten
        kept += [Spent(usage=checked.usage)] if checked.usage else []
        if checked.blocked_by:  # the question goes on waiting, and a no stays a no
            refusal = checked.barred[roster.member(entry.agent).name]
            kept.append(Notice(text=refusal, withheld=checked.withheld, blocked_by=checked.blocked_by))
        if by_client and checked.blocked_by:
            kept.append(replace(cast(ToolResult, entry), text=_RESULT_BLOCKED, outcome="error"))
        elif by_client:
            kept.append(replace(cast(ToolResult, entry), text=checked.text, barred=list(checked.barred)))
        elif not isinstance(entry, Answer):
            reason, barred = ("", []) if checked.blocked_by else (checked.text, list(checked.barred))
            kept.append(replace(cast(ToolResult, entry), text=closing.said_no(reason), barred=barred))
        elif not checked.blocked_by:
            value = _like(said, checked.text) if checked.rewritten else said
            kept.append(replace(entry, value=value, parts=checked.parts, barred=list(checked.barred)))
    # A client's result starts an exchange, and a notice about it belongs to that one.
    return sorted(kept, key=lambda entry: not getattr(entry, "by_client", False)), rewritten


def _like(said: Any, rewritten: str) -> Any:
    """An answer that was data stays data, where the rewrite has left it readable."""
    try:
        return rewritten if isinstance(said, str) else json.loads(rewritten)
    except ValueError:
        return rewritten
