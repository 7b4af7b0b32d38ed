"""A column of free text as features: TF-IDF, or an embedding."""

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from flipbound.data.encoding.blocks import Block
from flipbound.data.encoding.embedding import embed
from flipbound.data.options import Embedding
from flipbound.data.table import Table
from flipbound.errors import InputError, counted, quoted
from flipbound.utils.matrices import Matrix


def text_block(name: str, train: Table, targets: Table, embedding: Embedding | None) -> Block:
    ours, theirs = (table.cells(name).as_text().rows() for table in (train, targets))
    if embedding is not None:
        values = embed(ours, embedding, theirs)
        how = f"{embedding.encoder}, {embedding.pooling} pooling" if embedding.encoder else "mean word vectors"
        note = f"Text column {quoted(name)}: {counted(values.shape[1], 'feature')} from {how}."
        if blank := int((~values.any(axis=1)).sum()):
            note += f" {blank:,} of {counted(len(values), 'text')} have no word with a vector, and count as zeros."
        encoding = {"kind": "embedding", "width": values.shape[1], "embedding": asdict(embedding)}
        return Block([f"{name}:{j}" for j in range(values.shape[1])], values, encoding, (note,))

    from sklearn.feature_extraction.text import TfidfVectorizer  # takes a second, so only when needed

    try:
        vectorizer = TfidfVectorizer().fit(ours)
    except ValueError:
        raise InputError(
            f"{train.name}, column {quoted(name)}: no training row has a word of two or more letters. "
            "Take it out of --text."
        ) from None
    words = vectorizer.get_feature_names_out().tolist()
    note = f"Text column {quoted(name)}: TF-IDF over the {counted(len(words), 'word')} of the training rows."
    encoding = {"kind": "text", "levels": words, "idf": vectorizer.idf_.tolist()}
    return Block([f"{name}:{word}" for word in words], replay_text(ours + theirs, encoding), encoding, (note,))


def replay_text(texts: list[str], encoding: dict[str, Any]) -> Matrix:
    if encoding["kind"] == "embedding":
        return embed(texts, Embedding(**encoding["embedding"]))
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(vocabulary=encoding["levels"])
    vectorizer.idf_ = np.array(encoding["idf"])
    return sparse.csr_array(vectorizer.transform(texts))
