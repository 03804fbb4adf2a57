"""Real embedding models, downloaded once to the Hugging Face cache, and tiny synthetic ones."""

import json
import os
import subprocess
from pathlib import Path

lazy import numpy as np
lazy from huggingface_hub import snapshot_download
lazy from safetensors.numpy import save_file

from memloft.core.search.model_files import MODEL2VEC_FILES, TENSORS_FILE, TOKENIZER_FILE
from tests.support.deployment import MEMLOFT_COMMAND

SMALL_MODEL = "minishlab/potion-base-8M"


def fetch_model(name):
    return Path(snapshot_download(name, allow_patterns=list(MODEL2VEC_FILES)))


def install_shared_model(name, tmp_path_factory):
    """xdist workers share the directory: the first one installs the model, and the others wait for its lock."""
    base_directory = tmp_path_factory.getbasetemp()
    session_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    model_directory = session_directory / name.replace("/", "--")
    command = [*MEMLOFT_COMMAND, "model", "install", "--if-missing", fetch_model(name)]
    subprocess.run(command, env=os.environ | {"MEMLOFT_MODEL_DIR": str(model_directory)}, check=True)
    return model_directory


def write_model(directory, words, **tensors):
    """Write a Model2Vec model whose token 0 is `[UNK]`, followed by `words`. By default, no two words are similar."""
    vocabulary = {token: id for id, token in enumerate(["[UNK]", *words])}
    model = {
        "type": "WordPiece",
        "vocab": vocabulary,
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "BertPreTokenizer"}, "model": model}
    directory.mkdir(exist_ok=True)
    (directory / TOKENIZER_FILE).write_text(json.dumps(tokenizer))
    save_file(tensors or {"embeddings": np.eye(len(vocabulary), 256, dtype=np.float32)}, directory / TENSORS_FILE)
    return directory
