"""`swarm finish`: from its options to the calls that they decide."""

from collections.abc import Callable, Sequence
from typing import Any

from swarm.events import Turn
from swarm.log.views.audience import is_for_operator
from swarm.runtime.request_checks import check_message
from swarm.support.errors import AmbiguousYes, UsageError
from swarm.terminal.display.listings import call_in_words
from swarm.terminal.session import Session


def decide(
    session: Session, verdict: bool | str | None, answer: str | None, ids: Sequence[str], operator: Callable[[], str]
) -> Turn:
    """Without `ids`, the verdict is for the calls that wait for an operator, or else for the customer's."""
    session.shows_operators_calls = True
    # Read through another chat. The session's own would take them as shown, and let a yes cover them.
    waiting = {call["id"]: call for call in session.runtime.chat(session.chat.thread_id).pending}
    for name in (name for name in ids if name not in waiting):
        raise UsageError(f'Nothing was decided: the call "{name:.80}" does not wait.{_choices(session, waiting)}')
    chosen = [waiting[name] for name in ids or waiting]
    gated = [call for call in chosen if "question" not in call] if verdict is not None else []
    gated = gated if ids else [call for call in gated if is_for_operator(call)] or gated
    session.is_staff = any(map(is_for_operator, gated))
    if session.is_staff and not all(map(is_for_operator, gated)):
        raise UsageError("Decide an operator's calls and the customer's with a command each.")
    decisions = {call["id"]: verdict for call in gated if verdict is not None}
    if ids and answer is not None:
        check_message(answer)
        if not (questions := [call["id"] for call in chosen if "question" in call]):
            raise UsageError("--answer needs a --call that has asked a question.")
        decisions, answer = decisions | dict.fromkeys(questions, answer), None
    for name in (name for name in ids if name not in decisions):
        needs = "--answer" if "question" in waiting[name] else "--approve or --deny"
        raise UsageError(f'Nothing was decided: the call "{name}" needs {needs}.')
    bare = verdict is True and bool(gated) and not ids
    stream = session.chat.stream_finish(
        approve=bare or None,
        decisions={} if bare else decisions,
        answer=answer,
        operator=operator() if session.is_staff else None,
    )
    try:
        return session.converse(stream)
    except AmbiguousYes as error:
        now = {call["id"]: call for call in session.chat.pending if call["id"] in error.calls}
        raise UsageError(f"{error.cause}{_choices(session, now)}") from None


def _choices(session: Session, waiting: dict[str, dict[str, Any]]) -> str:
    lines = []
    for name, call in waiting.items():
        verdict = ("--answer", "TEXT") if "question" in call else ("--approve",)
        lines += [
            call.get("question") or call_in_words(call),
            f"  {session.command('finish', *verdict, '--call', name)}",
        ]
    return "".join(f"\n{line}" for line in lines)
