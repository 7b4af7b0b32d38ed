"""The same rows, dense or sparse, give the same answers, also with a column of timestamps."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import flipbound

EPOCH = 1.7e9


def table(rare):
    """Seconds that decide the label, a number, and some columns with one cell each in use."""
    rng = np.random.default_rng(0)
    seconds, number = rng.integers(-500, 500, 124), rng.integers(-9, 10, 124)
    y = np.where(seconds + 10 * number + rng.normal(0, 60, 124) > 0, 1, -1)
    words = np.zeros((124, rare))
    words[rng.integers(124, size=10), np.arange(10)] = 1
    return np.column_stack([EPOCH + seconds, number, words]), y


@pytest.fixture(params=[20, 1600], ids=["narrow", "wide"])
def rows(request):
    return table(request.param)


def both(X, answer):
    first, second = answer(X), answer(sparse.csr_array(X))
    np.testing.assert_equal(first, second)
    return first


def without_epoch(X):
    return X - EPOCH * np.eye(1, X.shape[1])


@pytest.mark.parametrize("method", ["flipbound", flipbound.RobustRange(blocks=6, fits=3)], ids=["ours", "Algorithm 1"])
def test_bounds_and_transfer(rows, method):
    X, y = rows

    def answer(X):
        results = flipbound.bounds(X[2:], y[2:], X[:2], -y[:2], effort="quick", method=method, n_jobs=1)
        trials = flipbound.transfer(results, n_jobs=1).trials
        return results.rows(), [item.flip_ids for item in results], trials.to_dict("list")

    trials = both(X, answer)[2]
    assert min(a for a, times in zip(trials["accuracy"], trials["multiple"], strict=True) if times == 0) > 0.8


def test_a_core_too_wide_to_whiten_is_centred(monkeypatch):
    monkeypatch.setattr("flipbound.utils.storage.DENSE_COLUMNS", 0)
    X, y = table(1600)
    far, near = (flipbound.fewest_errors(sparse.csr_array(X), y, effort="quick").upper for X in (X, without_epoch(X)))
    assert far == near < 12


def test_fit(rows):
    X, y = rows
    coef, intercept = both(X, lambda X: ((model := flipbound.fit(X, y, effort="quick")).coef, model.intercept))
    assert (np.sign(X @ coef + intercept) == y).mean() > 0.9


def test_stress(rows):
    X, y = rows

    def answer(X):
        return flipbound.stress(X, y, budgets=[0.1], effort="quick", n_jobs=1).to_frame().to_dict("list")

    found = both(X, answer)
    assert min(a for a, attack in zip(found["accuracy"], found["attack"], strict=True) if attack == "none") > 0.8


@pytest.mark.parametrize("scale", [True, False])
def test_sanitize(rows, scale):
    X, y = rows

    def answer(X):
        return flipbound.sanitize(X, y, 5, 0.6, scale=scale).changed.tolist()

    assert both(X, answer) == answer(without_epoch(X)) != []


def test_ip_relabel(rows):
    X, y = rows
    near = without_epoch(X)
    desired = -LogisticRegression(max_iter=10_000).fit(near[4:], y[4:]).predict(near[:4])

    def answer(X):
        return [(rank.size, rank.order.tolist()) for rank in flipbound.ip_relabel(X[4:], y[4:], X[:4], desired)]

    found = both(X, answer)
    assert found == answer(near)
    assert 0 not in [size for size, _ in found]
