"""`swarm finish`: from its options to the calls that they decide."""

from collections.abc import Callable, Sequence

from swarm.events import Turn
from swarm.graph.requests import check_message
from swarm.pauses import Approval, Question
from swarm.support.errors import AmbiguousYes, UsageError
from swarm.terminal.display.listings import call_in_words
from swarm.terminal.session import Session


def finish_turn(
    session: Session, verdict: bool | str | None, answer: str | None, ids: Sequence[str], operator: Callable[[], str]
) -> Turn:
    """Without `ids`, the verdict is for the calls that wait for an operator, or else for the customer's."""
    session.shows_operators_calls = True
    # Use a second Chat: reading the session's own would count the calls as shown, and a bare yes would approve them.
    pauses = session.runtime.chat(session.chat.thread_id).pauses
    waiting = {call.id: call for call in pauses if isinstance(call, Approval | Question)}
    if unknown := [name for name in ids if name not in waiting]:
        raise UsageError(f'Nothing was decided: the call "{unknown[0]:.80}" does not wait.{_choices(session, waiting)}')
    chosen = [waiting[name] for name in ids or waiting]
    approvals = [call for call in chosen if isinstance(call, Approval)] if verdict is not None else []
    approvals = approvals if ids else [call for call in approvals if call.for_operator] or approvals
    session.is_staff = any(call.for_operator for call in approvals)
    if session.is_staff and not all(call.for_operator for call in approvals):
        raise UsageError("Decide an operator's calls and the customer's with a command each.")
    decisions = {call.id: verdict for call in approvals if verdict is not None}
    if ids and answer is not None:
        check_message(answer)
        if not (questions := [call.id for call in chosen if isinstance(call, Question)]):
            raise UsageError("--answer needs a --call that has asked a question.")
        decisions, answer = decisions | dict.fromkeys(questions, answer), None
    if undecided := [name for name in ids if name not in decisions]:
        needs = "--answer" if isinstance(waiting[undecided[0]], Question) else "--approve or --deny"
        raise UsageError(f'Nothing was decided: the call "{undecided[0]}" needs {needs}.')
    bare_yes = verdict is True and bool(approvals) and not ids
    stream = session.chat.stream_finish(
        approve=bare_yes or None,
        decisions={} if bare_yes else decisions,
        answer=answer,
        operator=operator() if session.is_staff else None,
    )
    try:
        return session.converse(stream)
    except AmbiguousYes as error:
        now = {c.id: c for c in session.chat.pauses if c.id in error.calls and isinstance(c, Approval | Question)}
        raise UsageError(f"{error.cause}{_choices(session, now)}") from None


def _choices(session: Session, waiting: dict[str, Approval | Question]) -> str:
    lines = []
    for name, call in waiting.items():
        verdict = ("--answer", "TEXT") if isinstance(call, Question) else ("--approve",)
        lines += [
            call.question if isinstance(call, Question) else call_in_words(call),
            f"  {session.command('finish', *verdict, '--call', name)}",
        ]
    return "".join(f"\n{line}" for line in lines)
