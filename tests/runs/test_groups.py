"""A difference between groups is claimed only where the intervals show one."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from flipbound.report.flips import FLIPS
from flipbound.runs.groups import Comparison, _chance


def compared(**groups):
    named = [(name, ends) for name, intervals in groups.items() for ends in intervals]
    items = [SimpleNamespace(id=i, lower=a, upper=b, status="bounded") for i, (_, (a, b)) in enumerate(named)]
    return Comparison.of(items, items, [name for name, _ in named])


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        ([(2, 4)] * 20, [(5, None)] * 20, "'a' is more fragile than 'b'"),
        ([(2, 5)] * 20, [(5, 50)] * 20, "intervals of the medians overlap"),
        ([(1, None)] * 20, [(30, 40)] * 20, "intervals of the medians overlap"),
        ([(1, 1)] * 4, [(9, 9)] * 20, "at least 5 targets"),
        ([(k, k) for k in range(1, 8)], [(k, k) for k in range(2, 9)], "could be chance"),
    ],
)
def test_claims(a, b, words):
    comparison = compared(a=a, b=b)
    assert words in comparison.section("", FLIPS, None).paragraphs[0]
    assert len(comparison.claims) == ("more fragile" in words)


def test_the_rank_test_is_scipys_without_ties():
    small, large = np.sort(np.random.default_rng(0).normal([[0], [0.5]], size=(2, 30)))
    assert _chance(small, large) == pytest.approx(mannwhitneyu(small, large, alternative="less").pvalue)


def test_groups_drawn_alike_are_seldom_told_apart():
    draws = np.random.default_rng(0).geometric(0.1, size=(200, 4, 15)).tolist()
    claims = [compared(**{str(i): [(k, k) for k in ks] for i, ks in enumerate(draw)}).claims for draw in draws]
    assert sum(map(bool, claims)) <= 10
