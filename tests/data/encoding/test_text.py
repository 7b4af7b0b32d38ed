import gzip

import joblib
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
    (saved,) = cache.rglob("output.pkl")
    joblib.dump(np.array([[7, 7]]), saved)
    assert flipbound.embed(["good"], vectors=path).tolist() == [[7, 7]]
    saved.write_bytes(b"half")
    assert flipbound.embed(["good"], vectors=path).tolist() == [[1, 2]]
    path.write_text("good 10 20\n")
    assert flipbound.embed(["good"], vectors=path).tolist() == [[10, 20]]
    path.write_text("fine 1 2\ngood 1 x\n")
    with pytest.raises(InputError, match="line 2"):
        flipbound.embed(["good"], vectors=path)


def test_the_cache_is_private_and_holds_no_text(tmp_path, cache):
    (cache / "embeddings").mkdir(parents=True)
    (tmp_path / "vectors.txt").write_text("good 1 2\n")
    flipbound.embed(["good diagnosis"], vectors=tmp_path / "vectors.txt")
    assert [folder.stat().st_mode & 0o777 for folder in cache.iterdir()] == [0o700]
    files = [path.read_bytes() for path in cache.rglob("*") if path.is_file()]
    assert files and not any(b"diagnosis" in content for content in files)


def test_a_run_needs_no_cache(tmp_path, cache):
    cache.write_text("a file where the folder should be")
    (tmp_path / "vectors.txt").write_text("good 1 2\n")
    assert flipbound.embed(["good"], vectors=tmp_path / "vectors.txt").tolist() == [[1, 2]]


def test_an_encoder(tmp_path):
    pytest.importorskip("transformers", reason="needs the text extra")
    texts = ["A wonderful film.", "This movie was great!", "Interest rates rose in March.", "A wonderful film."]
    vectors = flipbound.embed(texts, encoder="sentence-transformers/all-MiniLM-L6-v2")
    assert vectors.shape == (4, 384)
    assert (vectors[0] == vectors[3]).all()
    assert vectors[0] @ vectors[1] > 0.5 > 0.2 > vectors[0] @ vectors[2]
    with pytest.raises(InputError, match="Cannot load the encoder"):
        flipbound.embed(texts, encoder=tmp_path)


@pytest.fixture
def tiny_encoder(tmp_path):
    transformers = pytest.importorskip("transformers", reason="needs the text extra")
    folder = tmp_path / "encoder"
    folder.mkdir()
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad\n")
    transformers.BertTokenizer.from_pretrained(folder, padding_side="left").save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    transformers.BertModel(transformers.BertConfig(vocab_size=7, **sizes)).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("pooling", ["cls", "mean", "pooler"])
def test_padding_on_the_left_changes_no_vector(tiny_encoder, pooling):
    alone = flipbound.embed(["good"], encoder=tiny_encoder, pooling=pooling)
    padded = flipbound.embed(["good", "bad bad bad"], encoder=tiny_encoder, pooling=pooling)
    assert padded[0] == pytest.approx(alone[0], abs=1e-5)


def test_missing_weights_are_refused(tiny_encoder):
    config = tiny_encoder / "config.json"
    config.write_text(config.read_text().replace('"num_hidden_layers": 1', '"num_hidden_layers": 2'))
    with pytest.raises(InputError, match=r"lacks the weights 'encoder\.layer\.1"):
        flipbound.embed(["good"], encoder=tiny_encoder)
