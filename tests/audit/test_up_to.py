"""``up_to`` stops the work on a target once it is proven to withstand so many changes."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import flipbound
from flipbound._audit.trials import Trials
from flipbound.cli.app import run

rng = np.random.default_rng(0)
X, TARGETS = rng.normal(size=(200, 3)), np.outer([0.02, 0.1, 0.25, 2.5], [1, 0, 0]) + np.array([0.1, 0, 0])
Y = (X[:, 0] + rng.logistic(size=200) / 2 > 0).astype(int)
THREE = np.digitize(X[:, 0] + rng.logistic(size=200) / 3, [-1.2, 0])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (RidgeClassifier(), Y),
        (LogisticRegression(), Y),
        (RidgeClassifier(), THREE),
        (flipbound.CertifiedClassifier("ridge"), Y),
        (GridSearchCV(RidgeClassifier(), {"alpha": [1, 9]}, cv=2), Y),
        ([RidgeClassifier(), LogisticRegression()], Y),
    ],
)
def test_it_agrees_with_a_whole_audit_and_refits_nothing_for_a_safe_target(model, y, monkeypatch, tmp_path):
    whole = flipbound.audit(model, X, y, TARGETS, effort="quick")
    k, refitted, real = min(item.upper for item in whole) + 1, set(), Trials.run
    monkeypatch.setattr(Trials, "run", lambda self, *args: refitted.add(self.target) or real(self, *args))
    flipbound.audit(model, X, y, TARGETS, effort="quick", up_to=k, out=tmp_path)
    limited = flipbound.load(tmp_path)
    for item, full in zip(limited, whole, strict=True):
        assert item.lower <= min(k + 1, full.upper)
        assert (item.status == "withstands") == (item.lower > k)
        assert item.upper == full.upper or full.upper > k
    assert (limited[3].status, limited[3].upper, 3 in refitted) == ("withstands", None, False)
    assert f"withstood {k} flips" in limited.explain(3)
    assert 3 not in limited.requirement(k + 1).unproven


def test_no_larger_set_is_looked_for():
    tree = DecisionTreeClassifier(max_depth=1, random_state=0)
    (item,) = flipbound.audit(tree, X, Y, TARGETS[3], effort="quick", up_to=3)
    assert (item.lower, item.upper, item.status) == (1, None, "not found")


def test_a_limit_that_cannot_serve_is_refused(capsys):
    with pytest.raises(flipbound.InputError, match="up_to is 0"):
        flipbound.audit(RidgeClassifier(), X, Y, TARGETS, up_to=0)
    assert run(["audit", "a.csv", "--model", "ridge", "--up-to", "3", "--require", "9", "--out", "run"]) == 2
    assert "--up-to 8" in capsys.readouterr().err
