"""Reading from the keyboard: messages, decisions and choices."""

import json
import os
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.filters import has_completions
from prompt_toolkit.formatted_text import AnyFormattedText
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.shortcuts.choice_input import ChoiceInput
from prompt_toolkit.styles import Style

from swarm.pauses import Approval
from swarm.storage import local_copies
from swarm.storage.search.threads import Filter
from swarm.storage.store import Store
from swarm.support.errors import SwarmError
from swarm.support.text import clean
from swarm.team.spec import Team, members
from swarm.terminal.display.listings import ago
from swarm.terminal.loop import run_on_loop
from swarm.terminal.output import Output, exact_json, one_line, output
from swarm.terminal.repl.completion import CommandCompleter
from swarm.terminal.session import Session

T = TypeVar("T")


def wait_for(prompt: Coroutine[Any, Any, T]) -> T:
    """Background calls go on while a prompt is open."""
    with output().holding_prints():
        return run_on_loop(prompt)


def _ask(question: str, default: str = "") -> str:
    return wait_for(PromptSession[str](question).prompt_async(default=default))


def message_prompt(session: Session, toolbar: Callable[[], AnyFormattedText]) -> PromptSession[str]:
    keys = KeyBindings()

    @keys.add("enter")
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @keys.add("tab", filter=~has_completions)
    def complete(event: KeyPressEvent) -> None:
        # The usual binding does nothing when Tab comes so soon that the menu is still being made.
        buffer = event.current_buffer
        found = list(buffer.completer.get_completions(buffer.document, CompleteEvent()))
        if len(found) == 1:
            buffer.apply_completion(found[0])
        else:
            buffer.start_completion()

    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    return PromptSession(
        history=_history(session),
        completer=CommandCompleter(session),
        key_bindings=keys,
        bottom_toolbar=toolbar,
        reserve_space_for_menu=4,
        prompt_continuation=lambda width, *_: "… ".rjust(width),
        style=Style.from_dict({"bottom-toolbar": "noreverse fg:ansibrightblack"}),
    )


def confirm(question: str) -> bool:
    _forget_typing()
    return _ask(f"{question} [y/N] ").strip().lower() in ("y", "yes")


def pick_thread(store: Store, user: str | None) -> str | None:
    options = [
        (row.thread_id, one_line(f"{row.thread_id} · {ago(row.updated)} · {row.agent} · {row.title}", 120))
        for row in store.matching(Filter(user_id=user), 15)
    ]
    question = "Which thread? (↑ ↓ Enter; Ctrl-C for none)"
    return wait_for(ChoiceInput(message=question, options=options).prompt_async()) if options else None


def decide(output: Output, call: Approval) -> bool | str | dict[str, Any]:
    """Show a call exactly, and read a yes, a no, a reason for no, or other arguments."""
    if call.description:
        output.note(call.description, "bold")
    output.note(f"{call.agent} asks to call {call.tool} with", "bold yellow")
    output.note(exact_json(call.arguments, indent=2), "none")
    _forget_typing()
    while True:
        word, _, rest = _ask("Approve? [y]es, [n]o and why, [e]dit: ").strip().partition(" ")
        word = word.lower().rstrip(",.:")
        if word in ("y", "yes") and not rest:
            return True
        if word in ("n", "no"):
            return rest.strip() or False
        if word in ("e", "edit") and (edited := _edit(output, rest, call.arguments or {})) is not None:
            return edited


def _edit(output: Output, typed: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
    text = typed or _ask("Run it with: ", default=exact_json(arguments))
    try:
        edited = json.loads(text)
    except ValueError as error:
        output.error(f"That is not JSON: {error}.")
        return None
    if not isinstance(edited, dict):
        output.error("The arguments are a JSON object, in braces.")
        return None
    return edited


def _forget_typing() -> None:
    """Discard keys that were typed before a question appeared, so that they cannot answer it."""
    clear_typeahead(get_app_session().input)
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


class _PrivateHistory(FileHistory):
    """The prompt's history. A line is deleted with its thread.

    Nothing is saved if the thread has a user, who could be erased from another machine, or if the team has input
    guardrails, which could redact the line.
    """

    def __init__(self, path: Path, session: Session) -> None:
        super().__init__(path)
        self._session = session

    def store_string(self, string: str) -> None:
        with suppress(OSError, SwarmError):  # a full disk must not stop the prompt
            chat, runtime = self._session.chat, self._session.runtime
            if not (chat.user or _checks_input(runtime.team)):
                local_copies.add_typed(runtime.store.database, chat.thread_id, clean(string))


def _checks_input(team: Team) -> bool:
    return bool(team.guardrails.get("input")) or any(
        one.agent.guardrails.get("input") or (one.team and _checks_input(one.team)) for one in members(team).values()
    )


def _history(session: Session) -> History:
    path = local_copies.history_file()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError:
        return InMemoryHistory()
    with suppress(SwarmError):  # Its threads may have been deleted from another machine.
        local_copies.tidy_history(session.runtime.store.database)
    return _PrivateHistory(path, session)
