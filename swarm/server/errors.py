"""The status, code and body of each error. Bodies have OpenAI's shape on every route."""

from contextvars import ContextVar
from typing import Any

from fastapi import Response

from swarm.events import Turn
from swarm.server.bodies import json_response
from swarm.support import errors

# OpenAI's clients repeat a request after a 409 or a 5xx, unless they are told not to.
NO_RETRY = {"x-should-retry": "false"}
APOLOGY = "Sorry, something went wrong on our side. Please try again in a moment."
# Set for each request, and inherited by its tasks, so that no protocol can give a customer the cause of a failure.
to_customer = ContextVar("to_customer", default=False)
# The first class that fits decides.
_STATUSES: list[tuple[type[Exception], int, str, dict[str, str]]] = [
    (errors.NotFound, 404, "thread_not_found", {}),
    (errors.OtherUser, 403, "other_user", {}),
    (errors.Forbidden, 403, "operator_only", {}),
    (errors.AlreadyDecided, 409, "already_decided", NO_RETRY),
    (errors.Claimed, 409, "claimed", NO_RETRY),
    (errors.AmbiguousYes, 409, "name_the_call", NO_RETRY),
    (errors.Conflict, 409, "thread_moved_on", NO_RETRY),
    (errors.NotReady, 503, "not_ready", {"retry-after": "2"}),
    (errors.UsageError, 400, "invalid_request", {}),
    (errors.ThreadBusy, 409, "thread_busy", {"retry-after": "1"}),
    (errors.MailboxFull, 429, "mailbox_full", {"retry-after": "5"}),
    (errors.ModelError, 503, "model_unavailable", {"retry-after": "5"}),
    (errors.SwarmError, 503, "storage_unavailable", {"retry-after": "2"}),
]


class HttpError(Exception):
    def __init__(
        self, status: int, code: str, message: str, headers: dict[str, str] | None = None, param: str | None = None
    ) -> None:
        super().__init__(APOLOGY if status >= 500 and to_customer.get() else message)
        self.status, self.code, self.headers, self.param = status, code, headers, param

    @classmethod
    def of(cls, error: Exception) -> "HttpError":
        if isinstance(error, HttpError):
            return error
        if isinstance(error, errors.LimitReached):
            return cls(429, "limit_reached", str(error), {"retry-after": str(error.seconds), **NO_RETRY})
        for kind, status, code, headers in _STATUSES:
            if isinstance(error, kind):
                return cls(status, code, str(error), headers)
        return cls(500, "internal_error", "The server met an error of its own, which is in its log.", NO_RETRY)

    @classmethod
    def of_turn(cls, turn: Turn, stopped: bool) -> "HttpError | None":
        """`stopped` says that a caller cancelled it. A client must not repeat such a request by itself."""
        if turn.status == "cancelled" and stopped:
            return cls(409, "turn_cancelled", "The turn was stopped before it ended.", NO_RETRY)
        if turn.status == "cancelled":
            return cls(503, "turn_cancelled", "The server is stopping. Send the same message again to carry on.")
        return cls(502, "turn_failed", turn.error or "", NO_RETRY) if turn.status == "failed" else None

    def body(self) -> dict[str, Any]:
        kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
        kind = kinds.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> Response:
        return json_response(self.body(), self.status, self.headers)
