"""Tells a URL of waits for staff and of texts for customers, signed as standardwebhooks.com specifies."""

import base64
import hmac
import json
import logging
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from swarm.storage import deliveries, mail
from swarm.storage.store import Store
from swarm.support.errors import UsageError
from swarm.support.files import setting

if TYPE_CHECKING:
    import httpx2

EVENTS = WAITING, CREATED = "thread.waiting", "message.created"
TIMEOUT_SECONDS = 5
CLAIM_SECONDS = 60
FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 3600
AT_ONCE = 50
SHORTEST_SECRET = 16


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    key: bytes = field(repr=False)
    events: frozenset[str]
    name: str = deliveries.WEBHOOK

    async def deliver(self, client: "httpx2.AsyncClient", delivery: mail.Mail) -> None:
        payload = {"type": CREATED, "timestamp": delivery.body["timestamp"], "data": delivery.body["data"]}
        body = json.dumps(payload).encode()
        async with client.stream("POST", self.url, content=body, headers=self.headers(delivery.name, body)) as reply:
            reply.raise_for_status()

    def headers(self, message_id: str, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        signature = hmac.digest(self.key, f"{message_id}.{now}.".encode() + body, "sha256")
        return {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }


def configured() -> Webhook | None:
    """Raises UsageError for settings that cannot work. It quotes neither, since a URL may be a secret too."""
    url, secret = setting("SWARM_WEBHOOK_URL"), setting("SWARM_WEBHOOK_SECRET")
    events = frozenset((setting("SWARM_WEBHOOK_EVENTS") or "").replace(",", " ").split())
    if unknown := sorted(events - set(EVENTS)):
        raise UsageError(f'SWARM_WEBHOOK_EVENTS names "{unknown[0]}", but the events are {" and ".join(EVENTS)}.')
    if events and not (url or secret):
        raise UsageError("SWARM_WEBHOOK_EVENTS needs a webhook. Set SWARM_WEBHOOK_URL and SWARM_WEBHOOK_SECRET.")
    if not (url or secret):
        return None
    if not (url and secret):
        missing = "SWARM_WEBHOOK_SECRET" if url else "SWARM_WEBHOOK_URL"
        raise UsageError(f"The webhook needs both a URL and a secret. Set {missing}, or unset the other.")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        usable = False
    if not usable:
        raise UsageError("SWARM_WEBHOOK_URL is not an http:// or https:// URL.")
    return Webhook(url, _key(secret), events or frozenset([WAITING]))


def deliver_due(store: Store) -> int:
    """Tell of the waits that are due, and return how many were heard. It blocks, and stops at the first failure."""
    if not (hook := configured()) or WAITING not in hook.events:
        return 0
    delivered = 0
    while delivered < AT_ONCE and (claimed := mail.claim(store.database, mail.WEBHOOKS, 1, CLAIM_SECONDS)):
        [call] = claimed
        problem = _post(hook, call.body["id"], json.dumps(call.body["payload"]).encode())
        pause = min(FIRST_RETRY_SECONDS * 2 ** min(call.tries, 20), LONGEST_RETRY_SECONDS)
        with store.database.transaction(write=True) as sql:
            mail.settle(sql, call, retry_at=time.time() + pause if problem else None)
        if problem:
            logging.getLogger(__name__).warning("The webhook failed: %s. It is due again in %d s.", problem, pause)
            break
        delivered += 1
    return delivered


def _key(secret: str) -> bytes:
    key = secret.encode()
    if secret.startswith("whsec_"):
        encoded = secret.removeprefix("whsec_").rstrip("=")
        try:
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            raise UsageError("SWARM_WEBHOOK_SECRET starts with whsec_, so the rest must be base64.") from None
    if len(key) < SHORTEST_SECRET:
        raise UsageError(f"SWARM_WEBHOOK_SECRET needs {SHORTEST_SECRET} bytes or more.")
    return key


def _post(hook: Webhook, message_id: str, body: bytes) -> str | None:
    """What went wrong, if anything did. The reply's body is not read."""
    import httpx2

    from swarm.support.network import client_options

    try:
        with (
            httpx2.Client(timeout=TIMEOUT_SECONDS, follow_redirects=False, **client_options()) as client,
            client.stream("POST", hook.url, content=body, headers=hook.headers(message_id, body)) as reply,
        ):
            return None if reply.is_success else f"HTTP {reply.status_code}"
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        return type(error).__name__
