"""/openapi.json. A route declares its answers. The errors that follow from its token and body are added here."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from swarm.support.install import PROJECT

Schema = dict[str, Any]
_ERRORS = {
    400: "A bad request.",
    401: "The bearer token is missing, wrong or has expired.",
    403: "A foreign Host or Origin, or something that this caller may not do.",
    404: "It does not exist, or is not the caller's.",
    408: "The body did not arrive in time.",
    409: "The thread is busy, has moved on, or is another team's.",
    413: "The body is too large.",
    429: "A limit has been reached. Retry-After says for how long.",
    500: "An error of the server's own.",
    502: "The turn failed.",
    503: "The database or a provider is away, or the server is stopping.",
}
TURN_ERRORS = (404, 409, 429, 502)
_TEXT = {"type": "string"}


def object_with(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields)}


TYPED_EVENT = object_with(type=_TEXT)
_ERROR = object_with(error=object_with(message=_TEXT, type=_TEXT, code=_TEXT, param={"type": ["string", "null"]}))


def answers(
    shape: Any,
    *errors: int,
    status: int = 200,
    stream: Schema | None = None,
    last: str = "",
    media: tuple[str, ...] = (),
) -> dict[int | str, Schema]:
    """A route's `responses`: JSON of a `shape`, server-sent events whose data fit `stream`, or other `media`.

    `last` is the text that ends the stream, if one does.
    """
    content: Schema = {kind: {} for kind in media}
    if stream:
        data: Schema = _TEXT | {"contentMediaType": "application/json", "contentSchema": stream}
        data = {"anyOf": [data, {"const": last}]} if last else data
        event = {"type": "object", "properties": {"data": data, "id": _TEXT, "event": _TEXT}}
        content["text/event-stream"] = {"itemSchema": event}
    answer: Schema = {"content": content} | ({"model": shape} if shape else {})
    return {status: answer, **{one: {} for one in errors}}


def json_body(schema: Schema) -> Schema:
    """The `openapi_extra` of a route that reads its body by itself."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def describe(app: FastAPI, needs_token: bool) -> Schema:
    about = "A team of agents. The bearer token says whether the caller is a customer, a back end or staff."
    document = get_openapi(title=PROJECT, version=version(PROJECT), description=about, routes=app.routes)
    schemas = document["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):  # A bad request gets 400 here, and not FastAPI's 422.
        del schemas[unused]
    schemas["Error"] = _ERROR
    for operation in (one for methods in document["paths"].values() for one in methods.values()):
        _complete(operation)
        if "security" in operation and not needs_token:
            operation["security"].append({})
    return document


def _complete(operation: Schema) -> None:
    responses = operation["responses"]
    statuses = {403, 500, 503, *map(int, responses)}
    statuses |= {400} if responses.pop("422", None) else set()
    statuses |= {401} if "security" in operation else set()
    statuses |= {400, 408, 413} if "requestBody" in operation else set()
    for response in responses.values():  # FastAPI gives every route a JSON answer, also where it declares none.
        if response.get("content", {}).get("application/json") == {"schema": {}}:
            del response["content"]["application/json"]
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for status in sorted(statuses & _ERRORS.keys()):
        responses[str(status)] = {"description": _ERRORS[status], "content": content}
