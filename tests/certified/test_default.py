"""What makes `CertifiedClassifier` fit to replace logistic regression: the kernel, frames, probabilities and scale."""

import pickle
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs, make_circles, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

import flipbound
from flipbound import CertifiedClassifier, InputError
from flipbound.certified import graph, ridge
from flipbound.certified.base import Count
from flipbound.cli.app import run
from flipbound.evidence.audit.families import most_with_same_weights
from flipbound.evidence.audit.tally import VoteRule
from flipbound.evidence.audit.threats import Flip

METHODS = ["kernel", "ridge", "neighbours"]


def test_auto_chooses_by_the_rows_alone():
    y, words = np.arange(60) % 2, sparse.random_array((60, 3000), density=0.01, format="csr", rng=0)
    one_hot = sparse.csr_array(np.eye(200)[:60])
    table, with_the = sparse.hstack([np.arange(60)[:, None], one_hot]), sparse.hstack([np.ones((60, 1)), words])
    assert {CertifiedClassifier().fit(X, y).method_ for X in (y[:, None], table)} == {"kernel"}
    assert {CertifiedClassifier().fit(X, y).method_ for X in (words, with_the, words[:, :900].toarray())} == {"ridge"}
    assert CertifiedClassifier(clip=0.5).fit(table, y).method_ == "ridge"


def test_the_kernel_follows_a_curve_whatever_the_units_and_outliers():
    X, y = make_circles(600, noise=0.1, factor=0.4, random_state=0)
    X = X * [1e-200, 1e200]
    X[0] *= 1e6
    model = CertifiedClassifier().fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.95 and np.median(model.certify(X[400:])) >= 10
    assert np.isfinite(model.predict_proba([[1e308, -1e308]])).all()


@pytest.mark.parametrize("method", ["kernel", "ridge"])
def test_rows_that_are_all_alike_get_the_larger_class(method):
    model = CertifiedClassifier(method).fit(np.ones((9, 2)), list("aaabbbbbb"))
    assert model.predict([[1, 1]]).tolist() == ["b"] and model.certify([[1, 1]]).tolist() == [1]


def test_threads_batches_and_the_bar_change_no_answer(monkeypatch, capsys):
    monkeypatch.setattr(ridge, "BALANCED_ROWS", 300)
    X, y = make_classification(1300, 8, random_state=0)
    model = CertifiedClassifier().fit(X, y)
    singly = [model.decision_function(X[[row]])[0] for row in range(0, 1300, 100)]
    certified = model.certify(X)
    assert not capsys.readouterr().err
    model.set_params(n_jobs=2, verbose=True)
    assert model.decision_function(X)[::100].tolist() == singly and np.array_equal(model.certify(X), certified)
    assert "Certifying 1,300/1,300" in capsys.readouterr().err


def with_a_rare_class():
    """Four classes, of which one flip can empty the last."""
    X, y = make_blobs([30, 30, 30, 1], cluster_std=4, random_state=0)
    return X, y, np.random.default_rng(0).uniform(X.min(axis=0), X.max(axis=0), (400, 2))


def test_a_certificate_stops_where_a_refit_would_be_tuned_to_fewer_classes():
    X, y, targets = with_a_rare_class()
    model, fixed = CertifiedClassifier().fit(X, y), CertifiedClassifier(prior=dict.fromkeys(range(4), 0.25)).fit(X, y)
    with pytest.warns(UserWarning, match="stop at 0 flips.*a prior"):
        assert np.array_equal(model.predict(targets), fixed.predict(targets)) and not model.certify(targets).any()
    emptied = np.where(y == 3, 0, y)
    withstands = fixed.certify(targets) >= 1
    assert (clone(model).fit(X, emptied).predict(targets) != model.predict(targets))[withstands].any()
    assert (clone(fixed).fit(X, emptied).predict(targets) == fixed.predict(targets))[withstands].all()


def test_predict_and_tradeoff_say_that_a_certificate_stopped(tmp_path, capsys):
    X, y = make_blobs([60, 60, 60, 2], random_state=0)
    flipbound.fit(X, y, "certified").save(tmp_path / "model.json")
    pd.DataFrame(X, columns=["x0", "x1"]).to_csv(tmp_path / "new.csv", index=False)
    assert run(["predict", str(tmp_path / "model.json"), str(tmp_path / "new.csv")]) == 0
    assert "stop at 1 flip," in capsys.readouterr().err
    result = flipbound.tradeoff(None, X, y, X, y, effort="quick")
    assert result.candidates[0].interval == "1 or more" and "stop at 1 flip," in str(result)


@pytest.mark.allowance(
    "audit/families.py", "most_with_same_weights(self.rule, self.threat, self.y) if", "len(self.y) if"
)
def test_audits_stop_there_too_and_name_the_cure():
    X, y, _ = with_a_rare_class()
    (item,) = flipbound.audit(CertifiedClassifier(), X, y, [X[y == 0].mean(axis=0)])
    assert item.lower == 1 < item.upper and "equal share for each class" in item.reason
    (whole,) = flipbound.audit_metric(CertifiedClassifier(), X, y, X, target_labels=y, budget=1, effort="quick")
    assert whole.proven == 0 and "equal share for each class" in whole.reason
    (item,) = flipbound.audit(CertifiedClassifier(), X, y, [X[y == 0].mean(axis=0)], flippable=y != 3)
    assert item.lower == item.upper > 1


@pytest.mark.allowance("audit/tally.py", "sum(cheapest) if disjoint else cheapest[-1]", "sum(cheapest)")
def test_one_source_may_empty_two_classes():
    y, rule = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 4]), VoteRule(fewest_classes=4)
    by_rows, by_sources = Flip(np.ones(11, bool)), Flip(np.ones(11, bool), np.arange(11).clip(max=9))
    assert [most_with_same_weights(rule, threat, y) for threat in (by_rows, by_sources)] == [1, 0]


def test_a_lenders_cut_off_keeps_its_certificate_under_real_refits():
    X, y = make_blobs([10, 4], centers=[[0, 0], [2, 2]], random_state=0)
    model = CertifiedClassifier(prior={0: 0.8, 1: 0.2}).fit(X, y)
    decisions, withstood = model.predict(X), model.certify(X).clip(max=2)
    assert (model.decision_function(X) > CertifiedClassifier().fit(X, y).decision_function(X)).all()
    fewest = np.full(len(y), 3)
    for rows in (rows for size in (2, 1) for rows in combinations(range(len(y)), size)):
        changed = clone(model).fit(X, y ^ np.isin(range(len(y)), rows)).predict(X) != decisions
        fewest[changed] = len(rows)
    assert withstood.tolist() == (fewest - 1).tolist() and withstood.any()


@pytest.mark.parametrize(("method", "prior"), list(product(METHODS, [None, {0: 0.1, 1: 0.9}])))
def test_probabilities_agree_with_predictions(method, prior):
    X, y = make_classification(300, 5, flip_y=0.3, random_state=0)
    model = CertifiedClassifier(method, prior=prior).fit(X, y)
    probabilities = model.predict_proba(X)
    assert np.array_equal(probabilities.argmax(axis=1), model.predict(X)) and np.allclose(probabilities.sum(axis=1), 1)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X[:5]), probabilities[:5])


def test_the_narrowest_win_is_still_the_likeliest():
    ballot = CertifiedClassifier().fit(*make_blobs(20, centers=2, random_state=0)).ballot_
    count = Count(np.array([[2**58, 2**58 + 1], [5, 5]]), np.array([2**59, 10]), None)
    assert ballot.probabilities(count).argmax(axis=1).tolist() == [1, 0]


def test_probabilities_are_about_as_good_as_logistic_regressions():
    X, y = make_classification(3000, 8, n_informative=4, flip_y=0.2, weights=[0.7], random_state=0)
    models = CertifiedClassifier(), make_pipeline(StandardScaler(), LogisticRegression())
    ours, theirs = (brier_score_loss(y[1000:], m.fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]) for m in models)
    assert ours < 1.1 * theirs


def test_labels_without_signal_give_no_confidence():
    """A row's own vote would make the training rows look predictable."""
    rng = np.random.default_rng(0)
    model = CertifiedClassifier().fit(rng.normal(size=(200, 40)), rng.integers(0, 2, 200))
    assert model.predict_proba(rng.normal(size=(100, 40))).max() < 0.75


def applicants():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": np.where(np.arange(200) % 17, rng.lognormal(size=200), np.nan),
            "home": pd.Categorical(rng.choice(["own", "rent", None], 200)),
            "job": rng.choice(["clerk", "smith"], 200),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 200), "D"),
            "known": pd.array(rng.choice([True, False, None], 200), "boolean"),
        }
    )
    return frame, np.where((frame.home == "own") | (frame.since > "2022-01-01"), "good", "bad")


@pytest.mark.parametrize("method", METHODS)
def test_a_frame_may_hold_categories_dates_and_gaps(method):
    frame, y = applicants()
    model = CertifiedClassifier(method).fit(frame[:150], y[:150])
    assert model.feature_names_in_.tolist() == frame.columns.tolist() and model.n_features_in_ == 5
    assert model.score(frame[150:], y[150:]) > 0.7 and not hasattr(model, "coef_")
    assert [model.certify(frame[row : row + 1])[0] for row in range(150, 170)] == model.certify(frame[150:170]).tolist()
    assert model.predict(frame[:1].assign(job="pilot", income=None)).shape == (1,)
    with pytest.raises(InputError, match="income"):
        model.predict(frame[:1].assign(income="lots"))


@pytest.mark.parametrize("method", METHODS)
def test_a_frame_of_numbers_is_its_array(method):
    frame, y = load_breast_cancer(return_X_y=True, as_frame=True)
    frame = frame.iloc[:, :4].astype("float32").assign(large=frame["mean area"] > 500)
    named, plain = (CertifiedClassifier(method).fit(X, y) for X in (frame, frame.to_numpy(float)))
    assert np.array_equal(named.decision_function(frame), plain.decision_function(frame.to_numpy(float)))


def test_columns_are_checked_by_name():
    check_dataframe_column_names_consistency("CertifiedClassifier", CertifiedClassifier())


def test_the_default_is_audited_exactly_on_a_frame_and_its_folder_verifies(tmp_path):
    frame, y = applicants()
    model = CertifiedClassifier().fit(frame, y)
    results = flipbound.audit(model, frame, y, frame[:4], out=tmp_path / "run")
    assert (
        [item.lower - 1 for item in results] == [item.upper - 1 for item in results] == list(model.certify(frame[:4]))
    )
    flipbound.verify(tmp_path / "run")
    (whole,) = flipbound.audit_metric(model, frame, y, frame, target_labels=y, budget=3, effort="quick")
    assert whole.one_by_one <= whole.proven <= whole.attacked < whole.clean
    assert flipbound.audit(model, frame, y, frame[:1], threat="remove", effort="quick")[0].lower == 1


def test_fewer_neighbours_vote_among_many_classes():
    X, y = make_blobs(1200, 6, centers=30, random_state=0)
    model = CertifiedClassifier("neighbours").fit(X, y)
    assert model.ballot_.rule.nearest < 1200 / 30 and model.score(X, y) > 0.95
    X, y = make_blobs(1500, 6, centers=50, random_state=0)
    assert np.median(CertifiedClassifier("neighbours").fit(X, y).certify(X)) >= 2


def test_an_indexed_graph_of_a_sample_repeats_and_is_as_good(monkeypatch):
    X, y = load_digits(return_X_y=True)
    exact = CertifiedClassifier("neighbours").fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
    for name, value in {"EXACT_ROWS": 100, "GRAPH_ROWS": 1300, "CELLS": 32}.items():
        monkeypatch.setattr(graph, name, value)
    first, second = (CertifiedClassifier("neighbours").fit(X[:1500], y[:1500]) for _ in range(2))
    assert np.array_equal(first.ballot_.features.rows, second.ballot_.features.rows)
    assert first.score(X[1500:], y[1500:]) > exact - 0.04
