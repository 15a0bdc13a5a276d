"""Answering with JSON, or with server-sent events."""

import json
from collections.abc import AsyncIterator
from typing import Any

from fastapi.responses import Response, StreamingResponse

NO_SNIFFING = {"x-content-type-options": "nosniff"}


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Routes return this and not a dict, because FastAPI's encoder drops every key that starts with "_sa"."""
    return Response(json.dumps(body), status, NO_SNIFFING | (headers or {}), "application/json")


def event_stream(parts: AsyncIterator[str], headers: dict[str, str] | None = None) -> Response:
    headers = NO_SNIFFING | {"cache-control": "no-store", "x-accel-buffering": "no"} | (headers or {})
    return StreamingResponse(parts, headers=headers, media_type="text/event-stream")


def data_line(event: object) -> str:
    return f"data: {json.dumps(event)}\n\n"
