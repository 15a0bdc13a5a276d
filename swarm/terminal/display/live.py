"""Showing a turn in a terminal, with its answer as Markdown while it is written."""

import asyncio
from typing import Self

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from swarm import events
from swarm.terminal.display.lines import Display
from swarm.terminal.display.markdown import Prose, answer, settled, speaker
from swarm.terminal.output import Output, one_line, source_lines

REDRAW_SECONDS = 0.08


class LiveDisplay(Display):
    """For a terminal. Finished blocks of an answer are printed once; only the block being written is redrawn."""

    def __init__(self, output: Output, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(output)
        self._console = output.out
        self._spinner = Spinner("dots", style="dim")
        self._speaking, self._printed, self._tail = False, "", ""
        self._drawn: tuple[str, int, SegmentLines] | None = None
        self._working: set[str] = set()
        # Redrawn from the event loop: Rich's own refresh thread races with printing, and erases lines.
        self._live = Live(self, console=self._console, transient=True, redirect_stdout=False, auto_refresh=False)
        self._loop = loop

    def __enter__(self) -> Self:
        self._live.start()
        self._redraw()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._withdraw()
        self._live.stop()

    def _redraw(self) -> None:
        self._live.refresh()
        self._timer = self._loop.call_later(REDRAW_SECONDS, self._redraw)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if tail := self._tail:
            if not self._drawn or self._drawn[:2] != (tail, options.max_width):
                lines = console.render_lines(Prose(tail[-20_000:]), options.update(height=None), pad=False)
                self._drawn = tail, options.max_width, SegmentLines(lines[2 - console.height :], new_lines=True)
            yield self._drawn[2]
        busy = f"{len(self._working)} at work · " if self._working else ""
        self._spinner.update(text=Text(f"{busy}Ctrl-C cancels", "dim"))
        yield self._spinner

    def show(self, event: events.Event) -> None:
        match event:
            case events.Text(branch=""):
                self._add_text(event.agent, event.text)
            case events.Message(branch=""):
                self._conclude(event.agent, event.text)
                for line in source_lines(event.sources):
                    self._console.print(line, style="dim", soft_wrap=True)
            case _:
                if isinstance(event, events.Retry | events.Turn) and not getattr(event, "branch", ""):
                    self._withdraw()
                elif isinstance(event, events.Handoff) and event.reason == "delegation":
                    self._working.add(event.branch)
                elif isinstance(event, events.ToolResult):
                    self._working.discard(event.id)
                super().show(event)

    def _refuse(self, refusal: str) -> None:
        """Print nothing: the refusal has just been shown as a notice."""

    def _wait(self, sentence: str) -> None:
        self._console.print(sentence, style="yellow")

    def _ask(self, agent: str, question: str) -> None:
        self._console.print(answer(agent, question))

    def _add_text(self, agent: str, text: str) -> None:
        self._introduce(agent)
        tail = self._tail + text
        if "\n" in tail[-len(text) - 1 :] and (end := settled(tail)):
            self._tail, self._printed = tail[end:], self._printed + tail[:end]
            self._console.print(Prose(tail[:end]))
            self._console.print()
        else:
            self._tail = tail

    def _conclude(self, agent: str, text: str) -> None:
        self._introduce(agent)
        rest = text.removeprefix(self._printed)
        self._speaking, self._printed, self._tail = False, "", ""
        self._console.print(Prose(rest))

    def _introduce(self, agent: str) -> None:
        if not self._speaking:
            self._speaking = True
            self._console.print(speaker(agent or "assistant"))

    def _withdraw(self) -> None:
        if self._speaking:
            tail, self._speaking, self._printed, self._tail = self._tail, False, "", ""
            self._console.print(Prose(tail))
            self._console.print("  (unfinished)", style="yellow")

    def _line(self, text: str, branch: str = "", style: str = "dim", width: int = 160) -> None:
        line = "  " + one_line(self._branches.get(branch, "") + text, width)
        self._console.print(line, style=style, no_wrap=style == "dim", overflow="ellipsis" if style == "dim" else None)
