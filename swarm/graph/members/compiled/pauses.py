"""A compiled agent's interrupts as the thread's pauses, with its checkpoint kept in the log until they are answered."""

import base64
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Interrupt

from swarm.graph.journal import Journal
from swarm.graph.members.step import ASK_USER
from swarm.log.entries import Entry, Pause, Suspended, ToolResult
from swarm.log.turn_state import Branch
from swarm.support.calls import Call
from swarm.support.errors import StorageError
from swarm.tools.results import as_text


def pauses_for(interrupt: Interrupt, branch: Branch) -> tuple[dict[str, Any], list[Call], list[Pause]]:
    """The requests of HumanInTheLoopMiddleware are approvals. Any other interrupt is a question."""
    value = interrupt.value if isinstance(interrupt.value, Mapping) else {}
    form = "decisions" if "action_requests" in value else "decision" if value.get("type") == "tool_approval" else "text"
    actions = {"decisions": value.get("action_requests", ()), "decision": [value], "text": []}[form]
    calls = [Call(action["name"], dict(action["args"])) for action in actions] or [Call(ASK_USER)]
    pauses = [
        Pause(agent=branch.holder, branch=branch.id, call=call.id, tool=call.name, arguments=call.arguments)
        for call in calls
    ]
    if form == "text":
        pauses[0].text, pauses[0].needs, pauses[0].on_message = as_text(interrupt.value), "input", "answer"
    return {"id": interrupt.id, "form": form, "calls": [call.id for call in calls]}, calls, pauses


def answers_to(suspended: Suspended, branch: Branch) -> tuple[dict[str, Any], list[Entry]]:
    """What to resume the graph with, and results for the calls that stood for its interrupts."""
    refused = {entry.call: entry.text for entry in branch.entries if isinstance(entry, ToolResult)}

    def decision(name: str) -> dict[str, Any]:
        if name in refused:
            return {"type": "reject", "message": refused[name]}
        edit = {"name": branch.open[name].name, "args": branch.open[name].arguments}
        return {"type": "edit", "edited_action": edit} if name in branch.edited else {"type": "approve"}

    resume: dict[str, Any] = {}
    for one in suspended.interrupts:
        first = one["calls"][0]
        if one["form"] == "text":
            resume[one["id"]] = refused.get(first) or branch.answers[first][-1]
        else:
            decisions = [decision(name) for name in one["calls"]]
            resume[one["id"]] = {"decisions": decisions} if one["form"] == "decisions" else decisions[0]
    said = {name: f"The answer: {as_text(given[-1])}" for name, given in branch.answers.items()}
    return resume, [branch.result(call, "ok", said.get(call.id, "Approved.")) for call in branch.open.values()]


async def dump_checkpoints(saver: InMemorySaver, digests: Iterable[str], journal: Journal) -> str:
    """The attachments that have these digests are stored already, so a mark takes the place of each."""
    saved = [
        [
            one.config["configurable"],
            one.parent_config and one.parent_config["configurable"],
            *one[1:3],
            one.pending_writes,
        ]
        for one in saver.list(None)
    ]
    kind, data = saver.serde.dumps_typed(saved)
    marked = []
    for digest in sorted(digests):
        mark, encoded = await _mark_and_base64(digest, journal)
        if encoded in data and mark not in data:
            data = data.replace(encoded, mark)
            marked.append(digest)
    return ":".join([kind, base64.b64encode(zlib.compress(data)).decode(), *marked])


async def load_checkpoints(text: str, journal: Journal) -> tuple[InMemorySaver, set[str]]:
    """Also returns the digests of the attachments in them."""
    saver, (kind, packed, *marked) = InMemorySaver(), text.split(":")
    data = zlib.decompress(base64.b64decode(packed))
    for digest in reversed(marked):
        data = data.replace(*await _mark_and_base64(digest, journal))
    saved: Sequence[Any] = saver.serde.loads_typed((kind, data))
    for own, parent, checkpoint, metadata, writes in reversed(saved):
        before = {"checkpoint_ns": own["checkpoint_ns"], **(parent or {}), "thread_id": journal.thread_id}
        config = saver.put({"configurable": before}, checkpoint, metadata, checkpoint["channel_versions"])
        for task, own_writes in groupby(sorted(writes or (), key=lambda write: write[0]), lambda write: write[0]):
            saver.put_writes(config, [(channel, value) for _, channel, value in own_writes], task)
    return saver, set(marked)


async def _mark_and_base64(digest: str, journal: Journal) -> tuple[bytes, bytes]:
    if not (data := await journal.blob(digest)):
        raise StorageError(f'The attachment {digest} of "{journal.thread_id}" is missing. Restore it from a backup.')
    return f"<attachment {digest}>".encode(), base64.b64encode(data)
