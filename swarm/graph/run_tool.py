"""Running one tool call, as a task of its own."""

import asyncio
import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphInterrupt

from swarm import telemetry
from swarm.graph.calls.returned import Returned, read_result
from swarm.graph.checks.guardrails import checked_entries
from swarm.graph.context import knowledge
from swarm.graph.context.attached import as_part
from swarm.graph.journal import Journal, Work
from swarm.graph.langgraph_internals import RUNTIME, interrupt_answers
from swarm.graph.requests import Cancellation
from swarm.graph.roster import Member, Roster
from swarm.graph.user_code.ambient import graph_state, runtime_for, surroundings
from swarm.graph.user_code.hooks import wrapped
from swarm.log.closing import TAKEN_OVER
from swarm.log.entries import AppEvent, Changed, Entry, Outcome, Pause, ShownResult, Started, ToolResult
from swarm.log.state import thread_changes
from swarm.log.turn_state import Branch
from swarm.support.background import in_thread
from swarm.support.calls import Call
from swarm.support.errors import ToolError, UsageError
from swarm.support.secrets import redact, redact_error, remember_keys
from swarm.support.text import clip, to_json
from swarm.tools.results import Illustrated, as_text
from swarm.tools.tool import CallScope, OutcomeUnknown, Thread, Timer, current_call

_CAUTION = "It may have taken effect, so do not repeat it unasked."
_BEGUN = "Started in the background. It has not ended yet: its result will come later, as an event."
BACKGROUND_SECONDS = 3600


class Question(NamedTuple):
    """The tool called `interrupt`."""

    text: str


async def run_tool(roster: Roster, job: dict[str, Any], journal: Journal) -> dict[str, Any]:
    member, call = roster.members[job["seat"]], Call(**job["call"])
    branch = journal.state.turn.branches[job["swarm_line"]]
    before, thread = (journal.state.values, journal.state.notes), journal.thread(member.name)
    about: dict[str, Any] = {"agent": member.name, "branch": branch.id, "call": call.id, "tool": call.name}
    thread.timers = [] if journal.mailbox else None
    await journal.record(Started(**about))
    if journal.cancellation:
        raise asyncio.CancelledError
    if journal.wanted_by:  # An operator asked during the model's call, which the save above has just revealed.
        await journal.record(branch.result(call, "denied", TAKEN_OVER))
        return journal.update()

    timers: list[Timer] = []
    shown: list[Entry] = []

    async def live() -> list[Entry]:
        began = time.monotonic()
        outcome, given = await _traced(roster, member, branch, call, thread, journal)
        if isinstance(given, Question):
            return [Pause(text=given.text, arguments=call.arguments, needs="input", on_message="answer", **about)]
        entry = result_of(member, branch, call, outcome, given)
        if isinstance(given.text, Illustrated):
            pictures, left_out = await in_thread(given.text.read)
            entry.parts = [as_part(journal, picture) for picture in pictures]
            entry.text = "\n".join([entry.text, *left_out])
        entry.seconds = round(time.monotonic() - began, 3)
        # A tool that timed out may still be changing its copy of the thread.
        if outcome != "unknown" and (member.tools[call.name].access == "write" or given.values or given.notes):
            _note_changes(entry, thread, given, *before)
        if outcome == "ok" and call.name in member.agent.show and not entry.direct:
            text = clip(redact(str(given.text)), member.limits["result_characters"])
            shown.append(ShownResult(text=text, agent=member.name, tool=call.name, parts=entry.parts))
        timers.extend(thread.timers or () if outcome != "unknown" else ())
        return [entry]

    async def in_background(its_timers: list[Timer]) -> list[Entry]:
        [result] = await live()
        its_timers += timers
        return [*_with_result(event, result), *await _showable(member, journal, shown)]

    if call.name in member.agent.background and journal.mailbox and not journal.rehearsal:
        event = AppEvent(agent=member.name, call=call.id, tool=call.name, arguments=call.arguments)
        await journal.mailbox.start_job(branch.result(call, "ok", _BEGUN, background=True), event, in_background)
        return journal.update()
    entries = await journal.perform(Work("tool", member.name, branch.id, call), live)
    entries = await checked_entries(member, journal, entries)
    if journal.mailbox and timers:
        journal.mailbox.set_timers(timers)
    await journal.record(*entries)
    if journal.cancellation:  # The tool was given time to end. Nothing else is.
        raise asyncio.CancelledError
    if shown:
        await journal.record(*await _showable(member, journal, shown))
    return journal.update()


async def _showable(member: Member, journal: Journal, shown: list[Entry]) -> list[Entry]:
    """A result that a guardrail blocks is left out. The agent still has it."""
    return [entry for entry in await checked_entries(member, journal, shown) if not entry.blocked_by]


def _with_result(event: AppEvent, result: Entry) -> list[Entry]:
    """A background call's result, and its changes to the thread."""
    event = replace(event, text=result.text)
    if not isinstance(result, ToolResult):
        return [replace(event, text=f"It stopped, as a background call cannot ask: {result.text}", outcome="error")]
    if result.goto:
        event.text += f"\n[Its handoff to {result.goto} was not made, since it ran in the background.]"
    changed = [Changed(values=result.values, notes=result.notes)] if result.values or result.notes else []
    return [replace(event, outcome=result.outcome, parts=result.parts), *changed]


def result_of(member: Member, branch: Branch, call: Call, outcome: Outcome, given: Returned) -> ToolResult:
    text, goto = clip(redact(str(given.text)), member.limits["result_characters"]), given.goto
    direct = outcome == "ok" and (member.tools[call.name].direct or given.ends) and bool(text.strip())
    if call.id in branch.edited and not direct:
        who = "An operator" if member.guard(call).by_operator else "The user"
        text = f"[{who} changed the arguments to {to_json(call.arguments)}]\n{text}"
    if goto and any(other.name in member.edges for other in branch.open.values()):
        text, goto = f"{text}\n[Its handoff to {goto[0]} was not made, since this reply makes one of its own.]", []
    more = {"goto": next(iter(goto), None), "then": goto[1:], "artifact": given.artifact, "direct": direct}
    return branch.result(call, outcome, text, **more)


def _note_changes(
    result: ToolResult, thread: Thread, given: Returned, values: dict[str, Any], notes: dict[str, str]
) -> None:
    try:
        if not isinstance(thread.values, Mapping) or not isinstance(thread.notes, Mapping):
            raise UsageError("A thread's values must be JSON data, in a dictionary.")
        result.values, result.notes = thread_changes(
            values, notes, {**thread.values, **given.values}, {**thread.notes, **given.notes}
        )
    except UsageError as error:
        result.text += f"\n[The tool's changes to the thread were not saved. {error}]"


async def _traced(
    roster: Roster, member: Member, branch: Branch, call: Call, thread: Thread, journal: Journal
) -> tuple[Outcome, Returned | Question]:
    if not (trace := telemetry.current()):
        return await _run(roster, member, branch, call, thread, journal)
    with trace.agent(member.name, branch.id), trace.tool_call(call) as span:
        outcome, given = await _run(roster, member, branch, call, thread, journal)
        trace.tool_returned(span, outcome, clip(redact(str(given.text)), member.limits["result_characters"]))
    return outcome, given


async def _run(
    roster: Roster, member: Member, branch: Branch, call: Call, thread: Thread, journal: Journal
) -> tuple[Outcome, Returned | Question]:
    async def proceed(given: Mapping[str, Any]) -> Any:
        tool = member.tools[call.name]
        if hooks:  # they may have changed the arguments
            tool.check(given["arguments"])
        return await tool.run(tool.mended(given["arguments"]), thread)

    async def guarded() -> tuple[Outcome, Returned | Question]:
        try:
            state = partial(graph_state, journal, entries, member.agent.name)
            search = partial(knowledge.search, roster, member, branch, journal)
            current_call.set(CallScope(call.id, state, journal.memory, search, thread.timezone))
            shown = {
                "agent": member.name,
                "tool": call.name,
                "arguments": deepcopy(member.tools[call.name].mended(call.arguments)),
            }
            result = await wrapped(journal, hooks, shown, proceed)
            given = read_result(result, {entry.id for entry in entries})
            if isinstance(result, ToolMessage) and result.status == "error":
                return "error", replace(given, text=redact_error(given.text))
            return "ok", given
        except GraphInterrupt as pause:
            return "ok", Question(as_text(pause.args[0][0].value))
        except OutcomeUnknown as error:
            return "unknown", Returned(f"{redact_error(str(error))} {_CAUTION}")
        except ToolError as error:
            return "error", Returned(redact_error(f"Error: {error}"))
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            return "error", Returned(redact_error(f"Error: {type(error).__name__}: {error}"))

    seconds = _time_limit(member, call)
    turns = journal.state.turns if member.tools[call.name].access else []
    entries = [entry for turn in turns for entry in turn.read_by(member.name)]
    hooks = member.tool_hooks.get(call.name, member.hooks.around_tool)
    runtime = runtime_for(journal, member.name, call.name, branch.id)
    context = surroundings(journal, **{RUNTIME: runtime}, **interrupt_answers(branch.answers.get(call.id, [])))
    remember_keys()  # before and after, since the program or the tool itself may set or replace one at any time
    # A tool may ignore cancellation, so it runs in a task that is not awaited once it is cancelled.
    task = asyncio.create_task(guarded(), context=context)
    try:
        done = await _wait(
            task, seconds, Cancellation() if call.name in member.agent.background else journal.cancellation
        )
    finally:
        task.cancel()
    remember_keys()
    if done and not task.cancelled():
        return task.result()
    cause = "was cancelled" if done else f"timed out after {seconds:g} seconds"
    return "unknown", Returned(f"The call {cause}: outcome unknown. {_CAUTION}")


def _time_limit(member: Member, call: Call) -> float:
    usual = member.limits["tool_seconds"]
    if call.name in member.agent.background:
        usual = member.budgets[-1].get("tool_seconds", BACKGROUND_SECONDS)
    return member.agent.timeouts.get(call.name, usual)


async def _wait(tool: "asyncio.Task[Any]", seconds: float, cancellation: Cancellation) -> bool:
    """Whether the tool ended in time. If the turn is cancelled, it waits for as long as the cancellation allows."""
    deadline, cancelled = time.monotonic() + seconds, False
    while not tool.done() and (left := deadline - time.monotonic()) > 0:
        if cancelled and time.monotonic() >= (cancellation.tools_until or 0):
            raise asyncio.CancelledError
        try:
            await asyncio.wait([tool], timeout=min(left, 0.05) if cancelled else left)
        except asyncio.CancelledError:
            cancelled = True
    return tool.done()
