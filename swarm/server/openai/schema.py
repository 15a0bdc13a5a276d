"""Requests, replies and errors in OpenAI's shapes."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, StrictBool, ValidationError
from starlette.responses import Response

from swarm import events
from swarm.documents.attachments import Attachment
from swarm.server.clients.files import files_in
from swarm.support.calls import new_id
from swarm.support.errors import (
    AmbiguousYes,
    Conflict,
    Forbidden,
    NotFound,
    OtherUser,
    SwarmError,
    ThreadBusy,
    UsageError,
)

Body = TypeVar("Body", bound=BaseModel)
# OpenAI's clients repeat a request after a 5xx, unless told not to. By then the turn has had its own retries.
_FINAL = {"x-should-retry": "false"}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")


class HttpError(Exception):
    def __init__(self, status: int, code: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers or {}

    @classmethod
    def of(cls, error: Exception) -> "HttpError":
        if isinstance(error, HttpError):
            return error
        if isinstance(error, NotFound):
            return cls(404, "thread_not_found", str(error))
        if isinstance(error, Forbidden):
            return cls(403, "other_user" if isinstance(error, OtherUser) else "operator_only", str(error))
        if isinstance(error, Conflict):
            return cls(
                409, "name_the_call" if isinstance(error, AmbiguousYes) else "thread_moved_on", str(error), _FINAL
            )
        if isinstance(error, UsageError):
            return cls(400, "invalid_request", str(error))
        if isinstance(error, ThreadBusy):
            return cls(409, "thread_busy", str(error), {"retry-after": "1"})
        if isinstance(error, SwarmError):
            return cls(503, "storage_unavailable", str(error), {"retry-after": "2"})
        return cls(500, "internal_error", "The server met an error of its own, which is in its log.", _FINAL)

    @classmethod
    def of_turn(cls, turn: events.Turn) -> "HttpError | None":
        if turn.status == "cancelled":
            return cls(503, "turn_cancelled", "The server is stopping. Send the same message again to carry on.")
        return cls(502, "turn_failed", turn.error or "", _FINAL) if turn.status == "failed" else None

    def body(self) -> dict[str, Any]:
        kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
        kind = kinds.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": None, "code": self.code}}

    def response(self) -> Response:
        return json_response(self.body(), self.status, self.headers)


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(
        json.dumps(body), status, {"x-content-type-options": "nosniff", **(headers or {})}, "application/json"
    )


class Part(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    text: str = ""
    refusal: str = ""


class ClientMessage(BaseModel):
    role: str
    content: str | list[Part] | None = None
    refusal: str | None = None
    name: str | None = None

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


def history_in(messages: Sequence[ClientMessage]) -> list[dict[str, Any]]:
    """Files stay unread, as "blocks": a saved thread has no use for them."""
    said = (message for message in messages if message.role in ("user", "assistant"))
    history = ({"role": m.role, "content": m.text, "agent": m.name, "blocks": m.blocks} for m in said)
    return [message for message in history if message["blocks"] or str(message["content"]).strip()]


class _Message(ClientMessage):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class Completion(BaseModel):
    """Other fields, such as temperature and tools, are ignored: the team file decides those."""

    model: str | None = None
    messages: list[_Message]
    stream: bool | None = False
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = 1
    response_format: dict[str, Any] | None = None
    values: dict[str, Any] | None = None
    user: Any = None


class Finish(BaseModel):
    model_config = ConfigDict(extra="forbid")

    approve: StrictBool | None = None
    decisions: dict[str, StrictBool | str | dict[str, Any]] = {}
    answer: str | None = None


def parse(kind: type[Body], data: bytes) -> Body:
    try:
        return kind.model_validate_json(data or b"{}")
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, problem['loc'])) or 'The body'}: {problem['msg']}.") from None


@dataclass
class CompletionWriter:
    """One turn as a completion, or as its chunks."""

    model: str
    id: str = field(default_factory=lambda: f"chatcmpl-{new_id()}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, turn: events.Turn, text: str | None = None, refused: bool = False) -> dict[str, Any]:
        if text is None:
            text = paragraphs(turn.text, waiting_text(turn))
        said = {"content": None, "refusal": text} if refused else {"content": text}
        message = {"role": "assistant", **said, "name": turn.agent}
        choice = {"index": 0, "message": message, "finish_reason": finish_reason(turn), "logprobs": None}
        return self._head("chat.completion") | {"choices": [choice], "usage": _usage(turn), "swarm": turn.as_dict()}

    def chunk(self, delta: dict[str, Any], finish: str | None = None) -> dict[str, Any]:
        return self._head("chat.completion.chunk") | {
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]
        }

    def last_chunks(self, turn: events.Turn, with_usage: bool) -> list[dict[str, Any]]:
        chunks = [self.chunk({"name": turn.agent}, finish_reason(turn)) | {"swarm": turn.as_dict()}]
        if with_usage:
            chunks.append(self._head("chat.completion.chunk") | {"choices": [], "usage": _usage(turn)})
        return chunks

    def _head(self, kind: str) -> dict[str, Any]:
        return {"id": self.id, "object": kind, "created": self.created, "model": self.model}


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def waiting_text(turn: events.Turn, by_message: bool = False) -> str:
    """What the user is asked. If a message can approve, it names the calls, so that a yes covers only these."""
    calls = turn.pauses.for_customer
    if question := calls.question:
        return str(question)
    if not calls:
        return ""
    described, ids = "; ".join(map(str, calls)), ", ".join(calls.ids)
    if by_message:
        return f'This waits for approval: {described}\n\nAnswer "yes" or "no". (Request {ids})'
    return f"This waits for approval in thread {turn.thread_id}: {described}"


def finish_reason(turn: events.Turn) -> str:
    return {"limited": "length", "blocked": "content_filter"}.get(turn.status, "stop")


def _usage(turn: events.Turn) -> dict[str, int] | None:
    if turn.input_tokens is None or turn.output_tokens is None:
        return None
    total = turn.input_tokens + turn.output_tokens
    return {"prompt_tokens": turn.input_tokens, "completion_tokens": turn.output_tokens, "total_tokens": total}
