"""Where share certificates are tried, and what they prove there."""

import numpy as np
import pytest
from scipy import sparse

import flipbound
from flipbound._bounds import schedule
from flipbound._bounds.context import Context
from flipbound._bounds.lower.shares import prover
from flipbound._bounds.run import BoundsRun, parse
from flipbound._bounds.space import Space
from flipbound.data.arrays import from_memory
from flipbound.evidence.bounds.bundle import Bundle, Witness
from flipbound.evidence.bounds.problem import Problem, Targets
from flipbound.evidence.bounds.stored import plain_bundle, read_bundle
from flipbound.evidence.bounds.witness import count_errors
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline
from flipbound.utils.progress import silently

PACKING_LIMIT = 20  # of 600 rows and 30 columns in general position, whose conflicts have 32 members


def noisy(m=600, d=30, spread=1.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, d))
    return X, np.where(X[:, 0] + spread * rng.standard_normal(m) > 0, 1, -1)


def proved(X, y, deadline=None):
    """From the first column as the witness, and checked again as `verify` would."""
    problem, hyperplane = Problem(X, y), np.eye(1, X.shape[1] + 1)[0]
    witness = Witness(hyperplane, count_errors(problem, [hyperplane])[0])
    claims = prover.prove_shares(Context(Space.of(problem), (0,), deadline or Deadline()), 1e9, witness, known=0)
    read_bundle(plain_bundle(Bundle(proofs=claims))).check(problem, Targets(X, y))
    return sum(claim.bound for claim in claims)


def test_every_target_gets_a_bound_past_the_packing_limit(tmp_path):
    X, y = noisy()
    results = flipbound.bounds(X, y, X[:2] + 0.1, -y[:2], effort="quick", n_jobs=1, out=tmp_path)
    for item in (results.fewest_errors, *results):
        assert PACKING_LIMIT < item.lower <= item.upper
    assert flipbound.load(tmp_path).rows() == results.rows()
    again = flipbound.bounds(sparse.csr_array(X), y, X[:2] + 0.1, -y[:2], effort="quick", n_jobs=2)
    assert again.run.ledger["shared"].content == results.run.ledger["shared"].content


def test_a_run_of_format_1_gets_no_evidence_of_a_later_kind():
    run = BoundsRun(from_memory(*noisy(), None, None), "quick", 0, format=1)
    results = schedule.solve(run, Settings("quick", 0, 1, None), Deadline(), None, silently)
    assert [bool(claim.conflicts) for claim in parse(results.run.ledger["shared"].content).proofs] == [True]


@pytest.mark.parametrize(("m", "d", "spread"), [(300, 3, 1.0), (300, 8, 0.2), (300, 40, 0.0)])
def test_narrow_or_separable_rows_are_not_tried(monkeypatch, m, d, spread):
    monkeypatch.delattr(prover, "_try_block")
    flipbound.fewest_errors(*noisy(m, d, spread), effort="quick", n_jobs=1)


def with_column(make):
    return lambda X, rng: np.column_stack([X, make(X, rng)])


AWKWARD = {
    "units": lambda X, rng: X * np.append(1, 10.0 ** rng.integers(-30, 30, 29)),
    "offset": lambda X, rng: X + np.append(0, np.full(29, 1e6)),
    "heavy tails": lambda X, rng: X * np.abs(rng.standard_cauchy((600, 1))),
    "constant": with_column(lambda X, rng: np.full((600, 2), [0, 0.1])),
    "repeated": with_column(lambda X, rng: -2 * X[:, 3]),
    "one-hot": with_column(lambda X, rng: np.eye(3)[rng.integers(3, size=600)]),
    "rare levels": with_column(lambda X, rng: np.eye(6)[rng.choice(6, 600, p=[0.96, 0.02, *[0.005] * 4])]),
    "decimal total": with_column(lambda X, rng: (rng.integers(99, size=(600, 2)) @ [[1, 0, 1], [0, 1, 1]]) / 10),
    "layer norm": with_column(lambda X, rng: X.sum(axis=1).astype(np.float32)),  # a direction 1e-7 thick
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_columns_cost_little(name):
    X, y = noisy()
    assert proved(AWKWARD[name](X, np.random.default_rng(1)), y) > PACKING_LIMIT


def test_a_column_that_follows_from_others_only_up_to_rounding_gives_no_certificate():
    X, y = noisy()
    assert proved(np.column_stack([X, X.sum(axis=1)]), y) == 0


def test_blocks_add_up(monkeypatch):
    X, y = noisy(900, 6)
    whole = proved(X, y)
    monkeypatch.setattr(prover, "CHEAP_BLOCK", 0)
    assert 0.8 * whole < proved(X, y) < whole


@pytest.mark.parametrize(("m", "rank"), [(500, 20), (18_000, 385), (10**6, 385), (10**6, 20), (50_000, 3000)])
@pytest.mark.parametrize("cells", [3e9, 5e10])
def test_blocks_keep_to_the_budget(m, rank, cells):
    blocks = prover._blocks(np.arange(m), rank, cells)
    assert sum((len(block) - 1) ** 2 * rank for block in blocks) <= cells
    assert bool(blocks) == (16 * rank**3 <= cells)


def test_nothing_is_claimed_once_the_time_is_up():
    assert proved(*noisy(), Deadline.after(0)) == 0
