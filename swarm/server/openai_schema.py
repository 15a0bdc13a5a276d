"""Requests, replies and errors in OpenAI's shapes."""

import json
import time
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, StrictBool, ValidationError
from starlette.responses import Response

from swarm import events
from swarm.errors import Conflict, Forbidden, NotFound, SwarmError, ThreadBusy, UsageError
from swarm.record import new_id, to_json

Body = TypeVar("Body", bound=BaseModel)
# OpenAI's clients repeat a request after a 5xx, unless told not to. By then the turn has had its own retries.
_FINAL = {"x-should-retry": "false"}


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
            return cls(403, "operator_only", str(error))
        if isinstance(error, Conflict):
            return cls(409, "thread_moved_on", str(error), _FINAL)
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


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part] | None = None
    name: str | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        if other := next((part.type for part in self.content if part.type not in ("text", "refusal")), None):
            raise UsageError(f'The team reads only text, and a message has a part of type "{other}".')
        return "\n".join(part.text for part in self.content)


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class Completion(BaseModel):
    """Other fields, such as temperature and tools, are ignored: the team file decides those."""

    model: str | None = None
    messages: list[_Message]
    stream: bool | None = False
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = 1
    values: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        if not self.messages or self.messages[-1].role != "user":
            raise UsageError("The last of the messages must be the user's.")
        return self.messages[-1].text

    @property
    def history(self) -> list[dict[str, Any]]:
        said = (message for message in self.messages[:-1] if message.role in ("user", "assistant"))
        return [{"role": m.role, "content": m.text, "agent": m.name} for m in said if m.text.strip()]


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
    _streamed: str = ""
    _said: bool = False
    _gap: str = ""

    def whole(self, turn: events.Turn) -> dict[str, Any]:
        content = "\n\n".join(filter(None, (turn.text, _waiting(turn))))
        message = {"role": "assistant", "content": content, "name": turn.agent}
        choice = {"index": 0, "message": message, "finish_reason": _reason(turn), "logprobs": None}
        return self._head("chat.completion") | {"choices": [choice], "usage": _usage(turn), "swarm": turn.as_dict()}

    def opening(self) -> dict[str, Any]:
        return self._chunk({"role": "assistant", "content": ""})

    def chunks(self, event: events.Event, with_usage: bool) -> list[dict[str, Any]]:
        text = self._text(event)
        chunks = [self._chunk({"content": text})] if text else []
        if not isinstance(event, events.Turn):
            return chunks
        if error := HttpError.of_turn(event):
            return [error.body()]
        chunks.append(self._chunk({}, _reason(event)) | {"swarm": event.as_dict()})
        if with_usage:
            chunks.append(self._head("chat.completion.chunk") | {"choices": [], "usage": _usage(event)})
        return chunks

    def _text(self, event: events.Event) -> str:
        gap = "" if self._streamed else self._gap
        match event:
            case events.Text(branch=""):
                self._streamed += event.text
                return gap + event.text
            case events.Message(branch=""):
                said = self._streamed
                self._streamed, self._gap, self._said = "", "\n\n", True
                return gap + event.text.removeprefix(said)
            case events.Retry(branch="") if self._streamed:  # what has been sent cannot be taken back
                self._streamed, self._gap = "", "\n\n"
                return "\n\n[That reply broke off. It starts again.]"
            case events.Turn():  # a repeated request has only its result to tell
                rest = "\n\n".join(filter(None, ("" if self._said else event.text, _waiting(event))))
                return rest and gap + rest
        return ""

    def _chunk(self, delta: dict[str, Any], finish: str | None = None) -> dict[str, Any]:
        return self._head("chat.completion.chunk") | {
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]
        }

    def _head(self, kind: str) -> dict[str, Any]:
        return {"id": self.id, "object": kind, "created": self.created, "model": self.model}


def _waiting(turn: events.Turn) -> str:
    if question := next((call["question"] for call in turn.pending if "question" in call), None):
        return str(question)
    calls = "; ".join(f"{call['tool']} {to_json(call['arguments'])}" for call in turn.pending)
    return calls and f"This waits for approval in thread {turn.thread_id}: {calls}"


def _reason(turn: events.Turn) -> str:
    return "length" if turn.status == "limited" else "stop"


def _usage(turn: events.Turn) -> dict[str, int] | None:
    if turn.input_tokens is None or turn.output_tokens is None:
        return None
    total = turn.input_tokens + turn.output_tokens
    return {"prompt_tokens": turn.input_tokens, "completion_tokens": turn.output_tokens, "total_tokens": total}
