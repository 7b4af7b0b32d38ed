"""``freeze=True``, against a last model that is trained again by hand."""

from copy import deepcopy
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import skops.io
from imblearn.pipeline import make_pipeline as with_sampler
from imblearn.under_sampling import RandomUnderSampler
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE, RFECV, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC

import flipbound
from flipbound.cli.app import run

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

EDITABLE = 8
rng = np.random.default_rng(5)
X, TARGETS = rng.normal(size=(90, 3)), rng.normal(size=(30, 3)) / 2
Y = (X[:, 0] - X[:, 1] / 2 + rng.logistic(size=90) / 2 > 0.4).astype(int)
ASKED = {"flippable": np.arange(90) < EDITABLE, "effort": "quick", "freeze": True}
SETS = [*combinations(range(EDITABLE), 1), *combinations(range(EDITABLE), 2)]


def assert_true(results, before, decide):
    """``decide`` gives the targets' decisions after some rows are changed."""
    assert [item.prediction for item in results] == list(before)
    lower, moved = np.array([item.lower for item in results]), False
    for rows in SETS:
        tipped = decide(list(rows)) != before
        assert (lower[tipped] <= len(rows)).all()
        moved |= tipped.any()
    assert moved
    assert lower.max() > 2
    assert all(decide(item.flips)[i] == item.desired for i, item in enumerate(results) if item.upper)


def flipped(rows):
    return Y ^ np.isin(np.arange(90), rows)


@pytest.mark.parametrize("fitted", [False, True])
def test_cross_fitted_features_are_computed_once(fitted):
    frames = [
        pd.DataFrame(rows).assign(city=(3 * rows[:, 0]).round().astype(str)).rename(columns=str)
        for rows in (X, TARGETS)
    ]
    encoder = make_column_transformer((TargetEncoder(cv=KFold(3)), ["city"]), remainder="passthrough")
    model = make_pipeline(encoder, SelectKBest(k=3), LogisticRegression())
    steps, before = clone(model[:-1]), clone(model).fit(frames[0], Y).predict(frames[1])
    features, targets = steps.fit_transform(frames[0], Y), steps.transform(frames[1])
    results = flipbound.audit(model.fit(frames[0], Y) if fitted else model, frames[0], Y, frames[1], **ASKED)
    assert_true(results, before, lambda rows: LogisticRegression().fit(features, flipped(rows)).predict(targets))


@pytest.mark.parametrize("selector", [RFE(RidgeClassifier(), n_features_to_select=2), RFECV(RidgeClassifier(), cv=2)])
def test_a_selector_that_is_the_last_step_keeps_its_features(selector):
    assert "freeze=True" in flipbound.audit(selector, X, Y, [[2, 0, 0]], effort="quick")[0].reason
    model = make_pipeline(StandardScaler(), selector).fit(X, Y)
    features, targets = model.transform(X), model.transform(TARGETS)
    results = flipbound.audit(model, X, Y, TARGETS, **ASKED)
    assert_true(
        results, model.predict(TARGETS), lambda rows: RidgeClassifier().fit(features, flipped(rows)).predict(targets)
    )


def test_an_imputed_cell_under_removal():
    gappy = np.where(np.arange(X.size).reshape(X.shape) == 40, np.nan, X)
    model = make_pipeline(SimpleImputer(), RidgeClassifier()).fit(gappy, Y)
    (live,) = flipbound.audit(model, gappy, Y, [[2, 0, 0]], threat="remove", effort="quick")
    assert (live.lower, "freeze=True" in live.reason) == (1, True)
    features = model[0].transform(gappy)

    def decide(rows):
        return RidgeClassifier().fit(np.delete(features, rows, 0), np.delete(Y, rows)).predict(TARGETS)

    assert_true(flipbound.audit(model, gappy, Y, TARGETS, threat="remove", **ASKED), model.predict(TARGETS), decide)


@pytest.mark.parametrize(
    ("search", "choice"),
    [
        (GridSearchCV(LogisticRegression(), {"C": [1e-4, 1]}, cv=2), lambda fit: fit.best_estimator_),
        (LogisticRegressionCV(cv=2), lambda fit: LogisticRegression(C=np.ravel(fit.C_)[0])),
        (RidgeClassifierCV([1, 1e5]), lambda fit: RidgeClassifier(fit.alpha_)),
    ],
)
def test_a_search_keeps_its_choice(search, choice):
    results, search = flipbound.audit(search, X, Y, TARGETS, **ASKED), clone(search).fit(X, Y)
    assert_true(
        results, search.predict(TARGETS), lambda rows: clone(choice(search)).fit(X, flipped(rows)).predict(TARGETS)
    )


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize(("threshold", "pos_label"), [(None, None), (0.3, 1), (0.6, 0)])
def test_a_calibrator_keeps_its_map(method, threshold, pos_label):
    model = CalibratedClassifierCV(LinearSVC(), method=method, cv=3, ensemble=False).fit(X, Y)

    def decide(rows):
        again = deepcopy(model)
        again.calibrated_classifiers_[0].estimator.fit(X, flipped(rows))
        if threshold is None:
            return again.predict(TARGETS)
        return np.where(again.predict_proba(TARGETS)[:, pos_label] >= threshold, pos_label, 1 - pos_label)

    results = flipbound.audit(model, X, Y, TARGETS, threshold=threshold, pos_label=pos_label, **ASKED)
    assert_true(results, decide([]), decide)
    assert [item.probability for item in results] == pytest.approx(model.predict_proba(TARGETS)[:, int(pos_label != 0)])


def test_a_calibrator_around_a_frozen_model():
    model = CalibratedClassifierCV(FrozenEstimator(LogisticRegression().fit(X, Y))).fit(X[:50], Y[:50])
    results = flipbound.audit(model, X, Y, TARGETS, **ASKED)
    assert [item.prediction for item in results] == list(model.predict(TARGETS))
    assert max(item.lower for item in results) > 2


def test_a_tuned_cut_off_stays():
    labels = np.array(["no", "yes"])
    model = TunedThresholdClassifierCV(make_pipeline(SelectKBest(k=2), LogisticRegression()), cv=3).fit(X, labels[Y])
    select = model.estimator_[0]

    def decide(rows):
        fit = LogisticRegression().fit(select.transform(X), flipped(rows))
        return labels[(fit.predict_proba(select.transform(TARGETS))[:, 1] >= model.best_threshold_).astype(int)]

    assert_true(flipbound.audit(model, X, labels[Y], TARGETS, **ASKED), model.predict(TARGETS), decide)


def test_a_fitted_random_step_keeps_its_own_draw():
    model = make_pipeline(RBFSampler(gamma=0.2, n_components=4), RidgeClassifier()).fit(X, Y)
    results = flipbound.audit(model, X, Y, TARGETS, **ASKED)
    assert [item.score for item in results] == pytest.approx(model.decision_function(TARGETS))
    assert "not reproduced" not in {item.status for item in results}


def test_weights_and_names_reach_the_last_model():
    frame, weights = pd.DataFrame(X, columns=list("abc")), np.linspace(0.5, 3, 90)
    model = make_pipeline(SelectKBest(k=2), RidgeClassifier())
    results = flipbound.audit_coefficients(model, frame, Y, sample_weight=weights, freeze=True)
    coefficients = model.fit(frame, Y, ridgeclassifier__sample_weight=weights)[-1].coef_.ravel()
    assert {item.id: item.score for item in results} == pytest.approx(dict(zip("ab", coefficients, strict=True)))
    assert all(item.exact for item in results)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (make_pipeline(SelectKBest(k=2), LogisticRegression()), True),
        (CalibratedClassifierCV(LinearSVC(), cv=2, ensemble=False), True),
        (TunedThresholdClassifierCV(LogisticRegression(), cv=2, random_state=0), True),
        (make_pipeline(SelectKBest(k=2), RandomForestClassifier(2, random_state=0)), False),
        (with_sampler(RandomUnderSampler(random_state=0), LogisticRegression()), False),
    ],
)
def test_the_reason_names_freeze_only_where_it_earns_a_proof(model, named):
    assert ("freeze=True" in flipbound.audit(model, X, Y, TARGETS[:1], time_limit=0)[0].reason) == named


def test_a_sampler_is_refused():
    with pytest.raises(flipbound.InputError, match="sampler"):
        flipbound.audit(with_sampler(RandomUnderSampler(), LogisticRegression()), X, Y, TARGETS, freeze=True)


def test_every_output_says_that_it_is_frozen(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=list("abc"))
    skops.io.dump(GridSearchCV(RidgeClassifier(), {"alpha": [1, 1e5]}, cv=2).fit(table, Y), "model.skops")
    table.assign(y=Y, part=["test"] * 2 + ["train"] * 88).to_csv("rows.csv", index=False)
    trust = ",".join(skops.io.get_untrusted_types(file="model.skops")) or "none"
    command = f"audit rows.csv --label y --split part --model-file model.skops --trust {trust} --freeze --out run"
    assert run(command.split()) == 0
    results, words = flipbound.load("run"), "training only the last model again"
    outputs = (
        capsys.readouterr().out,
        results.explain(0),
        str(results.requirement(1)),
        results.report("run").read_text(),
    )
    assert all(words in " ".join(output.split()) for output in outputs)
