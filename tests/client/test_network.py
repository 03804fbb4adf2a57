"""Transports, proxy settings and certificate errors. Every address is a loopback address."""

import os
import ssl
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from memloft import Client, Invalid, Unavailable

REMOTE_HOST = "127.0.0.2"  # the client treats only 127.0.0.1, ::1 and localhost as local


@contextmanager
def serve_empty_listing(host):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.request_count += 1
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(b'{"data": [], "next": null, "has_more": false}')

    with HTTPServer((host, 0), Handler) as server:
        server.request_count, server.url = 0, f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def clear_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("host", "variables", "is_proxied"),
    [
        (REMOTE_HOST, {"HTTP_PROXY": "http://{proxy}"}, True),
        (REMOTE_HOST, {"ALL_PROXY": "{proxy}", "NO_PROXY": "fd00::/8"}, True),
        (REMOTE_HOST, {"HTTP_PROXY": "http://{proxy}", "ALL_PROXY": "socks5://{proxy}"}, True),
        (REMOTE_HOST, {"NO_PROXY": "fd00::/8"}, False),
        (REMOTE_HOST, {"HTTP_PROXY": "http://{proxy}", "NO_PROXY": "fd00::/8, 127.0.0.0/8"}, False),
        (REMOTE_HOST, {"HTTP_PROXY": "http://{proxy}", "NO_PROXY": "localhost,*"}, False),
        (REMOTE_HOST, {"HTTP_PROXY": "http://{proxy}", "NO_PROXY": f"http://{REMOTE_HOST}"}, False),
        (REMOTE_HOST, {"ALL_PROXY": "socks5://{proxy}", "NO_PROXY": REMOTE_HOST}, False),
        ("127.0.0.1", {"HTTP_PROXY": "http://{proxy}"}, False),
    ],
)
def test_only_the_proxy_settings_that_apply_to_the_url_are_used(monkeypatch, host, variables, is_proxied):
    with serve_empty_listing(host) as server, serve_empty_listing("127.0.0.1") as proxy:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(proxy=f"127.0.0.1:{proxy.server_port}"))
        with Client(server.url, "pt-token") as client:
            assert list(client.stores()) == []
    assert (proxy.request_count, server.request_count) == ((1, 0) if is_proxied else (0, 1))


@pytest.mark.parametrize(
    ("proxy_url", "expected_message"),
    [
        ("socks5://me:horse@127.0.0.1:1", r"httpx\[socks\]"),
        ("ftp://me:horse@127.0.0.1:1", "not a valid"),
        ("http://me:horse@127.0.0.1:port", "not a valid"),
    ],
)
def test_an_unusable_proxy_is_reported_without_its_password(monkeypatch, proxy_url, expected_message):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", proxy_url)
    with pytest.raises(Invalid, match=expected_message) as caught:
        Client(f"http://{REMOTE_HOST}:1", "pt-token")
    assert "horse" not in caught.value.message


@pytest.mark.parametrize(
    ("cause", "has_hint"),
    [(ssl.SSLCertVerificationError("other text"), True), (OSError("CERTIFICATE_VERIFY_FAILED"), False)],
)
def test_a_certificate_error_is_recognized_by_its_cause(cause, has_hint):
    def fail(request):
        raise httpx.ConnectError(str(cause)) from cause

    with pytest.raises(Unavailable) as caught:
        Client(retries=0, transport=httpx.MockTransport(fail)).workspace()
    assert ("SSL_CERT_FILE" in caught.value.message) == has_hint


def test_a_transport_replaces_the_network_and_is_sent_no_default_token(monkeypatch):
    def respond(request):
        requests.append(request)
        return httpx.Response(200, json={"data": [], "next": None, "has_more": False})

    requests = []
    monkeypatch.setenv("MEMLOFT_TOKEN", "pt-from-the-environment")
    for token in None, "pt-explicit":
        assert list(Client(token=token, transport=httpx.MockTransport(respond)).stores()) == []
    assert [request.url.path for request in requests] == ["/api/v1/stores"] * 2
    assert [request.headers.get("authorization") for request in requests] == [None, "Bearer pt-explicit"]
