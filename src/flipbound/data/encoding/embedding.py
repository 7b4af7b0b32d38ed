"""Texts to vectors, by mean word vectors or a Hugging Face encoder, cached on disk."""

import gzip
import hashlib
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

import numpy as np
from joblib import Memory

from flipbound.data.encoding.transformer import load_encoder
from flipbound.data.options import Embedding
from flipbound.errors import InputError
from flipbound.utils.privacy import private_cache

PIECE = 1024  # texts in one cached file, so that a stopped run loses little
CACHE_FORMAT = 2  # raised when the same settings give other vectors
WORD = re.compile(r"\w+(?:'\w+)?")


def _memory() -> Memory:
    """Return a cache that only its owner can enter, or none if that cannot be had."""
    with suppress(OSError):
        if folder := private_cache("embeddings"):
            return Memory(str(folder), verbose=0)
    return Memory(None, verbose=0)


def _computed(digest: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Call ``compute`` under a digest. joblib writes a call's arguments to disk, so it must not see the texts."""
    return compute().astype(np.float32)


def embed(texts: Sequence[str], embedding: Embedding, more: Sequence[str] = ()) -> np.ndarray:
    """Return a vector for each of ``texts`` and then of ``more``. Equal texts get equal ones, to the last bit."""
    first = sorted(set(texts), key=lambda text: (len(text), text))  # an encoder pads a batch to its longest
    rest = sorted(set(more) - set(texts), key=lambda text: (len(text), text))
    source = Path(embedding.vectors or embedding.encoder or "")
    stamps = [
        [file.stat().st_size, file.stat().st_mtime_ns] for file in (source, *sorted(source.glob("*"))) if file.is_file()
    ]

    @cache
    def encoder() -> Callable[[Sequence[str]], np.ndarray]:
        if embedding.vectors:
            return partial(_means, *_word_vectors(source, {w for text in first + rest for w in _words(text)}))
        return load_encoder(embedding)

    cached = _memory().cache(_computed, ignore=["compute"])

    def piece(part: Sequence[str]) -> np.ndarray:
        digest = hashlib.sha256(json.dumps([CACHE_FORMAT, asdict(embedding), stamps, part]).encode()).hexdigest()
        return cached(digest, lambda: encoder()(part))

    values = np.vstack([piece(group[i : i + PIECE]) for group in (first, rest) for i in range(0, len(group), PIECE)])
    place = {text: i for i, text in enumerate(first + rest)}
    return values[[place[text] for text in (*texts, *more)]].astype(float)


def _words(text: str) -> list[str]:
    return WORD.findall(text.lower())


def _word_vectors(path: Path, wanted: set[str]) -> tuple[dict[str, np.ndarray], int]:
    """Read the text format of GloVe, word2vec and fastText. A word's first spelling in any case stands for it."""
    found: dict[str, np.ndarray] = {}
    size = number = 0
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                cells = line.rstrip().split(" ")
                if cells == [""] or (number == 1 and len(cells) == 2 and "".join(cells).isdecimal()):
                    continue
                size = size or len(cells) - 1
                word = " ".join(cells[:-size]).lower()
                if not word or (
                    word in wanted and not np.isfinite(found.setdefault(word, np.array(cells[-size:], float))).all()
                ):
                    raise ValueError
    except (OSError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {error}. Check --vectors.") from None
    except ValueError:
        raise InputError(
            f"{path}, line {max(number, 1)}: it is not a word and its finite numbers, with spaces between. "
            "Give vectors in the text format of GloVe or word2vec, in UTF-8."
        ) from None
    if not found:
        raise InputError(f"{path} has no vector for any word of the texts. Give vectors for their language.")
    return found, size


def _means(vectors: dict[str, np.ndarray], size: int, texts: Sequence[str]) -> np.ndarray:
    rows = ([vectors[word] for word in _words(text) if word in vectors] for text in texts)
    return np.array([np.mean(known, axis=0) if known else np.zeros(size) for known in rows])
