"""Reading a Hugging Face `tokenizer.json` into the form that `Tokenizer` uses."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from memloft.core.search.tokenizer import WORD_MARK, TokenizerSettings


class _Unigram(Struct, tag="Unigram"):
    vocab: list[tuple[str, float]]
    unk_id: int | None = None


class _WordPiece(Struct, tag="WordPiece"):
    vocab: dict[str, int]
    unk_token: str = "[UNK]"
    continuing_subword_prefix: str = "##"


class _Normalizer(Struct):
    type: str
    lowercase: bool = False
    strip_accents: bool | None = None  # None follows `lowercase`
    normalizers: list[_Normalizer] = []

    def iterate_steps(self) -> Iterator[_Normalizer]:
        yield self
        for normalizer in self.normalizers:
            yield from normalizer.iterate_steps()


class _TokenizerFile[Model](Struct):
    model: Model
    normalizer: _Normalizer | None = None


class _ModelType(Struct):
    type: str


class SourceToken(NamedTuple):
    id: int
    score: float


class SourceTokenizer(NamedTuple):
    """`tokens` omits the unknown token, which `token_count` includes."""

    settings: TokenizerSettings
    tokens: dict[str, SourceToken]
    token_count: int


def read_tokenizer(path: Path) -> SourceTokenizer:
    content = path.read_bytes()
    try:
        header = msgspec.json.decode(content, type=_TokenizerFile[_ModelType])
        if header.model.type not in ("Unigram", "WordPiece"):
            raise ValueError(f"its type is {header.model.type!r}, and only Unigram and WordPiece are supported")
        model = msgspec.json.decode(content, type=_TokenizerFile[_Unigram | _WordPiece]).model
    except ValueError as error:
        raise ValueError(f"{path.name} cannot be loaded: {error}") from error
    steps = list(header.normalizer.iterate_steps()) if header.normalizer else []
    settings = TokenizerSettings(
        is_wordpiece=isinstance(model, _WordPiece),
        nfkc=any(step.type in ("NFKC", "Precompiled") for step in steps),  # SentencePiece precompiles NFKC
        lowercase=any(step.type == "Lowercase" or step.lowercase for step in steps),
        strip_accents=any(
            step.type == "StripAccents" or (step.lowercase if step.strip_accents is None else step.strip_accents)
            for step in steps
        ),
    )
    return SourceTokenizer(settings, _list_tokens(model), len(model.vocab))


def _list_tokens(model: _Unigram | _WordPiece) -> dict[str, SourceToken]:
    """WordPiece marks the tokens that continue a word, whereas Unigram marks those that begin one."""
    if isinstance(model, _Unigram):
        return {token: SourceToken(id, score) for id, (token, score) in enumerate(model.vocab) if id != model.unk_id}
    prefix = model.continuing_subword_prefix
    return {
        token.removeprefix(prefix) if token.startswith(prefix) else WORD_MARK + token: SourceToken(id, 0.0)
        for token, id in model.vocab.items()
        if token != model.unk_token
    }
