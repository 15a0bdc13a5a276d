"""The messages that a chat client sends."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from swarm.documents.attachments import Attachment
from swarm.log.views.sources import without_sources
from swarm.server.clients.files import files_in
from swarm.support.errors import UsageError

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")


class Part(BaseModel, extra="allow"):
    type: str
    text: str = ""
    refusal: str = ""


class MadeCall(BaseModel):
    id: str


class ClientMessage(BaseModel):
    role: str
    content: str | list[Part] | None = None
    refusal: str | None = None
    name: str | None = None
    tool_calls: list[MadeCall] | None = None
    tool_call_id: str | None = None

    @property
    def call_ids(self) -> list[str]:
        return [call.id for call in self.tool_calls or ()]

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or self.refusal or ""
        return "\n".join(part.text or part.refusal for part in self.content if part.type in _TEXT_PARTS)

    @property
    def blocks(self) -> list[dict[str, Any]]:
        """The parts that are not text."""
        parts = self.content if isinstance(self.content, list) else []
        return [part.model_dump(exclude_unset=True) for part in parts if part.type not in _TEXT_PARTS]


def last_message(messages: Sequence[ClientMessage]) -> tuple[str, tuple[Attachment, ...]]:
    """The text and the files to answer."""
    if not messages or messages[-1].role != "user":
        raise UsageError("The last of the messages must be the user's.")
    return messages[-1].text, files_in(messages[-1].blocks)


def results_in(messages: Sequence[ClientMessage]) -> dict[str, str]:
    """The results since the last answer, by call id. Some clients give each call a message of its own."""
    answers = (at for at, message in enumerate(messages) if message.role == "assistant" and not message.tool_calls)
    results = [message for message in messages[max(answers, default=0) :] if message.role == "tool"]
    if not all(message.tool_call_id for message in results):
        raise UsageError("A tool's result needs the id of its call.")
    return {message.tool_call_id or "": message.text for message in results}


def history_in(messages: Sequence[ClientMessage]) -> list[dict[str, Any]]:
    """Files are left undecoded under "blocks", because a thread that is already saved does not need them.

    A reply loses the sources that the server put in it, since their numbers held only in its own turn.
    """
    said = (message for message in messages if message.role in ("user", "assistant"))
    history = ({"role": m.role, "content": _words(m), "agent": m.name, "blocks": m.blocks} for m in said)
    return [message for message in history if message["blocks"] or str(message["content"]).strip()]


def _words(message: ClientMessage) -> str:
    return without_sources(message.text) if message.role == "assistant" else message.text


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
