"""`memloft.Client`: its methods, errors, retries and imports."""

import subprocess
import sys
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice

import pytest

import memloft
from memloft import Client, errors
from tests.support.deployment import find_free_port, sqlite_only
from tests.support.native_store import compute_sha256

pytestmark = sqlite_only


@pytest.fixture
def client(account):
    with account.client(run="night") as client:
        yield client


@pytest.fixture
def store(client):
    return client.create_store("notes").id


@pytest.fixture
def proxy(account):
    """Forwards every request. Each of its `failures` replaces one response: a status, or None to disconnect."""
    upstream = account.http()

    class ProxyHandler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            response = upstream.request(self.command, self.path, content=body, headers=dict(self.headers))
            status, content = (
                (proxy.failures.pop(0), b"<html>") if proxy.failures else (response.status_code, response.content)
            )
            if status:
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_DELETE = forward

    with HTTPServer(("127.0.0.1", 0), ProxyHandler) as proxy:
        proxy.failures, proxy.url = [], f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield proxy
        proxy.shutdown()


def test_a_store_is_created_found_updated_archived_and_deleted(client):
    created = client.create_store("notes", "about tea", {"team": "red"})
    assert client.store(client.find_store("notes")) == created
    updated = client.update_store(created.id, name="tea")
    assert (updated.name, updated.description, updated.metadata["team"]) == ("tea", "about tea", "red")
    assert client.archive_store(created.id).status == "archived"
    assert list(client.mounts(created.id)) == []
    client.delete_store(created.id)
    with pytest.raises(memloft.NotFound):
        client.find_store("tea")


def test_a_stores_metadata_can_be_read_extended_and_written_back(account, client):
    for store_id in client.create_store("native", metadata={"a": "1"}).id, account.store(metadata={"a": "1"})["id"]:
        updated = client.update_store(store_id, metadata=client.store(store_id).metadata | {"b": "2"})
        assert updated.metadata == {"a": "1", "b": "2"}
        assert client.update_store(store_id, metadata={}).metadata == {}


@pytest.mark.parametrize("fields", [{}, {"name": " "}, {"description": "\x1b"}, {"metadata": {"": "value"}}])
def test_an_invalid_store_update_changes_nothing(client, store, fields):
    before = client.store(store)
    with pytest.raises(memloft.Invalid):
        client.update_store(store, **fields)
    assert client.store(store) == before


def test_a_name_that_several_stores_share_is_rejected_with_their_ids(client, store):
    duplicate = client.create_store("notes").id
    with pytest.raises(memloft.Invalid, match=f"{store}, {duplicate}"):
        client.find_store("notes")


def test_files_are_edited_and_read_now_or_at_a_seq_or_time(client, store):
    path = "a b/50%?#+茶.md"
    (first,) = client.put(store, path, "one\n", if_absent=True).changes
    client.append(store, path, "two\n")
    client.replace(store, path, "one", "1")
    client.move(store, path, "b")
    assert client.read(store, "b").content == "1\ntwo\n"
    client.delete(store, "b", if_sha256=compute_sha256("1\ntwo\n"))
    assert [client.read(store, path, at=at).content for at in (first.created_at, 2)] == ["one\n", "one\ntwo\n"]
    assert list(client.files(store, at=first.created_at - timedelta(microseconds=1))) == []
    assert [change.seq for change in client.changes(store, run="night", since=3, order="desc")] == [5, 4, 3]


def test_iterators_fetch_every_page(client, store):
    paths = [f"{number:04}" for number in range(1001)]
    for batch in paths[:1], paths[1:]:
        client.commit(store, (memloft.Put(path, path) for path in batch))
    assert [file.content for file in client.files(store, content=True)] == paths
    assert [change.path for change in client.changes(store)] == paths
    feed = client.follow(store)
    assert [change.path for change in islice(feed, len(paths))] == paths
    assert client.put(store, "late", "").changes == [next(feed)]
    stores = [store, *(client.create_store("more").id for _ in range(1000))]
    assert [listed.id for listed in client.stores()] == stores[::-1]


def test_error_responses_are_raised_as_typed_errors_with_their_details(client, store):
    client.put(store, "a", "text")
    for error_class, details, call in [
        (errors.NotFound, {}, lambda: client.read(store, "missing")),
        (errors.NotFound, {}, lambda: client.delete_store("../tokens")),
        (errors.Invalid, {"param": "path"}, lambda: client.read(store, "b/../a")),
        (errors.Invalid, {}, lambda: client.put(store, "a", "\ud83d")),
        (errors.Invalid, {}, lambda: list(client.files(store, "\ud83d"))),
        (errors.PreconditionFailed, {"index": 0}, lambda: client.put(store, "a", "", if_absent=True)),
        (errors.PathConflict, {"conflicting_path": "a"}, lambda: client.put(store, "a/b", "")),
        (errors.Conflict, {"index": 0}, lambda: client.replace(store, "a", "absent", "")),
    ]:
        with pytest.raises(memloft.MemloftError) as caught:
            call()
        assert type(caught.value) is error_class
        assert details.items() <= caught.value.details.items()


def test_a_revoked_token_is_unauthenticated(client):
    (token,) = client.tokens()
    assert client.revoke_token(token.id) == [token.id]
    with pytest.raises(memloft.Unauthenticated):
        list(client.tokens())


def test_an_unreachable_server_is_unavailable(account):
    url = f"http://127.0.0.1:{find_free_port()}"
    with Client(url, account.token, retries=0) as client, pytest.raises(memloft.Unavailable, match=url):
        list(client.stores())


@pytest.mark.parametrize("failure", [None, 502], ids=["disconnect", "bad gateway"])
def test_a_write_whose_response_is_lost_is_retried_and_applied_once(account, client, proxy, failure):
    def call_with_failure(write, *args):
        proxy.failures.append(failure)
        return write(*args)

    with Client(proxy.url, account.token, retries=1) as proxied_client:
        store = call_with_failure(proxied_client.create_store, "notes").id
        assert [call_with_failure(proxied_client.append, store, "log", "x").seq for _ in range(2)] == [1, 2]
        assert client.read(client.find_store("notes"), "log").content == "xx"
        call_with_failure(proxied_client.delete_store, store)
    assert list(client.stores()) == []


def test_a_failed_retry_does_not_hide_that_an_earlier_attempt_may_have_been_applied(account, store, proxy):
    proxy.failures = [502, 503]
    with (
        Client(proxy.url, account.token, retries=1) as client,
        pytest.raises(memloft.Unavailable, match="status 502"),
    ):
        client.append(store, "log", "x")


def test_retries_are_limited_and_an_erasure_is_never_repeated(account, store, proxy):
    with Client(proxy.url, account.token, retries=1) as proxied_client:
        for call, attempts in (
            (lambda: proxied_client.store(store), 2),
            (lambda: proxied_client.erase(text="zqwombat71"), 1),
        ):
            proxy.failures = [503] * 3
            with pytest.raises(memloft.Unavailable):
                call()
            assert len(proxy.failures) == 3 - attempts


def test_the_url_and_token_come_from_the_environment_or_the_token_file(account, store, monkeypatch, tmp_path):
    monkeypatch.setenv("MEMLOFT_URL", account.server.url)
    monkeypatch.setenv("MEMLOFT_DATA", str(tmp_path))
    monkeypatch.setenv("MEMLOFT_TOKEN", account.token)
    assert Client().find_store("notes") == store
    monkeypatch.delenv("MEMLOFT_TOKEN")
    with pytest.raises(memloft.Unauthenticated, match="admin-token"):
        Client()
    (tmp_path / "admin-token").write_text(account.token + "\n")
    assert Client().find_store("notes") == store


def test_using_the_client_imports_nothing_of_the_server(account):
    script = "import sys, memloft; list(memloft.Client(*sys.argv[1:]).stores()); print(*sys.modules)"
    command = [sys.executable, "-c", script, account.server.url, account.token]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "memloft.client" in modules
    assert not modules & {"memloft.server", "memloft.core", "memloft.db", "granian", "falcon", "apsw", "psycopg"}


def test_error_classes_do_not_depend_on_subclasses_defined_before_the_client_is_imported(account):
    script = """
import sys, memloft, memloft.server.app
class CustomConflict(memloft.Conflict): pass
class CustomError(memloft.MemloftError): status = 404
try:
    memloft.Client(*sys.argv[1:]).store("memstore_missing")
except memloft.MemloftError as error:
    print(type(error).__name__)
"""
    command = [sys.executable, "-c", script, account.server.url, account.token]
    assert subprocess.check_output(command, text=True) == "NotFound\n"
