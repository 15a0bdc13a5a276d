"""The thread that a command or the REPL has open, and what can be done with it."""

import shlex
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from swarm.documents.attachments import Attachment
from swarm.events import Event, Turn
from swarm.log.entries import parts_in
from swarm.log.views.audience import CUSTOMER, STAFF, Audience
from swarm.runtime.chat import Chat, moved_to
from swarm.runtime.engine import Running
from swarm.runtime.runtime import Runtime, runtime_for
from swarm.storage.rows import ThreadRow
from swarm.storage.search.threads import Filter
from swarm.storage.store import Store
from swarm.support.calls import Usage
from swarm.support.errors import ModelError, StorageError, SwarmError, UsageError
from swarm.team.load import load_team
from swarm.team.loading.modules import fresh_imports
from swarm.team.spec import has_memory
from swarm.terminal.follower import Follower
from swarm.terminal.output import Output

if TYPE_CHECKING:
    from rich.console import Console


@dataclass(frozen=True)
class Flags:
    """What the command line said. Everything else comes from the thread, the settings or the team file."""

    team: str | None = None
    model: str | None = None
    db: str | None = None
    routing: str | None = None
    fast_routing: bool | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    as_json: bool = False
    user: str | None = None
    attach: Sequence[Attachment] = ()

    def runtime(self, store: Store, thread: str | None) -> Runtime:
        return runtime_for(store, thread, self.team, self.model, self.routing, self.fast_routing)


class Session:
    """A session without a keyboard: it declines every confirmation. `Repl` extends it, and asks the user."""

    shows_operators_calls = False
    is_staff = False

    def __init__(self, output: Output, flags: Flags, store: Store, thread: str | None) -> None:
        self.output, self.flags, self.store = output, flags, store
        self._require_own(thread)
        self.runtime = flags.runtime(store, thread)
        self.chat = self.runtime.chat(thread, values=flags.values, user=flags.user)
        self.attached = tuple(flags.attach)
        self.turns: list[str] = []
        self.ended = False
        self.follower = self._follow()
        self.serves_from = 0.0  # the monotonic time before which it leaves the thread's mail alone
        self._retired: list[Runtime] = []

    @property
    def console(self) -> "Console":
        return self.output.err if self.flags.as_json else self.output.out

    def audience(self) -> Audience:
        """The user of a terminal can set values and name the user, so they get a back end's view."""
        return STAFF if self.is_staff else self.runtime.compile().roster.back_end

    def enter(self, chat: Chat) -> None:
        self.chat = chat
        self.follower = self._follow()
        self.warn_without_user()

    def _follow(self) -> Follower:
        row = self.store.get(self.chat.thread_id)
        return Follower(self.store, self.chat.thread_id, row.last_seq if row else 0)

    def warn_without_user(self) -> None:
        if has_memory(self.runtime.team) and not (self.flags.user or self.chat.user):
            warning = "This thread has no user, so the team remembers nothing of it. Give one with --user ID."
            self.output.note(warning, "yellow")

    def threads(self, words: str = "", limit: int = 20) -> list[ThreadRow]:
        """The latest, or those that hold the words. With --user, only that user's."""
        only = Filter(user_id=self.flags.user)
        if not words:
            return self.store.matching(only, limit)
        return [row for row, _ in self.store.search(words, limit, only, audience=CUSTOMER)]

    def _require_own(self, thread: str | None) -> None:
        user = self.flags.user
        if user and thread and (row := self.store.get(thread)) and row.user not in ("", user):
            raise UsageError(f'The thread "{thread}" belongs to another user than {user}.')

    def resume(self, thread: str) -> None:
        """Enter a saved thread, which may have another team."""
        self._require_own(thread)
        before, self.runtime = self.runtime, self.flags.runtime(self.store, thread)
        self._retire(before)
        self.enter(self.runtime.chat(thread, values=self.flags.values, user=self.flags.user))

    def model_names(self) -> str:
        return ", ".join(choice.name for choice in self.runtime.choices())

    def change_model(self, name: str) -> None:
        """As if the command line had named this model. If it cannot be used, nothing changes."""
        old = self.runtime
        self._adopt(Runtime(old.team, model=name, db=self.store, routing=old.routing, fast_routing=old.fast_routing))
        self.flags = replace(self.flags, model=name)

    def reload(self) -> None:
        """Read the team's files again. If they are broken, the old team stays."""
        old = self.runtime
        if not (source := old.team.source):
            raise UsageError("This team has no file to read again.")
        with suppress(SwarmError):  # This waits for the warm-up, which may still be starting MCP servers.
            old.compile()
        with fresh_imports(source.parent):
            team = load_team(source)
            # The thread keeps its routing, unless that is what was edited.
            routing = self.flags.routing or (old.routing if team.routing == old.team.routing else team.routing)
            new = Runtime(team, model=old.model, db=self.store, routing=routing, fast_routing=old.fast_routing)
            # MCP servers with equal settings are shared, so an edited one restarts only if it is released first.
            old.release()
            self._adopt(new)

    def _adopt(self, runtime: Runtime) -> None:
        try:
            runtime.compile()
            runtime.prepare_models()
        except BaseException:
            runtime.close()
            raise
        before, self.runtime, self.chat = self.runtime, runtime, moved_to(runtime, self.chat)
        self._retire(before)

    def _retire(self, runtime: Runtime) -> None:
        """Closing a runtime would cancel its background calls, so one that has any is released after them."""
        runtime.stop_summaries()
        if runtime.running:
            self._retired.append(runtime)
            runtime.release()
        else:
            runtime.close()

    def background_calls(self) -> list[Running]:
        """Those that run in this process, for whichever thread."""
        running = (one for runtime in (*self._retired, self.runtime) for one in runtime.running)
        return [one for one in running if not (one.thread_id or one.is_summary)]

    def run(self, stream: AsyncGenerator[Event, None]) -> Turn:
        try:
            self.prepare_models()
        except ModelError as error:
            stream = _failing(self.chat.thread_id, str(error))
        turn = self.watch(stream)
        assert turn
        return turn

    def watch(self, stream: AsyncGenerator[Event, None]) -> Turn | None:
        from swarm.terminal.turns import run_turn

        if turn := run_turn(self.output, self.chat, stream, self.audience, self.flags.as_json):
            self.turns.append(turn.status)
            self._mark_seen(turn)
            if turn.status == "needs_human" or turn.pauses.for_operator or (turn.status == "failed" and turn.reply):
                self.announce_waits()
        return turn

    def _mark_seen(self, turn: Turn) -> None:
        self.follower.seen = max(self.follower.seen, turn.seq)

    def show_news(self, follow_up: bool = True) -> bool:
        """Show what other processes have done to the thread. True if there was anything."""
        self._show(news := self.follower.read(self.audience))
        if news and isinstance(turn := news[-1], Turn):
            self.turns.append(turn.status)
            if turn.error:
                self.output.error(turn.error)
            if follow_up:
                self.follow_up(turn)
        return bool(news)

    def _show(self, news: list[Event]) -> None:
        """A person is shown a Turn only if it comes last, because an earlier one's status is out of date."""
        if news:
            from swarm.terminal.turns import display_for

            display = display_for(self.output, self.flags.as_json)
            for event in news:
                if event is news[-1] or self.flags.as_json or not isinstance(event, Turn):
                    display.show(event)

    def prepare_models(self) -> None:
        self.runtime.prepare_models()
        with suppress(UsageError):  # The turn goes on without a folder that has gone, and says so.
            self.runtime.prepare_knowledge()

    def announce_waits(self) -> None:
        """Tell the webhook. The turn is already saved, so a failure here is only a warning."""
        from swarm.runtime.mailbox.webhook import deliver_due

        try:
            deliver_due(self.store)
        except Exception as error:
            cause = str(error) if isinstance(error, SwarmError) else type(error).__name__  # it could quote the URL
            self.output.note(f"The webhook was not told. {cause}", "yellow")

    def say(self, text: str) -> Turn:
        """Send a message with the attached files. They stay attached until a message with them has been saved."""
        stream = self.chat.stream(text, attach=self.attached)
        if not self.attached:
            return self.converse(stream)
        before = row.last_seq if (row := self.store.get(self.chat.thread_id)) else 0
        try:
            return self.converse(stream)
        finally:
            with suppress(StorageError):  # The turn has said what is wrong with the database.
                since = self.store.entries(self.chat.thread_id, after=before)
                if parts_in(one.entry for one in since if one.seq > before):
                    self.attached = ()

    def converse(self, stream: AsyncGenerator[Event, None]) -> Turn:
        self.follow_up(turn := self.run(stream))
        return turn

    def follow_up(self, turn: Turn) -> None:
        """Say what the user can do about a turn that has paused."""
        for call in turn.pauses.approvals:
            if self.shows_operators_calls or not call.for_operator:
                from swarm.terminal.display.listings import call_in_words

                whose = "an operator's " * call.for_operator
                self.output.note(f"{call.agent} waits for {whose}approval of {call_in_words(call)}", "yellow")
                self.output.note(f"Decide with `{self.command('finish', '--approve', '--call', call.id)}`, or --deny.")
        for run in turn.pauses.for_client:
            self.output.note(f"{run.agent} waits for a client to run {run.tool}. The next message gives that up.")
        if question := turn.pauses.question:
            command = self.command("finish", "--answer", "TEXT", "--call", question.id)
            self.output.note(f"The next message answers, and so does `{command}`.")

    def command(self, *verb: str) -> str:
        """A command line for this thread. It repeats the options that the thread does not store, but no password."""
        flags, runtime, name = self.flags, self.runtime, self.chat.thread_id
        row = self.store.get(name)
        needed = {
            "--db": flags.db and self.store.database.label,
            "--model": flags.model,
            "--user": flags.user,
            "--team": flags.team if row and row.team != runtime.reference else None,
            "--routing": runtime.routing if row and row.routing != runtime.routing else None,
        }
        options = [word for flag, value in needed.items() if value for word in (flag, value)]
        if flags.fast_routing is not None:
            options.append("--fast-routing" if flags.fast_routing else "--no-fast-routing")
        return command_for(name, verb, options)

    def confirm(self, question: str) -> bool:
        return False

    def pick_thread(self) -> str:
        raise UsageError("There is no thread to pick from. Name one; /threads lists them.")

    def usage_by_turn(self, last_turns: int | None = None) -> dict[int, Usage]:
        """Undone turns count too: they were paid for."""
        used: dict[int, Usage] = {}
        for row in self.store.entries(self.chat.thread_id, last_turns, undone=True):
            if "usage" in row.stored and (usage := row.entry.usage):
                used[row.turn] = used.get(row.turn, Usage()) + usage
        return used


def command_for(thread: str, verb: Sequence[str], options: Sequence[str]) -> str:
    return shlex.join(["swarm", *verb, *([*options, "--", thread] if thread.startswith("-") else [thread, *options])])


async def _failing(thread_id: str, error: str) -> AsyncGenerator[Event, None]:
    yield Turn(thread_id=thread_id, status="failed", agent=None, error=error)
