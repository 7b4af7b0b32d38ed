"""`stress` on many classes, with the certified classifiers and the optimised flips."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.tree import DecisionTreeClassifier

import flipbound
from flipbound import InputError, PartitionClassifier
from flipbound.compare.stress.attacks import ALL_ATTACKS, ON_LABELS, tampered

X, Y = make_blobs([100, 80, 60], centers=[[0, 0], [4, 0], [0, 4]], random_state=0)


@pytest.mark.parametrize("attack", ALL_ATTACKS)
def test_attacks_keep_to_each_classs_budget(attack):
    tampering, rows, labels = tampered(X, Y, np.arange(2), attack, 0.1, np.random.default_rng(0))
    moved, relabelled = (rows != X).any(axis=1), labels != Y
    assert not (moved if attack in ON_LABELS else relabelled).any()
    assert np.flatnonzero(moved | relabelled).tolist() == sorted(tampering.rows)
    counts = np.bincount(Y[tampering.rows], minlength=3)
    assert counts.sum() == 1 if attack in ("point", "mean") else counts.tolist() == [10, 8, 6]


@pytest.mark.parametrize("y", [Y, Y == 0], ids=["three classes", "two"])
def test_optimised_flips_cost_more_than_random_ones(y):
    result = flipbound.stress(X, y, learners=["logistic"], attacks=ON_LABELS, budgets=[0.3], trials=3)
    accuracy = result.to_frame().set_index("attack").accuracy
    assert accuracy["optimised"] < accuracy["flips"] - 0.1


def test_a_far_row_takes_over_ridge_but_not_the_kernel_or_partitions():
    own = {"parts": PartitionClassifier(DecisionTreeClassifier(), 5), "ridge": flipbound.CertifiedClassifier("ridge")}
    result = flipbound.stress(X, Y, own, learners=["certified", "neighbours", "partitions"], attacks=["point"])
    V = result.to_frame().set_index(["attack", "learner"]).V
    assert V["none"].max() < 0.2 and V["point"][["parts", "certified"]].max() < 0.2 and V["point", "ridge"] > 0.5


def test_two_class_learners_are_left_out_or_refused():
    learners = set(flipbound.stress(X, Y, attacks=["point"]).to_frame().learner)
    assert learners == {"logistic", "svm", "clip+logistic", "certified"}
    with pytest.raises(InputError, match="too many for 'majority'"):
        flipbound.stress(X, Y, learners=["majority"])
