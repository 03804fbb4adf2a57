"""Undoing commits by run, actor, path, seq or time."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.account import assert_error, assert_status
from tests.support.native_store import append, delete, move, put

INITIAL_FILES = {"a": "1\n2\n3\n", "b": "b\n"}


@pytest.fixture
def store(store):
    store.commit(*(put(path, content) for path, content in INITIAL_FILES.items()))
    return store


def commit_alternating_runs(store, ops):
    """Commit each operation separately: even indexes in the run `bad`, odd indexes in the run `good`."""
    for index, op in enumerate(ops):
        store.commit(op, run="good" if index % 2 else "bad")


UNDO_CASES = {
    "a create": ([put("c", "c\n")], INITIAL_FILES),
    "an edit": ([put("a", "X\n")], INITIAL_FILES),
    "a move": ([move("a", "c")], INITIAL_FILES),
    "a delete": ([delete("a")], INITIAL_FILES),
    "appends around another's": (
        [append("b", "A\n"), append("b", "B\n"), append("b", "A2\n")],
        INITIAL_FILES | {"b": "b\nB\n"},
    ),
    "an edit beside another's": ([put("a", "X\n2\n3\n"), put("a", "X\nY\n3\n")], INITIAL_FILES | {"a": "1\nY\n3\n"}),
    "a create, appended to since": ([put("c", "A"), append("c", "\nB\n")], INITIAL_FILES | {"c": "B\n"}),
    "a move, edited since": ([move("b", "c"), append("c", "B\n")], INITIAL_FILES | {"b": "b\nB\n"}),
    "an edit, moved since": ([append("b", "A\n"), move("b", "c")], {"a": INITIAL_FILES["a"], "c": "b\n"}),
    "an edit, deleted since": ([append("a", "A\n"), delete("a")], {"b": "b\n"}),
    "an edit and a delete": ([append("b", "A\n"), append("b", "B\n"), delete("b")], INITIAL_FILES | {"b": "b\nB\n"}),
}


@pytest.mark.parametrize("case", UNDO_CASES)
def test_undo_reverts_a_run_preserves_other_changes_and_can_be_undone(store, case):
    ops, expected = UNDO_CASES[case]
    commit_alternating_runs(store, ops)
    before = store.contents()

    undone = assert_status(store.undo(run="bad"))

    assert store.contents() == expected
    assert undone["seq"] == 1 + len(ops) + (before != expected)
    assert_status(store.undo(since=2 + len(ops)))
    assert store.contents() == before


CONFLICT_CASES = {
    "the same line": ([put("a", "X\n2\n3\n"), put("a", "Y\n2\n3\n")], "edited"),
    "a created line": ([put("c", "X\n"), put("c", "Y\n")], "edited"),
    "moved again": ([move("a", "c"), move("c", "d")], "moved"),
    "a deleted memory's path": ([delete("a"), put("a", "new")], "path_taken"),
    "a moved memory's path": ([move("a", "c"), put("a", "new")], "path_taken"),
    "a directory at the restored path": ([delete("a"), put("a/inner", "new")], "path_taken"),
}


@pytest.mark.parametrize("case", CONFLICT_CASES)
def test_a_conflict_aborts_the_undo_unless_conflicts_are_skipped(store, case):
    ops, reason = CONFLICT_CASES[case]
    commit_alternating_runs(store, [*ops, put("b", "spoilt")])
    before = store.contents()

    assert assert_error(store.undo(run="bad"), 409)["code"] == "undo_conflict"
    assert store.contents() == before
    assert [
        conflict["reason"] for conflict in assert_status(store.undo(run="bad", skip_conflicts=True))["conflicts"]
    ] == [reason]
    assert store.contents() == before | {"b": "b\n"}


def test_a_repeated_undo_is_a_noop_and_reports_already_undone(store, memloft):
    store.commit(put("list", "oats\nmilk\nplums\n"))
    store.commit(put("list", "oats\nplums\n"), run="bad")
    store.commit(put("list", "oats\ntea\nplums\n"))
    assert_status(store.undo(run="bad"))
    store.commit(put("list", "oats\ntea\nplums\n"))  # removed again, on purpose

    second_undo = assert_status(store.undo(run="bad"))

    assert (second_undo["changes"], second_undo["conflicts"], second_undo["already_undone"]) == ([], [], 1)
    assert store.contents()["list"] == "oats\ntea\nplums\n"
    assert "already undone" in memloft.run("undo", store.id, "--run", "bad", "--yes").stderr


def test_a_dry_run_with_only_conflicts_does_not_report_nothing_to_undo(store, memloft):
    store.redact(store.commit(put("b", "one\n")))
    store.commit(put("b", "two\n"), run="bad")
    messages = memloft.run("undo", store.id, "--run", "bad", "--dry-run").stderr
    assert "Conflict in b" in messages
    assert "nothing to undo" not in messages


def test_undo_does_not_revert_a_field_of_another_record(store):
    store.commit(put("tasks", "## deploy\nstatus: approved\n\n"))
    store.commit(put("tasks", "## deploy\nstatus: open\n\n"), run="bad")
    store.commit(put("tasks", "## deploy\nstatus: done\n\n## drop-db\nstatus: open\n\n"))
    assert assert_error(store.undo(run="bad"), 409)["code"] == "undo_conflict"


LOG_ENTRIES = {
    "plain lines": "{agent} wrote {n}\n",
    "bullets": "- {agent} wrote {n}\n",
    "keyed bullets": "- {agent}: entry {n}\n",
    "keyed lines": "{agent}: entry {n}\n",
    "one key": "note: {agent} {n}\n",
    "paragraphs": "{agent}: entry {n}\n\n",
    "sections": "\n## {agent} {n}\n\nstatus: ok\n",
    "rows": "| {agent} | {n} |\n",
}


@pytest.mark.parametrize("title", ["", "# Log\n"], ids=["untitled", "titled"])
@pytest.mark.parametrize("entry_format", LOG_ENTRIES)
def test_any_sequence_of_undos_leaves_exactly_the_active_entries(store, entry_format, title):
    """The model tracks which entries are active, and which entries each undo deactivated or reactivated."""
    rng = random.Random(entry_format)
    store.commit(put("log", title))
    entries, is_active, effects_by_seq = [], {}, {}
    for n in range(40):
        if n < 6 or rng.random() < 0.3:
            agent = rng.choice(["ada", "bob", "eve"])
            entry = LOG_ENTRIES[entry_format].format(agent=agent, n=n)
            seq = store.commit(append("log", entry), run=agent)["seq"]
            entries.append((seq, agent, entry))
            is_active[entry], effects_by_seq[seq] = True, {entry: True}
            continue
        agent, seq = rng.choice(["ada", "bob", "eve"]), rng.choice(list(effects_by_seq))
        by_run = rng.random() < 0.4
        selected = {entry: True for _, writer, entry in entries if writer == agent} if by_run else effects_by_seq[seq]
        effects = {entry: not state for entry, state in selected.items() if is_active[entry] == state}

        response = store.undo(run=agent) if by_run else store.undo(seq=seq)

        if response.status_code == 409 and any(effects.values()):
            continue  # restoring conflicts if the adjacent entries are gone; removing never conflicts
        undone = assert_status(response)
        assert bool(undone["changes"]) == bool(effects)
        if effects:
            is_active |= effects
            effects_by_seq[undone["seq"]] = effects
        expected = title + "".join(entry for entry in is_active if is_active[entry])
        assert sorted(filter(None, store.contents()["log"].split("\n"))) == sorted(filter(None, expected.split("\n")))


def test_a_redacted_version_conflicts_only_if_undo_needs_its_content(store):
    store.redact([store.commit(put("b", f"{n}\n"), run="bad") for n in range(3)][1])
    assert [conflict["reason"] for conflict in assert_status(store.undo(seq=4, dry_run=True))["conflicts"]] == [
        "redacted"
    ]
    assert_status(store.undo(run="bad"))
    assert store.contents() == INITIAL_FILES


def test_all_filters_apply(store, account):
    token = account.create_token(name="ada")
    store.commit(put("2", ""), token=token, run="x")
    third = store.commit(put("3", ""), put("3b", ""), token=token, run="y")["changes"][0]
    store.commit(put("4", ""), run="y")
    for filters, expected_paths in [
        ({"actor": "ada"}, ["2", "3", "3b"]),
        ({"actor": third["actor"]["id"], "run": "y"}, ["3", "3b"]),
        ({"run": "y", "path": "3b"}, ["3b"]),
        ({"seq": 2}, ["2"]),
        ({"since": 2, "until": 3}, ["2", "3", "3b"]),
        ({"since": third["created_at"], "until": third["created_at"]}, ["3", "3b"]),
        ({"seq": 2, "run": "y"}, []),
        ({"seq": 99}, []),
    ]:
        assert [
            change["path"] for change in assert_status(store.undo(dry_run=True, **filters))["changes"]
        ] == expected_paths, filters


def test_a_dry_run_shows_the_diffs_and_writes_nothing(store):
    store.commit(append("b", "A\n"))
    preview = assert_status(store.undo(seq=2, dry_run=True))
    assert [change["diff"] for change in preview["changes"]] == ["@@ -1,2 +1,1 @@\n b\n-A\n"]
    assert len(store.changes(since=2)) == 1
    assert assert_status(store.undo(seq=2)) == preview | {"seq": 3}


def test_an_ambiguous_actor_name_is_rejected_with_the_matching_token_ids(store, account):
    commits = [store.commit(put(path, ""), token=account.create_token(name="twin")) for path in "cd"]
    ids = [commit["changes"][0]["actor"]["id"] for commit in commits]
    message = assert_error(store.undo(actor="twin"), 400)["message"]
    assert all(token_id in message for token_id in ids)
    assert_status(store.undo(actor=ids[0]))
    assert store.contents() == INITIAL_FILES | {"d": ""}


def test_a_deleted_memory_is_restored_with_its_id_and_metadata(store, account):
    memory_id = account.memory(store.id, "c", metadata={"kind": "note"})["id"]
    assert_status(store.undo(seq=store.commit(delete("c"))["seq"]))
    assert assert_status(account.forward.get(f"/memory_stores/{store.id}/memories/{memory_id}"))["metadata"] == {
        "kind": "note"
    }


def test_a_retry_with_an_idempotency_key_undoes_once(store):
    store.commit(append("b", "A\n"))
    bodies = [
        assert_status(store.http.post("/undo", json={"since": 2}, headers={"Idempotency-Key": "k"})) for _ in range(2)
    ]
    assert bodies[0] == bodies[1]
    assert store.contents() == INITIAL_FILES


def test_undo_requires_a_filter_and_an_active_store(store, account):
    assert_error(store.undo(skip_conflicts=True), 400)
    account.post(f"/memory_stores/{store.id}/archive")
    assert_error(store.undo(seq=1), 409)
    assert store.contents() == INITIAL_FILES


def test_lines_written_during_an_undo_are_preserved(store):
    with ThreadPoolExecutor() as pool:
        write_future = pool.submit(lambda: [store.commit(append("b", f"good {n}\n")) for n in range(40)])
        for n in range(10):
            assert_status(store.undo(seq=store.commit(append("b", f"bad {n}\n"))["seq"]))
        write_future.result()
    assert store.contents()["b"] == "b\n" + "".join(f"good {n}\n" for n in range(40))


def send_random_commit(store, rng, run, line):
    """Insert or substitute `line` in a file, or move or delete a file. The server may reject the commit with a 4xx."""
    files = store.contents()
    path, destination = rng.sample(["a", "b", "c", "c/d"], 2)
    lines = files.get(path, "").splitlines(keepends=True)
    index = rng.randint(0, len(lines))
    lines[index : index + rng.randint(0, 1)] = [line]
    op = rng.choice([put(path, "".join(lines))] * 4 + [move(path, destination), move(path, destination), delete(path)])
    assert store.send(op, run=run).status_code < 500


def test_undoing_the_last_run_restores_the_earlier_state(store):
    rng = random.Random(1)
    for round_index in range(20):
        send_random_commit(store, rng, "kept", f"kept {round_index}\n")
        before = store.contents()
        for step in range(rng.randint(1, 8)):
            send_random_commit(store, rng, f"run {round_index}", f"{rng.randrange(3)}" + "\n" * bool(step % 4))
        assert_status(store.undo(run=f"run {round_index}"))
        assert store.contents() == before


def test_undo_never_removes_a_line_written_by_another_run(store):
    def read_all_lines():
        return {line for content in store.contents().values() for line in content.splitlines()}

    rng = random.Random(2)
    reverted_lines = set()
    for round_index in range(20):
        bad_run = f"bad {round_index}:"
        for step in range(6):
            run = rng.choice([bad_run, f"good {round_index}:"])
            send_random_commit(store, rng, run, f"{run}{step}\n")
        before = read_all_lines()
        assert_status(store.undo(run=bad_run, skip_conflicts=True))
        dropped = before - read_all_lines()
        assert all(line.startswith(bad_run) for line in dropped)
        reverted_lines |= dropped
    assert reverted_lines
