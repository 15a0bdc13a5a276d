"""The entries that answer a pause, or that close what an interrupted turn left open."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from swarm.log.entries import MAIN, Answer, AppEvent, AssistantMessage, Entry, Notice, Pause, Stop, ToolResult, calls_in
from swarm.log.turn_state import Branch, TurnState
from swarm.support.errors import Forbidden
from swarm.support.text import clip, to_json
from swarm.tools.tool import WRITE_NOTE

# True is yes, False is no, a string is no with a reason, and a mapping is yes with these arguments.
Verdict = bool | str | Mapping[str, Any]
MOVED_ON = "Not run: the user did not approve it, and moved on."
_OPERATOR_SAID_NO = "Not run: an operator on the staff said no. Tell the user that, and give no reason."
_REASON = " The reason: "
_UNANSWERED = "Not finished: the user did not answer its question, and moved on."
_UNKNOWN = (
    "The turn was interrupted while this ran: outcome unknown. It may have taken effect; do not repeat it unasked."
)
_NO_RESULT = "The client sent no result: outcome unknown. It may have taken effect; do not repeat it unasked."

TAKEN_OVER = "Not run: a member of staff took the conversation over."


def answer(pause: Pause, given: Any, operator: str = "") -> Entry:
    """`given` is a Verdict for an approval, any JSON data for a question, and text or False for a client's call.

    An operator's reason is private.
    """
    about: dict[str, Any] = {"agent": pause.agent, "branch": pause.branch, "call": pause.call, "tool": pause.tool}
    about["by"] = operator
    if pause.needs == "input":
        return Answer(value=given, **about)
    if pause.needs == "result":
        if given is False:
            return ToolResult(text=_NO_RESULT, outcome="unknown", **about)
        return ToolResult(text=given, by_client=True, **about)
    if isinstance(given, Mapping):
        return Answer(arguments=None if given == pause.arguments else dict(given), **about)
    if given is True:
        return Answer(**about)
    if operator or pause.answerer == "operator":
        return ToolResult(text=_OPERATOR_SAID_NO, withheld=str(given or ""), outcome="denied", **about)
    return ToolResult(text=said_no(str(given or "")), outcome="denied", **about)


def said_no(reason: str) -> str:
    return f"Not run: the user said no.{_REASON if reason else ''}{reason}"


def reason_in(denial: Entry) -> str:
    return denial.text.partition(_REASON)[2]


def for_operator(pause: Pause) -> Pause:
    return replace(pause, answerer="operator", on_message="hold", since=time.time())


def unanswered(pause: Pause) -> Entry:
    """The result of a call that would wait, in a turn that is only measured."""
    if pause.needs == "approval":
        return answer(pause, False)
    about: dict[str, Any] = {"agent": pause.agent, "branch": pause.branch, "call": pause.call, "tool": pause.tool}
    return ToolResult(text=f"Not finished: nobody is there to answer. {pause.text}", outcome="error", **about)


def unknown_outcomes(turn: TurnState) -> list[Entry]:
    """Results for what was started and never finished, so that it is not run again."""
    entries: list[Entry] = []
    for branch in turn.branches.values():
        entries += [
            branch.result(call, "unknown", _UNKNOWN) for call in branch.open.values() if call.id in branch.running
        ]
        if "" in branch.running and not branch.ending:
            text = f"{branch.holder} did not finish: outcome unknown."
            entries.append(Stop(text=text, agent=branch.holder, branch=branch.id))
    return entries


def abandon(turn: TurnState, branch: Branch, because: str = "") -> list[Entry]:
    """Results for the open calls of a branch, by default because the user moved on. Close its workers first."""
    entries: list[Entry] = []
    for call in branch.open.values():
        if worker := turn.branches.get(call.id):
            said = worker.ending.text if worker.ending else "The turn ended before this task was finished."
            entries.append(branch.result(call, "error", f"{said}\n{work_done(worker)}".strip()))
        elif call.id in branch.pauses and branch.pauses[call.id].needs == "result":
            entries.append(answer(branch.pauses[call.id], False))
        elif call.id in branch.answers or (call.id in branch.pauses and branch.pauses[call.id].needs == "input"):
            entries.append(branch.result(call, "error", because or _UNANSWERED))
        else:
            unstarted = "Not run: the turn ended before this call started."
            entries.append(
                branch.result(call, "denied", because or (MOVED_ON if call.id in branch.pauses else unstarted))
            )
    return entries


def drop(branch: Branch, promise: ToolResult, reason: str) -> Notice:
    about: dict[str, Any] = {"agent": branch.holder, "branch": branch.id, "call": promise.call}
    detail = f"{reason[:1].upper()}{reason[1:]}" + (f' Its task was "{clip(promise.task, 200)}".' * bool(promise.task))
    return Notice(text=f"The queued handoff to {promise.target} was dropped.", detail=detail, dropped=True, **about)


def dropped_queue(turn: TurnState, reason: str) -> list[Notice]:
    """A notice for each handoff that the turn promised the user and never served."""
    main = turn.branches.get(MAIN)
    return [drop(main, promise, reason) for promise in main.queue] if main else []


def require_no_staff(turn: Iterable[Entry]) -> None:
    """Before a customer withdraws a turn."""
    for entry in turn:
        if entry.by or (isinstance(entry, Pause) and entry.answerer == "operator"):
            raise Forbidden("A member of staff has a part in the last turn, so only an operator can withdraw it.")
        if isinstance(entry, AppEvent):
            raise Forbidden("The last turn served an event, which would be lost, so only an operator can withdraw it.")


def not_approved() -> Notice:
    return Notice(text="That was not a plain yes, so the request has not been approved.", for_customer=True)


def told_again(notice: Notice) -> Notice:
    """A notice about the last turn, for the turn that follows it."""
    return Notice(text=notice.text, detail=notice.detail, for_customer=notice.for_customer)


def work_done(branch: Branch) -> str:
    """What a branch's tools did, for when its own account is missing or more than its last word is wanted."""
    calls, steps = calls_in(branch.entries), []
    for entry in branch.entries:
        if isinstance(entry, ToolResult) and entry.call in calls and entry.outcome not in ("handoff", "refused"):
            arguments = "" if entry.tool == WRITE_NOTE else clip(to_json(calls[entry.call].arguments), 500)
            steps.append(f"- {entry.agent} called {entry.tool}{arguments}: {clip(entry.text, 4000)}")
        elif isinstance(entry, AssistantMessage) and entry.calls and entry.text:
            steps.append(f"- {entry.agent} said: {entry.text}")
    return "\n".join(["Its steps:", *steps]) if steps else ""
