"""Installing an embedding model: either it replaces the installed one completely, or nothing changes."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memloft.core.search.model_files import CURRENT_LINK, SOURCE_FILE, find_installed_model
from memloft.errors import Unavailable
from memloft.local_files import expand_home
lazy from memloft.core.search.embedding import EmbeddingModel
lazy from memloft.core.search.model_conversion import convert_model, fingerprint_model
lazy from memloft.core.search.model_download import download_model

_INSTALLATION_PREFIX = "memloft-model-"


def install_model(source: str, model_directory: Path, *, if_missing: bool = False) -> bool:
    """Install `source`, a directory or the name of a model on Hugging Face. Return whether anything changed."""
    try:
        model_directory.mkdir(parents=True, exist_ok=True)
        with _lock_directory(model_directory):
            installed = find_installed_model(model_directory)
            if if_missing and installed and installed.is_dir():
                return False
            source_directory = expand_home(source) if source and expand_home(source).is_dir() else None
            source_id = fingerprint_model(source_directory) if source_directory else source
            if installed and _is_intact_installation(installed, source_id):
                return False
            _remove_unused_installations(model_directory)  # a killed process may have left one
            try:
                installation = Path(tempfile.mkdtemp(prefix=_INSTALLATION_PREFIX, dir=model_directory))
                with tempfile.TemporaryDirectory(dir=installation) as download_directory:
                    if not source_directory:
                        download_model(source, source_directory := Path(download_directory))
                    convert_model(source, source_directory, installation)
                (installation / SOURCE_FILE).write_bytes(os.fsencode(source_id))
                _activate_installation(installation)
            finally:
                _remove_unused_installations(model_directory)
    except OSError as error:
        raise Unavailable(f"Cannot install the model in {model_directory}: {error.strerror or error}.") from error
    return True


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _is_intact_installation(installation: Path, source_id: str) -> bool:
    try:
        if (installation / SOURCE_FILE).read_bytes() != os.fsencode(source_id):
            return False
        EmbeddingModel(installation)
    except Exception:  # each file format has its own exception type
        return False
    return True


def _activate_installation(installation: Path) -> None:
    """The files are durable before the link names them, and the link is durable before the old files are removed."""
    installation.chmod(0o755)  # the server may run as another user, as in the Docker image
    for path in (*installation.iterdir(), installation):
        _sync_to_disk(path)
    link = installation / CURRENT_LINK
    link.symlink_to(installation.name)
    link.replace(installation.parent / CURRENT_LINK)
    _sync_to_disk(installation.parent)


def _sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove_unused_installations(model_directory: Path) -> None:
    """A process that has loaded a removed model keeps its memory map."""
    for installation in set(model_directory.glob(f"{_INSTALLATION_PREFIX}*")) - {find_installed_model(model_directory)}:
        shutil.rmtree(installation, ignore_errors=True)
