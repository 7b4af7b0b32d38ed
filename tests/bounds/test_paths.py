"""Tables shaped to take each path through the engine, with an answer that is known by construction."""

import tracemalloc

import numpy as np
import pytest
from oracle import assert_witness, robustness
from scipy import sparse

import flipbound
from flipbound._bounds.lower import partition
from flipbound._bounds.lower import prover as lower
from flipbound.utils import storage


def planted(m, d, flips, seed=0):
    """Separable rows with a few labels flipped, so the fewest errors are at most ``flips``."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, d))
    y = np.where(X.sum(axis=1) > 0, 1, -1)
    y[:flips] *= -1
    return X, y


def checked(tmp_path, X, y, targets, desired, **settings):
    results = flipbound.bounds(X, y, targets, desired, **settings)
    assert_witness(results.fewest_errors, X, y)
    dense = targets.toarray() if sparse.issparse(targets) else targets
    for item, target, sign in zip(results, dense, np.broadcast_to(desired, len(results)), strict=True):
        assert_witness(item, X, y, target, sign)
        assert results.fewest_errors.lower <= item.lower <= item.upper
    results.save(tmp_path)
    assert flipbound.load(tmp_path).rows() == results.rows()
    return results


def test_a_long_separable_table_takes_in_rows_until_its_plane_fits_all(tmp_path):
    X, y = planted(20_000, 5, 0)
    assert checked(tmp_path, X, y, X[:1], y[:1], effort="quick")[0].upper == 0


def test_a_long_noisy_table_is_proven_in_blocks(tmp_path):
    X, y = planted(4000, 3, 400)
    fewest = checked(tmp_path, X, y, X[-2:], -y[-2:], effort="quick").fewest_errors
    assert 300 <= fewest.lower <= fewest.upper <= 400


def test_many_identical_rows_are_solved_exactly(tmp_path):
    rng = np.random.default_rng(0)
    corners = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    cell = rng.integers(4, size=30_000)
    y = np.where(rng.random(30_000) < np.array([0.8, 0.3, 0.1, 0.6])[cell], 1, -1)
    # A plane can label the corners in any way but the two exclusive-ors.
    labellings = [np.array(s) * 2 - 1 for s in np.ndindex(2, 2, 2, 2) if s not in ((0, 1, 1, 0), (1, 0, 0, 1))]
    item = checked(tmp_path, corners[cell], y, corners[:1], -1)[0]
    assert item.lower == item.upper == min((s[cell] != y).sum() for s in labellings if s[0] == -1)


def test_hundreds_of_columns_are_packed_greedily(tmp_path):
    X, y = planted(1500, 170, 200)
    fewest = checked(tmp_path, X, y, X[-1:], -y[-1:]).fewest_errors
    assert 3 <= fewest.lower <= fewest.upper <= 200


def test_more_columns_than_rows(tmp_path):
    X, y = planted(300, 2000, 100)
    targets = np.array([np.ones(2000), X[0]])
    results = checked(tmp_path, X, y, targets, -y[0], effort="quick")
    assert [(item.lower, item.upper) for item in results] == [(0, 0), (1, 1)]


def documents(m, d, seed):
    """Word counts with a few common words and many rare ones, and labels that the words say little about."""
    rng = np.random.default_rng(seed)
    words = (d ** rng.random((m, 5))).astype(int) - 1
    X = sparse.csr_array((np.ones(5 * m), (np.repeat(np.arange(m), 5), words.ravel())), shape=(m, d))
    return X, rng.choice([-1, 1], m)


@pytest.mark.parametrize("core_columns", [1500, 10], ids=["whitened core", "sparse core"])
def test_wide_sparse_rows_are_never_made_dense(tmp_path, monkeypatch, core_columns):
    monkeypatch.setattr(storage, "DENSE_COLUMNS", core_columns)
    X, y = documents(3010, 40_000, 0)
    X, y = sparse.vstack([X[:3000], X[:5], X[3000:]], "csr"), np.r_[y[:3000], -y[:5], y[3000:]]
    flipbound.fewest_errors(X[:50], y[:50], effort="quick")  # so that compiling is not measured
    tracemalloc.start()
    results = checked(tmp_path, X[:3005], y[:3005], X[3005:], -y[3005:], effort="quick")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3005 * 40_000  # under a byte a cell
    assert results.fewest_errors.lower >= 5
    assert max(item.upper for item in results) <= results.fewest_errors.upper + 10 < 150


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("module", "limits"),
    [
        (partition, {"WHOLE_ROWS": 8, "BLOCK_ROWS": 8, "ROWS_PER_DIMENSION": 2}),
        (lower, {"TREE_COLUMNS": 1}),
        (storage, {"DENSE_COLUMNS": 0, "DENSE_SHARE": 2}),
    ],
    ids=["blocks", "greedy", "peeled"],
)
def test_the_paths_for_large_tables_enclose_brute_force(tmp_path, monkeypatch, module, limits, seed):
    for name, value in limits.items():
        monkeypatch.setattr(module, name, value)
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 5, (25, 2)).astype(float), rng.choice([-1, 1], 24)
    item = checked(tmp_path, sparse.csr_array(X[:24]), y, X[24:], 1, effort="quick")[0]
    assert 1 <= item.lower <= robustness(X[:24], y, X[24], 1) <= item.upper


def test_a_prover_that_lies_is_not_believed(monkeypatch):
    X, y = planted(60, 2, 0)
    monkeypatch.setattr("flipbound._bounds.lower.pool.find_conflict", lambda rows: np.arange(3))
    item = flipbound.bounds(X, y, X[:1], -y[:1], effort="quick")[0]
    assert item.lower <= robustness(X, y, X[0], -y[0]) <= item.upper
