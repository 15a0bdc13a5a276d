"""The graph's channels, and the journal of a graph that its user runs directly and whose log lives in them."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.channels import EphemeralValue
from langgraph.config import get_config, get_stream_writer
from langgraph_swarm import SwarmState

from swarm import events
from swarm.documents.attachments import FILE_BLOCKS, Attachment, content_of, read_all
from swarm.graph.checks.guardrails import checked_message
from swarm.graph.journal import Journal
from swarm.graph.roster import Roster
from swarm.graph.user_code.ambient import as_messages
from swarm.log.closing import MOVED_ON, abandon, dropped_queue, told_again
from swarm.log.entries import MAIN, AssistantMessage, Changed, Entry, Notice, ToolResult, UserMessage
from swarm.log.state import ThreadState, merge
from swarm.log.stored import Stored, load
from swarm.log.turn_state import TurnState
from swarm.support.background import in_thread
from swarm.support.calls import Call, new_id
from swarm.support.errors import UsageError
from swarm.support.timezones import check_timezone


def extend_log(log: list[Stored], added: list[Stored]) -> list[Stored]:
    """Append, and let a summary take the place of the turns that it stands for."""
    if log and any(entry["kind"] == "summary" for entry in added):
        return ThreadState.replay([*log, *added]).channels()["swarm_log"]  # type: ignore[no-any-return]
    return [*log, *added]


class Output(SwarmState):
    notes: Annotated[dict[str, str], merge]
    values: Annotated[dict[str, Any], merge]


class State(Output):
    """`swarm_line` names the branch to work in. It is there only in the step for which the scheduler sets it.

    `swarm_blobs` has the attachments that the log names, since such a graph has no database of ours.
    """

    swarm_blobs: Annotated[dict[str, bytes], merge]
    swarm_log: Annotated[list[Stored], extend_log]
    swarm_line: NotRequired[Annotated[str, EphemeralValue]]


class ChannelJournal(Journal):
    """One node's journal. Its entries are saved by the user's checkpointer, and its events go to the custom stream."""

    in_graph_state = True

    def __init__(self, given: Any) -> None:
        super().__init__(str(get_config().get("configurable", {}).get("thread_id", "")), ThreadState.restore(given))
        self._holder = self.state.holder
        told = [str(message.text) for message in given.get("messages", ()) if isinstance(message, SystemMessage)]
        self.instructions = list(dict.fromkeys(told or given.get("swarm_instructions", ())))
        self._saved_blobs: dict[str, bytes] = given.get("swarm_blobs") or {}
        self._blobs |= self._saved_blobs
        self._added: list[Stored] = []
        self._from_messages: set[str] = set()
        self._replaced: list[AnyMessage] = []  # the caller's messages that a guardrail changed

    def emit(self, event: events.Event) -> None:
        get_stream_writer()(event)

    async def save(self, entries: list[Stored], status: str | None, checkpoint: str | None) -> None:
        self._added += entries

    def update(self, last: bool = False) -> dict[str, Any]:
        entries = [load(stored) for stored in self._added]
        update: dict[str, Any] = {"swarm_log": [_without_changes(stored) for stored in self._added]}
        update["messages"] = self._replaced + as_messages(
            entry for entry in entries if entry.id not in self._from_messages
        )
        if self._blobs:
            named = self.blobs_of(self.state.channels()["swarm_log"])
            changed_blobs = {digest: named.get(digest) for digest in named.keys() ^ self._saved_blobs.keys()}
            update |= {"swarm_blobs": changed_blobs} if changed_blobs else {}
        for result in (entry for entry in entries if isinstance(entry, ToolResult | Changed)):
            for key, changed in (("values", result.values), ("notes", result.notes)):
                update |= {key: update.get(key, {}) | changed} if changed else {}
        return update | ({"active_agent": self.state.holder} if self.state.holder != self._holder else {})

    def job(self, **details: Any) -> dict[str, Any]:
        blobs = {"swarm_blobs": self._blobs} if self._blobs and "call" not in details else {}
        return self.state.channels() | details | blobs | {"swarm_instructions": self.instructions}

    async def take_in(self, messages: list[AnyMessage], roster: Roster, holder: str) -> None:
        """Add the messages that a caller or an enclosing graph has added since the graph last ran."""
        check_timezone(self.state.values)
        known = {entry.id for turn in self.state.turns for entry in turn.entries}
        start = next((at + 1 for at in range(len(messages) - 1, -1, -1) if messages[at].id in known), 0)
        if self.state.holder is None:  # An enclosing graph may keep nothing but the messages.
            names = (message.name for message in reversed(messages) if isinstance(message, AIMessage))
            last = roster.members.get(next(names, None) or "")
            holder = roster.starter(last.name) if last and not last.agent.hand_back else holder
        arrived = _as_entries(messages[start:], holder)
        from_user = (message for message in messages[start:] if isinstance(message, HumanMessage))
        refused: list[str] = []
        for place, entry in enumerate(arrived):
            if isinstance(entry, UserMessage):
                arrived[place], refused = await self._checked(roster, entry, next(from_user))
        dropped = []
        if any(isinstance(entry, UserMessage) for entry in arrived):
            arrived[:0] = _given_up(self.state.turn, roster)
            dropped = dropped_queue(self.state.turn, "a new message came first.")
        self._from_messages = {entry.id for entry in arrived}
        self.add(*arrived, announce=False)
        self.add(*map(told_again, dropped), *(Notice(text=text) for text in refused))
        if MAIN not in self.state.turn.branches:
            raise UsageError('The graph needs a message from the user in "messages".')

    async def _checked(self, roster: Roster, entry: UserMessage, message: HumanMessage) -> tuple[Entry, list[str]]:
        """Also returns why files were left out. Raising would fail every later run too, as the message stays."""
        content = message.content if isinstance(message.content, list) else []
        blocks = [one for one in content if isinstance(one, dict) and one.get("type") in FILE_BLOCKS]
        files, refused = await in_thread(partial(_files_in, blocks)) if blocks else ([], [])
        entry.text = "\n".join([entry.text, *(f"({reason})" for reason in refused)])
        checked = await checked_message(roster, self, entry, files)
        if checked.rewritten or checked.blocked_by:
            self._replaced.append(HumanMessage(checked.text, id=entry.id))
        return checked, refused


def _files_in(blocks: list[dict[str, Any]]) -> tuple[list[Attachment], list[str]]:
    files, refused = list[Attachment](), []
    for block in blocks:
        try:
            if not (content := content_of(block)):
                raise UsageError("It holds no base64 data, and URLs are never fetched.")
            files = list(read_all([*files, content]))
        except UsageError as error:
            refused.append(f"An attachment was left out. {error}")
    return files, refused


def _given_up(turn: TurnState, roster: Roster) -> Iterator[Entry]:
    """Results for the open calls that are known not to be under way. Any other may have run without a checkpoint."""
    for branch in turn.branches.values():
        member = roster.member(branch.holder)
        for call, result in zip(branch.open.values(), abandon(turn, branch), strict=True):
            if member.guard(call).approve and call.id not in branch.approved:
                yield branch.result(call, "denied", MOVED_ON)
            elif call.id in branch.pauses or (call.name in member.edges and call.id not in turn.branches):
                yield result


def _without_changes(stored: Stored) -> Stored:
    """Leave out what other channels already hold, and blocked text, which callers must not see in the state."""
    if "data" not in stored:
        return stored
    left_out = ("values", "notes", "artifact", "withheld", "detail")
    return stored | {"data": {k: v for k, v in stored["data"].items() if k not in left_out}}


def _as_entries(messages: list[AnyMessage], holder: str) -> list[Entry]:
    entries: list[Entry] = []
    call_ids: dict[str | None, str] = {}
    for message in messages:
        about: dict[str, Any] = {"text": str(message.text), "id": message.id or new_id()}
        if isinstance(message, HumanMessage):
            entries.append(UserMessage(holder=holder, **about))
        elif isinstance(message, AIMessage):
            calls = [Call(call["name"], call["args"]) for call in message.tool_calls]
            call_ids |= {old["id"]: new.id for old, new in zip(message.tool_calls, calls, strict=True)}
            entries.append(AssistantMessage(agent=message.name, calls=calls, **about))
        elif isinstance(message, ToolMessage):
            about |= {"tool": message.name or "", "call": call_ids.get(message.tool_call_id, "")}
            entries.append(ToolResult(outcome="error" if message.status == "error" else "ok", **about))
    return entries
