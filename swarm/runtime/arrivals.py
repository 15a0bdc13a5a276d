"""From mail and from requests to the entries that stand for their messages."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from swarm.documents.attachments import Attachment, read_all
from swarm.graph.checks.guardrails import checked_message
from swarm.graph.requests import Send, digest_of, digest_of_entry
from swarm.log.entries import (
    AppEvent,
    AssistantMessage,
    Entry,
    HeldMessage,
    Notice,
    UserMessage,
    is_users_message,
)
from swarm.runtime.mailbox.posting import entries_of
from swarm.runtime.turn import Run
from swarm.storage.mail import Mail
from swarm.support.errors import UsageError


def waiting_mail(run: Run) -> list[Mail]:
    return [one for one in run.writer.mail if one.kind in ("message", "event") and one.is_ripe]


def take_mail(run: Run, waiting: Sequence[Mail]) -> list[Entry]:
    """The entries of some mail. Its rows are deleted in the transaction that saves them."""
    for one in waiting:
        run.writer.take(one)
        run.promise_to_finish()
        with suppress(UsageError):  # The thread's values have grown too large for these. The message is still served.
            run.set_values(one.body.get("values", {}))
        run.hint_timezone(one.body.get("timezone_hint"))
    return [entry for one in waiting for entry in entries_of(one)]


async def messages_of(run: Run, request: Send | None, holder: str | None, alone: bool = False) -> list[Entry]:
    """`alone` says that the request starts a turn, with no mail beside it."""
    if not request:
        return []
    run.hint_timezone(request.timezone_hint)
    sent = [(UserMessage(text=one.text, holder=holder, key=one.key), one.attach) for one in (*request.earlier, request)]
    check = partial(checked_message, needs_verdict=request.detached, starts_turn=alone and not request.earlier)
    return [await check(run.roster, run.journal, message, files) for message, files in sent]


async def checked(run: Run, message: UserMessage, files: Sequence[Attachment]) -> UserMessage:
    return await checked_message(run.roster, run.journal, message, files)


def history_entry(message: Mapping[str, Any]) -> tuple[Entry, Sequence[Attachment]]:
    if message.get("role") not in ("user", "assistant") or not isinstance(message.get("content"), str):
        raise UsageError('Each message of a history needs a "role" of "user" or "assistant", and text as "content".')
    if message["role"] == "user":
        return UserMessage(text=message["content"]), read_all(message.get("attach") or ())
    if message.get("attach"):
        raise UsageError('In a history, only a message of the "user" can have "attach".')
    return AssistantMessage(text=message["content"], agent=message.get("agent"), holder=message.get("agent")), ()


def within_turn(run: Run, arrived: Sequence[Entry], since: float) -> list[Entry]:
    """Messages and events as entries of a turn that has already started."""
    entries: list[Entry] = []
    for entry in arrived:
        if not isinstance(entry, UserMessage):
            entries.append(replace(entry, since=since) if isinstance(entry, AppEvent) else entry)
            continue
        fields = ("text", "key", "barred", "rewritten", "withheld", "blocked_by", "usage", "parts", "told")
        entries.append(HeldMessage(since=since, **{name: getattr(entry, name) for name in fields}))
        entries += [Notice(text=refusal_of(run, entry), blocked_by=entry.blocked_by)] if entry.blocked_by else []
    return entries


def still_blocked(run: Run, message: UserMessage, holder: str) -> dict[str, str]:
    """A message that was blocked when it was posted stays blocked, though another agent may hold the thread by now."""
    return {run.roster.member(holder).name: refusal_of(run, message)} if message.blocked_by else {}


def refusal_of(run: Run, blocked: UserMessage) -> str:
    return blocked.barred.get(run.roster.member(blocked.holder).name) or next(iter(blocked.barred.values()))


async def is_sent_again(run: Run, request: Send) -> bool:
    """Whether this is the unfinished turn's own message again."""
    entries = run.journal.state.entries
    last = next((e for e in reversed(entries) if is_users_message(e) and not getattr(e, "since", 0)), None)
    if not (last and is_users_message(last)) or last.key != request.key:
        return False
    if not last.rewritten:
        return digest_of_entry(last) == digest_of(request)
    [again] = await messages_of(run, replace(request, earlier=()), getattr(entries[0], "holder", None))
    return (again.text, getattr(again, "parts", [])) == (last.text, last.parts)
