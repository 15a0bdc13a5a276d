"""The files of the console and the widget. They hold no data, so they need no token."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from swarm.server.openapi import answers

STATIC = Path(__file__).with_name("static")
# Not from `mimetypes`, which on Windows may call a script plain text.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "x-dns-prefetch-control": "off",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-cache",
}
# Read once, so that no request names a path on the disk.
FILES = {path.relative_to(STATIC).as_posix(): path.read_bytes() for path in STATIC.rglob("*") if path.is_file()}

router = APIRouter()


@router.get("/", include_in_schema=False)
async def page(request: Request) -> Response:
    return _file(request, FILES["index.html"], "text/html")


@router.get("/widget", include_in_schema=False)
async def sample_page(request: Request) -> Response:
    return _file(request, FILES["widget/sample.html"], "text/html")


@router.get("/widget.js", responses=answers(None, media=("text/javascript",)) | {304: {}})
async def widget(request: Request) -> Response:
    """Any site can load this. The modules that it imports need CORS, so only allowed origins get a widget."""
    response = _file(request, FILES["widget/loader.js"], MEDIA_TYPES[".js"])
    response.headers["cross-origin-resource-policy"] = "cross-origin"
    return response


@router.get("/console/{name:path}", include_in_schema=False)
async def asset(request: Request, name: str) -> Response:
    if name not in FILES or not (media_type := MEDIA_TYPES.get(Path(name).suffix)):
        raise HTTPException(404)
    return _file(request, FILES[name], media_type)


def _file(request: Request, body: bytes, media_type: str) -> Response:
    headers = HEADERS | {"etag": f'"{hashlib.sha256(body).hexdigest()[:20]}"'}
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=media_type)
