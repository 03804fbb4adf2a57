"""Issuing and revoking service account tokens. Access per route is tested in test_access.py."""

import uuid
from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.support.account import FORWARD_PREFIX, assert_error, assert_status
from tests.support.deployment import wait_until

TOKENS_PATH = "/service_account_tokens"


@pytest.fixture
def service_client(account):
    return account.create_service_client()


@pytest.fixture
def token(service_client):
    return assert_status(service_client.post(TOKENS_PATH), 201)


def revoke_token(service_client, token, **body):
    return service_client.post(f"{TOKENS_PATH}/{token['auth_token_id']}/revoke", json=body)


def get_read_status(account, token, server=None):
    """Return the status code of a read that `token`'s kind is permitted to perform."""
    path = f"/identities/{token['identity_id']}" if "identity_id" in token else "/identities"
    return account.http(FORWARD_PREFIX, token["access_token"], server).get(path).status_code


def test_a_personal_token_has_the_vendors_prefix(account):
    assert account.token.startswith("pt-")


@pytest.mark.parametrize("header", ["", "Bearer", "Basic {}", "{}", "Bearer {}x"])
def test_only_an_exact_bearer_token_authenticates(account, header):
    response = account.forward.get("/identities", headers={"Authorization": header.format(account.token)})
    error = assert_error(response, 401)
    assert (error["type"], error["code"]) == ("authentication_error", "authentication_required")


def test_x_api_key_alone_does_not_authenticate(account):
    del account.forward.headers["Authorization"]
    assert_error(account.forward.get("/identities", headers={"x-api-key": account.token}), 401)


def test_an_admin_token_has_exactly_the_documented_fields(account, token):
    assert get_read_status(account, token) == 200
    assert token.pop("access_token")
    assert uuid.UUID(token.pop("auth_token_id"))
    assert token.pop("service_account_id").startswith("sa_")
    assert token.pop("credential_id").startswith("sak_")
    assert token.pop("expires_at").endswith("Z")
    assert token == {
        "type": "service_account_token",
        "token_type": "Bearer",
        "expires_in": 3600,
        "subject_type": "admin",
    }


def test_an_identity_token_includes_its_identity_id(account, service_client, token):
    identity_id = account.identity()["id"]
    identity_token = assert_status(service_client.post(f"/identities/{identity_id}{TOKENS_PATH}"), 201)
    assert (identity_token["subject_type"], identity_token["identity_id"]) == ("identity", identity_id)
    assert identity_token.keys() == token.keys() | {"identity_id"}
    assert identity_token["credential_id"] == token["credential_id"]
    assert get_read_status(account, identity_token) == 200


@pytest.mark.parametrize(
    ("body", "expected_ttl"),
    [
        ({}, 3600),
        ({"ttl_seconds": None, "metadata": None}, 3600),
        ({"ttl_seconds": 1}, 1),
        ({"ttl_seconds": 43200, "metadata": {"job": {"n": 1}}}, 43200),
    ],
)
def test_a_token_has_the_requested_ttl(service_client, body, expected_ttl):
    before = datetime.now(UTC).replace(microsecond=0)
    token = assert_status(service_client.post(TOKENS_PATH, json=body), 201)
    issued_at = datetime.fromisoformat(token["expires_at"]) - timedelta(seconds=expected_ttl)
    assert token["expires_in"] == expected_ttl
    assert before <= issued_at <= datetime.now(UTC) + timedelta(seconds=1)


@pytest.mark.parametrize(
    "body", [*({"ttl_seconds": ttl} for ttl in (0, -1, 43201, "60", 1.5, True)), {"metadata": []}], ids=str
)
def test_an_invalid_token_request_is_rejected(account, service_client, body):
    assert_error(service_client.post(TOKENS_PATH, json=body), 400)
    assert_error(service_client.post(f"/identities/{account.identity()['id']}{TOKENS_PATH}", json=body), 400)


def test_a_token_expires(account, service_client):
    token = assert_status(service_client.post(TOKENS_PATH, json={"ttl_seconds": 1}), 201)
    assert wait_until(lambda: get_read_status(account, token) == 401)


def test_issuing_a_token_ignores_the_idempotency_key(service_client):
    first, second = (
        assert_status(service_client.post(TOKENS_PATH, headers={"Idempotency-Key": "same"}), 201) for _ in range(2)
    )
    assert first["access_token"] != second["access_token"]


def test_only_an_enabled_identity_gets_a_token(account, service_client):
    disabled, deleted = account.identity(enabled=False)["id"], account.identity()["id"]
    assert_status(account.forward.delete(f"/identities/{deleted}"))
    for identity_id, status in [(disabled, 409), (deleted, 404), ("unknown", 404)]:
        assert_error(service_client.post(f"/identities/{identity_id}{TOKENS_PATH}"), status)


@pytest.mark.parametrize(
    ("method", "suffix", "body"), [("DELETE", "", {}), ("POST", "/disable", {}), ("POST", "", {"enabled": False})]
)
def test_a_token_is_invalid_once_its_identity_is_disabled_or_deleted(account, service_client, method, suffix, body):
    path = f"/identities/{account.identity()['id']}"
    token = assert_status(service_client.post(path + TOKENS_PATH), 201)
    assert get_read_status(account, token) == 200
    assert_status(account.forward.request(method, path + suffix, json=body))
    assert get_read_status(account, token) == 401


def test_revocation_is_immediate_in_every_process_and_affects_only_that_token(
    account, service_client, token, second_server
):
    other_token = assert_status(service_client.post(TOKENS_PATH), 201)
    assert get_read_status(account, token) == get_read_status(account, token, second_server) == 200
    assert assert_status(revoke_token(service_client, token, reason="rotated")) == {"revoked": True}
    assert get_read_status(account, token) == get_read_status(account, token, second_server) == 401
    assert get_read_status(account, other_token) == 200


def test_revoking_twice_succeeds(service_client, token):
    assert (
        assert_status(revoke_token(service_client, token))
        == assert_status(revoke_token(service_client, token))
        == {"revoked": True}
    )


def test_enabling_an_identity_does_not_restore_a_revoked_token(account, service_client):
    path = f"/identities/{account.identity()['id']}"
    token = assert_status(service_client.post(path + TOKENS_PATH), 201)
    account.post(f"{path}/disable")
    assert_status(revoke_token(service_client, token))
    account.post(f"{path}/enable")
    assert get_read_status(account, token) == 401


@pytest.mark.parametrize("hours", [0, 8])
def test_the_target_expiry_is_compared_as_an_instant(account, service_client, token, hours):
    expiry = datetime.fromisoformat(token["expires_at"]).astimezone(timezone(timedelta(hours=hours)))
    assert_status(
        revoke_token(
            service_client, token, target_credential_id=token["credential_id"], target_expires_at=expiry.isoformat()
        )
    )
    assert get_read_status(account, token) == 401


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"target_credential_id": "sak_other"}, 404),
        ({"target_expires_at": "2001-01-01T00:00:00Z"}, 404),
        ({"target_expires_at": "tomorrow"}, 400),
        ({"target_expires_at": "2001-01-01"}, 400),
        ({"target_expires_at": "2001-01-01T00:00:00"}, 400),
        ({"reason": 1}, 400),
    ],
    ids=str,
)
def test_a_rejected_revocation_leaves_the_token_valid(account, service_client, token, body, status):
    assert_error(revoke_token(service_client, token, **body), status)
    assert get_read_status(account, token) == 200


@pytest.mark.parametrize("token_id", ["unknown", uuid.UUID(int=0)])
def test_revoking_an_unknown_token_is_not_found(service_client, token_id):
    assert_error(revoke_token(service_client, {"auth_token_id": token_id}), 404)


def test_another_service_account_cannot_revoke_a_token(account, token):
    other_service_client = account.create_service_client()
    assert (
        assert_status(other_service_client.post(TOKENS_PATH), 201)["service_account_id"] != token["service_account_id"]
    )
    assert_error(revoke_token(other_service_client, token), 404)
    assert get_read_status(account, token) == 200
