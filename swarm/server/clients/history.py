"""The history that a client sends with each message, and how far it is believed."""

import hashlib
import json
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from swarm.runtime.runtime import Runtime
from swarm.server.clients.files import with_files
from swarm.storage.memory.items import ItemStore
from swarm.support.errors import StorageError, UsageError
from swarm.team.edges import guards_into

History = Sequence[dict[str, Any]]
# Messages older than these are joined into one. Only a summary reads them, and saving each apart would take seconds.
SEPARATE_MESSAGES = 2000
# The remembered agents are a hash table of this size, in which a new one overwrites an old one, so it never grows.
SLOTS = 2**18
REPLIES_IN_DIGEST = 3
MOST_IN_A_ROW = 1000
THREAD_PREFIX = "chat-"
_REFERENCE = re.compile(rf"\(Thread ({THREAD_PREFIX}[0-9a-f]{{24}})\)\Z")


def secret_thread_id() -> str:
    """A front end's users share its token, so this id is all that keeps one from another's thread."""
    return THREAD_PREFIX + secrets.token_hex(12)


def reference_to(thread_id: str) -> str:
    return f"(Thread {thread_id})"


def thread_named_by(reply: str) -> str | None:
    return found[1] if (found := _REFERENCE.search(reply.rstrip()[-100:])) else None


def replies_in(history: History) -> list[str]:
    return [message["content"] for message in history if message["role"] == "assistant"]


def unanswered_in(history: History) -> list[dict[str, Any]]:
    """The user's messages that no reply follows, with their files."""
    start = max((at + 1 for at, message in enumerate(history) if message["role"] == "assistant"), default=0)
    if len(history) - start >= MOST_IN_A_ROW:
        raise UsageError(f"A request may end with at most {MOST_IN_A_ROW:,} messages of the user's in a row.")
    return with_files(history[start:])


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class ClientHistory:
    """Most clients drop a reply's `name`, so the agent is also kept under a digest of the last replies.

    The user's messages are no part of it: a front end rewrites them, and a guardrail may have redacted them.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, team = runtime, runtime.team
        self._unguarded = {agent.name for agent in team.agents if not guards_into(team, agent.name)}
        self._agents = ItemStore(runtime.store.database, "server")

    def checked(self, history: History, owner: str) -> list[dict[str, Any]]:
        """A client can write any history, so the name of an agent behind a condition or an approval is dropped."""
        recent = with_files(history[-SEPARATE_MESSAGES:])
        last = next((message for message in reversed(recent) if message["role"] == "assistant"), None)
        if last and not last["agent"]:
            last["agent"] = self._recall(owner, replies_in(history))
        for message in recent:
            message["agent"] = message["agent"] if message["agent"] in self._unguarded else None
        older = "\n".join(f"{message['role']}: {message['content']}" for message in history[:-SEPARATE_MESSAGES])
        return [{"role": "user", "content": older}, *recent] if older else recent

    def remember(self, owner: str, replies: Sequence[str], agent: str | None) -> None:
        if self._runtime.routing == "swarm" and agent in self._unguarded and agent != self._runtime.team.entry:
            slot, whole = self._address(owner, replies)
            with suppress(StorageError):  # the next message then starts at the entry
                self._agents.put(("agents",), slot, {"digest": whole, "agent": agent})

    def _recall(self, owner: str, replies: Sequence[str]) -> str | None:
        slot, whole = self._address(owner, replies)
        with suppress(StorageError):
            if (item := self._agents.get(("agents",), slot)) and item.value["digest"] == whole:
                return str(item.value["agent"])
        return None

    def _address(self, owner: str, replies: Sequence[str]) -> tuple[str, str]:
        whole = digest(owner, self._runtime.team.name, [reply.split() for reply in replies[-REPLIES_IN_DIGEST:]])
        return str(int(whole, 16) % SLOTS), whole
