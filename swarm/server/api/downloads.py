"""The route that serves an attachment. Anyone may have made its bytes, so no browser may take them for a page."""

import re
from functools import partial
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swarm.documents.attachments import picture_type
from swarm.server.access import Caller, as_staff
from swarm.server.openai.schema import HttpError
from swarm.server.own_threads import messages_for
from swarm.server.service import Service
from swarm.storage.rows import ThreadRow
from swarm.support.background import in_thread
from swarm.support.errors import UsageError

HEADERS = {
    "content-security-policy": "sandbox; default-src 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def routes(service: Service) -> list[Route]:
    """The thread goes in the query, since any path under a thread may be another thread's id."""
    return [service.route("/v1/attachments/{digest}", partial(_download, service))]


async def _download(service: Service, request: Request, caller: Caller) -> Response:
    if "thread" not in request.query_params:
        raise UsageError("Name the attachment's thread, with ?thread=ID.")
    row = await service.saved(request.query_params["thread"], caller)
    found = await in_thread(partial(_visible, service, row, request.path_params["digest"], as_staff(request, caller)))
    if not found:
        raise HttpError(404, "attachment_not_found", f'The thread "{row.thread_id}" has no such attachment.')
    name, data = found
    picture, plain_name = picture_type(data), re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    names = f"""filename="{plain_name}"; filename*=UTF-8''{quote(name, safe="")}"""
    headers = HEADERS | {"content-disposition": f"{'inline' if picture else 'attachment'}; {names}"}
    return Response(data, headers=headers, media_type=picture or "application/octet-stream")


def _visible(service: Service, row: ThreadRow, digest: str, staff: bool) -> tuple[str, bytes] | None:
    store = service.runtime.store
    messages = messages_for(service.runtime, row, store.entries(row.thread_id), staff)
    files: list[dict[str, Any]] = [file for message in messages for file in message.get("attachments", ())]
    file = next((file for file in files if file["digest"] == digest), None)
    data = store.blob(row.thread_id, digest) if file else None
    return (file["name"] or "attachment", data) if file and data else None
