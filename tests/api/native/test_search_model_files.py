"""Search and the files of the installed model."""

import os
from concurrent.futures import ThreadPoolExecutor

from memloft.core.search.model_files import SETTINGS_FILE
from tests.api.native.test_hybrid_search import NOTES, create_store, search_paths, search_store
from tests.support.account import Account, assert_status
from tests.support.commands import get_output
from tests.support.models import SMALL_MODEL, fetch_model, write_model
from tests.support.native_store import NATIVE_PREFIX


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_search_and_erasure_leave_no_trace_in_the_data_or_model_directory(sqlite_deployment):
    get_output(sqlite_deployment.run("model", "install", fetch_model(SMALL_MODEL)))
    installed_files = read_files(sqlite_deployment.model_directory)
    account = Account(sqlite_deployment.serve())
    store = create_store(account, NOTES | {"g.md": "Diagnosed with Sarcoidosis in spring."})
    assert search_paths(store, "sarcoidosis")[:1] == ["g.md"]

    def list_files_with_word():
        return [path for path, content in read_files(sqlite_deployment.directory).items() if b"arcoid" in content]

    assert list_files_with_word()
    assert_status(account.http(NATIVE_PREFIX).post("/erasures", json={"store": store.id, "text": "Sarcoidosis"}))
    assert list_files_with_word() == []
    assert read_files(sqlite_deployment.model_directory) == installed_files


def test_search_uses_the_replacement_of_a_model_that_it_is_loading(sqlite_deployment, tmp_path):
    get_output(sqlite_deployment.run("model", "install", write_model(tmp_path / "previous", ["tea"])))
    server = sqlite_deployment.serve()
    store = create_store(Account(server), NOTES)
    settings_file = sqlite_deployment.model_directory / "current" / SETTINGS_FILE
    settings = settings_file.read_bytes()
    settings_file.unlink()
    os.mkfifo(settings_file)  # blocks the load until the replacement has removed the other files
    with ThreadPoolExecutor() as pool:
        search = pool.submit(search_store, store, "violin")
        with settings_file.open("wb") as pipe:
            get_output(sqlite_deployment.run("model", "install", write_model(tmp_path / "replacement", ["violin"])))
            pipe.write(settings)
        assert search.result()["mode"] == "hybrid"
    assert "cannot be loaded" not in server.log.read_text()
