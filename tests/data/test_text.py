import gzip

import numpy as np
import pytest

import flipbound
from flipbound import InputError
from flipbound.data.options import Embedding

TEXTS = 'y,note\na,"Good, GOOD film"\nb,bad film\nb,???\n'


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLIPBOUND_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("header", ["", "3 2\n"])
def test_mean_word_vectors(read, tmp_path, header):
    path = tmp_path / "vectors.txt.gz"
    path.write_bytes(gzip.compress(f"{header}good 3 0 \nBad -2 0\nfilm 0 3\n".encode()))
    data = read(TEXTS, TEXTS, text=("note",), embedding=Embedding(vectors=str(path)))
    assert data.X.tolist() == data.targets.tolist() == [[2, 1], [-1, 1.5], [0, 0]]


def test_the_cache_is_used_until_the_vectors_change(tmp_path, cache):
    path = tmp_path / "vectors.txt"
    path.write_text("good 1 2\n")
    assert flipbound.embed(["good"], vectors=path).tolist() == [[1, 2]]
    (saved,) = cache.iterdir()
    np.save(saved, np.array([[7, 7]]))
    assert flipbound.embed(["good"], vectors=path).tolist() == [[7, 7]]
    saved.write_bytes(b"half")
    assert flipbound.embed(["good"], vectors=path).tolist() == [[1, 2]]
    path.write_text("good 10 20\n")
    assert flipbound.embed(["good"], vectors=path).tolist() == [[10, 20]]
    path.write_text("fine 1 2\ngood 1 x\n")
    with pytest.raises(InputError, match="line 2"):
        flipbound.embed(["good"], vectors=path)


def test_an_encoder(tmp_path):
    pytest.importorskip("transformers", reason="needs the text extra")
    texts = ["A wonderful film.", "This movie was great!", "Interest rates rose in March.", "A wonderful film."]
    vectors = flipbound.embed(texts, encoder="sentence-transformers/all-MiniLM-L6-v2")
    assert vectors.shape == (4, 384)
    assert (vectors[0] == vectors[3]).all()
    assert vectors[0] @ vectors[1] > 0.5 > 0.2 > vectors[0] @ vectors[2]
    with pytest.raises(InputError, match="Cannot load the encoder"):
        flipbound.embed(texts, encoder=tmp_path)
