"""The count of a vote against brute force, with weights of both signs and many ties."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from flipbound._audit.families.vote import overturning
from flipbound.evidence.audit.tally import VoteRule, exact_bits, products


@pytest.mark.parametrize("seed", range(150))
def test_bounds_against_every_labelling(seed):
    rng, n_classes, even = np.random.default_rng(seed), 2 + seed % 3, seed % 2
    weights, y = np.ones(6) if even else rng.integers(-3, 6, 6).astype(float), rng.integers(n_classes, size=6)
    editable = rng.random(6) < 0.9
    labellings = np.array(
        list(product(*(range(n_classes) if free else [c] for c, free in zip(y, editable, strict=True))))
    )
    winners, flips = (weights @ np.eye(n_classes)[labellings]).argmax(axis=1), (labellings != y).sum(axis=1)
    tally = VoteRule().tally(weights, y, n_classes, editable)
    others = [c for c in range(n_classes) if c != tally.winner]
    for challengers in (others, others[:1], others[-1:]):
        fewest, bound = min(flips[np.isin(winners, challengers)], default=np.inf), tally.lower_bound(challengers)
        assert bound == fewest if challengers == others or (even and editable.all()) else bound <= fewest
        if found := overturning(tally, challengers):
            labels = y.copy()
            labels[found[0]] = found[1]
            assert (weights @ np.eye(n_classes)[labels]).argmax() in challengers
        assert challengers != others or (len(found[0]) if found else np.inf) == fewest


@pytest.mark.parametrize("width", [1, 7, 64])
def test_the_largest_features_add_up_without_rounding(width):
    rows = 2.0 ** exact_bits(500, width) - np.random.default_rng(0).integers(0, 9, (500, width))
    (weights,) = products(rows[:1], rows)
    exact = sum(Fraction(a) * Fraction(b) for row in rows for a, b in zip(row, rows[0], strict=True))
    assert VoteRule().tally(weights, np.zeros(500, int), 2).scores[0].item() == exact


@pytest.mark.allowance("audit/tally.py", "gains.astype(object)", "gains")
def test_gains_on_many_keepers_do_not_overflow():
    """Each other class has one voter. Turning any of them brings a tie, which class 0 wins."""
    assert VoteRule().tally(np.full(30, 2.0**55), np.arange(1, 31), 31).lower_bound([0]) == 1


@pytest.mark.parametrize("seed", range(40))
def test_sources_against_every_labelling(seed):
    rng = np.random.default_rng(seed)
    weights, y, sources = rng.integers(-3, 6, 6).astype(float), rng.integers(3, size=6), rng.integers(4, size=6)
    labellings = np.array(list(product(range(3), repeat=6)))
    winners = (weights @ np.eye(3)[labellings]).argmax(axis=1)
    touched = ((labellings != y) @ np.eye(4)[sources] > 0).sum(axis=1)
    tally = replace(VoteRule().tally(weights, y, 3), sources=sources)
    others = [c for c in range(3) if c != tally.winner]
    assert tally.lower_bound(others[:1]) <= min(touched[winners == others[0]], default=np.inf)
    assert tally.lower_bound(others) == touched[winners != tally.winner].min()
    assert tally.lower_bound(others) == len(set(sources[overturning(tally, others)[0]]))
