"""The route that serves an attachment. Its bytes come from a user, so a browser must never run them as a page."""

import re
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Query, Response

from swarm.documents.pictures import picture_type
from swarm.server.access.caller import Caller, Role
from swarm.server.access.ownership import messages_for
from swarm.server.api.feed import Feed
from swarm.server.dependencies import CurrentCaller, CurrentService, View
from swarm.server.errors import HttpError
from swarm.server.openapi import answers
from swarm.server.route_class import GuardedRoute
from swarm.server.service import Service
from swarm.storage.rows import ThreadRow
from swarm.support.background import in_thread

HEADERS = {
    "content-security-policy": "sandbox; default-src 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


router = APIRouter(route_class=GuardedRoute)
# In the query, because any path under a thread could be another thread's id.
Thread = Annotated[str, Query(description="Name the attachment's thread, with ?thread=ID.")]


@router.get("/v1/attachments/{digest}", responses=answers(None, 404, media=("image/*", "application/octet-stream")))
async def download(service: CurrentService, caller: CurrentCaller, view: View, digest: str, thread: Thread) -> Response:
    row = await service.saved(thread, caller)
    found = await in_thread(partial(_visible, service, row, digest, view, caller))
    if not found:
        raise HttpError(404, "attachment_not_found", f'The thread "{row.thread_id}" has no attachment "{digest:.64}".')
    name, data = found
    picture, plain_name = picture_type(data), re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    names = f"""filename="{plain_name}"; filename*=UTF-8''{quote(name, safe="")}"""
    headers = HEADERS | {"content-disposition": f"{'inline' if picture else 'attachment'}; {names}"}
    return Response(data, headers=headers, media_type=picture or "application/octet-stream")


def _visible(service: Service, row: ThreadRow, digest: str, view: Role, caller: Caller) -> tuple[str, bytes] | None:
    messages = messages_for(service.runtime, row, service.store.entries(row.thread_id), view)
    if view == "back_end":  # Its events show tools' results where its messages do not.
        messages += Feed(service.runtime, row.thread_id, 0, view, caller).read()
    files: list[dict[str, Any]] = [file for message in messages for file in message.get("attachments", ())]
    file = next((file for file in files if file["digest"] == digest), None)
    data = service.store.blob(row.thread_id, digest) if file else None
    return (file["name"] or "attachment", data) if file and data else None
