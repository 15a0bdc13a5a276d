"""The proxies and certificate authorities that every HTTP client uses."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from swarm.support.errors import UsageError

if TYPE_CHECKING:
    from ssl import SSLContext

_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def client_options() -> dict[str, Any]:
    """Keyword arguments for an httpx2 Client or AsyncClient, which then reads the proxy variables by itself.

    Raises UsageError, naming the variable, for a proxy or a certificate file that cannot be used.
    """
    _check_proxies()
    return {"verify": _trust_store(tuple((name, os.environ[name]) for name in _CA_VARIABLES if os.environ.get(name)))}


def prepare_environment() -> None:
    """Call this before building a library's client that makes its own httpx client, such as a provider's SDK.

    It raises what `client_options` raises, and puts the variables in the form that httpx reads: `socks://` becomes
    `socks5://`, and REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE stands in for an unset SSL_CERT_FILE.
    """
    client_options()
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    if bundle and Path(bundle).is_file() and not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        os.environ["SSL_CERT_FILE"] = bundle


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def connection_advice(error: BaseException) -> str:
    """A sentence for a connection that failed on a certificate or behind a proxy. Otherwise empty."""
    cause: BaseException | None = error
    for _ in range(10):  # a chain of causes can be a cycle
        if cause is None:
            break
        if "CERTIFICATE_VERIFY_FAILED" in str(cause) or type(cause).__name__ == "SSLCertVerificationError":
            return "Its certificate is not trusted. If your network has its own CA, set SSL_CERT_FILE to the CA's file."
        cause = cause.__cause__ or cause.__context__
    names = sorted(name for name, value in os.environ.items() if value and name.lower() in _PROXY_VARIABLES)
    return f"Check the proxy in {' and '.join(names)}, or list the host in NO_PROXY." if names else ""


def _check_proxies() -> None:
    from urllib.request import getproxies

    import httpx2

    for name, written in list(os.environ.items()):
        # GNOME and several proxy programs write socks://, which httpx refuses.
        if name.lower() in _PROXY_VARIABLES and written.lower().startswith("socks://"):
            os.environ[name] = f"socks5://{written.partition('://')[2]}"
    proxies = getproxies()
    if "*" in (host.strip() for host in proxies.get("no", "").split(",")):
        return
    for variable in _PROXY_VARIABLES:
        if not (value := proxies.get(variable.removesuffix("_proxy"))):
            continue
        try:
            url = httpx2.Proxy(value if "://" in value else f"http://{value}").url
            usable = bool(url.host) and (url.port is None or 0 < url.port < 65536)
        except (ValueError, httpx2.InvalidURL):
            usable = False
        if not usable:
            names = (name for name in os.environ if name.lower() == variable and os.environ[name] == value)
            source = next(names, "The system's proxy setting")
            # The value is not quoted, since it may hold a password.
            raise UsageError(
                f"{source} is not a proxy that can be used. "
                "Write it as http://host:port, https://host:port or socks5://host:port, or unset it."
            )


@cache
def _trust_store(settings: tuple[tuple[str, str], ...]) -> "SSLContext":
    """The system's authorities, and those that the variables name. Loading them is slow enough to be done once."""
    from ssl import SSLError

    import httpx2

    context = httpx2.create_ssl_context(trust_env=False)
    loaded: set[str] = set()
    for name, value in settings:
        if value in loaded:
            continue
        loaded.add(value)
        try:
            # OpenSSL takes a list of folders.
            if any(Path(folder).is_dir() for folder in value.split(os.pathsep) if folder):
                context.load_verify_locations(capath=value)
            else:
                context.load_verify_locations(cafile=value)
        except OSError as error:
            reason = "it holds no PEM certificates" if isinstance(error, SSLError) else error.strerror
            raise UsageError(f"{name} names {value}, which cannot be used: {reason}. Correct it or unset it.") from None
    return context
