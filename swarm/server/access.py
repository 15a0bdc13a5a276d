"""Who may talk to the server: hosts, origins and bearer tokens."""

import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import Request

from swarm.errors import UsageError
from swarm.files import setting
from swarm.secrets import remember
from swarm.server.openai_schema import HttpError

SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Access:
    host: str
    tokens: Sequence[str] = ()
    hosts: Sequence[str] = ()
    origins: Sequence[str] = ()

    @classmethod
    def from_settings(cls, host: str, hosts: Sequence[str], origins: Sequence[str]) -> "Access":
        tokens = (setting("SWARM_TOKEN") or "").replace(",", " ").split()
        for token in tokens:
            remember(token)
        public = not _is_loopback(host)
        if public and not tokens:
            raise UsageError(
                f"Serving on {host or 'every address'} needs a bearer token. Set SWARM_TOKEN to a long secret."
            )
        if hosts and not tokens:
            raise UsageError("--allow-host opens the server to other machines, so it needs SWARM_TOKEN.")
        if public and min(map(len, tokens)) < SHORTEST_TOKEN:
            raise UsageError(f"On {host}, each token in SWARM_TOKEN needs {SHORTEST_TOKEN} characters or more.")
        return cls(host, tokens, [name.lower() for name in hosts], [origin.rstrip("/") for origin in origins])

    def check_source(self, request: Request) -> None:
        """Refuse a page on another site, also one whose name has been pointed at this machine."""
        host = request.headers.get("host", "")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        by_address = _address(name) is not None and not _is_loopback(self.host)
        if "@" in host or not (_is_loopback(name) or by_address or name in (self.host.lower(), *self.hosts)):
            raise HttpError(403, "foreign_host", "This Host is not allowed. The server takes --allow-host.")
        origin = request.headers.get("origin")
        if origin is not None and origin not in (f"http://{host}", f"https://{host}", *self.origins):
            raise HttpError(403, "foreign_origin", "This Origin is not allowed. The server takes --allow-origin.")

    def owner(self, request: Request) -> str:
        """What marks the caller's threads: a digest of its token, or "" where there are no tokens."""
        if not self.tokens:
            return ""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        for token in self.tokens:
            if scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), token.encode()):
                return hashlib.sha256(f"ringswarm {token}".encode()).hexdigest()[:32]
        raise HttpError(401, "invalid_api_key", "The bearer token is missing or wrong.", {"www-authenticate": "Bearer"})


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
