"""Finding the provider's status and complaint in whatever a client library raised."""

import re
from collections.abc import Iterator
from typing import Any

from langchain_core.exceptions import ContextOverflowError

from swarm.models.faults import Fault, classify
from swarm.support.errors import ContextOverflow, SwarmError
from swarm.support.network import connection_advice

# Inside a stream, Bedrock gives only the name. Its 424s mean that the model failed this once.
_BEDROCK_STATUS = {
    "throttlingexception": 429,
    "serviceunavailableexception": 503,
    "internalserverexception": 500,
    "modelstreamerrorexception": 500,
    "modelerrorexception": 500,
    "modeltimeoutexception": 408,
    "validationexception": 400,
}
_BROKEN_CONNECTION = re.compile("Connect|Timeout|Transport|ProtocolError|Incomplete|ResponseStreaming")
_NO_CREDENTIALS = re.compile("(No|Partial|Default)CredentialsError|NoAuthTokenError|TokenRetrievalError")


def as_fault(error: Exception) -> Fault:
    if isinstance(error, SwarmError):
        return Fault("overflow" if isinstance(error, ContextOverflow) else "permanent", str(error))
    fault = next(filter(None, map(_answered, _causes(error))), None)
    # LangChain detects an overflow by its wording, and can mistake a rate limit on tokens for one.
    if isinstance(error, ContextOverflowError) and not (fault and fault.status == 429):
        return Fault("overflow", str(fault or error))
    if fault:
        return fault
    kinds = " ".join(kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__)
    message = f"{type(error).__name__}: {error}"
    if _NO_CREDENTIALS.search(kinds) or "Could not resolve authentication method" in message:
        return Fault("key", "none is set")
    if _BROKEN_CONNECTION.search(kinds):
        return Fault("transient", f"{message.rstrip('.')}. {connection_advice(error)}".strip())
    return Fault(classify(400, message).sort, message, said=message)


def _causes(error: BaseException) -> Iterator[BaseException]:
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        yield cause
        seen.append(cause)
        cause = cause.__cause__


def _answered(error: BaseException) -> Fault | None:
    """The fault that the provider reported, if this error carries one."""
    response = getattr(error, "response", None)
    if isinstance(response, dict) and "Error" in response:
        return _from_boto(response)
    codes = (getattr(error, "status_code", None), getattr(error, "code", None), getattr(response, "status_code", None))
    status = next((code for code in codes if isinstance(code, int)), None)
    body = _body(error, response)
    if status is None and not (body and hasattr(error, "request")):
        return None
    failed = status is not None and status >= 400  # any other error came inside a stream
    return classify(status if failed else None, body or str(error), getattr(response, "headers", None))


def _body(error: BaseException, response: Any) -> Any:
    """Anthropic, OpenAI and Groq keep it as `body`, Google as `details`, Ollama as `error`, and Mistral not at all."""
    for name in ("body", "details", "error"):
        if (body := getattr(error, name, None)) and isinstance(body, dict | list | str):
            return body
    return response.text if getattr(response, "is_error", False) and hasattr(response, "_content") else None


def _from_boto(response: dict[str, Any]) -> Fault:
    code, metadata = str(response["Error"].get("Code", "")), response.get("ResponseMetadata", {})
    status = _BEDROCK_STATUS.get(code.lower()) or metadata.get("HTTPStatusCode")
    body = {"code": code, "message": response["Error"].get("Message") or code}
    return classify(status if status and status >= 400 else None, body, metadata.get("HTTPHeaders"))
