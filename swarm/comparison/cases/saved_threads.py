"""A saved thread as a case. The case expects what happened in the thread, unless a label corrects it."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from swarm.comparison.cases.attribution import before_staff, calls_made, served_by
from swarm.comparison.cases.load import Names
from swarm.comparison.cases.schema import Case, Decision, Expected, Results, Staff, StandIn
from swarm.log.closing import MOVED_ON, reason_in
from swarm.log.entries import (
    Answer,
    AssistantMessage,
    Entry,
    HandOn,
    Pause,
    PersonMessage,
    SetValues,
    Started,
    Stop,
    Suspended,
    Task,
    ToolResult,
    Transfer,
    Wait,
    calls_in,
    opening_messages,
    parts_in,
)
from swarm.log.stored import EntryRow
from swarm.log.views.reading import last_end, turns_in
from swarm.storage.labels import Verdict, verdicts_in
from swarm.storage.mail import team_name
from swarm.storage.search.threads import Filter
from swarm.storage.store import Store
from swarm.support.errors import UsageError
from swarm.tools.tool import FORWARD, SEND_NOTE, TRANSFER, WRITE_NOTE

_EDITED = re.compile(r"\A\[(The user|An operator) changed the arguments to .*\]\n")


def as_line(case: Case) -> str:
    """A line of a file of cases. It is ASCII wherever a character could be taken for a line's end or a command."""
    data = case.model_dump(exclude_defaults=True)
    if case.turns:
        data["turns"] = [{"user": turn["user"], **turn} for turn in data["turns"]]
    line = json.dumps(data, ensure_ascii=False)
    return "".join(one if one.isprintable() else json.dumps(one)[1:-1] for one in line)


def export_case(store: Store, thread_id: str) -> str:
    """A saved thread as one line of a file of cases. Its team is not loaded."""
    return as_line(case_of_thread(store, thread_id))


def rated_cases(store: Store, feedback: str, names: Names | None = None, team: str | None = None) -> list[Case]:
    """The threads that have this feedback and can be cases, the latest first. `team` keeps to one team's."""
    if feedback not in ("good", "bad"):
        raise UsageError(f'feedback should be "good" or "bad", not {feedback!r:.80}.')
    cases = []
    for row in store.matching(Filter(feedback=feedback), None):
        if team is None or team_name(row.team) == team:
            with suppress(UsageError):
                cases.append(case_of_thread(store, row.thread_id, names))
    if not cases:
        raise UsageError(f"No thread{'' if team is None else ' of this team'} has {feedback} feedback.")
    return cases


def case_of_thread(store: Store, prefix: str, names: Names | None = None) -> Case:
    """The saved results replace the tools' calls. Blocked turns are left out, so their text is never exported.

    So are turns that served only events, since a case can send nothing but the user's messages.
    """
    row = store.find(prefix)
    rows = store.entries(row.thread_id)
    tools = names.tools if names else _tools_in([one.entry for one in rows])
    turns, given = list[Expected](), dict[str, Any]()
    for turn, verdict, values in zip(turns_in(rows), verdicts_in(rows), _values_before_turns(rows), strict=True):
        given |= values
        asked = any(not message.blocked_by for message in opening_messages(turn))
        if not asked or any(isinstance(entry, Stop) and entry.barred for entry in turn):
            continue
        expected = _replay_of(turn, tools)
        _expect(expected, turn, verdict, tools, routed=row.routing != "single")
        agents = [agent for agent in expected.agents if names is None or agent in names.agents]
        expected.agent = agents[0] if len(agents) == 1 else agents or None
        expected.set_values, given = given, {}
        turns.append(expected)
    if not turns:
        but = ", other than blocked ones and those for events" if turns_in(rows) else ""
        raise UsageError(f'The thread "{row.thread_id}" has no turns{but}.')
    values = {key: value for key, value in turns[0].set_values.items() if value is not None}
    turns[0].set_values = {}
    # Share results across turns: another routing may make the call in a different turn, and it must not run for real.
    results: Results = {tool: result for turn in reversed(turns) for tool, result in turn.results.items()}
    for one in turns:
        one.results = {tool: result for tool, result in one.results.items() if result != results[tool]}
    return Case(id=row.thread_id, labels="taken from saved threads", values=values, results=results, turns=turns)


def _values_before_turns(rows: list[EntryRow]) -> list[dict[str, Any]]:
    """For each turn, what the caller has set since the one before it began."""
    before, given, seen = list[dict[str, Any]](), dict[str, Any](), {0}
    for row in rows:
        if row.turn and row.turn not in seen:
            seen.add(row.turn)
            before, given = [*before, given], {}
        if isinstance(entry := row.entry, SetValues):
            given |= entry.values
    return before


def _tools_in(entries: list[Entry]) -> set[str]:
    """The team's tools, as far as the log shows them: not handoffs, and not those inside a compiled graph."""
    calls = calls_in(entries)
    inner = set(calls_in(entry for entry in entries if isinstance(entry, AssistantMessage) and entry.inner))
    inner |= _interrupts_in(entries)
    tools = set()
    for entry in entries:
        if isinstance(entry, Started | ToolResult) and entry.call in calls and entry.call not in inner:
            # A handoff may have any name, and can be denied too, but it takes only a task.
            denied = isinstance(entry, ToolResult) and entry.outcome == "denied"
            if isinstance(entry, Started) or (denied and calls[entry.call].arguments.keys() - {"task"}):
                tools.add(entry.tool)
    return {tool for tool in tools if tool not in (FORWARD, SEND_NOTE) and not tool.startswith(TRANSFER)}


def _interrupts_in(entries: list[Entry]) -> set[str]:
    """The calls that stand for what a compiled or remote agent asked."""
    return {call for e in entries if isinstance(e, Suspended) for asked in e.interrupts for call in asked["calls"]}


def _expect(expected: Expected, turn: list[Entry], verdict: Verdict, tools: Collection[str], routed: bool) -> None:
    turn = before_staff(turn)
    served, status = served_by(turn)[0], last_end(turn).status
    if verdict.agent and [member := verdict.agent.split("/")[0]] != served:
        expected.agent = member  # The tools and the status were the wrong agent's.
    elif verdict.good is False or status not in ("done", "needs_human"):
        expected.agent = served if verdict.agent else None
    else:
        called = list(dict.fromkeys(call.name for _, call in calls_made(turn)))
        own = [tool for tool in called if tool in tools]
        expected.tools = own if own or not called else None
        expected.agent = served if routed or verdict.agent else None
        expected.status = "needs_human" if status == "needs_human" else None


def _replay_of(turn: list[Entry], tools: Collection[str]) -> Expected:
    """The user's messages as one, with the tool results, approvals, answers and staff replies of the turn."""
    sent = [message for message in opening_messages(turn) if not message.blocked_by]
    results = _stand_ins(turn, tools)
    # A case holds no files, so it only names them.
    files = [f"(Attached, but left out here: {part.name})" for part in parts_in(sent)]
    said = "\n".join([*(message.text for message in sent), *files])
    expected = Expected(user=said.strip() if files else said, results=results, staff=_staff_in(turn))
    expected.answers = [entry.value for entry in turn if isinstance(entry, Answer) and entry.value is not None]
    approve: dict[str, Any] = {}
    interrupts = _interrupts_in(turn)
    inner = {call.name for call in calls_in(turn).values() if call.id in interrupts}
    for tool, decisions in _decisions(turn).items():
        if tool in inner:  # No result can stand in for a compiled agent's own tool, so replay only denials.
            decisions = [one if isinstance(one, str) else False for one in decisions]
        # Leave out an approval whose call has no saved result, because the replay would run the real tool.
        if any(decisions) and (tool in results or tool not in tools or tool == WRITE_NOTE):
            approve[tool] = decisions[0] if len(decisions) == 1 else decisions
    expected.approve = approve or None
    return expected


def _stand_ins(turn: list[Entry], tools: Collection[str]) -> Results:
    found: dict[str, list[StandIn]] = {}
    results = {entry.call: entry for entry in turn if isinstance(entry, ToolResult)}
    started = {entry.call for entry in turn if isinstance(entry, Started)}
    for call in calls_in(turn).values():
        if call.name not in tools or call.name == WRITE_NOTE or call.id not in started:
            continue
        asked = [e.text for e in turn if isinstance(e, Pause) and e.call == call.id and e.needs == "input"]
        result = results.get(call.id, ToolResult(text="Outcome unknown.", outcome="unknown"))
        stand_in = StandIn(
            text=_EDITED.sub("", result.text),  # A replay that edits the arguments says so itself.
            arguments=call.arguments,
            questions=asked,
            values=result.values,
            notes=result.notes,
            hand_to=[result.goto, *result.then] if result.goto else [],
            direct=result.direct,
            error=result.outcome != "ok",
        )
        found.setdefault(call.name, []).append(stand_in)
    return {tool: list[str | StandIn](many) if len(many) > 1 else _shortest(many[0]) for tool, many in found.items()}


def _shortest(only: StandIn) -> str | StandIn:
    only.arguments = None
    return only.text if only == StandIn(text=only.text) else only


def _decisions(turn: list[Entry]) -> dict[str, list[Decision]]:
    """By tool, in the order of the calls. An operator's reason is private, so it is left out."""
    given: dict[str, Decision] = {}
    for entry in turn:
        if isinstance(entry, Answer) and entry.value is None:
            given[entry.call] = True if entry.arguments is None else entry.arguments
        elif isinstance(entry, ToolResult) and entry.outcome == "denied":
            given[entry.call] = (entry.text != MOVED_ON and reason_in(entry)) or False
    decisions: dict[str, list[Decision]] = {}
    for call in (call for call in calls_in(turn).values() if call.id in given):
        decisions.setdefault(call.name, []).append(given[call.id])
    return decisions


def _staff_in(turn: list[Entry]) -> Staff | None:
    """What a person did before agents had the thread again."""
    start = next((at for at, entry in enumerate(turn) if isinstance(entry, Wait) and not entry.unasked), len(turn))
    said = []
    for entry in turn[start:]:
        if isinstance(entry, PersonMessage):
            said.append(entry.text)
        elif isinstance(entry, Transfer):
            return Staff(reply="\n\n".join(said), hand_to=entry.holder.split("/")[0], task=entry.text)
        elif isinstance(entry, HandOn):
            leader = next((task.agent for task in turn if isinstance(task, Task) and task.branch == entry.branch), None)
            return Staff(reply="\n\n".join(said), hand_to=leader)
    return None
