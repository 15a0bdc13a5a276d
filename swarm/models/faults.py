"""Reading a provider's complaint: what it means, whether to try again, and when."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from swarm.secrets import redact_error

Sort = Literal["transient", "adapted", "overflow", "key", "credit", "permanent"]

# "too long" alone would also match a complaint about a call id.
_OVERFLOW = re.compile(
    r"context[_ ]length[_ ]exceeded|maximum context length"
    r"|exceeds? (the )?(available )?context (size|limit|window|length)"
    r"|exceeds the maximum number of tokens|(prompt|input) (is )?too long|exceed max message tokens"
    r"|range of input length|context window (is )?(exceed|full)|exceed(s|ed) model token limit|no user query found"
    r"|longer than the (model's context|maximum model) length|reduce the length of the messages"
    r"|maximum prompt length|exceed_context_size|request_too_large|greater than the context length"
    r"|input tokens exceed|prompt exceeds max length|context overflow|`inputs` (tokens \+|must have less than)"
    r"|too many (input )?tokens(:| in)",
    re.IGNORECASE,
)
_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credit|funds)|credit balance|billing_hard_limit|out of credits|per[_ ]?day|daily",
    re.IGNORECASE,
)
_KEY = re.compile(r"invalid[_ ](x-)?api[_ -]key|api[_ ]key[_ ](not valid|invalid)|incorrect api key", re.IGNORECASE)
# llama.cpp answers 500 to requests that will never work.
_HOPELESS = re.compile(
    r"jinja|template|must alternate|must be at the beginning|failed to parse messages", re.IGNORECASE
)


class Fault(Exception):
    """One request went wrong. `said` is the provider's whole complaint, and `wait` the pause that it asked for."""

    def __init__(self, sort: Sort, message: str, wait: float | None = None, said: str = "", status: int = 0) -> None:
        super().__init__(redact_error(message))
        self.sort, self.wait, self.said, self.status = sort, wait, said, status


def classify(status: int | None, body: Any, headers: Mapping[str, str] | None = None) -> Fault:
    """`status` is None for an error inside a successful response, which may give its own."""
    headers = headers or {}
    said = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False, default=str)
    error = _unwrap(body)
    if status is None:
        code = str(error.get("code") or error.get("status") or "")
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 400 if "invalid_request" in said else 500
    message = error.get("message") or error.get("detail") or said or "no reason given"
    # The key is hidden before the text is shortened, or half of it could remain.
    message = " ".join(redact_error(message if isinstance(message, str) else json.dumps(message)).split())[:400]
    wait = _wait(headers, said)
    sort: Sort
    if status in (401, 403) or _KEY.search(said):
        sort = "key"
    # A request over the whole of a minute's allowance gets a 429 that no wait will cure.
    elif status == 413 or ("request too large" in said.lower() if status == 429 else _OVERFLOW.search(said)):
        sort = "overflow"
    elif status == 402 or (status < 500 and _CREDIT.search(said)) or "insufficient_quota" in said:
        sort = "credit"
    elif headers.get("x-should-retry") in ("true", "false"):
        sort = "transient" if headers["x-should-retry"] == "true" else "permanent"
    elif status in (408, 409, 429) or (status >= 500 and not _HOPELESS.search(said)):
        sort = "transient"
    else:
        sort = "permanent"
    return Fault(sort, f"HTTP {status}: {message}", wait, said, status)


def _unwrap(body: Any) -> dict[str, Any]:
    """The error object, which Gemini wraps in a list, OpenAI in "error", and Mistral in nothing."""
    if isinstance(body, str):
        try:
            body = json.loads(body)
        except ValueError:
            return {"message": re.sub(r"<[^>]*>", " ", body)}
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {}
    inner = body.get("error") or body
    return inner if isinstance(inner, dict) else {"message": str(inner)}


def _wait(headers: Mapping[str, str], said: str) -> float | None:
    number = r"\d+(\.\d+)?"
    if re.fullmatch(number, headers.get("retry-after-ms", "")):
        return float(headers["retry-after-ms"]) / 1000
    if re.fullmatch(number, after := headers.get("retry-after", "")):
        return float(after)
    try:
        return max(0, parsedate_to_datetime(after).timestamp() - time.time())
    except (ValueError, OverflowError):
        delay = re.search(rf"retryDelay\W+({number})s", said)
        return float(delay[1]) if delay else None
