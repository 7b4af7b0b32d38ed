"""A column of free text as features: TF-IDF, or an embedding."""

from functools import cached_property

import numpy as np
from scipy import sparse

from flipbound.data.encoding.columns import ColumnEncoder, are_levels, are_numbers
from flipbound.data.encoding.embedding import embed
from flipbound.data.options import Embedding
from flipbound.errors import counted, quoted
from flipbound.utils.matrices import Matrix


class TfidfEncoder(ColumnEncoder):
    def fit(self) -> list[str]:
        from sklearn.feature_extraction.text import TfidfVectorizer  # takes a second, so only when needed

        train = self.readers[0].table
        texts = train.texts(self.name).rows()
        try:
            vectorizer = TfidfVectorizer().fit(texts)
        except ValueError:
            fault = "no training row has a word of two or more letters. Take it out of --text."
            raise train.error(self.name, fault) from None
        words = vectorizer.get_feature_names_out().tolist()
        self.state |= {"levels": words, "idf": vectorizer.idf_.tolist()}
        return [f"Text column {quoted(self.name)}: TF-IDF over the {counted(len(words), 'word')} of the training rows."]

    def transform(self) -> Matrix:
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(vocabulary=self.state["levels"])
        vectorizer.idf_ = np.array(self.state["idf"])
        texts = [text for reader in self.readers for text in reader.table.texts(self.name).rows()]
        return sparse.csr_array(vectorizer.transform(texts))

    def feature_names(self) -> list[str]:
        return [f"{self.name}:{word}" for word in self.state["levels"]]

    def is_sound(self) -> bool:
        words, idf = self.state["levels"], self.state["idf"]
        return are_levels(words) and are_numbers(idf) and len(idf) == len(words) > 0


class EmbeddingEncoder(ColumnEncoder):
    @property
    def embedding(self) -> Embedding:
        return Embedding(**self.state["embedding"])

    @cached_property
    def vectors(self) -> np.ndarray:
        first, *rest = (reader.table.texts(self.name).rows() for reader in self.readers)
        return embed(first, self.embedding, *rest)

    def fit(self) -> list[str]:
        embedding, (n, width) = self.embedding, self.vectors.shape
        self.state["width"] = width
        how = f"{embedding.encoder}, {embedding.pooling} pooling" if embedding.encoder else "mean word vectors"
        note = f"Text column {quoted(self.name)}: {counted(width, 'feature')} from {how}."
        if blank := int((~self.vectors.any(axis=1)).sum()):
            note += f" {blank:,} of {counted(n, 'text')} have no word with a vector, and count as zeros."
        return [note]

    def transform(self) -> Matrix:
        return self.vectors

    def feature_names(self) -> list[str]:
        return [f"{self.name}:{j}" for j in range(self.state["width"])]

    def is_sound(self) -> bool:
        embedding = self.embedding
        named = isinstance(embedding.vectors or embedding.encoder, str)
        return named and type(self.state["width"]) is type(embedding.max_tokens) is int
