"""Showing a turn's events as lines of text."""

from typing import Self

from swarm import events
from swarm.log.views.reading import WAITING
from swarm.log.views.sources import to_list
from swarm.log.views.trace import describe, show_arguments
from swarm.storage.rows import PAUSED
from swarm.terminal.output import Output, one_line, source_lines
from swarm.tools.tool import TRANSFER


class Display:
    """For pipes and for --json: progress as lines on standard error, and each answer once it is whole."""

    def __init__(self, output: Output, as_json: bool = False) -> None:
        self._output, self._as_json = output, as_json
        self._branches: dict[str, str] = {}
        self._workers: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def show(self, event: events.Event) -> None:
        match event:
            case events.Message(branch="", answer=True):
                if not self._as_json:
                    sources = "\n".join(source_lines(to_list(event.text, event.sources)))
                    self._output.write(f"{event.text}\n\n{sources}" if sources else event.text)
            case events.Message(branch=""):
                self._output.note("\n".join([f"{event.agent}: {event.text}", *source_lines(event.sources)]))
            case events.Handoff():
                if event.reason == "delegation":  # workers are numbered, so that their lines can be told apart
                    self._branches[event.branch] = f"[{len(self._branches) + 1}] "
                    team = event.source.rpartition("/")[0] + "/"
                    self._workers[event.branch] = event.target.removeprefix(team).split("/")[0]
                step = {"kind": "handoff", "agent": event.source, "to": event.target, "reason": event.reason}
                what, task = describe(step | {"text": event.task})
                self._line(_with(what, task), event.branch)
            case events.ToolCall():
                self._line(f"• {event.tool}({show_arguments(event.arguments)})", event.branch)
            case events.ToolResult(outcome="report"):
                worker = self._workers.get(event.id) or event.tool.removeprefix(TRANSFER)
                self._line(_with(f"✓ {worker} reports", event.text), event.id)
            case events.Progress():
                self._line(f"… {event.tool or event.agent}: {event.text}", event.branch)
            case events.ToolResult(outcome="ok"):
                self._line(_with(f"✓ {event.tool}", event.text), event.branch)
            case events.ToolResult():
                branch = event.id if event.id in self._branches else event.branch
                self._line(_with(f"✗ {event.tool}", event.text), branch, "yellow", 400)
            case events.Retry():
                when = f" in {event.wait:.1f} s" if event.wait else ""
                self._line(_with(f"↻ {event.agent} is asked again{when}", event.reason), event.branch, "yellow", 400)
            case events.Notice():
                self._line(f"! {event.text}", "", "yellow", 1000)
            case events.Turn() if self._as_json:
                self._output.json(event.as_dict())
            case events.Turn():
                self._end(event)

    def _end(self, turn: events.Turn) -> None:
        """Show the parts of the reply that no Message carries, and a tool's question."""
        waiting = next((text for text in WAITING.values() if turn.status in PAUSED and turn.reply.endswith(text)), "")
        if turn.notices and turn.reply.removesuffix(waiting).strip() == turn.notices[-1].strip():
            self._refuse(turn.notices[-1])
        if waiting:
            self._wait(waiting)
        if call := turn.pauses.question:
            self._ask(call.agent or "", call.question)

    def _refuse(self, refusal: str) -> None:
        self._output.write(refusal)

    def _wait(self, sentence: str) -> None:
        self._output.write(sentence)

    def _ask(self, agent: str, question: str) -> None:
        self._output.write(question)

    def _line(self, text: str, branch: str = "", style: str = "dim", width: int = 160) -> None:
        self._output.note("  " + one_line(self._branches.get(branch, "") + text, width), style)


def _with(what: str, detail: str) -> str:
    return f"{what}: {detail}" if detail else what
