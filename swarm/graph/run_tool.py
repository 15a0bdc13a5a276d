"""Running one tool call, as a task of its own."""

import asyncio
import json
import time
from typing import Any

from pydantic_core import to_jsonable_python

from swarm import events
from swarm.errors import ToolError, UsageError
from swarm.graph.apart import apart
from swarm.graph.journal import Journal
from swarm.graph.seats import Seat
from swarm.graph.state import thread_of
from swarm.record import Call, Entry, Outcome, check_depth, clip, to_json
from swarm.secrets import redact, redact_error
from swarm.team.tool import OutcomeUnknown, Thread

MAX_VALUES_CHARACTERS = 1_000_000
_CAUTION = "It may have taken effect, so do not repeat it unasked."


async def run_tool(seat: Seat, job: dict[str, Any], journal: Journal) -> dict[str, Any]:
    call, line = Call(**job["call"]), job["swarm_line"]
    thread = thread_of(job, journal.thread_id)
    about: dict[str, Any] = {"agent": seat.name, "line": line, "call": call.id, "tool": call.name}
    await journal.record([Entry("started", **about)])
    journal.emit(events.ToolCall(id=call.id, agent=seat.name, tool=call.name, arguments=call.arguments, branch=line))
    began = time.monotonic()
    stand_in = await journal.stand_in(call.name)
    outcome, text = await _run(seat, call, thread) if stand_in is None else ("ok", stand_in)
    text = clip(redact(text), seat.limits["result_characters"])
    data = {}
    if outcome != "unknown":  # a tool that timed out may still be changing them
        try:
            data = _changes(job, thread)
        except UsageError as error:
            text += f"\n[The tool's changes to the thread were not saved. {error}]"
    if job["edited"]:
        text = f"[The user changed the arguments to {to_json(call.arguments)}]\n{text}"
    seconds = round(time.monotonic() - began, 3)
    return await journal.record([Entry("tool", text, outcome=outcome, seconds=seconds, data=data, **about)])


def _changes(job: dict[str, Any], thread: Thread) -> dict[str, Any]:
    data = {key: found for key in ("values", "notes") if (found := changed(job[key], getattr(thread, key)))}
    if not all(isinstance(text, str | None) for text in data.get("notes", {}).values()):
        raise UsageError("A note must be text.")
    return data


def changed(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """What turns `before` into `after`, as plain JSON data. None stands for a removed key."""

    def whole(digits: str) -> int:
        if abs(int(digits)) >= 2**63:
            raise ValueError(f"{digits} does not fit in 64 bits")
        return int(digits)

    try:
        check_depth(after)
        text = json.dumps(dict(after), allow_nan=False)
        after = json.loads(text, parse_int=whole)
    except (TypeError, ValueError) as error:
        raise UsageError(f"A thread's values must be JSON data: {error}.") from None
    if len(text) > MAX_VALUES_CHARACTERS:
        raise UsageError(f"A thread's values, like its notes, may take {MAX_VALUES_CHARACTERS:,} characters at most.")
    return {key: after.get(key) for key in (*before, *after) if before.get(key) != after.get(key)}


async def _run(seat: Seat, call: Call, thread: Thread) -> tuple[Outcome, str]:
    async def guarded() -> tuple[Outcome, str]:
        try:
            return "ok", _as_text(await seat.tools[call.name].run(call.arguments, thread))
        except OutcomeUnknown as error:
            return "unknown", f"{error} {_CAUTION}"
        except ToolError as error:
            return "error", redact_error(f"Error: {error}")
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            return "error", redact_error(f"Error: {type(error).__name__}: {error}")

    seconds = seat.agent.timeouts.get(call.name, seat.limits["tool_seconds"])
    # A task of its own, and not awaited once cancelled: a tool may ignore cancellation.
    task = asyncio.create_task(guarded(), context=apart())
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if done and not task.cancelled():
        return task.result()
    cause = "was cancelled" if done else f"timed out after {seconds:g} seconds"
    return "unknown", f"The call {cause}: outcome unknown. {_CAUTION}"


def _as_text(result: Any) -> str:
    if isinstance(result, str):
        return result
    if isinstance(result, bytes):
        return result.decode(errors="replace")
    try:
        return "Done." if result is None else to_json(to_jsonable_python(result, fallback=str))
    except Exception:  # the tool has run, and must not look as if it had failed
        return repr(result)
