"""Which work a run does first, and which it leaves out."""

import numpy as np
import pytest
from oracle import assert_witness

import flipbound
from flipbound._bounds import schedule, units
from flipbound._bounds.lower.prover import ConflictProver


def rare_class(m, d, n):
    """Noisy rows of which a tenth are positive, and n targets that should all become so."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m + n, d))
    return X[:m], np.where(X[:m, 0] + 0.3 * rng.standard_normal(m) > 1.3, 1, -1), X[m:]


@pytest.mark.filterwarnings("ignore:.*[Ii]nterrupted")
def test_targets_that_no_search_reaches_get_a_tilted_plane_and_their_search_on_resuming(tmp_path, monkeypatch):
    X, y, targets = rare_class(1500, 40, 12)
    sketched = []

    def stop(context, targets, batch, base):
        sketched.append(batch)
        context.deadline.interrupted.set()
        return units.sketch_batch(context, targets, batch, base)

    monkeypatch.setattr(schedule, "sketch_batch", stop)
    settings = {"effort": "quick", "time_limit": 1e6, "n_jobs": 1, "out": tmp_path}
    results = flipbound.bounds(X, y, targets, 1, **settings)
    for item, target in zip(results, targets, strict=True):
        assert_witness(item, X, y, target, 1)
        assert item.status == "cut short"
        assert item.upper < 300  # moving only the intercept costs up to 1,350
    assert flipbound.load(tmp_path).rows() == results.rows()

    flipbound.bounds(X, y, targets, 1, **settings)
    assert sketched == [range(4), range(4, 8)]


def test_a_target_gets_no_proof_of_its_own_where_a_wide_gap_would_hardly_close(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((604, 25)), rng.choice([-1, 1], 600)
    proved_for, prove = [], ConflictProver.prove

    def noting(prover, rows, witness):
        proved_for.append(prover.target)
        return prove(prover, rows, witness)

    monkeypatch.setattr(ConflictProver, "prove", noting)
    results = flipbound.bounds(X[:600], y, X[600:], 1, effort="quick")
    assert proved_for == [None]
    assert all(15 < item.lower < item.upper for item in results)
