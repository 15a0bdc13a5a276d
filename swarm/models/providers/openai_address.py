"""The addresses of OpenAI's two APIs, chat completions and Responses, and which of them a model needs."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import parse_qsl, urlsplit, urlunsplit

from swarm.models.faults import Fault

Api = Literal["chat", "responses"]

_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")
_FIRST_AZURE_RESPONSES = "2025-03-01"
_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")  # Azure's gpt-35-turbo is not version 35
_PRO = re.compile(r"(gpt-\d[\d.]*|o\d)-pro\b")
_CODEX = re.compile(r"(gpt-\d[\w.]*-)?codex\b")
_USE_RESPONSES = re.compile(
    r"v1/responses|responses (api|endpoint)|not a chat model|chatcompletion operation does not work", re.IGNORECASE
)
_NO_SUCH_PATH = re.compile(
    r"(unknown|invalid|unsupported|unrecognized) (request )?(url|path|route|endpoint)"
    r"|responses( api| endpoint)? is (not|enabled only)|not support (the )?(/v1/)?responses",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Address:
    """`url` is a base URL without its `query`. `deployment` is the model's name at Azure, if the URL gave it."""

    url: str
    query: dict[str, str]
    deployment: str | None = None

    @classmethod
    def of(cls, base_url: str, api: Api) -> "Address":
        parts = urlsplit(base_url)
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
        deployment = None
        # Azure serves Responses for the whole resource. Older versions of its API lack it, but /v1 needs no version.
        if api == "responses" and (found := re.fullmatch(r"(.*/openai)/deployments/([^/]+)", path)):
            path, deployment = found.groups()
            if query.get("api-version", "") < _FIRST_AZURE_RESPONSES:
                path += "/v1"
                query.pop("api-version", None)
        return cls(urlunsplit((parts.scheme, parts.netloc, path, "", "")), query, deployment)


def is_azure(base_url: str) -> bool:
    parts = urlsplit(base_url)
    return (parts.hostname or "").endswith(_AZURE_HOSTS) or "api-version" in dict(parse_qsl(parts.query))


def is_pro(name: str) -> bool:
    return bool(_PRO.match(name.lower()))


def usual_api(name: str) -> Api:
    """Goes by OpenAI's own names. A gateway that prefixes them, as in openai/gpt-6, translates chat completions."""
    name = name.lower().removeprefix("ft:")
    version = _VERSION.match(name)
    recent = version and (int(version[1]), int(version[2] or 0)) >= (5, 6)
    return "responses" if recent or is_pro(name) or _CODEX.match(name) else "chat"


def wants_other_api(api: Api, fault: Fault) -> bool:
    """Whether a refusal says that the model or the endpoint cannot be used with this API."""
    complaint = fault.complaint
    if fault.status not in (400, 404, 405, 422, 501) or fault.sort not in ("permanent", "transient"):
        return False
    if api == "chat":
        return bool(_USE_RESPONSES.search(complaint.words)) or "operationnotsupported" in complaint.codes
    if {"model_not_found", "deploymentnotfound"} & set(complaint.codes):
        return False
    return fault.status in (404, 405, 501) or bool(_NO_SUCH_PATH.search(complaint.words))
