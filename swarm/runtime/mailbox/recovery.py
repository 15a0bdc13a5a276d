"""The promise to finish a turn that nobody waits for: when it is tried again, and when staff get it."""

import time
from dataclasses import asdict, dataclass, field

from swarm.log.entries import Apology, End, Entry
from swarm.storage import mail
from swarm.storage.mail import Mail
from swarm.storage.writer import Writer

APOLOGY = "Sorry, we could not answer just now. Your message is saved, and has been passed to a member of staff."
FIRST_LOOK_SECONDS = 3  # how soon other processes check that the turn's own is alive
LONGEST_PAUSE_SECONDS = 15
FAILURES_BEFORE_APOLOGY = 3
MOST_FAILURES = 40
MOST_LASTING_FAILURES = 2  # for a request that the provider refuses, or a model whose replies cannot be used
MOST_CRASHES = 5
MOST_WAKINGS = 100


@dataclass
class Promise:
    """It is the body of the thread's "resume" row. A customer cannot stop the work if it is `staff`'s.

    Unless it `retries`, it holds only if the process stops, because the sender is told of a failure.
    `chain` and `offers` are those of the teams that called, so that a turn that is taken up cannot loop among them.
    """

    staff: bool = False
    failures: int = 0
    crashes: int = 0
    retries: bool = True
    chain: list[str] = field(default_factory=list)
    offers: dict[str, str] = field(default_factory=dict)

    def save(self, writer: Writer, retry_in: float = 0, look_in: float = 0) -> None:
        now = time.time()
        row = Mail(writer.row.thread_id, "resume", "", asdict(self), now + retry_in, now + look_in)
        writer.with_next_write(lambda sql, thread, turn: mail.put(sql, thread, row))
        writer.has_promise = True


def drop_promise(writer: Writer) -> None:
    if writer.has_promise:
        writer.with_next_write(lambda sql, thread, turn: mail.remove(sql, thread.thread_id, "resume", ""))


async def after_failure(writer: Writer, promise: Promise | None, end: End, lasting: bool) -> list[Entry]:
    """Schedule the next try, and return what the customer is told. A thread that is in the inbox stays there."""
    since = await writer.in_inbox_since()
    if not ((promise and promise.retries) or since):
        drop_promise(writer)
        return []  # The caller has been waiting, and is given the error.
    promise = promise or Promise()
    promise.failures, promise.crashes = promise.failures + 1, 0
    gives_up = promise.failures >= (MOST_LASTING_FAILURES if lasting else MOST_FAILURES)
    if gives_up:
        drop_promise(writer)
    else:
        promise.save(writer, retry_in=min(2 ** (promise.failures - 1), LONGEST_PAUSE_SECONDS))
    apologises = promise.failures == FAILURES_BEFORE_APOLOGY or (
        gives_up and promise.failures < FAILURES_BEFORE_APOLOGY
    )
    keep_in_inbox(end, since or (time.time() if apologises else None))
    return [Apology(text=APOLOGY)] if apologises else []


async def after_cancel(writer: Writer, promise: Promise | None, end: End, resume: bool) -> None:
    if promise and resume:
        promise.save(writer)
    else:
        drop_promise(writer)
        keep_in_inbox(end, await writer.in_inbox_since())


def keep_in_inbox(end: End, since: float | None) -> None:
    if since and not end.wait:
        end.wait = {"kind": "failure", "since": since, "due": None}
