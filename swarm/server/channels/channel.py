"""What a channel must do: read its service's requests, and write to its conversations."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import httpx2

Holder = Literal["agents", "staff", "nobody"]


@dataclass(frozen=True)
class Incoming:
    """A message of a `contact` or of the service's `staff`, or else a change of `holder`, who has the conversation.

    A repeat has the same `id`, and a later message a greater one.
    `files` are the URLs of its attachments.
    """

    conversation: str
    holder: Holder
    id: float
    contact: str = ""
    staff: str = ""
    text: str = ""
    files: Sequence[str] = ()


class Channel(ABC):
    name: ClassVar[str]

    @classmethod
    @abstractmethod
    def from_settings(cls) -> Self | None:
        """None if it is not set up. Raises UsageError for settings that cannot work."""

    @abstractmethod
    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        """Whether the service sent this request, and did so just now."""

    @abstractmethod
    def read(self, body: bytes) -> Incoming | None:
        """None for what concerns no thread, such as an echo or a private note."""

    @abstractmethod
    async def fetch(self, client: httpx2.AsyncClient, url: str) -> tuple[str, bytes]:
        """An attachment's name and bytes. Raises UsageError or an HTTPError if it cannot be had."""

    @abstractmethod
    async def send(self, client: httpx2.AsyncClient, conversation: str, data: Mapping[str, Any]) -> int | None:
        """Write a text, and return its id. For the kinds TO_STAFF and TO_AGENTS, hand the conversation over."""
