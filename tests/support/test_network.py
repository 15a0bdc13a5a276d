"""Proxies and a network's own certificate authority, on loopback."""

import asyncio
import os
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

import httpx2
import pytest
import trustme

from swarm.support.errors import ToolError, UsageError
from swarm.support.network import client_options, prepare_environment
from swarm.tools.builtin import search
from tests.helpers.mcp_client import connect
from tests.helpers.services import Services

CA_VARIABLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]


@pytest.fixture(autouse=True)
def plain_network(scratch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in (*CA_VARIABLES, "SSL_CERT_DIR"):
            del os.environ[name]


class Socks(socketserver.BaseRequestHandler):
    """SOCKS 5 without a password. It relays only to loopback."""

    def handle(self):
        client = self.request
        client.recv(64)
        client.sendall(b"\5\0")
        port = int.from_bytes(client.recv(512)[-2:])
        self.server.ports.append(port)
        with socket.create_connection(("127.0.0.1", port)) as target, suppress(OSError):
            client.sendall(b"\5\0\0\1" + bytes(6))
            while data := (source := select.select([client, target], [], [])[0][0]).recv(65536):
                (target if source is client else client).sendall(data)


@pytest.fixture
def socks():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as server:
        server.daemon_threads, server.ports = True, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def authority(tmp_path):
    """The file of the CA that signed the search service's certificate."""
    ca, context, services = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Services()
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    services._server.socket = context.wrap_socket(services._server.socket, server_side=True)
    os.environ["SWARM_SEARCH_URL"] = services.url.replace("http", "https")
    with services:
        yield str(tmp_path / "ca.pem")


def look_up():
    return asyncio.run(search("Ada Lovelace"))


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_is_used_unless_no_proxy_names_the_host(services, socks, scheme):
    os.environ["ALL_PROXY"] = f"{scheme}://{socks.address}"
    assert "mathematician" in look_up()
    os.environ["NO_PROXY"] = "127.0.0.1"
    assert "mathematician" in look_up()
    assert socks.ports == [httpx2.URL(services.url).port]


def test_a_model_is_reached_through_a_socks_proxy(provider, socks, swarm):
    os.environ["all_proxy"] = f"socks://{socks.address}"  # noqa: SIM112
    assert swarm.json("ask", "Hello")["status"] == "done"
    assert httpx2.URL(provider.url).port in socks.ports


def test_a_proxy_that_hangs_up_is_named(services, socks):
    socks.RequestHandlerClass = socketserver.BaseRequestHandler
    os.environ["ALL_PROXY"] = f"socks5://{socks.address}"
    with pytest.raises(ToolError, match="Check the proxy in ALL_PROXY"):
        look_up()


@pytest.mark.parametrize("value", ["socks4://me:secret@127.0.0.1:1", "http://me:secret@127.0.0.1:port", "http://"])
def test_an_unusable_proxy_is_named_without_its_password(value):
    os.environ["HTTPS_PROXY"] = value
    with pytest.raises(UsageError, match="HTTPS_PROXY is not a proxy") as raised:
        client_options()
    assert "secret" not in str(raised.value)
    with pytest.raises(UsageError, match="HTTPS_PROXY is not a proxy"):
        connect("shop", {"url": "http://127.0.0.1:1/mcp"})


@pytest.mark.parametrize("variable", CA_VARIABLES)
def test_an_authority_is_trusted_once_it_is_named(authority, variable):
    with pytest.raises(ToolError, match="set SSL_CERT_FILE"):
        look_up()
    system = client_options()["verify"].cert_store_stats()["x509"]
    os.environ[variable] = authority
    assert "mathematician" in look_up()
    assert client_options()["verify"].cert_store_stats()["x509"] == system + 1


def test_a_library_s_own_client_gets_the_proxy_and_the_authority(authority, socks):
    os.environ |= {"REQUESTS_CA_BUNDLE": authority, "ALL_PROXY": f"socks://{socks.address}"}
    prepare_environment()
    assert httpx2.get(os.environ["SWARM_SEARCH_URL"]).status_code == 404
    assert len(socks.ports) == 1


@pytest.mark.parametrize(("content", "reason"), [(None, "No such file"), ("text", "no PEM certificates")])
def test_an_unusable_certificate_file_is_named(tmp_path, content, reason):
    if content:
        (tmp_path / "ca.pem").write_text(content)
    os.environ["CURL_CA_BUNDLE"] = str(tmp_path / "ca.pem")
    with pytest.raises(UsageError, match=f"CURL_CA_BUNDLE names .*{reason}"):
        client_options()
