"""Flips for a learner that is only known to be linear."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import flipbound
from flipbound._audit.families.unknown import LOSSES, SGDPanel
from flipbound.cli.app import run
from flipbound.data.arrays import from_memory
from flipbound.published.experiments.measure import TimedAlgorithm1

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(404, 4))
LABELS = (ROWS @ [2, -2, 1, 0] + RNG.logistic(size=404) > 0).astype(int)
ROWS = ROWS * [1, 1000, 0.01, 5] + 50  # so that a learner has to scale them
X, Y, TARGETS, DESIRED = ROWS[4:], LABELS[4:], ROWS[:4], 1 - LABELS[:4]


def flipped(item):
    y = Y.copy()
    y[item.flips] = item.new_labels
    return y


@pytest.fixture(scope="module")
def results():
    return flipbound.audit("unknown", X, Y, TARGETS, DESIRED, n_jobs=1)


def held_out_success(results):
    return np.mean(
        [
            make_pipeline(StandardScaler(), SGDClassifier(loss=loss, random_state=seed))
            .fit(X, flipped(item))
            .predict(TARGETS[[item.id]])[0]
            == item.desired
            for item in results
            for loss in LOSSES
            for seed in range(4)
        ]
    )


def test_the_sets_move_fresh_fits_where_the_smallest_sets_do_not(results):
    smallest = flipbound.audit(make_pipeline(StandardScaler(), SGDClassifier()), X, Y, TARGETS, DESIRED, effort="quick")
    assert held_out_success(results) >= 0.9 > held_out_success(smallest)


def test_the_sets_are_smaller_than_algorithm_1s(results):
    paper = TimedAlgorithm1(from_memory(X, Y, TARGETS, DESIRED), seed=0)
    assert sum(item.upper for item in results) < sum(len(paper.upper(i, "hinge")["flips"]) for i in range(4))


def test_what_is_claimed_of_the_panel_holds_when_it_is_fitted_again(results):
    item = max(results, key=lambda item: item.upper)
    panel = SGDPanel(n_seeds=3, random_state=0).fit(X, flipped(item))
    leads = panel.leads(TARGETS[[item.id]], item.desired).of_fits
    assert leads.size == 9
    assert leads.min() == pytest.approx(abs(item.score_after))


def test_nothing_is_said_to_be_proved(results, tmp_path):
    assert {(item.lower, item.lower_converged, item.lower_basis) for item in results} == {(1, 1, "trivial")}
    assert results.verification().proofs == results.verification().witnesses == 0
    page = results.report(tmp_path / "page.html").read_text()
    for text in (repr(results), results.explain(0), str(results.verification()), page):
        assert "nothing is proved of a" in text.lower()
        assert "panel" in text
        assert "THIS model" not in text


def test_no_flip_is_needed_only_where_the_whole_panel_agrees():
    plane = LogisticRegression().fit(StandardScaler().fit_transform(X), Y)
    normal = plane.coef_[0] / (plane.coef_[0] @ plane.coef_[0])
    far, near = (X.mean(axis=0) + X.std(axis=0) * normal * (score - plane.intercept_) for score in (30, 0.05))
    settled, doubtful = flipbound.audit("unknown", X, Y, [far, near], 1)
    assert (settled.lower, settled.upper, settled.prediction) == (0, 0, 1)
    assert doubtful.upper > 0


def test_only_editable_rows_are_flipped_and_too_few_give_no_set():
    even = np.arange(len(Y)) % 2 == 0
    (item,) = flipbound.audit("unknown", X, Y, TARGETS[:1], DESIRED[:1], flippable=even, effort="quick")
    assert item.upper > 0
    assert even[item.flips].all()
    far = X[[np.argmax((X - 50) @ [2, -0.002, 100, 0])]]
    (item,) = flipbound.audit("unknown", X, Y, far, 0, flippable=np.arange(len(Y)) < 2, effort="quick")
    assert (item.status, item.upper) == ("not found", None)


def test_rows_without_weight_are_not_worth_flipping():
    weights = (np.arange(len(Y)) % 2).astype(float)
    (item,) = flipbound.audit("unknown", X, Y, TARGETS[:1], DESIRED[:1], sample_weight=weights, effort="quick")
    assert item.upper > 0
    assert weights[item.flips].all()


def test_storage_and_workers_change_no_answer():
    stored = sparse.csr_array(X), Y, sparse.csr_array(TARGETS[:2])
    first = flipbound.audit("unknown", X, Y, TARGETS[:2], effort="quick", n_jobs=1)
    second = flipbound.audit("unknown", *stored, effort="quick", n_jobs=2)
    assert [item.flip_ids for item in first] == [item.flip_ids for item in second]


def test_a_frame_with_categories_and_named_classes(loans):
    X, y, targets = loans
    results = flipbound.audit("unknown", X, y, targets[:2], effort="quick")
    assert "region=N" in results.feature_names
    for item in results:
        assert {item.prediction, item.desired} == {"bad", "good"}
        assert y[item.flip_ids].tolist() == item.old_labels != item.new_labels


def test_a_handful_of_rows():
    X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    (item,) = flipbound.audit("unknown", X, y, [[0.5]], "no", effort="quick")
    assert item.upper >= 2


def test_a_run_resumes_verifies_and_transfers(results, tmp_path):
    cut = flipbound.audit("unknown", X, Y, TARGETS, DESIRED, time_limit=0, out=tmp_path)
    assert {item.status for item in cut} == {"cut short"}
    results.save(tmp_path)
    (tmp_path / "evidence/batch-0000001.json.gz").unlink()
    assert flipbound.audit("unknown", X, Y, TARGETS, DESIRED, out=tmp_path).rows() == results.rows()
    assert flipbound.load(tmp_path).rows() == results.rows()
    rho = flipbound.transfer(flipbound.load(tmp_path), n_jobs=1).to_frame().groupby("multiple").rho.mean()
    assert rho[0] < 0.9 < rho[1]
    with pytest.raises(flipbound.InputError, match="holds another run"):
        flipbound.audit(LogisticRegression(), X / X.std(axis=0), Y, TARGETS, DESIRED, out=tmp_path)


def test_the_commands(loans, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, targets = loans
    X.assign(risk=y).to_csv("train.csv", index=False)
    targets[:1].to_csv("targets.csv", index=False)
    line = "audit train.csv targets.csv --label risk --model unknown --effort quick --out run"
    assert run(line.split()) == 0
    (item,) = flipbound.load("run")
    assert run(["poison", "run", "--target", str(item.id), "--out", "poisoned.csv"]) == 0
    assert "each of the panel's fits gives target" in capsys.readouterr().out
    assert (pd.read_csv("poisoned.csv").risk != y.to_numpy()).sum() == item.upper > 0
    assert run(["transfer", "run", "--jobs", "1"]) == 0
    assert Path("run/transfer.csv").exists()
    assert run([*line.split(), "--require", "2"]) == 1
    for option in (["--param", "C=1"], ["--no-scale"], ["--threat", "remove"], ["--coefficients"]):
        assert run([*line.split(), *option]) == 2


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("logistic", {}, "or 'unknown'"),
        ("unknown", {"threshold": 0.3}, "no cut-off"),
        ("unknown", {"threat": "remove"}, "For the threat 'remove', audit one model"),
        ("unknown", {"sources": np.arange(len(Y)) % 5}, "For sources"),
        ("unknown", {"y": np.arange(len(Y)) % 3}, "needs two classes"),
        ("unknown", {"X": ["a text"] * len(Y), "targets": ["another"]}, "needs rows and columns"),
    ],
)
def test_what_it_cannot_answer_is_refused(model, options, words):
    with pytest.raises(flipbound.InputError, match=words):
        flipbound.audit(model, **{"X": X, "y": Y, "targets": TARGETS} | options)
