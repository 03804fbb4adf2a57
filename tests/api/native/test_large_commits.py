"""Commits with many operations, deep paths, directories and large files."""

import random
from concurrent.futures import ThreadPoolExecutor

from tests.support.account import assert_error, assert_status
from tests.support.native_store import append, compute_sha256, delete, move, put, replace

MIB = 2**20

# `-` and `.` sort before `/`, and `0` after it, so these names separate a file from its would-be descendants.
SEGMENTS = ["a", "a", "a", "a.md", "a-", "a0", "é"]
TEXTS = ["", "x", "\\x41\\", "é😀\n", "long " * 20]


def generate_operation(rng, files):
    def generate_path():
        return "/".join(rng.choices(SEGMENTS, k=rng.randint(1, 4)))

    if not files or rng.random() < 0.3:
        return put(generate_path(), rng.choice(TEXTS))
    path = rng.choice(sorted(files))
    segments = path.split("/")
    directory = "/".join(segments[: rng.randint(1, max(len(segments) - 1, 1))])
    return rng.choice(
        [
            put(path, rng.choice(TEXTS)),
            append(path, rng.choice(TEXTS), if_sha256=compute_sha256(files[path])),
            replace(path, files[path][-3:] or "x", rng.choice(TEXTS)),
            move(path, generate_path()),
            delete(path),
            move(directory, generate_path(), folder=True),
            move(directory, directory.rpartition("/")[0] or "a", folder=True),
            delete(directory, folder=True),
        ]
    )


def apply_to_model(files, op):
    """Return the files after `op`, or None if it fails."""
    path, content = op["path"], files.get(op["path"], "")
    match op["op"]:
        case "put":
            return files | {path: op["content"]}
        case "append":
            return files | {path: content + op["content"]}
        case "replace":
            is_unique = 0 <= content.find(op["old"]) == content.rfind(op["old"])
            return files | {path: content.replace(op["old"], op["new"])} if is_unique else None
    sources = [name for name in files if name.startswith(path + "/")] if op.get("folder") else [path]
    others = {name: text for name, text in files.items() if name not in sources}
    moved = {op["to"] + name[len(path) :]: files[name] for name in sources} if op["op"] == "move" else {}
    is_into_itself = op.get("folder") and op.get("to", "").startswith(path + "/")
    return others | moved if sources and not is_into_itself and not others.keys() & moved else None


def test_random_commits_and_their_history_match_a_model(store):
    rng, snapshots, conflict_count = random.Random(0), [{}], 0
    for _ in range(250):
        ops, files = [], snapshots[-1]
        for _ in range(rng.randint(1, 10)):
            if (result := apply_to_model(files, op := generate_operation(rng, files))) is not None:
                ops, files = [*ops, op], result
        if any(other.startswith(path + "/") for path in files for other in files):
            assert assert_error(store.send(*ops), 409)["code"] == "path_conflict", ops
            conflict_count += 1
        elif store.commit(*ops)["changes"]:
            snapshots.append(files)
        else:
            assert files == snapshots[-1], ops
    assert min(conflict_count, len(snapshots)) > 50
    assert [store.contents(at=seq) for seq in range(len(snapshots))] == snapshots


def test_conflicts_are_found_at_any_depth(store):
    directory = "d/" * 400
    store.commit(*(put(f"{number}/{directory}file") for number in range(100)), put(f"7/{directory}file.md"))
    for path in [f"7/{directory}file/{'e/' * 90}x", f"7/{directory[:-1]}", "7"]:
        error = assert_error(store.send(*(put(f"new/{number}") for number in range(9)), put(path)), 409)
        assert (error["index"], error["conflicting_path"]) == (9, f"7/{directory}file")


def test_a_directory_of_over_1000_files_can_become_a_file_or_merge_into_another(store):
    for start in (0, 600):
        store.commit(*(put(f"d/{number}") for number in range(start, start + 600)))
    store.commit(put("e/999/x"), put("f/1.md"))
    assert assert_error(store.send(move("d", "e", folder=True)), 409)["conflicting_path"] == "e/999/x"
    assert assert_error(store.send(move("d", "f/1.md/g", folder=True)), 409)["conflicting_path"] == "f/1.md"
    assert store.commit(move("d", "f", folder=True), put("d"))["change_count"] == 1201
    assert len(store.all("files", prefix="f/", limit=1000)) == 1201


def test_every_version_is_readable_after_more_moves_than_one_chain_of_deltas_holds(store):
    store.commit(put("0/a", "é\\"))
    for number in range(70):
        store.commit(move(str(number), str(number + 1), folder=True))
    store.commit(append("70/a", "!"))
    assert [store.contents(at=seq) for seq in (1, 65, 66, 71)] == [{f"{n}/a": "é\\"} for n in (0, 64, 65, 70)]


def test_deleting_a_directory_does_not_copy_a_redacted_version(store):
    store.redact(store.commit(put("d/a", "secret")))
    store.commit(delete("d", folder=True))
    assert store.contents(at=1) == {"d/a": None}


def build_replaces(path, numbers):
    return [replace(path, f"<{number}>", f"é{number}") for number in numbers]


def test_many_replaces_in_one_file_apply_in_order_and_once(store):
    store.commit(put("d/a", "".join(f"茶<{number}>" for number in range(60))))
    for op, code in [(replace("d/a", "<3>", ""), "no_match"), (replace("d/a", "é", ""), "several_matches")]:
        error = assert_error(store.send(*build_replaces("d/a", range(30)), op), 409)
        assert (error["code"], error["index"]) == (code, 30)
    content = "".join(f"茶é{number}" for number in range(60))
    ops = [*build_replaces("d/a", range(30)), move("d", "e", folder=True), *build_replaces("e/a", range(30, 60))]
    error = assert_error(store.send(*ops, replace("e/a", "é59", "", if_sha256=compute_sha256("stale"))), 409)
    assert (error["code"], error["index"]) == ("precondition_failed", 61)
    ops.append(append("e/a", "!", if_sha256=compute_sha256(content)))
    assert store.commit(*ops, key="edit") == store.commit(*ops, key="edit")
    assert store.contents() == {"e/a": content + "!"}


def test_concurrent_commits_of_many_replaces_in_one_file_lose_no_edit(store):
    store.commit(put("a", "".join(f"<{number}>" for number in range(800))))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda start: store.commit(*build_replaces("a", range(start, 800, 16))), range(16)))
    assert store.contents() == {"a": "".join(f"é{number}" for number in range(800))}


def test_overlapping_directory_operations_are_limited(store):
    store.commit(*(put(f"0/{number}") for number in range(100)))
    moves = [move(str(number), str(number + 1), folder=True) for number in range(101)]
    error = assert_error(store.send(*moves), 400)
    assert (error["code"], error["index"]) == ("commit_too_large", 100)
    assert store.commit(*moves[:100])["change_count"] == 100


def test_only_append_and_replace_limit_the_size_of_the_files_in_a_commit(store):
    paths, content = [f"d/{number:02}" for number in range(33)], "x" * MIB
    for start in range(0, 33, 11):
        store.commit(*(put(path, content) for path in paths[start : start + 11]))
    error = assert_error(store.send(*(append(path, "") for path in paths)), 400)
    assert (error["code"], error["index"]) == ("commit_too_large", 32)
    store.commit(*(put(path, "small") for path in paths))
    assert assert_status(store.get("files/d/32", at=3))["content"] == content
