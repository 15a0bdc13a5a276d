"""Whether to retry after a provider's error, and when. Its status and code are trusted before its wording."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from swarm.models.complaint import Complaint
from swarm.support.secrets import redact_error

Sort = Literal["transient", "adapted", "overflow", "key", "credit", "permanent"]

# The model wrote a call that the provider could not read. Another try may go better.
MALFORMED_CALL = ("tool_use_failed", "output_parse_failed")
_CODES: dict[Sort, tuple[str, ...]] = {
    "key": ("invalid_api_key", "authentication_error", "unauthenticated"),
    "credit": ("insufficient_quota", "billing_hard_limit_reached", "billing_error", "insufficient_balance"),
    "overflow": ("context_length_exceeded", "exceed_context_size_error", "request_too_large"),
    "transient": (*MALFORMED_CALL, "throttlingexception", "serviceunavailableexception", "modelstreamerrorexception"),
}
# An error inside a stream has no status of its own.
_IMPLIED_STATUS = {
    429: re.compile(r"rate_limit|too_many_requests|resource_exhausted"),
    400: re.compile(r"^invalid_|_policy|content_filter|data_residency|validationexception"),
}
_QUOTED = re.compile(r"""("[^"]*"|(?<!\w)'[^']*'(?!\w))""")
# These are phrases, because a tool's name has no spaces. "too long" alone would match a complaint about a call id.
_OVERFLOW = re.compile(
    r"context length exceeded|maximum context length"
    r"|exceeds? (the )?(available )?context (size|limit|window|length)"
    r"|exceeds the maximum number of tokens|(prompt|input) (is )?too long|exceed max message tokens"
    r"|range of input length|context window (is )?(exceed|full)|exceed(s|ed) model token limit|no user query found"
    r"|longer than the (model's context|maximum model) length|reduce the length of the messages"
    r"|maximum prompt length|greater than the context length"
    r"|input tokens exceed|prompt exceeds max length|context overflow|`inputs` (tokens \+|must have less than)"
    r"|too many (input )?tokens(:| in)"
)
_CREDIT = re.compile(r"insufficient (quota|balance|credit|funds)|credit balance is|out of credits")
_DAILY = re.compile(r"\bper[- ]day\b|\bdaily (\w+ )?(limit|quota)")
_BRIEF = re.compile(r"\bper[- ](min|sec)")
_DAILY_QUOTA_ID = re.compile(r"quota_?id\W+\w*PerDay", re.IGNORECASE)
_KEY = re.compile(r"invalid (x-)?api[ -]key|api key (not valid|invalid|expired)|incorrect api key")
# llama.cpp and Ollama answer 500 to requests that will never work.
_TEMPLATE_ERROR = re.compile(
    r"jinja (exception|flag|template)|chat template|\btemplate(:| error)"
    r"|must alternate|must be at the beginning|failed to parse messages"
)


class Fault(Exception):
    """A failed request. `said` is the provider's error body, and `wait` the seconds that it asked us to wait."""

    def __init__(self, sort: Sort, message: str, wait: float | None = None, said: str = "", status: int = 0) -> None:
        super().__init__(redact_error(message))
        self.sort, self.wait, self.said, self.status = sort, wait, said, status
        self.complaint = Complaint.of(said)


def classify(status: int | None, body: Any, headers: Mapping[str, str] | None = None) -> Fault:
    """`status` is None for an error inside a successful response, which may give its own."""
    headers = headers or {}
    said = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False, default=str)
    complaint = Complaint.of(said)
    status = status or _implied_status(complaint)
    # The key is hidden before the text is shortened, or half of it could remain.
    message = " ".join(redact_error(complaint.message or said).split())[:400] or "no reason given"
    if complaint.page and status in (403, 407):
        message += " (this is a web page, so a proxy or firewall may be blocking the request)"
    wait = _wait(headers, said)
    sort = _by_code(status, complaint, said) or _by_words(status, complaint, wait) or _by_status(status, headers)
    return Fault(sort, f"HTTP {status}: {message}", wait, said, status)


def _implied_status(complaint: Complaint) -> int:
    given = [int(code) for code in complaint.codes if re.fullmatch(r"[45]\d\d", code)]
    implied = [status for status, codes in _IMPLIED_STATUS.items() if any(map(codes.search, complaint.codes))]
    return [*given, *implied, 500][0]


def _by_code(status: int, complaint: Complaint, said: str) -> Sort | None:
    if status == 401:
        return "key"
    if status == 402 or (status == 429 and _DAILY_QUOTA_ID.search(said)):
        return "credit"
    if status == 413:
        return "overflow"
    coded = next((sort for sort, codes in _CODES.items() if set(codes) & set(complaint.codes)), None)
    return coded or ("key" if status == 403 and not complaint.page else None)


def _by_words(status: int, complaint: Complaint, wait: float | None) -> Sort | None:
    """Classify by the message, for providers that use one status and code for different errors."""
    words = _QUOTED.sub(" ", complaint.words).lower()
    if status == 429:
        cause = re.split(r"[.!;] ", words)[0]  # what follows is advice, which may name any limit
        if "request too large" in cause:  # It exceeds the limit per minute by itself, so waiting cannot help.
            return "overflow"
        daily = _DAILY.search(cause) and not _BRIEF.search(cause) and (wait is None or wait > 60)
        return "credit" if daily or _CREDIT.search(words) else None
    if _OVERFLOW.search(words):
        return "overflow"
    if status < 500 and _KEY.search(words):
        return "key"
    if status < 500 and _CREDIT.search(words):
        return "credit"
    if words.startswith("failed to call a function"):  # Groq's client drops the code of an error in a stream
        return "transient"
    return "permanent" if status == 500 and _TEMPLATE_ERROR.search(words) else None


def _by_status(status: int, headers: Mapping[str, str]) -> Sort:
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        return "transient" if advice == "true" else "permanent"
    return "transient" if status in (408, 409, 429) or status >= 500 else "permanent"


def _wait(headers: Mapping[str, str], said: str) -> float | None:
    number = r"\d+(\.\d+)?"
    if re.fullmatch(number, headers.get("retry-after-ms", "")):
        return float(headers["retry-after-ms"]) / 1000
    if re.fullmatch(number, after := headers.get("retry-after", "")):
        return float(after)
    try:
        return max(0, parsedate_to_datetime(after).timestamp() - time.time())
    except (ValueError, OverflowError):
        # An error inside a stream has no headers, and gives its wait in words.
        delay = re.search(rf"(?:retryDelay\W+|[Tt]ry again in |[Rr]etry after )({number})(s| seconds?)\b", said)
        return float(delay[1]) if delay else None
