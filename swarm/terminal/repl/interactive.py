"""The REPL at a terminal."""

import asyncio
import signal
import sys
import threading
from contextlib import suppress

from prompt_toolkit.application import create_app_session
from prompt_toolkit.document import Document
from prompt_toolkit.output import create_output
from rich.text import Text

from swarm.events import Turn
from swarm.knowledge.indexing import never_indexed
from swarm.log.views.audience import CUSTOMER
from swarm.log.views.reading import WAITING, last_end, messages_in
from swarm.models.providers.keys import unused_keys
from swarm.pauses import Pauses
from swarm.runtime.chat import Chat
from swarm.runtime.runtime import Runtime
from swarm.storage.rows import CLOSED, PAUSED
from swarm.storage.store import Store
from swarm.support.background import in_thread
from swarm.support.calls import Usage
from swarm.support.errors import SwarmError, UsageError
from swarm.support.text import plural
from swarm.terminal import WARMING, mailbox
from swarm.terminal.display.listings import count, money, print_messages
from swarm.terminal.output import Output, one_line, safe
from swarm.terminal.repl import keyboard
from swarm.terminal.repl.commands import handle
from swarm.terminal.session import Flags, Session

SHOWN_ON_RESUME = 3
WATCH_SECONDS = 1


def run_repl(output: Output, flags: Flags, store: Store, thread: str | None, pick: bool = False) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(130))  # dying at the prompt would leave the terminal raw
    with create_app_session(output=create_output(output.answers if output.answers.isatty() else sys.stderr)):
        if pick and not (thread := keyboard.pick_thread(store, flags.user)):
            raise UsageError("There is no thread to resume. `swarm` starts one.")
        Repl(output, flags, store, thread).loop()


class Repl(Session):
    """The customer's side of a thread. `_draft` holds half-typed text while the prompt is closed to show news."""

    def __init__(self, output: Output, flags: Flags, store: Store, thread: str | None) -> None:
        super().__init__(output, flags, store, thread)
        self._used: dict[int, Usage] = {}
        self._models, self._user = "", flags.user
        self._warmed: object = None
        self._draft: Document | None = None
        self._prompt = keyboard.message_prompt(self, self._toolbar)

    def loop(self) -> None:
        self._greet()
        self.runtime.prepare_models()
        if never_indexed(self.runtime.team):  # Later starts catch up while the user types.
            for warning in self.runtime.prepare_knowledge():
                self.output.note(warning)
        with suppress(KeyboardInterrupt, EOFError):
            self.enter(self.chat)
        while not (self.ended and self._may_leave()):
            line = ""
            try:
                line = self._read()
                if line.strip() or self.attached:
                    self.show_news(follow_up=False)
                    handle(self, line)
            except KeyboardInterrupt:
                continue
            except EOFError:
                self.ended = not line
            except SwarmError as error:
                self.output.error(str(error))
        if self.store.get(self.chat.thread_id):
            self.console.print(safe(f"To come back: {self.command('resume')}"), soft_wrap=True)

    def _may_leave(self) -> bool:
        if calls := len(self.background_calls()):
            self.output.note(f"Leaving stops {plural(calls, 'background call')} that this REPL runs.", "yellow")
            with suppress(KeyboardInterrupt, EOFError):
                self.ended = self.confirm("Leave anyway?")
        if self.ended:
            mailbox.stop_background_calls(self)
        return self.ended

    def _read(self) -> str:
        """Read the next line. When the thread has news, hide the prompt, show the news and restore the prompt."""
        self.console.print()
        while True:
            draft, self._draft, self._prompt.app.erase_when_done = self._draft, None, False
            label = f"you → {self._holder()} › "
            line = keyboard.wait_for(
                self._prompt.prompt_async([("bold", label)], default=draft or "", pre_run=self._open)
            )
            if self._draft is None:
                return line
            if mailbox.catch_up(self):
                self.console.print()

    def _open(self) -> None:
        self._warm()
        self.runtime.in_repl = True
        self._prompt.app.create_background_task(self._watch())

    async def _watch(self) -> None:
        app = self._prompt.app
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            news = bool(self.output.held) or await in_thread(lambda: mailbox.has_news(self))
            if news and not (app.is_done or app.layout.is_searching):
                self._draft, app.erase_when_done = self._prompt.default_buffer.document, True
                app.exit(result="")
                return

    def enter(self, chat: Chat) -> None:
        super().enter(chat)
        row = self.store.get(chat.thread_id)
        self._used, self._user = self.usage_by_turn(), chat.user
        self._models = self.model_names()
        if not row or not row.turns:
            return
        earlier = f", the last {SHOWN_ON_RESUME} shown" if row.turns > SHOWN_ON_RESUME else ""
        self.output.note(f"\nThread {row.thread_id}: {row.title} ({plural(row.turns, 'turn')}{earlier})")
        rows = [one for one in self.store.entries(row.thread_id, SHOWN_ON_RESUME) if one.seq <= row.last_seq]
        self.follower.move_to(row.last_seq, row.status, rows)
        print_messages(self.console, messages_in(rows, CUSTOMER), tools=False)
        if row.status in PAUSED and (wait := last_end([one.entry for one in rows]).wait).get("since"):
            self.console.print(WAITING[wait["kind"]], style="yellow")
        if row.status == "needs_approval":
            self._decide(chat.pauses)
        elif row.status not in (*CLOSED, *PAUSED):
            self._offer_to_finish()

    def _mark_seen(self, turn: Turn) -> None:
        if turn.seq:
            # Show what staff wrote while this turn waited for the lock: everything up to the previous Turn event.
            news = self.follower.read(self.audience, upto=turn.seq)
            ends = [at for at, event in enumerate(news) if isinstance(event, Turn) and event.seq < turn.seq]
            self._show([event for event in news[: max(ends, default=0)] if not isinstance(event, Turn)])

    def follow_up(self, turn: Turn) -> None:
        self._used |= self.usage_by_turn(last_turns=1)
        if turn.status == "needs_approval" and turn.pauses.for_customer and self._draft and self._draft.text:
            self.output.note("A call waits for your approval. /finish asks, and a new message says no.", "yellow")
        elif turn.status == "needs_approval":
            self._decide(turn.pauses)
        elif (
            turn.status not in (*CLOSED, *PAUSED)
            and (row := self.store.get(turn.thread_id))
            and row.status == turn.status
        ):
            self._offer_to_finish()

    def _adopt(self, runtime: Runtime) -> None:
        super()._adopt(runtime)
        self._models = self.model_names()

    def confirm(self, question: str) -> bool:
        return keyboard.confirm(one_line(question, 300))

    def pick_thread(self) -> str:
        return keyboard.pick_thread(self.store, self.flags.user) or super().pick_thread()

    def _decide(self, pending: Pauses) -> None:
        while approvals := pending.for_customer.approvals:
            try:
                decisions = {call.id: keyboard.decide(self.output, call) for call in approvals}
                self.converse(self.chat.stream_finish(decisions=decisions))
                return
            except (KeyboardInterrupt, EOFError):
                self.output.note("Still waiting, also if you leave. /finish asks again, and a new message says no.")
                return
            except UsageError as error:
                self.output.error(str(error))
                pending = self.chat.pauses

    def _offer_to_finish(self) -> None:
        if any(one.kind == "resume" for one in self.store.mail(self.chat.thread_id)):
            self.output.note("The last turn is unfinished, and will be tried again.")
        else:
            self.output.note("The last turn is unfinished. /finish carries it on, and a new message leaves it.")

    def _greet(self) -> None:
        runtime = self.runtime
        about = f" · team {runtime.team.name} · {runtime.routing} routing · model {self.model_names()}"
        self.console.print(Text.assemble(("ringswarm", "bold"), safe(about)))
        if any(choice.weights for choice in runtime.first_choices):
            self.console.print(
                "This embedded model is small, and makes mistakes. For a better one, set OPENAI_API_KEY, "
                "or OPENAI_BASE_URL and SWARM_MODEL.",
                style="yellow",
            )
            if found := unused_keys():
                self.console.print(safe(found), style="yellow", soft_wrap=True)
        self.console.print("/help lists the commands. Ctrl-D leaves.", style="dim")

    def _holder(self) -> str:
        try:
            return self.follower.person or self.chat.agent
        except SwarmError:  # the next turn says what is wrong with the database
            return "?"

    def _toolbar(self) -> str:
        used = sum(self._used.values(), Usage())
        tokens = count(None if used.input is None or used.output is None else used.input + used.output)
        cost = f" · cost {money(used.cost)}" if used.cost else ""
        user = f" · user {self._user}" if self._user else ""
        files = f"attached: {one_line(', '.join(file.name for file in self.attached), 40)} · " if self.attached else ""
        return one_line(f"{files}thread {self.chat.thread_id}{user} · {self._models} · {tokens} tokens{cost}", 300)

    def _warm(self) -> None:
        """Load LangGraph and the model while the user types."""
        runtime = self.runtime

        def load() -> None:
            with suppress(SwarmError):  # the first turn meets the same error, and shows it
                runtime.compile()
                runtime.warm_models()
                runtime.prepare_knowledge(quietly=True)

        if self._warmed is not runtime:
            self._warmed = runtime
            # The pause lets the prompt be drawn first.
            timer = threading.Timer(0.05, load)
            timer.name, timer.daemon = WARMING, True
            timer.start()
