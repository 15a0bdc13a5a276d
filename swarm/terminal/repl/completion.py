"""Completing slash commands and their arguments."""

from collections.abc import Iterable
from contextlib import suppress

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from swarm.models import embedded
from swarm.runtime.mailbox.listing import waiting_in
from swarm.support.errors import SwarmError
from swarm.terminal.output import exact_json, one_line
from swarm.terminal.repl.commands import COMMANDS
from swarm.terminal.repl.facts import memories_in
from swarm.terminal.session import Session


class CommandCompleter(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        name, space, typed = document.text_before_cursor.partition(" ")
        options: list[tuple[str, str]] = []
        if name.startswith("/") and not space:
            typed, options = name, [(known, command.does) for known, command in COMMANDS.items()]
        elif name in ("/agent", "/wrong"):
            options = [(agent.name, agent.description) for agent in self._session.runtime.team.agents]
        elif name == "/attach":
            for found in PathCompleter(expanduser=True).get_completions(Document(typed), complete_event):
                yield Completion(found.text, display=one_line(found.display_text))
        elif name == "/set":
            with suppress(SwarmError):
                options = [(f"{known}=", exact_json(value)) for known, value in self._session.chat.values.items()]
        elif name == "/model":
            options = [(known, "in the team file") for known in self._session.runtime.team.models]
            options += [
                (embedded.LOCAL, "embedded"),
                *((known, weights.name) for known, weights in embedded.NAMES.items()),
            ]
        elif name == "/resume":
            with suppress(SwarmError):
                rows = self._session.store.starting_with(typed, 30) if typed else self._session.threads(limit=30)
                options = [(row.thread_id, row.title) for row in rows if self._session.flags.user in (None, row.user)]
        elif name == "/mailbox":
            with suppress(SwarmError):
                waiting = waiting_in(self._session.store, self._session.chat.thread_id, self._session.audience())
                options = [(f"cancel {one['id']}", one["text"]) for one in waiting if one["kind"] == "timer"]
        elif name == "/forget":
            with suppress(SwarmError):
                options = [(fact["id"], fact["fact"]) for fact in memories_in(self._session)]
        for option, about in options:
            if option.startswith(typed):
                yield Completion(option, -len(typed), display_meta=one_line(about))
