"""Chatwoot's agent bot. The bot has a conversation while it is "pending", and staff have it while it is "open"."""

import hmac
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import httpx2
from pydantic import BaseModel, ValidationError

from swarm.documents.pictures import MAX_PICTURE_BYTES
from swarm.log.views.sources import with_sources
from swarm.server.channels.channel import Channel, Holder, Incoming
from swarm.server.channels.courier import Undeliverable
from swarm.storage.deliveries import TO_AGENTS, TO_STAFF
from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.support.network import is_web_address
from swarm.support.secrets import remember

STALE_SECONDS = 300
_SETTINGS = ("SWARM_CHATWOOT_URL", "SWARM_CHATWOOT_TOKEN", "SWARM_CHATWOOT_SECRET")
_HOLDERS: dict[str, Holder] = {"pending": "agents", "resolved": "nobody"}
_STATUSES = {TO_STAFF: "open", TO_AGENTS: "pending"}


class _Record(BaseModel):
    id: int
    name: str | None = None
    type: str | None = None


class _Conversation(BaseModel):
    id: int
    status: str


class _Attachment(BaseModel):
    data_url: str | None = None


class _Message(BaseModel):
    id: int
    account: _Record
    conversation: _Conversation
    message_type: str
    private: bool
    content: str | None = None
    sender: _Record | None = None
    attachments: list[_Attachment] = []


class _InAccount(BaseModel):
    account_id: int


class _StatusChange(_Conversation):
    """Only newer releases name the account here. All give the last message, which does."""

    account: _Record | None = None
    messages: list[_InAccount] = []
    updated_at: float


class _Event(BaseModel):
    event: str


@dataclass(frozen=True)
class Chatwoot(Channel):
    name = "chatwoot"
    url: str
    token: str = field(repr=False)
    secret: str = field(repr=False)

    @classmethod
    def from_settings(cls) -> Self | None:
        url, token, secret = given = [setting(name) or "" for name in _SETTINGS]
        if not any(given):
            return None
        if missing := [name for name, value in zip(_SETTINGS, given, strict=True) if not value]:
            raise UsageError(f"Chatwoot needs its URL, and the bot's token and secret. Set {' and '.join(missing)}.")
        if not is_web_address(url):
            raise UsageError("SWARM_CHATWOOT_URL is not an http:// or https:// URL.")
        remember(token)
        remember(secret)
        return cls(url.rstrip("/"), token, secret)

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        sent = headers.get("x-chatwoot-timestamp", "")
        if not re.fullmatch(r"[0-9]{1,12}", sent) or abs(time.time() - int(sent)) > STALE_SECONDS:
            return False
        signature = hmac.digest(self.secret.encode(), f"{sent}.".encode() + body, "sha256").hex()
        return hmac.compare_digest(f"sha256={signature}".encode(), headers.get("x-chatwoot-signature", "").encode())

    def read(self, body: bytes) -> Incoming | None:
        try:
            match _Event.model_validate_json(body).event:
                case "message_created":
                    return _from_message(_Message.model_validate_json(body))
                case "conversation_status_changed":
                    return _from_change(_StatusChange.model_validate_json(body))
        except ValidationError as error:
            problem = error.errors()[0]
            raise UsageError(f"{'.'.join(map(str, problem['loc'])) or 'The body'}: {problem['msg']}.") from None
        return None

    async def fetch(self, client: httpx2.AsyncClient, url: str) -> tuple[str, bytes]:
        if not url.startswith(f"{self.url}/rails/active_storage/"):
            raise UsageError("It is not a file that Chatwoot holds.")
        # The given route redirects to wherever files are stored. With the other, Chatwoot sends the file itself.
        address, data = httpx2.URL(url.replace("/blobs/redirect/", "/blobs/proxy/", 1)), bytearray()
        async with client.stream("GET", address) as reply:
            async for block in reply.raise_for_status().aiter_bytes():
                data += block
                if len(data) > MAX_PICTURE_BYTES:
                    raise UsageError(f"A file may take {MAX_PICTURE_BYTES // 10**6} MB at most.")
        return address.path.rpartition("/")[2], bytes(data)

    async def send(self, client: httpx2.AsyncClient, conversation: str, data: Mapping[str, Any]) -> int | None:
        if status := _STATUSES.get(data["kind"]):
            await self._post(client, conversation, "toggle_status", {"status": status})
            return None
        files = [f"[{file['name']}]" for file in data.get("attachments", ())]
        prompt = "Please answer yes or no." if data["kind"] == "approval" else ""
        text = "\n\n".join(filter(None, [with_sources(data["text"], data.get("sources", ())), *files, prompt]))
        # Chatwoot renders a message as a Liquid template. An invisible word joiner keeps its tags from being read.
        message = {"content": re.sub(r"\{(?=[{%])", "{\u2060", text), "message_type": "outgoing", "private": False}
        return int((await self._post(client, conversation, "messages", message)).json()["id"])

    async def _post(self, client: httpx2.AsyncClient, conversation: str, action: str, body: object) -> httpx2.Response:
        account, number = conversation.split(":")
        url = f"{self.url}/api/v1/accounts/{account}/conversations/{number}/{action}"
        # Proxies such as nginx drop a header with underscores. Rails reads this spelling as the same header.
        reply = await client.post(url, json=body, headers={"api-access-token": self.token})
        if reply.status_code == 422:
            raise Undeliverable("Chatwoot refused it")
        return reply.raise_for_status()


def _from_message(message: _Message) -> Incoming | None:
    sender, account = message.sender, message.account.id
    if message.private or not sender:
        return None
    about = f"{account}:{message.conversation.id}", _HOLDERS.get(message.conversation.status, "staff")
    text, files = message.content or "", [file.data_url or "" for file in message.attachments]
    if message.message_type == "incoming":
        return Incoming(*about, message.id, contact=f"{account}:{sender.id}", text=text, files=files)
    if message.message_type == "outgoing" and sender.type == "user":
        return Incoming(*about, message.id, staff=sender.name or str(sender.id), text=text, files=files)
    return None


def _from_change(change: _StatusChange) -> Incoming | None:
    account = change.account.id if change.account else next((one.account_id for one in change.messages), None)
    holder = _HOLDERS.get(change.status, "staff")
    return None if account is None else Incoming(f"{account}:{change.id}", holder, change.updated_at)
