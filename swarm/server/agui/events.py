"""A turn's events as those of an AG-UI run."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ag_ui import core
from ag_ui.encoder import EventEncoder

from swarm import events
from swarm.log.views.sources import with_sources
from swarm.pauses import PausedCall, Question
from swarm.server.clients.streaming import BROKE_OFF
from swarm.server.errors import HttpError
from swarm.support.calls import new_id
from swarm.support.text import to_json

_APPROVAL = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object", "description": "With a yes: these replace all of the call's arguments."},
        "reason": {"type": "string", "description": "With a no: the agent is told it."},
    },
    "required": ["approved"],
}


@dataclass
class RunWriter:
    """`announced` has the ids of the calls that the client knows. It is told of none twice, nor of its own results."""

    thread_id: str
    run_id: str
    announced: set[str]
    answered: Collection[str]
    _open: str | None = None
    _streamed: str = ""

    @staticmethod
    def message_id(thread_id: str, message: events.Message) -> str:
        return f"{thread_id}:{message.seq}" if message.seq else new_id()

    def started(self) -> str:
        version = core.PROTOCOL_VERSION
        return _encoded(core.RunStartedEvent(thread_id=self.thread_id, run_id=self.run_id, protocol_version=version))

    def of(self, event: events.Event) -> str:
        match event:
            case events.Text(branch="") if event.text:
                return self._say(new_id(), event.agent, event.text)
            case events.Message(branch=""):
                return self._conclude(event)
            case events.Retry(branch="") if self._open:
                return self._say(self._open, event.agent, BROKE_OFF) + self._close()
            case events.ToolCall():
                return self._announce(event.id, event.tool, event.arguments)
            case events.ToolResult() if event.id in self.announced and event.id not in self.answered:
                name = f"{event.id}:result"
                return _encoded(
                    core.ToolCallResultEvent(message_id=name, tool_call_id=event.id, content=event.text, role="tool")
                )
            case events.Handoff() | events.Notice() | events.Shown():
                return _encoded(core.CustomEvent(name=type(event).__name__.lower(), value=asdict(event)))
            case events.Progress():
                value = {"agent": event.agent, "tool": event.tool, "text": event.text}
                return _encoded(core.CustomEvent(name="progress", value=value))
        return ""

    def finished(self, turn: events.Turn, interrupt_ids: Mapping[str, str]) -> str:
        """A wait for staff is no interrupt, since the client cannot answer it and its user may go on writing."""
        text, calls = self._close(), turn.pauses.for_customer
        for call in (*calls.approvals, *turn.pauses.for_client):
            text += self._announce(call.id, call.tool or "", call.arguments or {})
        interrupts = [_interrupt(interrupt_ids.get(call.id, call.id), call) for call in calls]
        success = core.RunFinishedSuccessOutcome(pending_tool_call_ids=turn.pauses.for_client.ids or None)
        outcome = core.RunFinishedInterruptOutcome(interrupts=interrupts) if calls else success
        return text + _encoded(
            core.RunFinishedEvent(thread_id=self.thread_id, run_id=self.run_id, result=turn.as_dict(), outcome=outcome)
        )

    def failed(self, error: HttpError) -> str:
        return self._close() + _encoded(core.RunErrorEvent(message=str(error), code=error.code))

    def _conclude(self, message: events.Message) -> str:
        rest = with_sources(message.text, message.sources).removeprefix(self._streamed)
        text = self._say(self.message_id(self.thread_id, message), message.agent, rest)
        cited = core.CustomEvent(name="sources", value={"messageId": self._open, "sources": message.sources})
        return text + self._close() + (_encoded(cited) if message.sources else "")

    def _say(self, message_id: str, agent: str, text: str) -> str:
        start = ""
        if not self._open:
            self._open = message_id
            start = _encoded(core.TextMessageStartEvent(message_id=message_id, role="assistant", name=agent or None))
        self._streamed += text
        return start + (text and _encoded(core.TextMessageContentEvent(message_id=self._open, delta=text)))

    def _close(self) -> str:
        closed, self._open, self._streamed = self._open, None, ""
        return _encoded(core.TextMessageEndEvent(message_id=closed)) if closed else ""

    def _announce(self, call: str, tool: str, arguments: Mapping[str, Any]) -> str:
        if call in self.announced:
            return ""
        self.announced.add(call)
        return _encoded(
            core.ToolCallStartEvent(tool_call_id=call, tool_call_name=tool),
            core.ToolCallArgsEvent(tool_call_id=call, delta=to_json(arguments)),
            core.ToolCallEndEvent(tool_call_id=call),
        )


def _interrupt(name: str, call: PausedCall) -> core.Interrupt:
    if isinstance(call, Question):
        schema = {"type": "string"}
        return core.Interrupt(id=name, reason="input_required", message=call.question, response_schema=schema)
    return core.Interrupt(
        id=name, reason="tool_call", message=str(call), tool_call_id=call.id, response_schema=_APPROVAL
    )


def _encoded(*run_events: core.BaseEvent) -> str:
    return "".join(map(EventEncoder().encode, run_events))
