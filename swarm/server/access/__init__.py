"""Who may talk to the server: hosts, origins and bearer tokens."""

import hmac
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import unquote, urlsplit

import jwt
from fastapi import Request

from swarm.server.access.caller import UNNAMED, Caller
from swarm.server.access.openid import OpenId
from swarm.server.access.signed import Claims, CustomerTokens, OwnTokens, ip_address, is_loopback
from swarm.server.errors import HttpError
from swarm.storage.owners import LONGEST_NAME, owner_named, owner_of_token
from swarm.storage.rows import VISITOR, check_user
from swarm.support.background import in_thread
from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.support.secrets import remember

SHORTEST_TOKEN = 16
_JWT = re.compile(r"[\w-]+\.[\w-]+\.[\w-]*", re.ASCII)


@dataclass(frozen=True)
class Access:
    """`tokens` are the back ends' and `operators` the staff's. Each has its name, or "" if it has none.

    With `visitors`, anyone can get a customer's token. A `public` server is one that was opened for that.
    """

    host: str
    tokens: Mapping[str, str] = field(default_factory=dict, repr=False)
    hosts: Sequence[str] = ()
    origins: Sequence[str] = ()
    operators: Mapping[str, str] = field(default_factory=dict, repr=False)
    customers: CustomerTokens | None = None
    customers_owner: str = ""
    public: bool = False
    visitors: bool = False
    openid: OpenId | None = None

    @classmethod
    def from_settings(
        cls, host: str, hosts: Sequence[str], origins: Sequence[str], public: bool = False, trial: bool = False
    ) -> "Access":
        """In a `trial` on a server without tokens, there are visitors too, so that the widget can be tried."""
        tokens, operators = _named("SWARM_TOKEN"), _named("SWARM_OPERATOR_TOKEN")
        customers, openid, exposed = CustomerTokens.from_settings(), OpenId.from_settings(), not is_loopback(host)
        is_open = not (tokens or operators or customers or openid or public)
        if exposed and is_open:
            raise UsageError(
                f"Serving on {host or 'every address'} needs a bearer token. "
                "Set SWARM_TOKEN or SWARM_OPERATOR_TOKEN to a long secret."
            )
        if hosts and is_open:
            raise UsageError("--allow-host opens the server to other machines, so it needs SWARM_TOKEN.")
        if "*" in origins and is_open:
            raise UsageError("--allow-origin '*' opens the server to every site, so it needs SWARM_TOKEN.")
        for name, given in (("SWARM_TOKEN", tokens), ("SWARM_OPERATOR_TOKEN", operators)):
            if (exposed or public) and any(len(token) < SHORTEST_TOKEN for token in given):
                raise UsageError(
                    f"On {host or 'every address'}, each token in {name} needs {SHORTEST_TOKEN} characters or more."
                )
        if operators.keys() & tokens.keys():
            raise UsageError("A token is in both SWARM_TOKEN and SWARM_OPERATOR_TOKEN. Give operators their own.")
        hosts, origins = [name.lower() for name in hosts], [one.rstrip("/") for one in origins]
        owner = _customers_owner(tokens) if customers or public else ""
        visitors = public or (trial and is_open)
        return cls(host, tokens, hosts, origins, operators, customers, owner, public, visitors, openid)

    @property
    def needs_token(self) -> bool:
        return bool(self.tokens or self.operators or self.customers or self.openid or self.public)

    @property
    def back_ends(self) -> set[str]:
        """The owners that have a token here."""
        return {_owner(token, name) for token, name in self.tokens.items()}

    def check_source(self, request: Request) -> None:
        """Refuse a request from a page on another site. Checking the Host also stops DNS rebinding."""
        host = request.headers.get("host", "")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        by_address = ip_address(name) is not None and not is_loopback(self.host)
        if "@" in host or not (is_loopback(name) or by_address or name in (self.host.lower(), *self.hosts)):
            raise HttpError(403, "foreign_host", "This Host is not allowed. The server takes --allow-host.")
        if (origin := request.headers.get("origin")) is not None:
            allowed = "*" in self.origins or origin in (f"http://{host}", f"https://{host}", *self.origins)
        else:  # A browser sends no Origin for an image, a script or a link.
            allowed = self.needs_token or request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if not allowed:
            raise HttpError(403, "foreign_origin", "This Origin is not allowed. The server takes --allow-origin.")

    async def caller(self, authorization: str, operator_name: str | None, own: OwnTokens) -> Caller:
        scheme, _, given = authorization.partition(" ")
        given = given.strip() if scheme.lower() == "bearer" else ""
        for token, name in (*self.tokens.items(), *self.operators.items()):
            if hmac.compare_digest(given.encode("latin-1"), token.encode()):
                if token in self.tokens:
                    return Caller(owner := _owner(token, name), has_customers=owner == self.customers_owner)
                operator = name or _decoded_name(operator_name) or UNNAMED
                return Caller(owner_of_token(token), operator, may_operate=True)
        try:
            if _JWT.fullmatch(given) and (signed := await in_thread(partial(self._signed, given, own))):
                return signed
        except (jwt.PyJWTError, UsageError) as error:
            if self.needs_token or self.visitors:
                raise _unauthorised(f"The bearer token is not valid: {error}") from None
        if self.needs_token:
            raise _unauthorised("The bearer token is missing or wrong.")
        return Caller("", _decoded_name(operator_name), may_operate=True)

    def _signed(self, token: str, own: OwnTokens) -> Caller | None:
        kind = own.kind_of(token)
        if kind == "visitor" and self.visitors:
            return self._customer(own.read(kind, token))
        if kind == "staff" and self.openid:
            return self.openid.operator(own.read(kind, token))
        if kind or not self.customers:
            return None
        if (claims := self.customers.read(token))["sub"].startswith(VISITOR):
            raise UsageError(f'a sub that starts with "{VISITOR}" is kept for visitors.')
        return self._customer(claims)

    def _customer(self, claims: Claims) -> Caller:
        if not isinstance(values := claims.get("values", {}), dict):
            raise UsageError("its values must be an object.")
        user, expires = check_user(claims["sub"]), float(claims["exp"])
        return Caller(self.customers_owner, customer=user, values=values, expires=expires)


def _owner(token: str, name: str) -> str:
    return owner_named(name) if name else owner_of_token(token)


def _customers_owner(tokens: Mapping[str, str]) -> str:
    """Customers' threads are those of the back end that signs them."""
    owners = {_owner(token, name) for token, name in tokens.items()}
    if name := setting("SWARM_JWT_OWNER"):
        if tokens and owner_named(name) not in owners:
            raise UsageError(f'SWARM_JWT_OWNER is "{name}", but SWARM_TOKEN has no token of the form {name}:TOKEN.')
        return owner_named(name)
    if len(owners) > 1:
        raise UsageError(
            "SWARM_TOKEN has several back ends. Write each as NAME:TOKEN, and set SWARM_JWT_OWNER to the name of the "
            "one whose customers these are."
        )
    return next(iter(owners), owner_named("customers"))


def _named(variable: str) -> dict[str, str]:
    tokens: dict[str, str] = {}
    for item in (setting(variable) or "").replace(",", " ").split():
        name, token = item.split(":", 1) if ":" in item else ("", item)
        if not token or len(name) > LONGEST_NAME or tokens.setdefault(token, name) != name:
            raise UsageError(
                f"{variable} takes token or name:token. A token has one name, of up to {LONGEST_NAME} characters."
            )
        remember(token)
    return tokens


def _decoded_name(given: str | None) -> str | None:
    if given is None:
        return None
    name = re.sub(r"[^\S\x00-\x1f]", " ", unquote(given.encode("latin-1"))).strip()  # such as a no-break space
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise UsageError(f"X-Operator is a percent-encoded name of up to {LONGEST_NAME} printable characters.")
    return name or UNNAMED


def _unauthorised(message: str) -> HttpError:
    return HttpError(401, "invalid_api_key", message, {"www-authenticate": "Bearer"})
