"""Import, export and sync access only the files that they should, whatever the directory or the server contains."""

import json
import stat
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unicodedata import normalize

import pytest

from tests.support.deployment import sqlite_only
from tests.support.native_store import put
from tests.support.trees import create_files, get_skip_reasons, list_names, read_files

pytestmark = sqlite_only


upload_commands = pytest.mark.parametrize("command", ["import", "sync"])
download_commands = pytest.mark.parametrize("command", ["export", "sync"])

IGNORED_BY_DEFAULT = [
    ".env",
    ".git/config",
    "docs/.secret/a.md",
    "a.md~",
    "#a.md#",
    "~$a.docx",
    "a.swp",
    "a.md.tmp.12.3",
    "4913",
]
RULES = "drafts/\n*.log\n!keep.log\n/top.md\n# a comment\n私人.md\n!.claude/\n!.editorconfig\n"
PATHS_UNDER_RULES = (
    ["a.md", "keep.log", "sub/top.md", ".claude/a.md", ".claude/sub/b.md", ".editorconfig"],
    [
        "drafts/a.md",
        "drafts/keep.log",
        "sub/b.log",
        "top.md",
        "私人.md",
        ".claude/.env",
        ".claude/.git/x",
        *IGNORED_BY_DEFAULT,
    ],
)
IGNORE_CASES = {
    "no file": (None, ["a.md", "tmp/a.md"], IGNORED_BY_DEFAULT),
    "rules": (RULES, *PATHS_UNDER_RULES),
    "rules with a BOM and CRLF": ("\ufeff" + RULES.replace("\n", "\r\n"), *PATHS_UNDER_RULES),
    "only Markdown": ("*\n!*/\n!*.md\n", ["a.md", "sub/b.md"], ["a.txt", "sub/b.txt", "sub/.env"]),
    "an included directory": ("!docs/\n!notes\n", ["docs/a.md"], ["docs/.env", "docs/a.md~", "notes/.git/x"]),
    "wildcards": ("a/**\n!a/keep\n**/b/c  \nd/\n\n", ["a/keep", "b/x", "d"], ["a/x", "a/y/z", "x/b/c", "x/d/e"]),
    "sync's own files": ("!.memloft\n!.memloft/**\n!.memloft-*\n", ["a.md"], ["sub/.memloft/x", ".memloft-1.tmp"]),
}
ignore_cases = pytest.mark.parametrize(("rules", "included", "ignored"), IGNORE_CASES.values(), ids=IGNORE_CASES)


@upload_commands
@ignore_cases
def test_ignored_files_are_not_uploaded(memloft, store, tmp_path, command, rules, included, ignored):
    create_files(tmp_path, dict.fromkeys(included + ignored, "text") | ({".memloftignore": rules} if rules else {}))
    memloft(command, store.id, tmp_path)
    assert store.contents().keys() == set(included)


@ignore_cases
def test_sync_does_not_download_ignored_memories(memloft, store, tmp_path, rules, included, ignored):
    store.commit(*map(put, included + ignored))
    memloft("sync", store.id, create_files(tmp_path, {".memloftignore": rules} if rules else {}))
    assert read_files(tmp_path).keys() - {".memloftignore"} == set(included)


@upload_commands
@pytest.mark.parametrize("rules", ["secret.md".encode("utf-16"), "secret.md\n[z-a]\n"], ids=["UTF-16", "bad pattern"])
def test_an_unreadable_ignore_file_fails_the_command(memloft, store, tmp_path, command, rules):
    create_files(tmp_path, {".memloftignore": rules, "secret.md": "secret"})
    assert ".memloftignore" in memloft.run_failing(command, store.id, tmp_path)
    assert store.contents() == {}


@pytest.fixture
def symlink_directory(tmp_path):
    """A directory of symbolic links into its sibling, `outside`."""
    outside, directory = create_files(tmp_path / "outside", {"a.md": "outside"}), create_files(tmp_path / "notes", {})
    for name, target in {"file.md": outside / "a.md", "dir": outside, "dangling.md": outside / "new.md"}.items():
        (directory / name).symlink_to(target)
    return directory


@upload_commands
def test_nothing_is_read_through_a_symlink(memloft, store, symlink_directory, command):
    skipped = get_skip_reasons(memloft, command, store.id, symlink_directory)
    assert skipped == dict.fromkeys(["file.md", "dir", "dangling.md"], "It is a symbolic link.")
    assert store.contents() == {}


@pytest.mark.parametrize("command", [["export", "--overwrite"], ["sync"]], ids=" ".join)
def test_nothing_is_written_through_a_symlink(memloft, store, symlink_directory, command):
    store.commit(*map(put, ["file.md", "dir/a.md", "dir/sub/new.md", "dangling.md", "good.md"]))
    assert get_skip_reasons(memloft, *command, store.id, symlink_directory).keys() >= {
        "file.md",
        "dir/a.md",
        "dangling.md",
    }
    assert (read_files(symlink_directory), read_files(symlink_directory.parent / "outside")) == (
        {"good.md": b"text"},
        {"a.md": b"outside"},
    )
    assert list_names(symlink_directory.parent / "outside") == ["a.md"]


@pytest.mark.parametrize(
    ("link", "target"),
    [
        (".memloft", "."),
        (".memloft", "new"),
        (".memloft/state.db", "new"),
        (".memloft/.gitignore", "new"),
        (".memloftignore", "a.md"),
    ],
)
def test_sync_rejects_a_symlink_for_its_own_files(memloft, store, symlink_directory, link, target):
    (symlink_directory / link).parent.mkdir(exist_ok=True)
    (symlink_directory / link).symlink_to(symlink_directory.parent / "outside" / target)
    assert ".memloft" in memloft.run_failing("sync", store.id, symlink_directory)
    assert list_names(symlink_directory.parent / "outside") == ["a.md"]


@pytest.fixture
def start_rewriting_proxy(store):
    """Yield a function that takes replacements for the response bodies, and returns the proxy's URL."""
    replacements = {}

    class ProxyHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            response = store.http.get(store.http.base_url.join(self.path))
            body = response.text
            for original, invalid_path in replacements.items():
                body = body.replace(original, json.dumps(invalid_path)[1:-1])
            self.send_response(response.status_code)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    def set_replacements(names):
        replacements.update(names)
        return f"http://127.0.0.1:{proxy.server_port}"

    with ThreadingHTTPServer(("127.0.0.1", 0), ProxyHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield set_replacements
        proxy.shutdown()


@download_commands
@pytest.mark.parametrize("prefix", ["", "app/"])
@pytest.mark.parametrize("rules", ["", "!*\n"], ids=["default rules", "nothing ignored"])
def test_no_path_from_the_server_escapes_the_directory(
    memloft, store, start_rewriting_proxy, tmp_path, command, prefix, rules
):
    invalid_paths = [
        "../up.md",
        "a/../../up.md",
        f"{tmp_path}/absolute.md",
        "..",
        "..\\up.md",
        "a\0b",
        ".memloft/injected",
    ]
    names = {f"placeholder-{index}": invalid_path for index, invalid_path in enumerate(invalid_paths)}
    store.commit(*(put(prefix + name) for name in [*names, "good.md"]))
    directory = create_files(tmp_path / "notes", {".memloftignore": rules})
    store.commit(put(prefix + ".memloftignore", rules))
    for dry_run in (["--dry-run"], []):
        args = (command, store.id, directory, "--prefix", prefix, *dry_run, "--json")
        result = memloft.run(*args, env={"MEMLOFT_URL": start_rewriting_proxy(names)})
        assert (json.loads(result.stdout)["downloaded"], result.exit_code) == (["good.md"], 1)
    assert list_names(tmp_path) == ["notes"]
    assert read_files(directory).keys() == {".memloftignore", "good.md"}
    assert not (directory / ".memloft/injected").exists()


@download_commands
def test_names_too_long_for_the_disk_are_reported_and_stay_in_the_store(memloft, store, tmp_path, command):
    longest, too_long = "x" * 255, ["记" * 90 + ".md", "d" * 256 + "/a.md"]
    store.commit(*map(put, [longest, *too_long]))
    for _ in range(2):
        skipped = get_skip_reasons(memloft, command, store.id, tmp_path)
        assert skipped == dict.fromkeys(too_long, "File name too long.")
    assert read_files(tmp_path).keys() == {longest}
    assert store.contents().keys() == {longest, *too_long}


@pytest.mark.parametrize("command", [["import", "--delete"], ["export", "--overwrite"], ["sync"]], ids=" ".join)
def test_names_that_differ_only_in_unicode_form_are_skipped(memloft, store, tmp_path, command):
    equivalent_files = {"café.md": b"one", normalize("NFD", "café.md"): b"two"}
    store.commit(put("café.md", "stored"))
    assert (
        "Unicode form"
        in get_skip_reasons(memloft, *command, store.id, create_files(tmp_path, equivalent_files))["café.md"]
    )
    assert (read_files(tmp_path), store.contents()) == (equivalent_files, {"café.md": "stored"})


@pytest.mark.parametrize("command", [["export", "--overwrite"], ["sync"]], ids=" ".join)
def test_a_file_is_replaced_atomically_and_keeps_its_mode(memloft, store, tmp_path, command):
    modes = {"private.md": 0o600, "run.sh": 0o755, "read-only.md": 0o444}
    store.commit(*(put(name, "old") for name in modes))
    memloft(*command, store.id, tmp_path)
    for name, mode in modes.items():
        (tmp_path / name).chmod(mode)
    store.commit(*(put(name, "new") for name in modes))
    with (tmp_path / "private.md").open() as reader:
        memloft(*command, store.id, tmp_path)
        assert reader.read() == "old"
    assert read_files(tmp_path) == dict.fromkeys(modes, b"new")
    assert {name: stat.S_IMODE((tmp_path / name).stat().st_mode) for name in modes} == modes
