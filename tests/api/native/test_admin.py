"""Finding and deleting stores, their mounts, and tokens."""

import pytest

from tests.support.account import assert_error, assert_status
from tests.support.native_store import NATIVE_PREFIX, NativeStore, put


@pytest.fixture
def native(account):
    return account.http(NATIVE_PREFIX)


def list_with_page_size_one(http, route, **query):
    page, items = {"has_more": True, "next": ""}, []
    while page["has_more"]:
        page = assert_status(http.get(route, params=query | {"limit": 1, "cursor": page["next"]}))
        items += page["data"]
    return items


def test_stores_are_found_by_their_exact_name(account, native):
    ids = [account.store(name)["id"] for name in ["a_", "a_", "ab", "A_", "a_"]]
    assert_status(native.delete(f"stores/{ids[-1]}"))
    assert list_with_page_size_one(native, "stores", name="a_") == [
        {"id": store_id, "name": "a_"} for store_id in ids[:2]
    ]


@pytest.mark.parametrize("archived", [False, True])
def test_a_deleted_store_is_not_found_on_any_route(account, native, archived):
    store = NativeStore(account)
    store.commit(put("a"))
    if archived:
        account.post(f"/memory_stores/{store.id}/archive")
    assert assert_status(native.delete(f"stores/{store.id}")) == {"id": store.id, "deleted": True}
    for route in ["files", "files/a", "changes", "mounts"]:
        assert_error(store.get(route), 404)
    assert_error(store.send(put("a")), 404)
    assert_error(native.delete(f"stores/{store.id}"), 404)
    assert_error(account.forward.get(f"/memory_stores/{store.id}"), 404)


def test_a_store_lists_its_mounts_and_cannot_be_deleted_while_mounted(account, native):
    store_id, template = account.store()["id"], account.template()
    identities = [account.identity() for _ in range(3)]
    urls = [f"/identities/{identity['id']}/templates/{template['id']}/memory_stores" for identity in identities]
    for url in urls:
        account.post(url, memory_store_id=store_id)
    agent = {"template_id": template["id"], "agent": template["name"], "access": "read_only"}
    assert list_with_page_size_one(native, f"stores/{store_id}/mounts") == [
        agent | {"identity_id": identity["id"], "user": identity["external_id"]} for identity in identities
    ]
    for url in urls:
        assert assert_error(native.delete(f"stores/{store_id}"), 409)["code"] == "mounted"
        assert_status(account.forward.delete(f"{url}/{store_id}"))
    assert list_with_page_size_one(native, f"stores/{store_id}/mounts") == []
    assert_status(native.delete(f"stores/{store_id}"))


@pytest.mark.parametrize("issued", [False, True])
def test_tokens_are_listed_without_secrets_and_revoked_on_every_server(account, native, second_server, issued):
    service_client = account.create_service_client("backend")
    issued_token = assert_status(service_client.post("/service_account_tokens"), 201)
    tokens = {token["kind"]: token for token in list_with_page_size_one(native, "tokens")}
    assert {kind: set(token) for kind, token in tokens.items()} == {
        kind: {"id", "name", "kind", "created_by", "expires_at"} for kind in ["admin", "service-key", "admin-sat"]
    }
    key_record, issued_record = tokens["service-key"], tokens["admin-sat"]
    assert (issued_record["id"], issued_record["created_by"], key_record["expires_at"]) == (
        issued_token["auth_token_id"],
        key_record["id"],
        None,
    )
    assert issued_record["expires_at"]

    revoked = assert_status(native.delete(f"tokens/{key_record['id']}", params={"issued": issued}))["revoked"]
    assert revoked == ([key_record["id"], issued_record["id"]] if issued else [key_record["id"]])
    assert not {token["id"] for token in list_with_page_size_one(native, "tokens")}.intersection(revoked)
    assert_error(service_client.post("/service_account_tokens"), 401)
    second_server_client = account.http(NATIVE_PREFIX, issued_token["access_token"], second_server)
    assert second_server_client.get("tokens").status_code == (401 if issued else 200)
