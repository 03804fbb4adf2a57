"""Converting a Model2Vec model to the files that search maps into memory."""

from pathlib import Path

import marisa_trie
import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from memloft.core.search.arrays import Floats
from memloft.core.search.model_files import (
    MODEL2VEC_FILES,
    SCALES_FILE,
    SCORES_FILE,
    SETTINGS_FILE,
    TENSORS_FILE,
    TOKENIZER_FILE,
    TRIE_FILE,
    VECTORS_FILE,
)
from memloft.core.search.tokenizer import WORD_MARK
from memloft.core.search.tokenizer_conversion import read_tokenizer
from memloft.errors import Invalid

_ROWS_PER_BATCH = 20_000


def fingerprint_model(directory: Path) -> str:
    """A string that changes whenever one of the model's files does."""
    for filename in MODEL2VEC_FILES:
        if not (directory / filename).is_file():
            raise Invalid(f"{str(directory)!r} is not a Model2Vec model: it has no {filename}.")
    statuses = [(directory / filename).stat() for filename in MODEL2VEC_FILES]
    return repr([str(directory.resolve()), *((status.st_size, status.st_ctime_ns) for status in statuses)])


def convert_model(name: str, source_directory: Path, output_directory: Path) -> None:
    try:
        settings, tokens, token_count = read_tokenizer(source_directory / TOKENIZER_FILE)
        vectors, scales = _read_token_vectors(source_directory / TENSORS_FILE)
        if len(vectors) != token_count:
            raise ValueError(f"it has {len(vectors)} vectors for {token_count} tokens")
        # One level and the largest cache make lookups fastest, for a file of a few megabytes.
        trie = marisa_trie.Trie(filter(None, tokens), num_tries=1, cache_size=marisa_trie.HUGE_CACHE)
        ordered_tokens = [tokens[trie.restore_key(id)] for id in range(len(trie))]
        source_ids = [token.id for token in ordered_tokens]
        vectors, scales = vectors[source_ids], scales[source_ids]
        if WORD_MARK in trie:  # it precedes many words of unspaced scripts, and would make them all similar
            scales[trie[WORD_MARK]] = 0
    except Exception as error:  # safetensors raises plain exceptions
        cause = str(error).partition("\n")[0].rstrip(".")
        raise Invalid(f"{name!r} is not a valid Model2Vec model: {cause}.") from error
    (output_directory / SETTINGS_FILE).write_bytes(msgspec.json.encode(settings))
    (output_directory / TRIE_FILE).write_bytes(trie.tobytes())
    _save_array(output_directory / SCORES_FILE, np.array([token.score for token in ordered_tokens]))
    _save_array(output_directory / VECTORS_FILE, vectors)
    _save_array(output_directory / SCALES_FILE, scales)


def _read_token_vectors(tensors_file: Path) -> tuple[NDArray[np.int8], Floats]:
    """Return an int8 vector and a scale for each token.

    In Model2Vec, the vector of a token is `embeddings[mapping[token]] * weights[token]`. The last two are optional.
    """
    with safe_open(tensors_file, "np") as tensors:
        names = tensors.keys()
        if "embeddings" not in names or len(tensors.get_slice("embeddings").get_shape()) != 2:
            raise ValueError(f"{TENSORS_FILE} has no matrix named 'embeddings'")
        embeddings = tensors.get_slice("embeddings")
        row_count, dimensions = embeddings.get_shape()
        vectors, scales = np.empty((row_count, dimensions), np.int8), np.empty(row_count, np.float32)
        for start in range(0, row_count, _ROWS_PER_BATCH):
            rows = slice(start, min(start + _ROWS_PER_BATCH, row_count))
            values = _require_finite(embeddings[rows].astype(np.float32))
            scales[rows] = np.maximum(np.abs(values).max(axis=1), 1e-12) / 127
            vectors[rows] = np.rint(values / scales[rows, None])
        if "mapping" in names:
            mapping = tensors.get_tensor("mapping").ravel()
            vectors, scales = vectors[mapping], scales[mapping]
        if "weights" in names:
            scales *= _require_finite(tensors.get_tensor("weights").astype(np.float32))
    return vectors, scales


def _require_finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise ValueError(f"{TENSORS_FILE} contains values that are not finite")
    return values


def _save_array(path: Path, array: NDArray[np.generic]) -> None:
    """Like `np.save`, which omits the cause of a failed write."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)
