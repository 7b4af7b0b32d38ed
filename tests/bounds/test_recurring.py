"""Skipping rows that cannot be among the commonest changes no answer."""

import numpy as np
import pytest

import flipbound
from flipbound._bounds.results import commonest_errors
from flipbound.evidence.bounds.bundle import Witness


@pytest.mark.parametrize("count", [1, 10, 100, 1000])
def test_against_counting_everything(count):
    rng = np.random.default_rng(count)
    X = rng.normal(size=(300, 3))
    y = X[:, 0] + 0.3 * rng.normal(size=300) > 0
    problem = flipbound.bounds(X, y, X[:1], True, time_limit=0).run.problem
    distinct = [Witness(hyperplane, 0) for hyperplane in rng.normal([1, 0, 0, 0], 0.3, (300, 4))]
    witnesses = [distinct[i] for i in rng.integers(300, size=900)]
    expected = sum((X @ w.hyperplane[:3] + w.hyperplane[3] > 0) != y for w in witnesses)
    found = commonest_errors(problem, witnesses, count)
    top = np.argsort(-expected, kind="stable")[:count]
    assert np.array_equal(np.argsort(-found, kind="stable")[:count], top)
    assert np.array_equal(found[top], expected[top])
