"""Operating a server: startup, shutdown, tokens, probes, metrics, logs and TLS."""

import json
import os
import pty
import signal
import socket
import ssl
import stat
import subprocess
from contextlib import ExitStack
from http.client import HTTPResponse

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.account import FORWARD_PREFIX, Account, assert_error, assert_status
from tests.support.commands import get_error_message, get_output
from tests.support.deployment import MEMLOFT_COMMAND, Server, find_free_port, wait_until
from tests.support.signals import reset_signal

STORES = f"{FORWARD_PREFIX}/memory_stores"
PASSWORD = "correct-horse"
HEALTH_REQUEST = b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"


@pytest.fixture
def reserved_socket():
    """A loopback socket that is bound but does not listen, so connections to its port fail."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield reserved_socket


def get_startup_error(deployment, *options):
    return get_error_message(
        deployment.run("serve", "--port", find_free_port(), *options, cwd=deployment.directory, timeout=60)
    )


def test_the_first_start_creates_one_private_token_and_prints_its_path(deployment):
    server = deployment.serve()
    token = deployment.admin_token
    assert assert_status(server.get(STORES, token))["data"] == []
    assert f"listening on {server.url}" in server.log.read_text()
    assert str(deployment.data / "admin-token") in server.log.read_text()
    assert stat.S_IMODE(deployment.data.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in deployment.data.iterdir()} == {0o600}

    assert server.stop() == 0
    server.start()
    assert deployment.admin_token == token
    assert len(json.loads(get_output(deployment.run("token", "list", "--json")))) == 1
    assert token not in server.log.read_text()


def capture_terminal_output(deployment):
    server = Server(deployment, ())
    deployment.servers.append(server)
    primary_fd, secondary_fd = pty.openpty()
    with os.fdopen(primary_fd, "rb", buffering=0) as primary:
        command = [*MEMLOFT_COMMAND, "serve", "--port", str(server.port)]
        server.process = subprocess.Popen(command, env=deployment.env, stderr=secondary_fd, start_new_session=True)
        server.log.touch()
        wait_until(server.is_healthy)
        os.write(secondary_fd, b"\nend\n")
        output = b"".join(iter(primary.readline, b"end\r\n")).decode()
        server.kill()
        os.close(secondary_fd)
    return output


def test_a_terminal_is_shown_the_token_at_the_first_start_only(sqlite_deployment):
    first, second = capture_terminal_output(sqlite_deployment), capture_terminal_output(sqlite_deployment)
    assert sqlite_deployment.admin_token in first
    assert "admin-token" in second
    assert sqlite_deployment.admin_token not in second


def test_a_port_in_use_gets_a_one_line_error_and_creates_no_database(sqlite_deployment):
    port, other_data = sqlite_deployment.serve().port, sqlite_deployment.directory / "other"
    assert f"Port {port} is in use" in get_startup_error(sqlite_deployment, "--port", port, "--data", other_data)
    assert not other_data.exists()


def test_a_data_directory_that_cannot_be_created_gets_a_one_line_error(deployment):
    (deployment.directory / "file").touch()  # unlike directory permissions, this also fails for root
    assert "Cannot use the directory file/data" in get_startup_error(deployment, "--data", "file/data")


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ("--prot 1", "--prot"),
        ("--port 70000", "--port"),
        ("--workers 0", "--workers"),
        ("--tls-cert invalid.pem", "--tls-key"),
        ("--tls-cert missing.pem --tls-key invalid.pem", "missing.pem"),
        ("--tls-cert invalid.pem --tls-key invalid.pem", "PEM"),
    ],
)
def test_a_bad_option_gets_a_one_line_error_that_names_it(sqlite_deployment, options, expected_text):
    (sqlite_deployment.directory / "invalid.pem").write_text("invalid")
    assert expected_text in get_startup_error(sqlite_deployment, *options.split())
    assert not sqlite_deployment.data.exists()


BAD_URLS = {
    "another scheme": ("mysql://me:{password}@127.0.0.1:{port}/db", "postgresql:// URL"),
    "malformed": ("postgresql://me:{password}%zz@127.0.0.1:{port}/db", "malformed"),
    "at sign": ("postgresql://me:x@{password}@127.0.0.1:{port}/db", "%40"),
    "slash": ("postgresql://me:{password}/x@127.0.0.1:{port}/db", "%2F"),
    "nothing listens": ("postgresql://me:{password}@127.0.0.1:{port}/db", "Cannot use PostgreSQL"),
    "bad setting": ("postgresql://me:{password}@127.0.0.1:{port}/db?connect_timeout=soon", "connect_timeout"),
}


@pytest.mark.parametrize(("url", "expected_text"), BAD_URLS.values(), ids=BAD_URLS)
def test_a_bad_database_url_gets_a_one_line_error_without_its_password(
    sqlite_deployment, reserved_socket, url, expected_text
):
    line = get_startup_error(
        sqlite_deployment, "--database", url.format(password=PASSWORD, port=reserved_socket.getsockname()[1])
    )
    assert expected_text in line
    assert PASSWORD not in line


def test_a_postgres_database_that_does_not_exist_gets_a_one_line_error_without_the_password(
    sqlite_deployment, postgres
):
    line = get_startup_error(sqlite_deployment, "--database", postgres.url("absent").replace("@", f":{PASSWORD}@"))
    assert '"absent" does not exist' in line
    assert PASSWORD not in line


def test_sigterm_finishes_a_request_in_progress(deployment):
    server = deployment.serve()
    address, body = ("127.0.0.1", server.port), b'{"name": "late"}'
    head = (
        f"POST {STORES} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {deployment.admin_token}\r\n"
        f"Idempotency-Key: late\r\nContent-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n"
    )
    with (
        socket.create_connection(address, 60) as busy_connection,
        socket.create_connection(address, 60) as idle_connection,
    ):
        idle_connection.sendall(HEALTH_REQUEST)
        read_response(idle_connection)
        busy_connection.sendall(head.encode())
        assert busy_connection.recv(1024).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        assert idle_connection.recv(1) == b""  # the shutdown has begun
        busy_connection.sendall(body)
        store = read_response(busy_connection)
    assert server.process.wait(60) == 0
    assert assert_status(server.start().get(STORES, deployment.admin_token))["data"] == [store]


def read_response(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        assert response.status == 200, response.read()
        return json.load(response)


def start_process(deployment, *options, wrapper=()):
    """Run `memloft serve` under the `wrapper` command, and return as soon as it prints that it is listening."""
    server = Server(deployment, options)
    deployment.servers.append(server)
    command = [*wrapper, *MEMLOFT_COMMAND, "serve", "--port", str(server.port), *options]
    server.process = subprocess.Popen(
        command,
        env=deployment.env | {"TMPDIR": str(deployment.directory)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    assert "listening on" in server.process.stderr.readline()
    return server


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_connection_is_accepted_as_soon_as_listening_is_printed(sqlite_deployment, workers):
    server = start_process(sqlite_deployment, "--workers", workers)
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall(HEALTH_REQUEST)
        assert read_response(connection) == {"status": "ok"}


def test_under_nohup_sighup_to_the_process_group_is_ignored(sqlite_deployment):
    server = start_process(sqlite_deployment, wrapper=["nohup"])
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        for _ in range(3):  # one connection throughout, so the worker was not replaced
            connection.sendall(HEALTH_REQUEST)
            assert read_response(connection) == {"status": "ok"}
            os.killpg(server.process.pid, signal.SIGHUP)
    assert server.stop() == 0
    assert "ERROR" not in server.process.stderr.read()


def test_without_nohup_sighup_to_the_process_group_stops_the_server_gracefully(sqlite_deployment):
    with reset_signal(signal.SIGHUP):
        server = start_process(sqlite_deployment)
    assert_status(server.get("/healthz"))
    os.killpg(server.process.pid, signal.SIGHUP)
    assert server.process.wait(60) == 0
    assert "ERROR" not in server.process.stderr.read()


def test_more_connections_than_the_soft_descriptor_limit_are_served(sqlite_deployment):
    server = start_process(sqlite_deployment, wrapper=["sh", "-c", 'ulimit -Sn 64 && exec "$@"', "sh"])
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
        assert assert_status(server.get("/readyz")) == {"status": "ok"}
    assert server.stop() == 0
    assert "ERROR" not in server.process.stderr.read()


def test_a_token_works_from_its_creation_to_its_revocation_and_is_listed_without_its_secret(server, account):
    def run_token_command(*args):
        return get_output(server.deployment.run("token", *args))

    [secret] = run_token_command("create", "--account", account.name, "--name", "backend").splitlines()
    store = account.store()
    assert assert_status(server.get(STORES, secret))["data"] == [store]

    listing = run_token_command("list", "--account", account.name, "--json")
    ids = {row["name"]: row["id"] for row in json.loads(listing)}
    assert ids.keys() == {"test", "backend"}
    assert secret not in listing

    run_token_command("revoke", ids["backend"])
    assert_error(server.get(STORES, secret), 401)
    assert [line.split("\t")[0] for line in run_token_command("list", "--account", account.name).splitlines()] == [
        ids["test"]
    ]


def test_save_replaces_the_token_file_with_an_admin_token_only(sqlite_deployment):
    sqlite_deployment.serve()
    first = sqlite_deployment.admin_token
    created = json.loads(get_output(sqlite_deployment.run("token", "create", "--save", "--json")))
    assert sqlite_deployment.admin_token == created["token"] != first
    assert stat.S_IMODE((sqlite_deployment.data / "admin-token").stat().st_mode) == 0o600
    assert "--save" in get_error_message(sqlite_deployment.run("token", "create", "--save", "--kind", "service-key"))
    assert sqlite_deployment.admin_token == created["token"]


def test_revoking_an_unknown_token_gets_a_one_line_error(sqlite_deployment):
    assert "no database" in get_error_message(sqlite_deployment.run("token", "revoke", "tok_unknown"))
    assert "for a new one there" in sqlite_deployment.run("token", "create").stderr
    assert "The token was not found" in get_error_message(sqlite_deployment.run("token", "revoke", "tok_unknown"))


def test_a_server_without_a_token_file_prints_how_to_create_one(sqlite_deployment):
    sqlite_deployment.create_token("default")
    assert "memloft token create --save" in sqlite_deployment.serve().log.read_text()


def test_after_a_move_to_postgres_no_command_silently_uses_sqlite(sqlite_deployment, postgres):
    url, file = postgres.create_database(), sqlite_deployment.directory / "move.backup"
    sqlite_deployment.serve().stop()
    get_output(sqlite_deployment.run("backup", file))
    get_output(sqlite_deployment.run("restore", file, "--database", url))
    server = sqlite_deployment.serve("--database", url)

    assert_status(server.get(STORES, sqlite_deployment.admin_token))
    assert "memloft.db is not in use" in server.log.read_text()
    for command in (["mcp"], ["backup", file], ["token", "create"], ["serve", "--port", find_free_port()]):
        assert "MEMLOFT_DATABASE" in get_error_message(sqlite_deployment.run(*command, input="", timeout=60))
    (sqlite_deployment.data / "on-postgresql").unlink()
    assert get_output(sqlite_deployment.run("check")) == "ok\n"


def test_an_additional_server_on_postgres_marks_its_new_data_directory(sqlite_deployment, postgres):
    url, second_directory = postgres.create_database(), sqlite_deployment.directory / "second"
    get_output(sqlite_deployment.run("token", "create", "--database", url))
    sqlite_deployment.serve("--database", url, "--data", str(second_directory))
    result = sqlite_deployment.run("store", "create", "notes", "--data", second_directory)
    assert "MEMLOFT_DATABASE" in get_error_message(result)


def test_a_server_with_a_database_is_ready(server):
    assert assert_status(server.get("/readyz")) == {"status": "ok"}


def get_request_counts(server, token):
    """The histogram's counts for listing stores, by status."""
    response = server.get("/metrics", token)
    assert response.headers["content-type"].startswith("text/plain")
    return {
        sample.labels["status"]: sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
        if sample.name == "memloft_request_duration_seconds_count" and sample.labels["route"] == STORES
    }


@pytest.mark.parametrize("workers", [1, 2])
def test_metrics_count_the_requests_of_all_workers(sqlite_deployment, workers):
    sqlite_deployment.env["TMPDIR"] = str(
        sqlite_deployment.directory
    )  # a killed server does not delete its metrics directory
    server = sqlite_deployment.serve("--workers", str(workers))
    token = sqlite_deployment.admin_token
    for _ in range(60):
        assert_status(server.get(STORES, token))
        assert_error(server.get(STORES), 401)
    expected = {"200": 60, "401": 60}
    wait_until(lambda: get_request_counts(server, token) == expected)  # a request is counted after its response
    assert [get_request_counts(server, token) for _ in range(20)] == [expected] * 20


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_access_log_is_opt_in_and_has_request_ids_but_no_token_path_or_content(sqlite_deployment, is_enabled):
    server = sqlite_deployment.serve(*["--access-log"] * is_enabled)
    account = Account(server)
    memories = f"/memory_stores/{account.store()['id']}/memories"
    memory = {"path": "private-path.md", "content": "private-content"}
    responses = [
        account.forward.post(memories, json=memory, headers={"x-request-id": "the-callers-own"}),
        account.forward.post(memories, json=memory),
        account.forward.get(memories, params={"path_prefix": "private-prefix"}),
        account.forward.get(f"{memories}/private-id"),
        account.forward.get("/private-route"),
        server.get(STORES, "private-token"),
    ]
    assert [response.status_code for response in responses] == [200, 409, 200, 404, 404, 401]
    assert server.stop() == 0

    log = server.log.read_text().replace(str(sqlite_deployment.directory), "")
    for response in responses:
        lines = [line for line in log.splitlines() if response.headers["x-request-id"] in line]
        assert [f" {response.status_code} " in line for line in lines] == [True] * is_enabled
    assert "private-" not in log
    assert account.token not in log


def create_certificate(directory, key_options):
    """Return the paths of a self-signed certificate and its key."""
    cert, key = str(directory / "cert.pem"), str(directory / "key.pem")
    command = f"openssl req -x509 -newkey {key_options} -nodes -subj /CN=memloft -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


@pytest.mark.parametrize(
    "key_options",
    ["ec -pkeyopt ec_paramgen_curve:P-521", "ec -pkeyopt ec_paramgen_curve:secp256k1", "ed448", "rsa:2100"],
)
def test_https_with_an_unsupported_key_gets_a_one_line_error(sqlite_deployment, key_options):
    cert, key = create_certificate(sqlite_deployment.directory, key_options)
    assert "unsupported type" in get_startup_error(sqlite_deployment, "--tls-cert", cert, "--tls-key", key)
    assert not sqlite_deployment.data.exists()


@pytest.mark.parametrize("key_options", ["rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-384", "ed25519"])
def test_a_certificate_and_its_key_serve_https_and_no_plain_http(sqlite_deployment, key_options):
    cert, key = create_certificate(sqlite_deployment.directory, key_options)
    server = Server(sqlite_deployment, ("--tls-cert", cert, "--tls-key", key))
    sqlite_deployment.servers.append(server)
    plain_url, server.url = server.url, server.url.replace("http:", "https:")
    server.start()

    assert f"listening on {server.url}" in server.log.read_text()
    assert (
        assert_status(server.get(STORES, sqlite_deployment.admin_token, ssl.create_default_context(cafile=cert)))[
            "data"
        ]
        == []
    )
    with pytest.raises(httpx.TransportError):
        httpx.get(f"{plain_url}/healthz", trust_env=False)
    assert "use https://" in get_error_message(sqlite_deployment.run("store", "list", "--url", plain_url))
    assert "SSL_CERT_FILE" in get_error_message(sqlite_deployment.run("store", "list", "--url", server.url))
    get_output(sqlite_deployment.run("store", "list", "--url", server.url, env={"SSL_CERT_FILE": cert}))
