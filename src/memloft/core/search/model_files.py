"""Where the embedding model is installed.

Each installation is a subdirectory, and the symbolic link `current` names the one in use. Replacing that link is
atomic, so a process never loads half of a model.
"""

import os
from pathlib import Path

from platformdirs import user_cache_path

from memloft.local_files import expand_home

DEFAULT_MODEL = "minishlab/potion-multilingual-128M"

CURRENT_LINK = "current"
SETTINGS_FILE = "tokenizer-settings.json"
TRIE_FILE = "tokens.marisa"  # a token's ID in the trie is its row in each array
SCORES_FILE = "scores.npy"  # float64: each token's log probability
VECTORS_FILE = "vectors.npy"  # int8, one row for each token
SCALES_FILE = "scales.npy"  # float32: what to multiply each row by
SOURCE_FILE = "source"  # identifies the model that the installation was converted from

TOKENIZER_FILE = "tokenizer.json"
TENSORS_FILE = "model.safetensors"
MODEL2VEC_FILES = (TOKENIZER_FILE, TENSORS_FILE)


def get_model_directory() -> Path:
    configured = os.environ.get("MEMLOFT_MODEL_DIR")
    return expand_home(configured) if configured else user_cache_path("memloft", appauthor=False) / "model"


def find_installed_model(model_directory: Path) -> Path | None:
    try:
        return model_directory / (model_directory / CURRENT_LINK).readlink()
    except OSError:
        return None
