"""Running a turn for someone at a terminal or a pipe."""

import sys
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import TYPE_CHECKING

from swarm.events import Event, Turn
from swarm.log.views.audience import Audience
from swarm.runtime.chat import Chat
from swarm.support.errors import StorageError
from swarm.terminal.loop import event_loop, on_signals
from swarm.terminal.output import Output

if TYPE_CHECKING:
    from swarm.terminal.display.lines import Display

EXIT_CODES = {
    "done": 0,
    "limited": 0,
    "blocked": 0,
    "failed": 1,
    "needs_approval": 3,
    "needs_input": 3,
    "needs_human": 3,
    "cancelled": 130,
}


def display_for(output: Output, as_json: bool) -> "Display":
    from swarm.terminal.display.lines import Display

    if not _is_live(output, as_json):
        return Display(output, as_json)
    from swarm.terminal.display.live import LiveDisplay  # Markdown is slow to import, and a pipe has no need of it.

    return LiveDisplay(output, event_loop())


def _is_live(output: Output, as_json: bool) -> bool:
    return not as_json and output.answers.isatty()


def run_turn(
    output: Output, chat: Chat, stream: AsyncGenerator[Event, None], audience: Callable[[], Audience], as_json: bool
) -> Turn | None:
    """Show a turn as it runs, if one does. Ctrl-C cancels it. The JSON line has the whole Turn, for a program."""
    display = display_for(output, as_json)

    async def watch() -> Turn | None:
        event = None
        try:
            async with aclosing(stream):
                async for event in stream:
                    if shown := event if isinstance(event, Turn) else audience().event(event):
                        display.show(shown)
        except StorageError as error:
            event = Turn(thread_id=chat.thread_id, status="failed", agent=None, error=str(error))
            display.show(event)
        return event if isinstance(event, Turn) else None

    with on_signals(chat.cancel), _no_echo(_is_live(output, as_json)), display:
        turn = event_loop().run_until_complete(watch())
    if turn and turn.error:
        output.error(turn.error)
    elif turn and turn.status == "cancelled":
        output.note("Cancelled. What had finished is saved.", "yellow")
    return turn


@contextmanager
def _no_echo(wanted: bool) -> Iterator[None]:
    """Hide keys that are typed during a turn, so that they do not garble the display. The next prompt gets them."""
    if not (wanted and sys.stdin.isatty()) or sys.platform == "win32":
        yield
        return
    import termios

    before = termios.tcgetattr(sys.stdin)
    termios.tcsetattr(sys.stdin, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
