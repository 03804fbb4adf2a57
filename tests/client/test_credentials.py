"""A mistaken token, URL or name is rejected where it could otherwise act as another caller."""

import socket

import pytest

from memloft import Client, Invalid, Unauthenticated
from tests.support.commands import CommandRunner
from tests.support.deployment import sqlite_only

pytestmark = sqlite_only


def test_an_empty_token_does_not_select_the_admin_token(server):
    with pytest.raises(Unauthenticated, match="empty"):
        Client(server.url, "", data=server.deployment.data)


def test_a_password_in_the_url_is_rejected_and_not_shown(server):
    with pytest.raises(Invalid) as caught:
        Client(server.url.replace("//", "//me:horse@"), "pt-x")
    assert "horse" not in caught.value.message


def test_an_empty_user_is_not_the_default_one(account, client):
    client.add_agent("coder", "default")
    assert "no user" in CommandRunner(account).run_failing("ls", "@coder/")


def test_an_agents_token_without_a_url_does_not_open_the_default_memory(account, client):
    env = {"MEMLOFT_URL": None, "MEMLOFT_TOKEN": client.add_agent("coder", "ada").token}
    assert "--url" in CommandRunner(account).run_failing("mcp", env=env)


def test_a_request_whose_body_arrives_after_a_revocation_issues_no_token(account, client):
    secret, body = account.create_token(name="slow"), b'{"agent": "coder", "user": "ada"}'
    head = f"POST /api/v1/agents HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {secret}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", account.server.port)) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode())
        client.revoke_token(next(token.id for token in client.tokens() if token.name == "slow"))
        connection.sendall(body)
        assert connection.recv(12) == b"HTTP/1.1 401"
