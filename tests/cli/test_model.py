"""`memloft model install`, and the installation that `make run` starts."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread

import httpx
import numpy as np
import pytest

from memloft.core.search.embedding import EmbeddingModel
from memloft.core.search.model_files import DEFAULT_MODEL
from tests.support.commands import get_error_message, get_output
from tests.support.deployment import MEMLOFT_COMMAND, find_free_port, wait_until
from tests.support.models import write_model
from tests.support.signals import reset_signal

ROOT = Path(__file__).parents[2]
WORDS = ["tea", "coffee", "train"]
INSTALLED_FILES = {"scales.npy", "scores.npy", "source", "tokenizer-settings.json", "tokens.marisa", "vectors.npy"}


class HubHandler(BaseHTTPRequestHandler):
    """Hugging Face's file route. `server.models` maps names to directories."""

    def do_HEAD(self):
        self.server.user_agents.append(self.headers["User-Agent"])
        name, _, revision_and_filename = self.path[1:].partition("/resolve/")
        directory = self.server.models.get(name)
        file = directory and directory / revision_and_filename.partition("/")[2]
        content = file.read_bytes() if file and file.is_file() else b""
        self.send_response(200 if content else 404)
        if not content:
            self.send_header("X-Error-Code", "EntryNotFound" if directory else "RepoNotFound")
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        self.server.download_started.set()
        self.server.download_allowed.wait(60)
        with suppress(ConnectionError):
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(sqlite_deployment, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        hub.models, hub.user_agents = {DEFAULT_MODEL: write_model(tmp_path / "published", WORDS)}, []
        hub.download_started, hub.download_allowed = Event(), Event()
        hub.download_allowed.set()
        env = {name: value for name, value in sqlite_deployment.env.items() if not name.startswith("HF_")}
        sqlite_deployment.env = env | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "huggingface"),
            "no_proxy": "127.0.0.1",
        }
        Thread(target=hub.serve_forever, args=[0.02]).start()
        yield hub
        hub.download_allowed.set()
        hub.shutdown()


@pytest.fixture
def model_directory(sqlite_deployment):
    return sqlite_deployment.model_directory


@pytest.fixture
def install(sqlite_deployment, hub):
    return lambda *args, **options: sqlite_deployment.run("model", "install", *args, **options)


@pytest.fixture
def assert_rejected(install, model_directory, tmp_path):
    """Assert that an installation fails with one line, and leaves the previous model unchanged."""
    get_output(install(write_model(tmp_path / "previous", WORDS)))

    def assert_rejected(source, expected_message, **options):
        previous_files = read_files(model_directory)
        assert expected_message in get_error_message(install(source, **options))
        assert read_files(model_directory) == previous_files

    return assert_rejected


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def assert_single_installation(model_directory):
    current = model_directory / "current"
    assert set(model_directory.iterdir()) == {current, model_directory / current.readlink()}
    assert {file.name for file in current.iterdir()} == INSTALLED_FILES


def test_default_model_is_downloaded_once_without_telemetry_or_a_cached_copy(install, hub, model_directory, tmp_path):
    assert json.loads(get_output(install("--json"))) == {"directory": str(model_directory), "changed": True}
    assert_single_installation(model_directory)
    assert not [file for file in tmp_path.glob("huggingface/**/*") if file.is_file() and file.stat().st_size > 1000]
    assert not [user_agent for user_agent in hub.user_agents if "numpy" in user_agent or "agent/" in user_agent]

    hub.user_agents.clear()
    assert "already installed" in install().stderr
    assert not hub.user_agents


@pytest.mark.parametrize("filename", sorted(INSTALLED_FILES))
def test_damaged_installation_is_repaired(install, model_directory, filename):
    get_output(install())
    os.truncate(path := model_directory / "current" / filename, path.stat().st_size // 2)
    assert json.loads(get_output(install("--json")))["changed"]
    assert EmbeddingModel(model_directory / "current").is_known_word("tea")


def test_directory_is_installed_again_only_after_it_changes(install, model_directory, tmp_path):
    source = write_model(tmp_path / "source", WORDS)
    assert [json.loads(get_output(install(source, "--json")))["changed"] for _ in range(2)] == [True, False]
    get_output(install(write_model(source, ["plum"])))
    assert EmbeddingModel(model_directory / "current").is_known_word("plum")
    assert_single_installation(model_directory)


def test_if_missing_keeps_another_model(install, hub, tmp_path):
    get_output(install(write_model(tmp_path / "source", WORDS)))
    result = install("--if-missing")
    assert (result.returncode, result.stderr, hub.user_agents) == (0, "", [])


def test_mapping_and_weights_are_applied(install, model_directory, tmp_path):
    tensors = {
        "embeddings": np.array([[1, 0], [0, 2]], np.float16),
        "mapping": np.array([0, 1, 1, 0]),
        "weights": np.array([1, 3, 0.5, 4]),
    }
    get_output(install(write_model(tmp_path / "source", WORDS, **tensors)))
    vectors = EmbeddingModel(model_directory / "current").embed(WORDS)
    np.testing.assert_allclose(vectors, [[0, 6], [0, 1], [4, 0]], atol=1e-5)


def test_unknown_names_are_rejected(assert_rejected, hub, tmp_path):
    assert_rejected("example/missing", "neither a directory nor an accessible model")
    assert_rejected(tmp_path / "missing", "neither a directory nor the name of a model")
    hub.models["example/empty"] = tmp_path
    assert_rejected("example/empty", "has no tokenizer.json")


def test_invalid_models_are_rejected(assert_rejected, tmp_path):
    source, matrix = tmp_path / "source", np.ones((4, 2), np.float32)
    assert_rejected(tmp_path, "has no tokenizer.json")
    assert_rejected(write_model(source, WORDS, encoder=matrix), "no matrix named 'embeddings'")
    assert_rejected(write_model(source, WORDS, embeddings=matrix[:3]), "3 vectors for 4 tokens")
    assert_rejected(write_model(source, WORDS, embeddings=matrix * np.nan), "not finite")
    assert_rejected(write_model(source, WORDS, embeddings=matrix, mapping=np.arange(1, 5)), "out of bounds")
    for filename in ("model.safetensors", "tokenizer.json"):
        (write_model(source, WORDS) / filename).write_text("invalid")
        assert_rejected(source, "is not a valid Model2Vec model")


def test_unsupported_tokenizer_type_is_rejected(assert_rejected, tmp_path):
    source = write_model(tmp_path / "source", WORDS)
    (source / "tokenizer.json").write_text(json.dumps({"model": {"type": "BPE", "vocab": {}, "merges": []}}))
    assert_rejected(source, "its type is 'BPE', and only Unigram and WordPiece are supported")


def test_unreachable_hub_is_reported(assert_rejected):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        assert_rejected(DEFAULT_MODEL, "Cannot download", env={"HF_ENDPOINT": endpoint})


def test_failed_write_is_reported(assert_rejected, hub):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    for source in (DEFAULT_MODEL, hub.models[DEFAULT_MODEL]):
        assert_rejected(source, "File too large", preexec_fn=limit_file_size, env={"PYTHONDONTWRITEBYTECODE": "1"})


def test_concurrent_installations_leave_one_model(install, model_directory, tmp_path):
    with ThreadPoolExecutor() as pool:
        for result in pool.map(install, [write_model(tmp_path / word, [word]) for word in WORDS]):
            get_output(result)
    assert_single_installation(model_directory)
    assert sum(map(EmbeddingModel(model_directory / "current").is_known_word, WORDS)) == 1


def test_next_installation_removes_the_files_of_a_killed_one(install, hub, sqlite_deployment, model_directory):
    hub.download_allowed.clear()
    with subprocess.Popen([*MEMLOFT_COMMAND, "model", "install"], env=sqlite_deployment.env) as process:
        assert hub.download_started.wait(30)
        process.kill()
    hub.download_allowed.set()
    get_output(install())
    assert_single_installation(model_directory)


class MakeRun:
    """`make run` in its own process group, like a terminal's foreground job."""

    def __init__(self, deployment):
        self.port, self.log = find_free_port(), deployment.directory / "make.log"
        venv = sys.prefix
        command = ["make", "-s", "run", f"VENV={venv}", f"--assume-old={venv}/.installed", f"ARGS=--port {self.port}"]
        with self.log.open("w") as log, reset_signal(signal.SIGINT):
            self.process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=deployment.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def is_serving(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{self.port}/healthz", trust_env=False, verify=False).is_success


def test_make_run_serves_while_it_installs_the_model(hub, sqlite_deployment, model_directory):
    hub.download_allowed.clear()
    with MakeRun(sqlite_deployment) as make:
        wait_until(make.is_serving)
        hub.download_allowed.set()
        wait_until(lambda: f"Installed {DEFAULT_MODEL}" in make.log.read_text())
        assert_single_installation(model_directory)


def test_make_run_serves_after_a_failed_installation(hub, sqlite_deployment):
    hub.models.clear()
    with MakeRun(sqlite_deployment) as make:
        wait_until(lambda: DEFAULT_MODEL in make.log.read_text())
        wait_until(make.is_serving)
        assert "Traceback" not in make.log.read_text()


def test_make_run_stops_the_server_and_the_installation_on_ctrl_c(hub, sqlite_deployment, model_directory):
    hub.download_allowed.clear()
    with MakeRun(sqlite_deployment) as make:
        wait_until(make.is_serving)
        assert hub.download_started.wait(30)
        os.killpg(make.process.pid, signal.SIGINT)
        make.process.wait(60)
        assert not make.is_serving()
        wait_until(lambda: not any(model_directory.iterdir()))
        assert "Traceback" not in make.log.read_text()
