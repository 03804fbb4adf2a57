"""`memloft sync`, one run at a time."""

import shutil

import httpx
import pytest

from tests.support.deployment import sqlite_only, wait_until
from tests.support.native_store import NativeStore, append, delete, move, put
from tests.support.synced_directory import SyncedDirectory

pytestmark = sqlite_only

LINES = "one\ntwo\nthree\nfour\nfive\n"
INITIAL_FILES = {"plan": LINES, "other.md": "other\n"}
THIRTY_FILES = {f"{number:02}.md": f"note {number}\n" for number in range(30)}


@pytest.fixture
def directory(memloft, store, tmp_path):
    return SyncedDirectory(memloft, "notes", tmp_path / "notes")


@pytest.fixture
def synced_directory(directory):
    directory.write(INITIAL_FILES)
    directory.sync()
    return directory


def put_memories(store, texts):
    store.commit(*(put(path, text) for path, text in texts.items()))


def list_paths(entries):
    return [entry["path"] for entry in entries]


def get_memory_ids(store):
    return {file["path"]: file["memory_id"] for file in store.all("files")}


def run_after_each_request(monkeypatch, callback):
    send = httpx.Client.send

    def send_and_call_back(client, request, **options):
        response = send(client, request, **options)
        callback(request)
        return response

    monkeypatch.setattr(httpx.Client, "send", send_and_call_back)


def test_a_first_sync_combines_both_sides(directory, store):
    local_files, remote_files = {"笔记/local.md": "\ufeffa\r\nb", "empty.md": ""}, {"deep/remote.md": "c\r\n"}
    directory.write(local_files | {"same.md": "same", ".env": "private"})
    put_memories(store, remote_files | {"same.md": "same"})
    assert directory.sync() == {"uploaded": sorted(local_files), "downloaded": list(remote_files)}
    assert directory.read_texts() == store.contents() == local_files | remote_files | {"same.md": "same"}


def test_a_first_sync_keeps_both_texts_of_a_file_that_differs(directory, store):
    directory.write({"a.md": "local\n"})
    put_memories(store, {"a.md": "remote\n"})
    [conflict] = directory.sync()["conflicts"]
    assert directory.read_texts() == store.contents() == {"a.md": "remote\n", conflict["copy"]: "local\n"}


def test_edits_to_different_lines_merge(synced_directory, store):
    synced_directory.write({"plan": LINES.replace("one", "ONE")})
    store.commit(append("plan", "six\n"))
    assert synced_directory.sync() == {"merged": ["plan"], "uploaded": ["plan"]}
    assert (
        synced_directory.read_texts()
        == store.contents()
        == INITIAL_FILES | {"plan": "ONE\ntwo\nthree\nfour\nfive\nsix\n"}
    )


def test_a_conflict_keeps_both_texts_without_markers_and_is_reported(synced_directory, store, memloft):
    local_text, remote_text = LINES.replace("two", "local"), LINES.replace("two", "remote")
    synced_directory.write({"plan": local_text})
    put_memories(store, {"plan": remote_text})
    result = memloft.run(*synced_directory.command)
    [copy] = synced_directory.read_texts().keys() - INITIAL_FILES.keys()
    assert f"Conflict in plan: both texts are kept, one of them in {copy}" in result.stderr
    assert synced_directory.read_texts() == store.contents() == INITIAL_FILES | {"plan": remote_text, copy: local_text}
    assert synced_directory.sync() == {}


def test_a_deletion_propagates_in_both_directions(synced_directory, store):
    (synced_directory.root / "plan").unlink()
    store.commit(delete("other.md"))
    assert synced_directory.sync() == {"deleted_in_store": ["plan"], "deleted_in_folder": ["other.md"]}
    assert synced_directory.read_texts() == store.contents() == {}


def test_an_edit_wins_over_a_deletion_in_both_directions(synced_directory, store):
    (synced_directory.root / "plan").unlink()
    synced_directory.write({"other.md": "local"})
    store.commit(put("plan", "remote"), delete("other.md"))
    synced_directory.sync()
    assert synced_directory.read_texts() == store.contents() == {"plan": "remote", "other.md": "local"}


@pytest.mark.parametrize("added", ["", "six\n"], ids=["alone", "with an edit on the other side"])
@pytest.mark.parametrize("side", ["directory", "store"])
def test_a_rename_keeps_the_id(synced_directory, store, side, added):
    before = get_memory_ids(store)
    if side == "directory":
        (synced_directory.root / "plan").rename(synced_directory.root / "new.md")
        put_memories(store, {"plan": LINES + added})
    else:
        store.commit(move("plan", "new.md"))
        synced_directory.write({"plan": LINES + added})
    assert synced_directory.sync()["moved"] == [{"path": "plan", "to": "new.md"}]
    assert synced_directory.read_texts() == store.contents() == {"new.md": LINES + added, "other.md": "other\n"}
    assert get_memory_ids(store)["new.md"] == before["plan"]


def rename_in_place(source, target, text):
    source.rename(target)
    target.write_text(text)


def rename_by_copy(source, target, text):
    target.write_text(text)
    source.unlink()


@pytest.mark.parametrize(
    ("rename", "text"),
    [
        (rename_in_place, LINES + "six\n"),
        (rename_in_place, LINES + "".join(THIRTY_FILES.values())),
        (rename_by_copy, LINES.replace("five", "FIVE")),
    ],
    ids=["same inode", "same inode and mostly new text", "new inode"],
)
def test_a_renamed_and_edited_file_keeps_its_id_and_history(synced_directory, store, memloft, rename, text):
    memory_id = get_memory_ids(store)["plan"]
    rename(synced_directory.root / "plan", synced_directory.root / "new.md", text)
    preview = synced_directory.sync("--dry-run")
    assert synced_directory.sync() == {"moved": [{"path": "plan", "to": "new.md"}], "uploaded": ["new.md"]}
    assert (preview["moved"], preview["uploaded"]) == ([{"path": "plan", "to": "new.md"}], ["new.md"])
    assert (get_memory_ids(store)["new.md"], store.contents()["new.md"]) == (memory_id, text)
    memloft("erase", store.id, "new.md", "--yes")
    assert {change["path"] for change in store.all("changes")} == {None, "other.md"}


def test_a_renamed_and_edited_file_merges_with_an_edit_in_the_store(synced_directory, store):
    rename_by_copy(synced_directory.root / "plan", synced_directory.root / "new.md", "zero\n" + LINES)
    store.commit(append("plan", "six\n"))
    assert synced_directory.sync()["merged"] == ["new.md"]
    assert synced_directory.read_texts() == store.contents() == {"new.md": f"zero\n{LINES}six\n", "other.md": "other\n"}


def test_an_unrelated_file_with_a_reused_inode_is_a_new_memory(synced_directory, store):
    rename_in_place(synced_directory.root / "plan", synced_directory.root / "new.md", "Something else entirely.\n")
    assert synced_directory.sync() == {"deleted_in_store": ["plan"], "uploaded": ["new.md"]}


def test_the_history_follows_a_renamed_file_whose_old_path_is_reused(synced_directory, store):
    memory_id = get_memory_ids(store)["plan"]
    (synced_directory.root / "plan").rename(synced_directory.root / "archive.md")
    synced_directory.write({"plan": "A new plan.\n"})
    assert synced_directory.sync() == {"moved": [{"path": "plan", "to": "archive.md"}], "uploaded": ["plan"]}
    assert get_memory_ids(store)["archive.md"] == memory_id
    assert (
        synced_directory.read_texts()
        == store.contents()
        == INITIAL_FILES | {"archive.md": LINES, "plan": "A new plan.\n"}
    )


def test_an_editor_backup_does_not_take_the_history(synced_directory, store):
    memory_id = get_memory_ids(store)["plan"]
    (synced_directory.root / "plan").rename(synced_directory.root / "plan.bak")
    synced_directory.write({"plan": LINES + "six\n"})
    assert synced_directory.sync() == {"uploaded": ["plan", "plan.bak"]}
    assert get_memory_ids(store)["plan"] == memory_id


def test_directories_with_prefixes_share_a_store(memloft, store, tmp_path):
    app, apple = (SyncedDirectory(memloft, "notes", tmp_path / name, "--prefix", name) for name in ("app", "apple"))
    for directory in (app, apple):
        directory.write({"a.md": directory.root.name, "b.md": "b"})
        assert directory.sync() == {"uploaded": ["a.md", "b.md"]}
    store.commit(move("app/a.md", "apple/c.md"), put("top.md"))
    assert app.sync() == {"deleted_in_folder": ["a.md"]}
    assert apple.sync() == {"downloaded": ["c.md"]}
    assert apple.read_texts() == {"a.md": "apple", "b.md": "b", "c.md": "app"}
    assert set(store.contents()) == {"app/b.md", "apple/a.md", "apple/b.md", "apple/c.md", "top.md"}


def test_a_dry_run_reports_what_a_sync_does_and_changes_nothing(synced_directory, store):
    synced_directory.write({"up.md": "up"})
    (synced_directory.root / "plan").unlink()
    store.commit(put("down.md"), move("other.md", "moved.md"))
    before = synced_directory.read_texts(), synced_directory.read_state_bytes(), store.contents()
    preview = synced_directory.sync("--dry-run")
    assert (synced_directory.read_texts(), synced_directory.read_state_bytes(), store.contents()) == before
    assert preview == synced_directory.sync() | {"dry_run": True}


@pytest.mark.parametrize(("line", "outcome"), [("two", "conflicts"), ("five", "merged")])
def test_a_dry_run_distinguishes_a_conflict_from_a_merge(synced_directory, store, line, outcome):
    synced_directory.write({"plan": LINES.replace("two", "local")})
    put_memories(store, {"plan": LINES.replace(line, "remote")})
    preview = synced_directory.sync("--dry-run")
    assert preview.keys() & {"conflicts", "merged"} == {outcome}
    assert preview == synced_directory.sync() | {"dry_run": True}


def test_a_dry_run_reports_a_file_and_a_directory_of_one_name_as_a_conflict(directory, store):
    directory.write({"plan": "file"})
    put_memories(store, {"plan/v1.md": "v1"})
    assert directory.sync("--dry-run")["conflicts"] == directory.sync()["conflicts"]


def test_a_first_dry_run_creates_no_directory(directory, store):
    put_memories(store, INITIAL_FILES)
    assert directory.sync("--dry-run") == {"dry_run": True, "downloaded": sorted(INITIAL_FILES)}
    assert not directory.root.exists()


def test_a_sync_with_nothing_to_do_makes_one_request(synced_directory, monkeypatch):
    requests = []
    run_after_each_request(monkeypatch, requests.append)
    assert synced_directory.sync() == {}
    assert len(requests) == 1


@pytest.mark.parametrize(
    ("emptied_side", "report_key"), [("directory", "deleted_in_store"), ("store", "deleted_in_folder")]
)
def test_a_mass_deletion_is_held_until_it_is_allowed(directory, store, emptied_side, report_key):
    put_memories(store, THIRTY_FILES)
    assert [directory.sync(), directory.sync()] == [{"downloaded": list(THIRTY_FILES)}, {}]
    if emptied_side == "store":
        store.commit(*map(delete, THIRTY_FILES))
    else:
        for path in THIRTY_FILES:
            (directory.root / path).unlink()
    for _ in range(2):
        assert list_paths(directory.sync()["held"]) == list(THIRTY_FILES)
    assert directory.read_texts() | store.contents() == THIRTY_FILES
    assert directory.sync("--allow-deletes") == {report_key: list(THIRTY_FILES)}
    assert directory.read_texts() == store.contents() == {}


@pytest.mark.parametrize(
    ("deletion_count", "file_count", "is_held"), [(9, 10, True), (3, 4, True), (4, 10, False), (2, 3, False)]
)
def test_a_mass_deletion_in_a_small_directory_is_held(directory, store, memloft, deletion_count, file_count, is_held):
    names = list(THIRTY_FILES)[:file_count]
    directory.write({name: THIRTY_FILES[name] for name in names})
    directory.sync()
    for name in names[:deletion_count]:
        (directory.root / name).unlink()
    assert memloft.run("import", store.id, directory.root, "--delete", "--dry-run").exit_code == is_held
    assert ("held" in directory.sync()) == is_held
    assert len(store.contents()) == file_count - (0 if is_held else deletion_count)


def test_watch_holds_a_mass_deletion_that_is_spread_over_several_syncs(directory, store, memloft):
    names = list(THIRTY_FILES)[:10]
    directory.write({name: THIRTY_FILES[name] for name in names})
    with memloft.terminal(*directory.command, "--watch") as watcher:
        watcher.wait_for("Watching")
        for name in names[:4]:
            (directory.root / name).unlink()
            wait_until(lambda name=name: name not in store.contents())
        (directory.root / names[4]).unlink()
        watcher.wait_for("5 files would be deleted in the store")
    assert list(store.contents()) == names[4:]


@pytest.mark.parametrize("other_binding", [["second"], ["notes", "--prefix", "app/"]], ids=["store", "prefix"])
def test_a_directory_that_is_bound_to_another_store_or_prefix_is_rejected(
    synced_directory, store, account, memloft, other_binding
):
    second = NativeStore(account, name="second")
    for _ in range(2):
        assert f"is synced with {store.id}" in memloft.run_failing("sync", *other_binding, synced_directory.root)
    assert (store.contents(), second.contents(), synced_directory.sync()) == (INITIAL_FILES, {}, {})


def test_a_directory_that_is_being_synced_is_rejected(synced_directory, memloft):
    with memloft.terminal(*synced_directory.command, "--watch") as watcher:
        watcher.wait_for("Watching")
        assert "already being synced" in memloft.run_failing(*synced_directory.command)
    assert synced_directory.sync() == {}


def test_state_that_is_removed_during_a_sync_stops_it_with_a_reason(synced_directory, memloft, monkeypatch):
    synced_directory.write({"plan": "edited"})
    run_after_each_request(monkeypatch, lambda _: shutil.rmtree(synced_directory.root / ".memloft", ignore_errors=True))
    assert "was removed, so the sync has stopped" in memloft.run_failing(*synced_directory.command)


def replace_plan_with_directory(directory):
    (directory.root / "plan").unlink()
    directory.write(texts := {"plan/v1.md": "v1", "other.md": "edited"})
    return texts


def test_a_file_becomes_a_directory_and_a_file_again(synced_directory, store):
    texts = replace_plan_with_directory(synced_directory)
    synced_directory.sync()
    assert synced_directory.read_texts() == store.contents() == texts
    store.commit(delete("plan/v1.md"), put("plan", "again"))
    synced_directory.sync()
    assert synced_directory.read_texts() == store.contents() == {"plan": "again", "other.md": "edited"}


def test_a_file_that_becomes_a_directory_while_the_store_edits_it_keeps_both_texts(synced_directory, store):
    texts = replace_plan_with_directory(synced_directory)
    put_memories(store, {"plan": "remote"})
    [conflict] = synced_directory.sync()["conflicts"]
    assert synced_directory.read_texts() == store.contents() == texts | {conflict["copy"]: "remote"}


def replace_with_symlink(file):
    file.unlink()
    file.symlink_to("other.md")


SKIP_CAUSES = {
    "ignored": lambda file: file.with_name(".memloftignore").write_text("plan\n"),
    "too large": lambda file: file.write_bytes(b"x" * 2**23),
    "not UTF-8": lambda file: file.write_bytes(b"caf\xe9"),
    "a link": replace_with_symlink,
}


@pytest.mark.parametrize("cause", SKIP_CAUSES)
def test_a_skipped_file_is_reported_and_not_treated_as_deleted(synced_directory, store, cause):
    SKIP_CAUSES[cause](file := synced_directory.root / "plan")
    local_bytes = file.read_bytes()
    assert list_paths(synced_directory.sync()["skipped"]) == ["plan"]
    assert store.contents() == INITIAL_FILES
    put_memories(store, {"plan": "remote"})
    assert list_paths(synced_directory.sync()["skipped"]) == ["plan"]
    assert file.read_bytes() == local_bytes


def test_an_edit_in_the_directory_during_a_download_survives(synced_directory, store, monkeypatch):
    store.commit(append("plan", "six\n"))
    edits = [{"plan": "zero\n" + LINES}]
    run_after_each_request(
        monkeypatch, lambda request: edits and "/files" in request.url.path and synced_directory.write(edits.pop())
    )
    synced_directory.sync()
    assert synced_directory.read_texts() == store.contents() == INITIAL_FILES | {"plan": f"zero\n{LINES}six\n"}


@pytest.mark.parametrize("planned_change", ["edit", "delete"])
def test_an_edit_in_the_store_after_the_plan_survives(synced_directory, store, monkeypatch, planned_change):
    local_text = "zero\n" if planned_change == "edit" else ""
    synced_directory.write({"plan": local_text + LINES}) if local_text else (synced_directory.root / "plan").unlink()
    edits = [append("plan", "six\n")]
    run_after_each_request(monkeypatch, lambda _: edits and store.commit(edits.pop()))
    synced_directory.sync()
    assert synced_directory.read_texts() == store.contents() == INITIAL_FILES | {"plan": f"{local_text}{LINES}six\n"}
