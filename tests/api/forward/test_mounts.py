"""Mounting stores on an (identity, template) pair."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from tests.support.account import FORWARD_PREFIX, assert_error, assert_status
from tests.support.deployment import wait_until


class MountTarget:
    def __init__(self, account, identity_id=None, template_id=None):
        self.account = account
        self.http = account.forward
        self.identity_id = identity_id or account.identity()["id"]
        self.template_id = template_id or account.template()["id"]
        self.path = f"/identities/{self.identity_id}/templates/{self.template_id}/memory_stores"

    def use_identity_token(self):
        service_client = self.account.http(FORWARD_PREFIX, self.account.create_token("service-key"))
        token = assert_status(service_client.post(f"/identities/{self.identity_id}/service_account_tokens"), 201)
        self.http = self.account.http(FORWARD_PREFIX, token["access_token"])

    def mount(self, store_id, **fields):
        return self.http.post(self.path, json={"memory_store_id": store_id} | fields)

    def unmount(self, store_id):
        return self.http.delete(f"{self.path}/{store_id}")

    def list_mounted_store_ids(self, **query):
        return [mount["memory_store_id"] for mount in assert_status(self.http.get(self.path, params=query))["data"]]


@pytest.fixture
def pair(account):
    return MountTarget(account)


@pytest.fixture
def store_id(account):
    return account.store()["id"]


def count_bindings(account, store_id):
    return assert_status(account.forward.get(f"/memory_stores/{store_id}"))["binding_info"]["identity_template_count"]


def test_a_new_pair_has_no_mounts_and_listing_creates_no_store(account, pair):
    assert assert_status(pair.http.get(pair.path)) == {"data": [], "has_more": False}
    assert assert_status(account.forward.get("/memory_stores"))["data"] == []


def test_a_mount_has_exactly_the_documented_fields(pair, store_id):
    mount = assert_status(pair.mount(store_id))
    assert assert_status(pair.http.get(pair.path)) == {"data": [mount], "has_more": False}
    assert datetime.strptime(mount.pop("created_at"), "%Y-%m-%dT%H:%M:%S%z")
    assert mount == {
        "memory_store_id": store_id,
        "identity_id": pair.identity_id,
        "template_id": pair.template_id,
        "access": "read_only",
        "system_managed": False,
        "name": "notes",
        "status": "active",
        "entry_count": 0,
    }


def test_an_admin_can_write_to_a_mounted_store_and_the_mount_reflects_it(account, pair, store_id):
    assert_status(pair.mount(store_id))
    account.memory(store_id, "a.md")
    account.post(f"/memory_stores/{store_id}", name="renamed")
    [mount] = assert_status(pair.http.get(pair.path))["data"]
    assert (mount["name"], mount["entry_count"]) == ("renamed", 1)


def test_mounts_are_listed_oldest_first_without_pagination(account, pair):
    a, b, c = (account.store()["id"] for _ in range(3))
    for store_id in (b, c, a, b):
        assert_status(pair.mount(store_id))
    assert (
        pair.list_mounted_store_ids()
        == pair.list_mounted_store_ids(limit=1)
        == pair.list_mounted_store_ids(limit=0, after_id=b, before_id=a)
        == [b, c, a]
    )


def test_remounting_preserves_created_at(account, pair, store_id):
    first = assert_status(pair.mount(store_id))
    wait_until(lambda: account.post(f"/memory_stores/{store_id}", name="notes")["updated_at"] > first["created_at"])
    assert assert_status(pair.mount(store_id)) == first
    assert count_bindings(account, store_id) == 1


def test_a_pair_is_limited_to_ten_mounts(account, pair, store_id):
    mounts = [assert_status(pair.mount(account.store()["id"])) for _ in range(10)]
    oldest_store_id = mounts[0]["memory_store_id"]
    assert "10" in assert_error(pair.mount(store_id), 400)["message"]
    assert assert_status(pair.mount(oldest_store_id)) == mounts[0]
    assert_status(MountTarget(account, identity_id=pair.identity_id).mount(store_id))
    assert_status(pair.unmount(oldest_store_id))
    assert_status(pair.mount(store_id))


def test_concurrent_mounts_in_two_processes_never_exceed_ten(account, pair, second_server):
    clients = [account.forward, account.http(FORWARD_PREFIX, server=second_server)] * 16
    store_ids = [account.store()["id"] for _ in clients]
    with ThreadPoolExecutor(len(clients)) as pool:
        responses = list(
            pool.map(lambda http, id_: http.post(pair.path, json={"memory_store_id": id_}), clients, store_ids)
        )
    assert sorted(response.status_code for response in responses) == [200] * 10 + [400] * 22
    assert set(pair.list_mounted_store_ids()) == {
        response.json()["memory_store_id"] for response in responses if response.is_success
    }


@pytest.mark.parametrize("access", ["read_only", None])
def test_read_only_access_can_be_specified_explicitly(pair, store_id, access):
    assert assert_status(pair.mount(store_id, access=access))["access"] == "read_only"


@pytest.mark.parametrize(
    "fields",
    [{"access": "read_write"}, {"access": ""}, {"access": 1}, {"memory_store_id": None}, {"memory_store_id": 1}],
    ids=str,
)
def test_an_invalid_mount_request_mounts_nothing(pair, store_id, fields):
    assert_error(pair.mount(store_id, **fields), 400)
    assert pair.list_mounted_store_ids() == []


def test_a_mount_requires_an_active_store(account, pair, store_id):
    account.post(f"/memory_stores/{store_id}/archive")
    assert_error(pair.http.post(pair.path, json={}), 400)
    assert_error(pair.mount("unknown"), 404)
    assert_error(pair.mount(store_id), 409)


@pytest.mark.parametrize("unknown_field", ["identity_id", "template_id"])
def test_an_unknown_identity_or_template_is_not_found(account, store_id, unknown_field):
    pair = MountTarget(account, **{unknown_field: "unknown"})
    for response in (pair.mount(store_id), pair.http.get(pair.path), pair.unmount(store_id)):
        assert_error(response, 404)


def test_unmounting_affects_one_pair_and_preserves_the_store(account, pair, store_id):
    memory = account.memory(store_id, "a.md")
    others = [MountTarget(account, identity_id=pair.identity_id), MountTarget(account, template_id=pair.template_id)]
    for target in (pair, *others):
        assert_status(target.mount(store_id))
    assert count_bindings(account, store_id) == 3
    assert assert_status(pair.unmount(store_id)) == {
        "id": store_id,
        "type": "memory_store_binding_deleted",
        "deleted": True,
    }
    assert_error(pair.unmount(store_id), 404)
    assert [target.list_mounted_store_ids() for target in (pair, *others)] == [[], [store_id], [store_id]]
    assert count_bindings(account, store_id) == 2
    assert assert_status(account.forward.get(f"/memory_stores/{store_id}/memories/{memory['id']}")) == memory


def test_an_archived_template_retains_its_mounts_and_rejects_new_ones(account, pair, store_id):
    assert_status(pair.mount(store_id))
    account.post(f"/templates/{pair.template_id}/archive")
    assert_error(pair.mount(account.store()["id"]), 404)
    assert pair.list_mounted_store_ids() == [store_id]
    assert_status(pair.unmount(store_id))


def test_a_disabled_identity_does_not_block_an_admin(account, pair, store_id):
    account.post(f"/identities/{pair.identity_id}/disable")
    assert_status(pair.mount(store_id))
    assert pair.list_mounted_store_ids() == [store_id]
    assert_status(pair.unmount(store_id))


def test_a_clone_has_none_of_its_sources_mounts(account, pair, store_id):
    assert_status(pair.mount(store_id))
    clone = account.post(f"/templates/{pair.template_id}/clone")
    assert MountTarget(account, pair.identity_id, clone["id"]).list_mounted_store_ids() == []


@pytest.mark.parametrize(("method", "suffix"), [("DELETE", ""), ("POST", "/clear")])
def test_deleting_or_clearing_an_identity_removes_only_its_mounts(account, pair, store_id, method, suffix):
    unrelated_pair = MountTarget(account, template_id=pair.template_id)
    for target in (pair, MountTarget(account, identity_id=pair.identity_id), unrelated_pair):
        assert_status(target.mount(store_id))
    assert_status(account.forward.request(method, f"/identities/{pair.identity_id}{suffix}"))
    assert (count_bindings(account, store_id), unrelated_pair.list_mounted_store_ids()) == (1, [store_id])


@pytest.mark.parametrize(("mountable", "status"), [("true", 200), ("false", 404), ("True", 404), (None, 404)])
def test_an_identity_token_mounts_only_a_store_marked_mountable(account, pair, mountable, status):
    store = account.store(metadata={"memloft.mountable": mountable} if mountable else {})
    pair.use_identity_token()
    assert pair.mount(store["id"]).status_code == status


def test_an_identity_token_sees_a_store_while_it_is_mounted_for_that_identity(account, pair, store_id):
    pair.use_identity_token()
    assert_status(MountTarget(account, template_id=pair.template_id).mount(store_id))
    assert_error(pair.mount(store_id), 404)
    sibling = MountTarget(account, identity_id=pair.identity_id)
    assert_status(sibling.mount(store_id))
    assert_status(pair.mount(store_id))
    assert_status(sibling.unmount(store_id))
    assert_status(pair.unmount(store_id))
    assert_error(pair.mount(store_id), 404)


def test_an_identity_token_cannot_distinguish_an_archived_store_from_a_missing_one(account, pair, store_id):
    account.post(f"/memory_stores/{store_id}/archive")
    pair.use_identity_token()
    assert_error(pair.mount(store_id), 404)


def test_another_identity_is_rejected_before_the_body_or_ids_are_validated(account, pair):
    pair.use_identity_token()
    assert_error(pair.http.post(MountTarget(account, "unknown", "unknown").path, content="{"), 403)
