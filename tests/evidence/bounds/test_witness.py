import numpy as np
import pytest
from scipy import sparse

from flipbound.evidence.bounds.bundle import Witness
from flipbound.evidence.bounds.pooling import best_witnesses
from flipbound.evidence.bounds.problem import Problem, Targets
from flipbound.evidence.bounds.witness import count_errors, wrong_rows


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_scores_that_rounding_would_get_wrong_are_taken_exactly(kind):
    cancelling = Problem(kind([[2.0**60, 1, 2.0**60], [0, 0, 1]]), np.array([1, -1]))
    plane = np.array([1, 1, -1, -0.5])
    assert count_errors(cancelling, [plane]) == [0]
    assert count_errors(cancelling, [plane], exactly=False) == [-1]

    # 0.1 + 0.2 - 0.3 is 5.6e-17 in floating point, but this row lies on the plane.
    decimals = Problem(kind([[0.1, 0.2, 0.3]]), np.array([1]))
    assert count_errors(decimals, [np.array([1.0, 1, -1, 0])]) == [-1]


def test_overflow_and_underflow_decide_nothing():
    problem = Problem(np.array([[1e308, 1e308, 1e308], [1e-200, 0, 0]]), np.array([1, 1]))
    assert wrong_rows(problem, np.array([1.5, 1.5, -3.5, 0])).tolist() == [0]
    assert wrong_rows(problem, np.array([1e-200, 0, 0, 0])).tolist() == []


def test_a_target_on_the_plane_is_not_served_by_it():
    problem = Problem(np.arange(4.0)[:, None], np.array([-1, -1, 1, 1]))
    targets = Targets(np.array([[1.6], [1.5], [1.5], [1.4]]), np.array([1, 1, -1, 1]))
    best = best_witnesses(problem, targets, [Witness(np.array([1, -0.5]), 1), Witness(np.array([1, -1.5]), 0)])
    assert [witness.errors for witness in best] == [0, 1, 2, 1]
