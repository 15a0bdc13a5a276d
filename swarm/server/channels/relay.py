"""Keeps a channel's conversations and their threads in step, whatever the channel."""

import hmac
import logging
from contextlib import suppress
from functools import cached_property, partial

import httpx2

from swarm.documents.attachments import MAX_FILES, Attachment, read, read_all
from swarm.graph.requests import Send, StaffReply
from swarm.log.state import ThreadState
from swarm.runtime.chat import Chat
from swarm.runtime.mailbox.posting import is_known, lock_row
from swarm.runtime.open_thread import as_customer, post, stream_of
from swarm.runtime.runtime import Runtime
from swarm.server.channels.channel import Channel, Incoming
from swarm.server.turns import RunningTurns
from swarm.storage import mail
from swarm.storage.deliveries import TO_STAFF
from swarm.storage.mail import Mail
from swarm.storage.owners import owner_named
from swarm.storage.rows import ThreadRow, insert_thread
from swarm.support.background import in_thread
from swarm.support.errors import LimitReached, NotFound, UsageError
from swarm.support.network import client_options

TIMEOUT_SECONDS = 20
MOST_RECEIPTS = 20
UNREADABLE = "Sorry, I could not read what you attached."
_log = logging.getLogger("uvicorn.error")


class Relay:
    """It is the channel's outlet too. The threads belong to the back end that has the channel's name."""

    def __init__(self, channel: Channel, runtime: Runtime, turns: RunningTurns) -> None:
        self.channel, self.name, self._owner = channel, channel.name, owner_named(channel.name)
        self._runtime, self._store, self._turns = runtime, runtime.store, turns

    @cached_property
    def _key(self) -> bytes:
        return self._store.signing_key("channels").encode()

    def thread_of(self, conversation: str) -> str:
        """Customers choose their threads' ids, so none must be able to guess this one and take it first."""
        name = f"{self.name}:{conversation}"
        return f"{name}:{hmac.digest(self._key, name.encode(), 'sha256').hex()[:16]}"

    async def deliver(self, client: httpx2.AsyncClient, delivery: Mail) -> None:
        data, conversation = delivery.body["data"], delivery.thread_id.partition(":")[2].rpartition(":")[0]
        sent = await self.channel.send(client, conversation, data)
        if sent and "calls" in data:
            await in_thread(partial(self._keep_receipt, delivery.thread_id, sent, data["seq"]))

    async def receive(self, thread_id: str, incoming: Incoming) -> None:
        if await in_thread(partial(is_known, self._store, thread_id, self._key_of(incoming))):
            return
        row = await in_thread(partial(self._store.get, thread_id))
        if incoming.contact:
            await self._from_customer(thread_id, row, incoming)
        elif row and row.turns:
            await self._from_staff(row, incoming)

    async def give_to_staff(self, incoming: Incoming) -> None:
        async with _client() as client:
            await self.channel.send(client, incoming.conversation, {"kind": TO_STAFF})

    async def _from_customer(self, thread_id: str, row: ThreadRow | None, incoming: Incoming) -> None:
        user = row.user if row else f"{self.name}:{incoming.contact}"  # A conversation outlives a merge of contacts.
        chat = as_customer(self._runtime.chat(thread_id, owner=self._owner, user=user))
        files = await self._files(incoming)
        if len(files) < len(incoming.files):
            await self._tell(incoming, UNREADABLE)
        if not (incoming.text.strip() or files):
            return
        if incoming.holder != "agents":
            await in_thread(partial(self._take_over, chat, row, f"{self.name}:staff"))
        elif await in_thread(partial(self._with_person, thread_id)):
            await self.give_to_staff(incoming)  # If the news of a hand-back was lost, nobody would read this message.
        receipts = await in_thread(partial(self._receipts, thread_id))
        seen = max((seq for sent, seq in receipts if sent < incoming.id), default=0)
        try:
            message = Send(incoming.text, self._key_of(incoming), attach=read_all(files), seen=seen, sure=True)
            await post(chat, message)
        except (LimitReached, UsageError) as error:
            await self._tell(incoming, str(error))

    async def _from_staff(self, row: ThreadRow, incoming: Incoming) -> None:
        chat, operator = self._runtime.chat(row.thread_id), f"{self.name}:{incoming.staff or 'staff'}"[:100]
        if incoming.staff or incoming.holder == "staff":
            await in_thread(partial(self._take_over, chat, row, operator))
        if incoming.staff and (text := incoming.text.strip() or "(A file was sent.)" * bool(incoming.files)):
            try:
                await self._reply(chat, StaffReply(operator, text, key=self._key_of(incoming)))
            except UsageError as error:
                _log.warning("A reply in the thread %r was kept from the agents. %s", row.thread_id, error)
        if incoming.holder != "staff" and await in_thread(partial(self._with_person, row.thread_id)):
            key, settles = None if incoming.staff else self._key_of(incoming), incoming.holder == "nobody"
            await self._reply(chat, StaffReply(operator, key=key, hands_back=True, settles=settles))

    async def _reply(self, chat: Chat, reply: StaffReply) -> None:
        await self._turns.start(chat, stream_of(chat, reply), staff=True).accepted()

    def _take_over(self, chat: Chat, row: ThreadRow | None, operator: str) -> None:
        if not (row and row.turns):  # Its first turn will go to staff as it starts.
            team, routing = self._runtime.reference, self._runtime.routing
            new = ThreadRow(chat.thread_id, team=team, routing=routing, owner=self._owner, user=chat.user or "")
            with self._store.database.transaction(write=True) as sql:
                insert_thread(sql, new)
            self._store.ask_for(chat.thread_id, operator)
        elif not self._with_person(chat.thread_id):
            chat.take_over(operator=operator)

    async def _files(self, incoming: Incoming) -> list[Attachment]:
        files = []
        for url in incoming.files[:MAX_FILES]:
            with suppress(UsageError, httpx2.HTTPError, httpx2.InvalidURL):
                async with _client() as client:
                    files.append(await in_thread(partial(read, await self.channel.fetch(client, url))))
        return files

    async def _tell(self, incoming: Incoming, text: str) -> None:
        """Say why a message was not taken. While staff have the conversation they read it themselves."""
        if incoming.holder == "agents":
            async with _client() as client:
                await self.channel.send(client, incoming.conversation, {"kind": "notice", "text": text})

    def _with_person(self, thread_id: str) -> bool:
        """The thread's status does not say, since it is "running" while a message for the person is saved."""
        rows = self._store.entries(thread_id, last_turns=1)
        return bool(rows and ThreadState.replay(row.stored for row in rows).turn.with_person)

    def _key_of(self, incoming: Incoming) -> str:
        return f"{self.name}:{incoming.id}"

    def _receipts(self, thread_id: str) -> list[list[int]]:
        """The service's id for each recent approval or question that it has taken, and its position in the thread."""
        return next((one.body["sent"] for one in self._store.mail(thread_id) if one.kind == "receipts"), [])

    def _keep_receipt(self, thread_id: str, sent: int, seq: int) -> None:
        body = {"sent": [*self._receipts(thread_id), [sent, seq]][-MOST_RECEIPTS:]}
        with suppress(NotFound), self._store.database.transaction(write=True) as sql:
            mail.put(sql, lock_row(sql, thread_id), Mail(thread_id, "receipts", "", body, due=None))


def _client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(timeout=TIMEOUT_SECONDS, **client_options())
