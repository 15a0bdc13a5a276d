"""Which of the messages at the end of a request are new, and which the client has sent before."""

from collections.abc import Sequence

from swarm.graph.checks.guardrails import checked_message
from swarm.graph.plain_verdict import plain_verdict
from swarm.graph.requests import Finish, Send, digest_of, digest_of_entry
from swarm.log.entries import Answer, Entry, Resumed, UserMessage, parts_in
from swarm.log.stored import EntryRow
from swarm.runtime.chat import Chat
from swarm.runtime.runtime import Runtime
from swarm.server.clients.recent import KEY_PREFIX, from_client, key_of, said_in
from swarm.server.clients.unsaved import UnsavedJournal
from swarm.support.background import in_thread
from swarm.support.text import clean


def became(message: Send, entry: Entry) -> bool:
    """Whether the message was saved as this entry. The server's keys start with a message's place in its request."""
    if not message.key or key_of(entry).split(":")[:2] != message.key.split(":")[:2]:
        return False
    return digest_of_entry(entry) in ("", digest_of(message), digest_of(Finish(plain_verdict(message.text))))


async def is_edit_of(entry: Entry, message: Send, runtime: Runtime, chat: Chat) -> bool:
    """Nothing is kept of a text that a guardrail rewrote, so the message is rewritten too, and then compared."""
    if saved := digest_of_entry(entry):
        return saved != digest_of(message)
    roster = (await in_thread(runtime.compile)).roster
    journal = await UnsavedJournal.of(runtime, roster, chat)
    again = UserMessage(text=clean(message.text), holder=getattr(entry, "holder", None))
    again = await checked_message(roster, journal, again, message.attach)
    return (again.withheld or again.text, again.parts) != (entry.withheld or entry.text, parts_in([entry]))


def new_among(
    messages: Sequence[Send], last_reply: str, rows: Sequence[EntryRow], posted: Sequence[Entry]
) -> list[Send]:
    """`messages` follow `last_reply` in a request. `rows` are the whole thread, and `posted` wait in its mailbox.

    A message that was saved without a key of the server's is known by its text, if it is at the thread's end.
    """
    replied_at = max((said.seq or 0 for said in said_in(rows) if said.text in last_reply), default=0)
    sent = [row for row in rows if from_client(row.entry) and not isinstance(row.entry, Answer)]
    latest = [*(row.entry for row in sent if row.seq > replied_at), *posted]

    def alike(message: Send, entry: Entry) -> bool:
        by_text = not key_of(entry).startswith(KEY_PREFIX) and digest_of_entry(entry) == digest_of(message)
        return by_text or became(message, entry)

    counts = range(min(len(messages), len(latest)), 0, -1)
    known = next((count for count in counts if all(map(alike, messages, latest[-count:]))), 0)
    saved, new = [*(row.entry for row in sent), *posted], list[Send]()
    for message in messages[known:]:
        entry = next((entry for entry in saved if became(message, entry)), None)
        if isinstance(entry, Resumed):  # It answered a question, together with the messages before it.
            new.clear()
        elif not entry:
            new.append(message)
    return new
