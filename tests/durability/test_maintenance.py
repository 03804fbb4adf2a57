"""The background jobs: purge and expiry."""

from tests.support.account import Account, assert_error, assert_status
from tests.support.database import assert_integrity, count_rows, execute, fetch_all
from tests.support.deployment import wait_until

TWO_DAYS_US = 2 * 86_400 * 1_000_000


def test_a_large_store_is_purged_in_batches_that_resume_after_a_kill(deployment):
    server = deployment.serve()
    account = Account(server)
    large_store_id, other_memory = account.store()["id"], account.memory(account.store()["id"], "other.md")
    for index in range(100):
        assert_status(
            account.forward.post(
                f"/memory_stores/{large_store_id}/memories", json={"path": f"{index}.md", "content": "x" * 100_000}
            )
        )

    # The purge reaches `commits` after the large tables, so renaming it keeps the purge unfinished until the kill.
    execute(deployment, "ALTER TABLE commits RENAME TO renamed_commits")
    assert_status(account.forward.delete(f"/memory_stores/{large_store_id}"))
    assert_error(account.forward.get(f"/memory_stores/{large_store_id}"), 404)
    server.kill()
    execute(deployment, "ALTER TABLE renamed_commits RENAME TO commits")
    assert 1 < count_rows(deployment, "memories") < 101

    server.start()
    wait_until(lambda: count_rows(deployment, "stores") == 1)
    assert [count_rows(deployment, table) for table in ("memories", "versions", "commits")] == [1, 1, 1]
    memory_path = f"/memory_stores/{other_memory['memory_store_id']}/memories/{other_memory['id']}"
    assert assert_status(account.forward.get(memory_path)) == other_memory
    assert_integrity(deployment)


def test_expired_idempotency_records_and_tokens_are_deleted_and_others_remain(deployment):
    account = Account(deployment.serve())
    service_client = account.create_service_client()
    old_token, _ = (
        assert_status(service_client.post("/service_account_tokens", json={}), 201)["auth_token_id"] for _ in range(2)
    )
    old_store, new_store = account.store()["id"], account.store()["id"]
    account.memory(old_store, "a.md")
    account.memory(new_store, "a.md")
    is_old_response = f"subject = '{old_store}' AND expires_at IS NOT NULL"
    token_ids = set(fetch_all(deployment, f"SELECT id FROM tokens WHERE id != '{old_token}'"))
    response_keys = set(fetch_all(deployment, f"SELECT key FROM replays WHERE NOT ({is_old_response})"))
    assert count_rows(deployment, "replays") == len(response_keys) + 1

    execute(deployment, f"UPDATE tokens SET expires_at = expires_at - {TWO_DAYS_US} WHERE id = '{old_token}'")
    execute(deployment, f"UPDATE replays SET expires_at = expires_at - {TWO_DAYS_US} WHERE {is_old_response}")

    wait_until(lambda: set(fetch_all(deployment, "SELECT id FROM tokens")) == token_ids)
    wait_until(lambda: set(fetch_all(deployment, "SELECT key FROM replays")) == response_keys)
