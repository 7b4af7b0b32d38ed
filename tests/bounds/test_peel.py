import numpy as np
import pytest
from scipy import sparse

from flipbound._bounds.solvers.peel import peel


@pytest.mark.parametrize("seed", range(10))
def test_lifting_gets_every_peeled_row_right_and_moves_no_other(seed):
    rng = np.random.default_rng(seed)
    rows = sparse.csr_array(rng.standard_normal((120, 60)) * (rng.random((120, 60)) < np.geomspace(0.5, 0.005, 60)))
    rows = rows[np.diff(rows.indptr) > 0]
    peeling, plane = peel(rows), rng.standard_normal(60)
    peeled = np.setdiff1d(np.arange(rows.shape[0]), peeling.core)
    assert len(peeled) > 0
    scores = rows @ peeling.lift(plane)
    assert (scores[peeled] > 0).all()
    assert np.array_equal(scores[peeling.core], (rows @ plane)[peeling.core])
