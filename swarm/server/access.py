"""Who may talk to the server: hosts, origins and bearer tokens."""

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import unquote, urlsplit

from fastapi import Request

from swarm.server.errors import HttpError
from swarm.support.errors import Forbidden, UsageError
from swarm.support.files import setting
from swarm.support.secrets import remember

SHORTEST_TOKEN = 16
LONGEST_NAME = 100
UNNAMED = "operator"


@dataclass(frozen=True)
class Caller:
    """`owner` marks the caller's threads. `operator` is their name, if they act as one in this request."""

    owner: str
    operator: str | None = None
    may_operate: bool = False

    def as_operator(self) -> "Caller":
        if not self.may_operate:
            raise Forbidden("This needs an operator's token, one of SWARM_OPERATOR_TOKEN.")
        return replace(self, operator=self.operator or UNNAMED)


@dataclass(frozen=True)
class Access:
    """`operators` has the name that goes with each operator's token, or "" if it has none."""

    host: str
    tokens: Sequence[str] = ()
    hosts: Sequence[str] = ()
    origins: Sequence[str] = ()
    operators: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_settings(cls, host: str, hosts: Sequence[str], origins: Sequence[str]) -> "Access":
        tokens, operators = _listed("SWARM_TOKEN"), _operators()
        every = [*tokens, *operators]
        for token in every:
            remember(token)
        public = not _is_loopback(host)
        if public and not every:
            raise UsageError(
                f"Serving on {host or 'every address'} needs a bearer token. "
                "Set SWARM_TOKEN or SWARM_OPERATOR_TOKEN to a long secret."
            )
        if hosts and not every:
            raise UsageError("--allow-host opens the server to other machines, so it needs SWARM_TOKEN.")
        if "*" in origins and not every:
            raise UsageError("--allow-origin '*' opens the server to every site, so it needs SWARM_TOKEN.")
        for name, given in (("SWARM_TOKEN", tokens), ("SWARM_OPERATOR_TOKEN", list(operators))):
            if public and any(len(token) < SHORTEST_TOKEN for token in given):
                raise UsageError(f"On {host}, each token in {name} needs {SHORTEST_TOKEN} characters or more.")
        if operators.keys() & tokens:
            raise UsageError("A token is in both SWARM_TOKEN and SWARM_OPERATOR_TOKEN. Give operators their own.")
        return cls(host, tokens, [name.lower() for name in hosts], [one.rstrip("/") for one in origins], operators)

    @property
    def needs_token(self) -> bool:
        return bool(self.tokens or self.operators)

    def check_source(self, request: Request) -> None:
        """Refuse a request from a page on another site. Checking the Host also stops DNS rebinding."""
        host = request.headers.get("host", "")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        by_address = _address(name) is not None and not _is_loopback(self.host)
        if "@" in host or not (_is_loopback(name) or by_address or name in (self.host.lower(), *self.hosts)):
            raise HttpError(403, "foreign_host", "This Host is not allowed. The server takes --allow-host.")
        if (origin := request.headers.get("origin")) is not None:
            allowed = "*" in self.origins or origin in (f"http://{host}", f"https://{host}", *self.origins)
        else:  # A browser sends no Origin for an image, a script or a link.
            allowed = self.needs_token or request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if not allowed:
            raise HttpError(403, "foreign_origin", "This Origin is not allowed. The server takes --allow-origin.")

    def caller(self, authorization: str, operator_name: str | None) -> Caller:
        """The owner is a digest of the token, or "" where there are no tokens."""
        if not self.needs_token:
            return Caller("", _decoded_name(operator_name), may_operate=True)
        scheme, _, given = authorization.partition(" ")
        for token in (*self.tokens, *self.operators):
            if scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), token.encode()):
                owner = hashlib.sha256(f"ringswarm {token}".encode()).hexdigest()[:32]
                if token not in self.operators:
                    return Caller(owner)
                return Caller(owner, self.operators[token] or _decoded_name(operator_name) or UNNAMED, may_operate=True)
        raise HttpError(401, "invalid_api_key", "The bearer token is missing or wrong.", {"www-authenticate": "Bearer"})


def _listed(name: str) -> list[str]:
    return (setting(name) or "").replace(",", " ").split()


def _operators() -> dict[str, str]:
    operators = {}
    for item in _listed("SWARM_OPERATOR_TOKEN"):
        name, token = item.split(":", 1) if ":" in item else ("", item)
        if not token or len(name) > LONGEST_NAME:
            raise UsageError(
                f"SWARM_OPERATOR_TOKEN takes token or name:token, with a name of up to {LONGEST_NAME} characters."
            )
        operators[token] = name
    return operators


def _decoded_name(given: str | None) -> str | None:
    if given is None:
        return None
    name = unquote(given.encode("latin-1")).strip()
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise UsageError(f"X-Operator is a percent-encoded name of up to {LONGEST_NAME} printable characters.")
    return name or UNNAMED


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
