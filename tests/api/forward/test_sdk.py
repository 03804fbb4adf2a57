"""The vendor's unmodified SDK, with strict response validation enabled."""

import asyncio

import httpx
import pytest
import qca

from tests.support.account import FORWARD_PREFIX


def create_sdk_client(account, **auth):
    return qca.Forward(
        base_url=account.server.url + FORWARD_PREFIX,
        http_client=httpx.Client(trust_env=False, verify=False),
        _strict_response_validation=True,
        **auth,
    )


@pytest.fixture
def sdk(account):
    with create_sdk_client(account, pat=account.token) as client:
        yield client


@pytest.fixture
def pair(sdk):
    return {
        "identity_id": sdk.identities.create(external_id="ada").id,
        "template_id": sdk.templates.create(name="helper", model="ultimate", environment_id="env_1").id,
    }


@pytest.fixture
def store_id(sdk):
    return sdk.memory_stores.create(name="notes", idempotency_key="notes").id


def get_ids(items):
    return [item.id for item in items]


def collect_pages(first_page, field="id"):
    return [[getattr(item, field) for item in page.data] for page in first_page.iter_pages()]


def test_an_application_creates_a_mounted_store_writes_memories_and_paginates(sdk, pair):
    store = sdk.memory_stores.create(name="notes", mount=pair, idempotency_key="once")
    assert sdk.memory_stores.create(name="notes", mount=pair, idempotency_key="once").to_dict() == store.to_dict()
    assert store.binding_info == {"identity_template_count": 1}

    memories = sdk.memory_stores.memories
    oldest, *_ = [memories.create(store.id, path=path, content="text") for path in ("a", "xb", "c", "xd", "xe")]
    [mount] = sdk.identities.memory_stores.list(**pair).data
    assert (mount.memory_store_id, mount.access, mount.entry_count) == (store.id, "read_only", 5)

    def list_paths(**query):
        return collect_pages(memories.list(store.id, limit=2, **query), "path")

    assert list_paths() == [["xe", "xd"], ["c", "xb"], ["a"]]
    assert list_paths(before_id=oldest.id) == [["c", "xb"], ["xe", "xd"]]
    assert list_paths(path_prefix="x") == [["xe", "xd"], ["xb"]]
    assert list_paths(path_prefix="x", before_id=oldest.id) == [["xd", "xb"], ["xe"]]


@pytest.mark.parametrize(
    ("resource", "factory_name"),
    [("memory_stores", "store"), ("identities", "identity"), ("templates", "template")],
)
def test_the_paginator_traverses_every_list_in_both_directions(sdk, account, resource, factory_name):
    a, b, c, d, e = (getattr(account, factory_name)()["id"] for _ in range(5))
    list_page = getattr(sdk, resource).list
    assert collect_pages(list_page(limit=2)) == [[e, d], [c, b], [a]]
    assert collect_pages(list_page(limit=2, before_id=a)) == [[c, b], [e, d]]


def test_stores_can_be_updated_archived_deleted_and_listed(sdk, store_id):
    stores = sdk.memory_stores
    updated = stores.update(store_id, name="renamed", description="Team notes", metadata={"team": "red"})
    assert (updated.name, updated.description) == ("renamed", "Team notes")
    assert updated.metadata == {"team": "red", "created_by": "forward"}
    assert stores.retrieve(store_id).to_dict() == updated.to_dict()
    assert stores.archive(store_id).status == "archived"
    second_store = stores.create(name="spare", description=None, metadata=None, idempotency_key="spare")
    assert stores.delete(second_store.id).deleted
    assert (get_ids(stores.list(system_managed=False)), get_ids(stores.list(system_managed=True))) == ([store_id], [])


def test_memories_can_be_created_conditionally_updated_and_deleted(sdk, store_id):
    memories = sdk.memory_stores.memories
    created = memories.create(store_id, path="a.md", content="one", metadata={"kind": "note"})
    memory = {"memory_id": created.id, "memory_store_id": store_id}
    memories.update(**memory, content="twö", content_sha256=created.content_sha256)
    with pytest.raises(qca.ConflictError):
        memories.update(**memory, content="stale", content_sha256=created.content_sha256)
    current = memories.retrieve(**memory)
    assert (current.content, current.content_size_bytes, current.metadata) == ("twö", 4, {"kind": "note"})
    assert memories.delete(**memory).deleted
    with pytest.raises(qca.NotFoundError):
        memories.retrieve(**memory)


def test_versions_can_be_listed_retrieved_and_redacted(sdk, store_id):
    memories, versions = sdk.memory_stores.memories, sdk.memory_stores.memory_versions
    memory = memories.create(store_id, path="a.md", content="one")
    memories.create(store_id, path="other.md", content="other")
    memories.update(memory.id, memory_store_id=store_id, content="two")
    memories.delete(memory.id, memory_store_id=store_id)
    history = list(versions.list(store_id, memory_id=memory.id, limit=1))
    assert [version.operation for version in history] == ["deleted", "updated", "created"]
    deleted, updated, created = get_ids(history)
    assert collect_pages(versions.list(store_id, memory_id=memory.id, limit=1, before_id=created)) == [
        [updated],
        [deleted],
    ]
    assert versions.redact(updated, memory_store_id=store_id).redacted
    assert [versions.retrieve(id_, memory_store_id=store_id).content for id_ in get_ids(history)] == [None, None, "one"]


def test_a_store_can_be_mounted_listed_and_detached(sdk, pair, store_id):
    mounts = sdk.identities.memory_stores
    mount = mounts.mount(**pair, memory_store_id=store_id)
    assert [listed.to_dict() for listed in mounts.list(**pair).data] == [mount.to_dict()]
    assert mounts.detach(store_id, **pair).deleted
    assert mounts.list(**pair).data == []


def test_identities_can_be_updated_filtered_cleared_and_deleted(sdk):
    identities = sdk.identities
    ada = identities.create(external_id="ada", name="Ada", metadata={"plan": "pro"}, idempotency_key="create")
    kim = identities.create(external_id="kim", name=None, enabled=None, metadata=None)
    identities.update(ada.id, metadata={"team": "red"}, idempotency_key="update")
    assert identities.retrieve(ada.id).metadata == {"plan": "pro", "team": "red"}
    assert identities.disable(ada.id).enabled is False
    assert get_ids(identities.list(identity_i_ds=[ada.id, kim.id], enabled=False)) == [ada.id]
    assert get_ids(identities.list(search="KIM")) == get_ids(identities.list(external_id="kim")) == [kim.id]
    assert identities.enable(ada.id).enabled
    assert identities.clear(ada.id, reason="asked to").summary.resource_bindings_archived == 0
    assert identities.delete(ada.id).deleted
    assert get_ids(identities.list()) == [kim.id]


def test_templates_can_be_updated_cloned_and_archived(sdk):
    templates = sdk.templates
    source = templates.create(name="helper", model={"id": "lite"}, environment_id="env_1", idempotency_key="create")
    templates.update(source.id, system="Be brief.", environment_id=None, environment_variables={"MODE": "test"})
    clone = templates.retrieve(templates.clone(source.id, name="twin").id)
    assert (clone.model.id, clone.system, clone.environment_variables) == ("lite", "Be brief.", {"MODE": "test"})
    assert templates.archive(source.id).status == "archived"
    assert (get_ids(templates.list()), get_ids(templates.list(status="archived"))) == ([clone.id], [source.id])


def test_an_admin_token_is_issued_used_and_revoked(sdk, account, store_id):
    key = account.create_token("service-key")
    token = sdk.service_account_tokens.create(sa_key=key, ttl_seconds=600, metadata={"job": "nightly"})
    service = create_sdk_client(account, auth_mode="sa", access_token=token.access_token)
    assert get_ids(service.memory_stores.list()) == [store_id]
    target = {"target_credential_id": token.credential_id, "target_expires_at": token.expires_at}
    assert sdk.service_account_tokens.revoke(token.auth_token_id, sa_key=key, reason="done", **target).revoked
    with pytest.raises(qca.AuthenticationError):
        service.memory_stores.list()


def test_an_identity_token_can_list_its_mounts_but_not_stores(sdk, account, pair):
    token = sdk.identities.service_account_tokens.create(
        pair["identity_id"], sa_key=account.create_token("service-key")
    )
    user = create_sdk_client(account, auth_mode="sa", access_token=token.access_token)
    assert user.identities.memory_stores.list(**pair).data == []
    with pytest.raises(qca.PermissionDeniedError):
        user.memory_stores.list()


def test_an_sdk_exception_carries_the_request_id(sdk):
    with pytest.raises(qca.BadRequestError, match="name") as raised:
        sdk.memory_stores.create(name="", idempotency_key="bad", extra_headers={"x-request-id": "trace-1"})
    assert raised.value.request_id == "trace-1"


def test_the_async_client_writes_and_paginates(account, store_id):
    async def write_and_list():
        http = httpx.AsyncClient(trust_env=False, verify=False)
        async with qca.AsyncForward(
            base_url=account.server.url + FORWARD_PREFIX, pat=account.token, http_client=http
        ) as sdk:
            memories = sdk.memory_stores.memories
            await asyncio.gather(*(memories.create(store_id, path=path, content="text") for path in "abc"))
            return [memory.path async for memory in await memories.list(store_id, limit=2)]

    assert sorted(asyncio.run(write_and_list())) == ["a", "b", "c"]
