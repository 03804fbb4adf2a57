"""Erasing a memory, a text or a user."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.account import Account, assert_error, assert_status
from tests.support.database import assert_integrity
from tests.support.deployment import Deployment
from tests.support.native_store import NativeStore, append, compute_sha256, delete, move, put

SECRET = "zqwombat71"
ERASURE_MARK = "[erased]"


def erase(account, **body):
    with account.http("/api/v1") as http:
        return http.post("/erasures", json=body)


def get_sorted_kinds(items):
    return sorted(item["kind"] for item in items)


def mount_on_new_agent(account, identity, store):
    """Mount `store` for `identity` and a new template, and return that pair's default store."""
    pair = {"identity_id": identity["id"], "template_id": account.template()["id"]}
    with account.http("/api/v1") as http:
        added = assert_status(http.post("/agents", json=pair | {"mounts": [store.id]}))
    return NativeStore(account, added["memory_store_id"])


@pytest.mark.parametrize(
    "last_operation", [append("key", "more"), delete("key"), move("key", "moved")], ids=lambda op: op["op"]
)
def test_an_erased_memory_leaves_versions_without_path_or_hash(account, store, last_operation):
    store.commit(put("key", SECRET), put("other", "kept"))
    store.commit(last_operation)
    cursor = assert_status(store.http.get("/changes", params={"limit": 1}))["next"]

    [destroyed] = assert_status(erase(account, store=store.id, path="key"))["destroyed"]

    rows = store.changes(memory_id=destroyed["id"])
    assert {(row["path"], row["old_path"], row["sha256"], row["erased"]) for row in rows} == {(None, None, None, True)}
    assert rows[-1]["operation"] == "deleted"
    assert store.changes(cursor=cursor) == store.changes()[1:]
    assert_status(store.undo(since=2, skip_conflicts=True))
    assert store.contents() == store.contents(at=1) == {"other": "kept"}
    assert_error(erase(account, store=store.id, path="key"), 404)


def test_a_path_resolves_to_the_live_memory_before_memories_moved_from_it(account, store):
    for name in "ab":
        store.commit(put("today", name))
        store.commit(move("today", name))
    assert_error(erase(account, store=store.id, path="today"), 409)
    store.commit(put("today", "c"))
    assert (
        get_sorted_kinds(assert_status(erase(account, store=store.id, path="today"))["remaining"])
        == ["moved_memory"] * 2
    )
    assert store.contents() == {"a": "a", "b": "b"}


def test_an_erased_text_leaves_a_history_that_can_be_read_and_undone(account, store):
    contents = ["é\n", f"é\n{SECRET}\n", f"é\n{SECRET[:5]}\n", f"{SECRET}é{SECRET}\n", f"{SECRET}é{SECRET}\nlast\n"]
    for content in contents:
        store.commit(put("a", content), message=content)

    assert_status(erase(account, text=SECRET))

    expected_contents = [content.replace(SECRET, ERASURE_MARK) for content in contents]
    *history, erasure_change = store.changes()
    assert [store.contents(at=change["seq"])["a"] for change in history] == expected_contents
    assert [(change["message"], change["sha256"]) for change in history] == [
        (text, compute_sha256(text)) for text in expected_contents
    ]
    assert (erasure_change["erased"], erasure_change["sha256"]) == (True, compute_sha256(expected_contents[-1]))
    assert_status(store.undo(seq=5))
    assert store.contents() == {"a": expected_contents[3]}


@pytest.mark.parametrize(
    ("text", "written"), [('pa"ss\\wörd', 'pa"ss\\wörd'), ("100%_.*", "100%_.*"), ("BEGIN\nkey", "BEGIN\r\nkey")]
)
def test_a_text_with_special_characters_is_erased_from_content_and_metadata(account, text, written):
    store = NativeStore(account, metadata={"note": written})
    memory_id = account.memory(store.id, "a", f"100 <{written}>", metadata={"note": written})["id"]
    assert_status(erase(account, text=text))
    memory = assert_status(account.forward.get(f"/memory_stores/{store.id}/memories/{memory_id}"))
    assert (memory["content"], memory["metadata"]) == (f"100 <{ERASURE_MARK}>", {"note": ERASURE_MARK})
    assert assert_status(account.forward.get(f"/memory_stores/{store.id}"))["metadata"]["note"] == ERASURE_MARK


def test_the_preview_reports_the_first_writer_and_the_remaining_occurrences(account):
    store = NativeStore(account, description=SECRET)
    store.commit(put("a", "clean\n"), put(f"{SECRET}.md", "clean"))
    [leak] = store.commit(append("a", SECRET), token=account.create_token(name="leaker"))["changes"]
    store.commit(append("a", "\nmore"))
    before = store.changes()

    preview = assert_status(erase(account, text=SECRET, dry_run=True))

    [item] = preview["destroyed"]
    assert (item["path"], item["count"]) == ("a", 2)
    assert (item["first_written_by"], item["first_written_at"]) == (leak["actor"], leak["created_at"])
    assert get_sorted_kinds(preview["remaining"]) == ["path", "store"]
    assert store.changes() == before
    assert assert_status(erase(account, text=SECRET)) == preview | {"dry_run": False}


def test_erasure_is_scoped_to_its_store_and_account(account, other_account):
    stores = [NativeStore(owner) for owner in (account, account, other_account)]
    for store in stores:
        store.commit(put("a", SECRET))
    assert_error(erase(account, text=SECRET, store=stores[2].id), 404)
    assert_status(erase(account, text=SECRET, store=stores[0].id))
    assert [store.contents()["a"] for store in stores] == [ERASURE_MARK, SECRET, SECRET]
    assert_status(erase(account, text=SECRET))
    assert [store.contents()["a"] for store in stores] == [ERASURE_MARK, ERASURE_MARK, SECRET]


@pytest.mark.parametrize(("target", "expected"), [({"text": SECRET}, {"a": ERASURE_MARK}), ({"path": "a"}, {})])
def test_erasure_applies_to_archived_stores_and_cached_responses(account, store, target, expected):
    def create_memory():
        body = {"path": "a", "content": SECRET}
        return account.forward.post(f"/memory_stores/{store.id}/memories", json=body, headers={"Idempotency-Key": "k"})

    assert_status(create_memory())
    account.post(f"/memory_stores/{store.id}/archive")
    assert_status(erase(account, store=store.id, **target))
    assert store.contents() == store.contents(at=1) == expected
    assert assert_error(create_memory(), 409)["code"] == "idempotency_forgotten"


def test_only_cached_responses_that_may_reference_an_erased_memory_are_destroyed(account, store):
    store.commit(put("key", SECRET), put("other", "1"), run="bad")
    store.commit(put("key", "edited since"))
    undo_options = {"json": {"run": "bad", "skip_conflicts": True}, "headers": {"Idempotency-Key": "undo"}}
    rename_options = {"json": {"name": "renamed"}, "headers": {"Idempotency-Key": "rename"}}
    retries = {
        "a commit to it": (lambda: store.send(append("key", "."), key="own"), 409),
        "a commit that changed nothing": (lambda: store.send(put("key", "edited since."), key="same"), 409),
        "an undo that skipped it": (lambda: store.http.post("undo", **undo_options), 409),
        "a commit to another": (lambda: store.send(put("third"), key="third"), 200),
        "an edit of the store": (lambda: account.forward.post(f"/memory_stores/{store.id}", **rename_options), 200),
    }
    for send, _ in retries.values():
        assert_status(send())
    assert_status(erase(account, store=store.id, path="key"))
    assert [case for case, (send, status) in retries.items() if send().status_code != status] == []


@pytest.mark.parametrize("with_redactions", [False, True], ids=["appends", "appends and redactions"])
def test_writes_during_an_erasure_are_preserved_and_history_stays_consistent(deployment, with_redactions):
    account = Account(deployment.serve())
    store, filler = NativeStore(account), "x" * 200_000
    history = [store.commit(put("a", f"{n} {SECRET} {filler}\n")) for n in range(60)]
    with ThreadPoolExecutor() as pool:
        erasure_future, lines = pool.submit(erase, account, text=SECRET), ""
        while not erasure_future.done():
            store.commit(append("a", line := f"{len(lines)}\n"))
            lines += line
            if with_redactions and history:
                store.redact(history.pop())
    assert_status(erasure_future.result())
    assert store.contents() == {"a": f"59 {ERASURE_MARK} {filler}\n{lines}"}
    assert not any(SECRET in str(store.contents(at=change["seq"])) for change in store.changes())
    assert_integrity(deployment)


def test_erasing_a_user_destroys_their_identities_and_default_stores_but_not_mounted_stores(account, store):
    store.commit(put("a", "shared"))
    unrelated_store = mount_on_new_agent(account, account.identity(), store)
    deleted_identity = account.identity(external_id="ada")
    owned = [mount_on_new_agent(account, deleted_identity, store)]
    assert account.forward.delete(f"/identities/{deleted_identity['id']}").is_success
    owned.append(mount_on_new_agent(account, account.identity(external_id="ada"), store))
    preview = assert_status(erase(account, user="ada", dry_run=True))

    assert assert_status(erase(account, user="ada")) == preview | {"dry_run": False}

    assert get_sorted_kinds(preview["destroyed"]) == ["identity", "identity", "store", "store"]
    assert [item["id"] for item in preview["remaining"]] == [store.id]
    assert [default_store.http.get("/files").status_code for default_store in (*owned, unrelated_store)] == [
        404,
        404,
        200,
    ]
    assert store.contents() == {"a": "shared"}
    assert_error(erase(account, user="ada"), 404)


def test_an_invalid_or_ambiguous_request_is_rejected(account, store):
    for body in [
        {},
        {"store": store.id},
        {"path": "a"},
        {"text": " "},
        {"text": "erased"},
        {"text": SECRET, "user": "ada"},
        {"user": "ada", "store": store.id},
    ]:
        assert SECRET not in assert_error(erase(account, **body), 400)["message"]


@pytest.fixture(scope="module")
def sqlite_server(tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("erasure"))) as deployment:
        yield deployment.serve("--access-log")


def find_files_containing(server, texts):
    """Return the names of the deployment's files, including logs, that contain any of `texts`."""
    files = {file.name: file.read_bytes() for file in server.deployment.directory.rglob("*") if file.is_file()}
    return {name for name, data in files.items() if any(text.encode() in data for text in texts)}


def apply_random_edits(store, secret):
    """Grow and shrink rows so that SQLite pages split and merge. Return the contents that included `secret`."""
    rng, secret_contents = random.Random(3), []

    def build_put(number):
        filler = "x" * rng.choice([5, 80, 400, 1500, 6000])
        if number % 100:
            return put(f"notes/{number}", f"{rng.random()}{filler}")
        secret_contents.append(f"{filler[: rng.randrange(len(filler))]} {secret} {rng.random()}")
        return put(f"notes/{number}", secret_contents[-1])

    store.commit(*map(build_put, range(900)), key="first")
    for round_index in range(30):
        commit = store.commit(build_put(0), *map(build_put, rng.sample(range(1, 900), 80)), key=f"round-{round_index}")
        if round_index == 10:
            store.redact(commit)
    return secret_contents


@pytest.mark.parametrize("kind", ["text", "memory", "user"])
def test_no_file_contains_the_text_or_its_hash_on_sqlite(sqlite_server, kind):
    account, secret = Account(sqlite_server), f"{SECRET}-{kind}"
    store = NativeStore(account)
    if kind == "user":
        store = mount_on_new_agent(
            account, account.identity(external_id=secret, name=secret, metadata={"note": secret}), store
        )
    account.memory(store.id, "key", secret, metadata={"note": secret})
    hashes = [compute_sha256(content) for content in (secret, *apply_random_edits(store, secret))]
    assert find_files_containing(sqlite_server, [secret])
    assert find_files_containing(sqlite_server, hashes)

    if kind == "memory":
        for path in ["key", *(f"notes/{number}" for number in range(0, 900, 100))]:
            assert_status(erase(account, store=store.id, path=path))
    else:
        assert_status(erase(account, **{kind: secret}))

    assert find_files_containing(sqlite_server, [secret, *hashes]) == set()
    result = sqlite_server.deployment.run("check")
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_text_is_erased_from_numeric_metadata(account):
    identity = account.identity(metadata={"phone": 5551234567})
    assert_status(account.http().post("/api/v1/erasures", json={"text": "5551234567"}))
    assert assert_status(account.forward.get(f"/identities/{identity['id']}"))["metadata"] == {"phone": "[erased]"}


@pytest.mark.parametrize("target", [{"path": "today"}, {"text": SECRET}])
def test_a_stale_fingerprint_destroys_nothing(account, store, target):
    store.commit(put("today", SECRET))
    stale_fingerprint = assert_status(erase(account, store=store.id, dry_run=True, **target))["fingerprint"]
    store.commit(move("today", "old"), put("today", SECRET))

    assert (
        assert_error(erase(account, store=store.id, if_fingerprint=stale_fingerprint, **target), 409)["code"]
        == "preview_changed"
    )
    assert store.contents() == {"old": SECRET, "today": SECRET}

    current_fingerprint = assert_status(erase(account, store=store.id, dry_run=True, **target))["fingerprint"]
    store.commit(append("today", SECRET))
    assert_status(erase(account, store=store.id, if_fingerprint=current_fingerprint, **target))
    assert SECRET not in store.contents().get("today", "")


def test_a_stale_fingerprint_prevents_erasing_a_user_who_gained_a_store(account, store):
    identity = account.identity(external_id="ada")
    stale_fingerprint = assert_status(erase(account, user="ada", dry_run=True))["fingerprint"]
    owned = mount_on_new_agent(account, identity, store)
    assert assert_error(erase(account, user="ada", if_fingerprint=stale_fingerprint), 409)["code"] == "preview_changed"
    assert_status(owned.get("files"))


def test_a_preview_shows_the_live_matches_without_the_text(account, store):
    store.commit(put("a", f"title\r\nkey: {SECRET}\r\n{'x' * 99}{SECRET} {SECRET}\n{SECRET}"))
    preview = erase(account, text=SECRET, dry_run=True)
    [item] = assert_status(preview)["destroyed"]
    assert item["match_count"] == 4
    assert [excerpt["line"] for excerpt in item["excerpts"]] == [2, 3, 3]
    assert [excerpt["text"] for excerpt in item["excerpts"][:2]] == [
        f"key: {ERASURE_MARK}",
        f"{'x' * 40}{ERASURE_MARK} {ERASURE_MARK}",
    ]
    assert SECRET not in preview.text


def test_a_history_larger_than_one_write_is_erased_in_one_commit_per_memory(account, store):
    body = "".join(f"{number:04} {'x' * 994}\n" for number in range(300))
    texts = [f"{number} {SECRET}\n{body}{SECRET} {number}\n" for number in range(12)] + ["clean", f"{SECRET} again"]
    for text in texts:
        store.commit(put("a", text))

    [destroyed] = assert_status(erase(account, store=store.id, text=SECRET))["destroyed"]

    expected = [text.replace(SECRET, ERASURE_MARK) for text in (*texts, texts[-1])]
    assert destroyed["count"] == 13
    assert [store.contents(at=seq)["a"] for seq in range(1, 16)] == expected
    assert [(change["sha256"], change["erased"]) for change in store.changes()] == [
        (compute_sha256(text), seq == 15) for seq, text in enumerate(expected, 1)
    ]
