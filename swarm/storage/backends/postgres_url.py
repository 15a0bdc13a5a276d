"""Reading a PostgreSQL URL. No error quotes a part that could hold some of its password, as libpq's own errors do."""

import re
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from swarm.support.errors import UsageError

# The parts as libpq divides them. `urlsplit` differs at a second @, and at a # or ? in the password.
_PARTS = re.compile(r"\w+://(?:([^:@/]*)(?::([^@/]*))?@)?([^/?]*)/?([^?]*)\??(.*)", re.DOTALL)
_NAMES = ("user name", "password", "host", "database name", "query")


def read_url(url: str) -> dict[str, Any]:
    parts = dict(zip(_NAMES, _PARTS.findall(url)[0], strict=True))
    if "@" in parts["host"] + parts["database name"]:
        raise _refusal("has an @ or a / in its user name or password, or a second @. Write these as %40 and %2F")
    for name, text in parts.items():
        if re.search(r"%(?![0-9a-fA-F]{2})|%00", text) or "\ufffd" in unquote(text):
            raise _refusal(f"has a % in its {name} that does not encode a character. Write a % itself as %25")
    try:
        settings = conninfo_to_dict(url)
    except psycopg.Error as error:
        raise _refusal(_cause(parts, str(error))) from None
    if not re.fullmatch(r"[0-9,]*", str(settings.get("port", ""))):
        raise _refusal("has a port that is not a number")
    return settings


def _cause(parts: dict[str, str], complaint: str) -> str:
    if spaced := next((name for name, text in parts.items() if " " in text.strip()), None):
        return f"has a space in its {spaced}. Write a space as %20"
    if "query parameter" not in complaint:
        return "has a host that cannot be read. Write an IPv6 address in brackets, as [::1]"
    unknown = re.match(r'invalid URI query parameter: ("[\w-]+")', complaint)
    if unknown and not re.search("@|password", parts["query"]):
        return f"has the parameter {unknown[1]} in its query, which PostgreSQL does not know. Remove or correct it"
    return "has a parameter in its query that PostgreSQL does not know, or that is not written as name=value"


def _refusal(fault: str) -> UsageError:
    return UsageError(f"The database URL {fault}. Its form is postgresql://user:password@host:port/name?key=value.")
