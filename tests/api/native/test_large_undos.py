"""Undos of many memories, of much content and of long histories."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.account import assert_error, assert_status
from tests.support.native_store import append, compute_sha256, delete, move, put

MIB = 1024 * 1024
LARGE_CONTENT = "".join(f"{number:04} {'x' * 994}\n" for number in range(1000))


def test_a_response_lists_the_first_changes_and_conflicts_with_their_totals(store, memloft):
    store.commit(*(put(f"old/{number}", "a\n") for number in range(1000)))
    store.commit(put("old/last", "a\n"))
    store.commit(move("old", "new", folder=True))

    preview = assert_status(store.undo(seq=3, dry_run=True))
    assert (len(preview["changes"]), preview["change_count"], preview["has_more"]) == (1000, 1001, True)
    assert "changes 1,001 memories. The first 1,000" in memloft.run("undo", store.id, "--seq", 3, "--dry-run").stderr

    store.commit(put("old", "a file instead of the directory"))
    error = assert_error(store.undo(seq=3), 409)
    assert (len(error["conflicts"]), error["conflict_count"]) == (1000, 1001)

    store.commit(delete("old"))
    assert assert_status(store.undo(seq=3)) == preview | {"seq": 6}
    assert [file["path"][:4] for file in store.all("files")] == ["old/"] * 1001


def test_diffs_are_truncated_and_all_content_is_restored(store, client, memloft):
    """The content exceeds what an undo stages at once, so each kind of change is also written in a later batch."""
    contents = {f"d/{number:02}": f"{number}\n{LARGE_CONTENT}" for number in range(18)}
    contents |= {"edited": "before\n", "emptied": "before\n", "filled": ""}
    for path, content in contents.items():
        store.commit(put(path, content))
    changed = {"edited": "after\n", "emptied": "", "filled": "after\n"}
    store.commit(delete("d", folder=True), run="bad")
    seq = store.commit(*(put(path, content) for path, content in changed.items()), run="bad")["seq"]
    assert "truncated or omitted: 19." in memloft.run("undo", store.id, "--run", "bad", "--dry-run").stderr

    undone = client.undo(store.id, run="bad")

    assert [change.diff_truncated for change in undone.changes] == [False] * 2 + [True] * 19
    assert 2 * MIB - 2000 < sum(len(change.diff) for change in undone.changes) <= 2 * MIB
    assert store.contents() == contents
    assert store.contents(at=seq) == changed
    hashes = {path: compute_sha256(content) for path, content in contents.items()}
    assert {change["path"]: change["sha256"] for change in store.changes(since=undone.seq)} == hashes
    assert {file["path"]: file["sha256"] for file in store.all("files")} == hashes
    assert client.store(store.id).total_size == sum(map(len, contents.values()))


def test_a_taken_path_blocks_a_whole_chain_of_renames(store):
    store.commit(*(put(str(number)) for number in range(300)))
    store.commit(*(move(str(number), str(number + 1)) for number in reversed(range(300))))
    store.commit(put("0"))

    preview = assert_status(store.undo(seq=2, dry_run=True))

    assert (preview["change_count"], preview["conflict_count"]) == (0, 300)


@pytest.mark.parametrize(
    ("title", "entry_format"), [("# Log\n", "\n## {}\nstatus: open\n"), ("| a |\n|---|\n", "| {} |\n")]
)
def test_alternating_appends_are_undone_while_the_other_writer_continues(store, title, entry_format):
    def append_entry(run, number):
        store.commit(append("log.md", entry_format.format(f"{run} {number}")), run=run)

    store.commit(put("log.md", title))
    for number in range(70):
        append_entry("bad", number)
        append_entry("good", number)

    with ThreadPoolExecutor() as pool:
        response = pool.submit(store.undo, run="bad")
        while not response.done():
            append_entry("good", number := number + 1)

    assert_status(response.result())
    expected = title + "".join(entry_format.format(f"good {index}") for index in range(number + 1))
    assert store.contents() == {"log.md": expected}
    assert assert_status(store.undo(run="bad"))["already_undone"] == 70
